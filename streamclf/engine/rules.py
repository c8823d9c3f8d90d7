"""The methods and their textbook variants are one machine. Rules say which parts of it run."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from streamclf.core.compiled import MISSING, Record, record
from streamclf.core.scorers.vectors import COSINE, EUCLIDEAN, STANDARDISED
from streamclf.settings import Settings

EXACT = 1 << 60

Metric = Literal["standardised", "euclidean", "cosine"]
_METRICS = {"standardised": STANDARDISED, "euclidean": EUCLIDEAN, "cosine": COSINE}

_SWITCHES = ["bayes", "linear", "knn", "counted", "textbook", "stacked", "forgetful", "encoded", "has_recall"]
_MARKS = ["described", "regresses"]  # The engine keeps these up to date.
_NUMBERS = ["stems", "k", "postings", "coordinates", "metric", "capacity", "memory_bytes", "max_features", "none"]
_RULES = np.dtype(
    [
        *((name, "?") for name in _SWITCHES + _MARKS),
        *((name, "i8") for name in _NUMBERS),
        *((name, "f8") for name in ("alpha", "precision", "min_confidence", "audit")),
    ],
    align=True,
)


class Variant(Struct, frozen=True, forbid_unknown_fields=True):
    """The choices that only `NaiveBayes` and `KNN` offer."""

    variant: Literal["smoothed", "multinomial"] = "smoothed"
    alpha: Annotated[float, Meta(ge=1e-12, le=1e12)] = 1.0
    k: Annotated[int, Meta(ge=1, le=1000)] = 20
    weighting: Literal["idf", "tf"] = "idf"
    vote: Literal["similarity", "majority"] = "similarity"
    metric: Metric = "standardised"


def new_rules(settings: Settings, variant: Variant) -> Record:
    rules = record(_RULES)
    method = settings.method
    textbook = method == "bayes" and variant.variant == "multinomial"
    exact = method == "knn" and (variant.weighting == "tf" or variant.vote == "majority")
    rules["bayes"], rules["linear"], rules["knn"] = method != "knn", method in ("blend", "tags"), method != "bayes"
    rules["textbook"], rules["alpha"] = textbook, variant.alpha
    rules["counted"] = textbook or (method == "knn" and variant.weighting == "tf")  # Words alone, with their counts.
    rules["stems"] = 0 if rules["counted"] else 1 if method == "bayes" else 2  # A second adds little to Bayes.
    rules["stacked"] = not textbook and not (method == "knn" and variant.vote == "majority")
    rules["forgetful"] = method == "knn"  # What leaves the memory leaves the model.
    rules["encoded"] = bool(settings.encoder)  # A text's vector is a function of the text.
    rules["k"], rules["metric"] = variant.k, _METRICS[variant.metric]
    # How much a search for neighbours may read.
    rules["postings"], rules["coordinates"] = (EXACT, EXACT) if exact else (2000, 1 << 18)
    if not exact and variant.metric != "standardised":  # The index of vectors suits these less.
        rules["coordinates"] = 1 << 22
    for name in ("capacity", "memory_bytes", "max_features", "precision", "min_confidence", "audit"):
        rules[name] = getattr(settings, name)
    rules["has_recall"] = bool(settings.recall)
    rules["none"] = MISSING  # The column of the label NONE, which the engine keeps up to date.
    return rules
