"""Scores of predictions against true labels. A prediction of None is an abstention, and counts as wrong."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from itertools import chain

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from streamclf.common.metrics import interval, label_score
from streamclf.results import Interval, Label, LabelScore

BINS = 10
LEAST_PROBABILITY = 1e-15  # Or one probability of zero would make the log loss infinite.

_RESAMPLES, _STANDARD_ERRORS = 200, 1.96  # For a 95% interval.


class Bin(Struct, frozen=True):
    """The answers within one tenth of the confidence scale: their mean confidence and how often they were right."""

    confidence: float
    accuracy: float
    count: int


def accuracy(truth: Sequence[Label], predicted: Sequence[Label | None]) -> float:
    return sum(label == guess for label, guess in zip(truth, predicted, strict=True)) / len(truth)


def f1_intervals(rows: Iterable[tuple[Collection[Label], Collection[Label]]]) -> tuple[Interval, Interval]:
    """Those of the micro and the macro F1, by resampling the rows. Each has its true labels and those it was given."""
    kinds, columns = Counter(rows), dict[Label, int]()
    cells = [
        (kind, columns.setdefault(label, len(columns)), label in true and label in given)
        for kind, (true, given) in enumerate(kinds)
        for label in (*true, *given)
    ]
    kind, column, is_hit = np.array(cells, np.intp).reshape(-1, 3).T
    counts = np.array(list(kinds.values()))

    def micro_and_macro(counts: np.ndarray) -> tuple[float, float]:
        earned, possible = np.bincount(column, counts[kind] * is_hit), np.bincount(column, counts[kind])
        each = earned[possible > 0] / possible[possible > 0]
        return earned.sum() / max(possible.sum(), 1), each.sum() / max(len(each), 1)

    chance = np.random.default_rng(0)
    resampled = [micro_and_macro(chance.multinomial(counts.sum(), counts / counts.sum())) for _ in range(_RESAMPLES)]
    found = np.array(micro_and_macro(counts))
    bounds = found + np.outer([-_STANDARD_ERRORS, _STANDARD_ERRORS], np.std(resampled, axis=0))
    # Resampling cannot see a kind of row that has not come. Wilson's interval says what share of them may be such.
    unseen = interval(0, counts.sum())[1]
    least = found * (1 - unseen), found + (1 - found) * unseen
    bounds = np.array([np.minimum(bounds[0], least[0]), np.maximum(bounds[1], least[1])])
    (micro_low, macro_low), (micro_high, macro_high) = bounds.clip(0, 1).tolist()
    return (micro_low, micro_high), (macro_low, macro_high)


def f1(score: LabelScore) -> float:
    if not score.precision or not score.recall:
        return 0.0
    return 2 * score.precision * score.recall / (score.precision + score.recall)


def macro_f1(per_label: Mapping[Label, LabelScore]) -> float:
    return float(np.mean([f1(score) for score in per_label.values()] or [0]))


def tag_scores(
    truth: Sequence[Set[Label]], predicted: Sequence[Set[Label]]
) -> tuple[LabelScore, dict[Label, LabelScore]]:
    """The score of all tags pooled, whose F1 is the micro F1, and that of each, the most frequent first."""
    support, answers = Counter(chain.from_iterable(truth)), Counter(chain.from_iterable(predicted))
    hits = Counter(chain.from_iterable(true & given for true, given in zip(truth, predicted, strict=True)))
    labels = sorted(support | answers, key=lambda label: (-support[label], str(label)))
    each = {label: label_score(hits[label], answers[label], support[label]) for label in labels}
    return label_score(hits.total(), answers.total(), support.total()), each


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
