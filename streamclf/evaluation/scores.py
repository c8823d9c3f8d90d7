"""Scores of predictions against true labels. A prediction of None is an abstention, and counts as wrong."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from streamclf.results import Confusion, Label, LabelScore

BINS = 10
LEAST_PROBABILITY = 1e-15  # Or one probability of zero would make the log loss infinite.


class Bin(Struct, frozen=True):
    """The answers within one tenth of the confidence scale: their mean confidence and how often they were right."""

    confidence: float
    accuracy: float
    count: int


def accuracy(truth: Sequence[Label], predicted: Sequence[Label | None]) -> float:
    return sum(label == guess for label, guess in zip(truth, predicted, strict=True)) / len(truth)


def label_scores(truth: Sequence[Label], predicted: Sequence[Label | None]) -> dict[Label, LabelScore]:
    """Precision and recall of every label that is true or predicted somewhere, the most frequent first."""
    support = Counter(truth)
    guessed = Counter(guess for guess in predicted if guess is not None)
    hits = Counter(label for label, guess in zip(truth, predicted, strict=True) if label == guess)
    return {
        label: LabelScore(
            precision=hits[label] / guessed[label] if guessed[label] else None,
            recall=hits[label] / support[label] if support[label] else None,
            support=support[label],
        )
        for label in sorted(support | guessed, key=lambda label: -support[label])
    }


def f1(score: LabelScore) -> float:
    if not score.precision or not score.recall:
        return 0.0
    return 2 * score.precision * score.recall / (score.precision + score.recall)


def macro_f1(truth: Sequence[Label], predicted: Sequence[Label | None]) -> float:
    return float(np.mean([f1(score) for score in label_scores(truth, predicted).values()]))


def confusions(truth: Sequence[Label], predicted: Sequence[Label | None]) -> list[Confusion]:
    """Every kind of mistake, the most frequent first."""
    pairs = Counter(zip(truth, predicted, strict=True)).most_common()
    return [Confusion(label, guess, count) for (label, guess), count in pairs if guess is not None and guess != label]


def log_loss(probabilities: ArrayLike) -> float:
    """The mean surprise, in nats, given the probability that each row's true label had."""
    return float(-np.log(np.maximum(np.asarray(probabilities, np.float64), LEAST_PROBABILITY)).mean())


def calibration(confidences: ArrayLike, correct: ArrayLike) -> list[Bin]:
    """The bins that hold any answer, of ten equal ones."""
    confidence = np.asarray(confidences, np.float64)
    bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], confidence)
    counts, claimed, right = (np.bincount(bins, by) for by in (None, confidence, np.asarray(correct, np.float64)))
    return [Bin(float(claimed[i] / n), float(right[i] / n), int(n)) for i, n in enumerate(counts) if n]


def calibration_error(confidences: ArrayLike, correct: ArrayLike) -> float:
    """The gap between confidence and accuracy in each bin, averaged over the answers."""
    bins = calibration(confidences, correct)
    return sum(abs(b.confidence - b.accuracy) * b.count for b in bins) / max(1, sum(b.count for b in bins))
