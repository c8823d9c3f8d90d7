"""The models as users call them. They check input and take the lock; the work is done in `engine`."""

from streamclf.models.base import Model
from streamclf.models.classifiers import KNN, Classifier, NaiveBayes, create, warm_up
from streamclf.models.predictions import Predictions

load = Model.load

__all__ = ["KNN", "Classifier", "Model", "NaiveBayes", "Predictions", "create", "load", "warm_up"]
