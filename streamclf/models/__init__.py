"""The models as users call them. They check input and take the lock; the work is done in `engine`."""

from streamclf.engine.predictions import Predictions
from streamclf.models.base import Model
from streamclf.models.classifiers import KNN, Classifier, NaiveBayes
from streamclf.models.tagger import Tagger
from streamclf.models.warming import warm_up

create, load = Model.create, Model.load

__all__ = ["KNN", "Classifier", "Model", "NaiveBayes", "Predictions", "Tagger", "create", "load", "warm_up"]
