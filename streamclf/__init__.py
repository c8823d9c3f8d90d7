"""An online text classifier that learns from Redis streams."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamclf.errors import InputError, ModelFileError, StreamclfError, TeacherError
from streamclf.results import NONE, Explanation, Prediction

if TYPE_CHECKING:
    from streamclf.cascade import Cascade
    from streamclf.client import AsyncClient, Client
    from streamclf.models import KNN, Classifier, NaiveBayes, Tagger

__all__ = [
    "KNN",
    "NONE",
    "AsyncClient",
    "Cascade",
    "Classifier",
    "Client",
    "Explanation",
    "InputError",
    "ModelFileError",
    "NaiveBayes",
    "Prediction",
    "StreamclfError",
    "Tagger",
    "TeacherError",
]

# Imported on first use, so that a client never loads numba and a model never loads redis.
_HOMES = {
    "AsyncClient": "client",
    "Cascade": "cascade",
    "Client": "client",
    "Classifier": "models",
    "KNN": "models",
    "NaiveBayes": "models",
    "Tagger": "models",
}


def __getattr__(name: str) -> object:
    if name in ("frames", "llm", "mail", "river", "sklearn"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
