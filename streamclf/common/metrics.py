"""Precision, recall and confusions, from how often each label met each answer. An answer of None is an abstention."""

import math
from collections import Counter

from streamclf.results import Confusion, Interval, Label, LabelScore

Pairs = Counter[tuple[Label, Label | None]]


_Z = 1.96  # Standard errors.


def interval(share: float, count: float) -> Interval:
    """Wilson's 95% interval for a share of so many cases.

    >>> [round(end, 3) for end in interval(0.9, 100)]
    [0.826, 0.945]
    """
    centre, half = share * count + _Z**2 / 2, _Z * math.sqrt(max(share * (1 - share), 0) * count + _Z**2 / 4)
    return max((centre - half) / (count + _Z**2), 0.0), min((centre + half) / (count + _Z**2), 1.0)


def label_score(hits: int, answers: int, support: int) -> LabelScore:
    """Of a label that was answered `answers` times, was true `support` times, and both `hits` times."""
    precision, recall = (hits / count if count else None for count in (answers, support))
    intervals = (interval(hits / count, count) if count else None for count in (answers, support))
    return LabelScore(precision, recall, support, *intervals)


def label_scores(pairs: Pairs) -> dict[Label, LabelScore]:
    """Of every label that is true or answered somewhere, the most frequent first."""
    support, answers = Counter[Label](), Counter[Label]()
    for (label, answer), count in pairs.items():
        support[label] += count
        if answer is not None:
            answers[answer] += count
    labels = sorted(support | answers, key=lambda label: -support[label])
    return {label: label_score(pairs[label, label], answers[label], support[label]) for label in labels}


def confusions(pairs: Pairs) -> list[Confusion]:
    """Every kind of mistake, the most frequent first."""
    ranked = pairs.most_common()
    return [
        Confusion(label, answer, count) for (label, answer), count in ranked if answer is not None and answer != label
    ]
