"""Precision, recall and confusions, from how often each label met each answer. An answer of None is an abstention."""

from collections import Counter

from streamclf.results import Confusion, Label, LabelScore

Pairs = Counter[tuple[Label, Label | None]]


def label_score(hits: int, answers: int, support: int) -> LabelScore:
    """Of a label that was answered `answers` times, was true `support` times, and both `hits` times."""
    return LabelScore(hits / answers if answers else None, hits / support if support else None, support)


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
