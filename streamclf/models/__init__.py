"""The models. `model.py` is the interface, `learning.py` and `scoring.py` are the loops, `state.py` is their data."""

from streamclf.models.methods import KNN, Classifier, NaiveBayes, create, warm_up
from streamclf.models.model import Model
from streamclf.models.predictions import Predictions

load = Model.load

__all__ = ["KNN", "Classifier", "Model", "NaiveBayes", "Predictions", "create", "load", "warm_up"]
