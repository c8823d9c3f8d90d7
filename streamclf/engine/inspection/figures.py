"""The accuracy and each label's figures, with their intervals, and what they rest on."""

from typing import NamedTuple

import numpy as np

from streamclf.common import metrics
from streamclf.core.compiled import MISSING, Floats, Ints, Records
from streamclf.core.confidence.automation import automation_curve
from streamclf.core.confidence.routing import accuracy_on, chances_of_error, factors_of
from streamclf.core.memory.examples import AUDIT
from streamclf.engine.core import Engine
from streamclf.engine.evidence.selection import (
    Evidence,
    as_answered,
    checked_answers,
    count,
    cover,
    latest,
    weights_of,
)
from streamclf.engine.evidence.targets import fair_slots
from streamclf.errors import InputError
from streamclf.results import Basis, Interval, Label, LabelScore, OperatingPoint, RecallPoint

_CURVE_EXAMPLES, _CURVE_POINTS = 5000, 100


class Figures(NamedTuple):
    accuracy: float | None
    interval: Interval | None
    automation: list[OperatingPoint]
    basis: Basis


def counted_entries(engine: Engine, evidence: Evidence) -> Records:
    """The entries from which each label's figures and the confusions are counted."""
    # Samples of some answers alone soon change which labels the model gives, and cannot measure that.
    is_skewed = engine.traffic.header["are_samples_selected"] and evidence.kind == "samples"
    is_void = evidence.is_expired or is_skewed or engine.traffic.header["is_changed"]
    return as_answered(engine, evidence.drawn[:0] if is_void else latest(evidence.drawn))


def figures_of(engine: Engine, evidence: Evidence, entries: Records) -> Figures:
    """With observed traffic they are estimated for that, and otherwise counted from the `entries`."""
    traffic, chosen = engine.traffic.current(engine.state.header["serial"]), as_answered(engine, evidence.chosen)
    is_estimable = len(traffic) and engine.head.NONE_COLUMN == MISSING and not engine.traffic.header["is_changed"]
    if is_estimable and (not evidence.is_expired or cover(chosen[chosen["serial"] >= traffic["serial"][0]], traffic)):
        drawn, confidences = as_answered(engine, evidence.drawn), traffic["confidence"].astype(np.float64)
        factors = factors_of(checked_answers(engine, drawn, chosen))
        accuracy, variance = accuracy_on(factors, confidences)
        interval = metrics.interval(accuracy, max(accuracy * (1 - accuracy), 1e-4) / variance)
        curve = automation_curve(confidences, 1 - chances_of_error(factors, confidences))
        curve = curve.above(_baseline(drawn), len(confidences))
        return Figures(accuracy, interval, curve.points(), _basis(engine, evidence, drawn, chosen))
    weights, is_hit = weights_of(entries), entries["label"] == entries["predicted"]
    if not (total := weights @ entries["weight"]):
        return Figures(None, None, [], _basis(engine, evidence, entries[:0], chosen[:0]))
    accuracy, is_given = float(2 * weights @ is_hit / total), (entries["weight"] == 2) | (entries["predicted"] >= 0)
    curve = automation_curve(entries["confidence"][is_given], is_hit[is_given])
    points = curve.above(_baseline(entries), int(is_given.sum())).points() if is_given.any() else []
    interval = metrics.interval(accuracy, _effective(weights[entries["is_first"] > 0]))
    return Figures(accuracy, interval, points, _basis(engine, evidence, entries, chosen[:0]))


def _baseline(entries: Records) -> float:
    """How often the commonest label would be right. No work is saved by answers that do no better."""
    totals = np.bincount(entries["label"] + 1, weights := weights_of(entries), 2)[1:]
    return float(totals.max() / max(weights @ entries["is_first"], 1e-300))


def _effective(weights: Floats) -> float:
    """How many cases of equal weight would tell as much (Kish)."""
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))


def _basis(engine: Engine, evidence: Evidence, drawn: Records, chosen: Records) -> Basis:
    audits, is_echoing = count(drawn[drawn["via"] == AUDIT]), bool(engine.scoreboard.header["is_echoing"])
    counts = {"audit": audits, "sample": count(drawn) - audits, "review": count(chosen)}
    parts = ", ".join(f"{number:,} {name}{'s' * (number != 1)}" for name, number in counts.items() if number)
    if not parts:
        audits_or = "the audits, or " * bool(engine.settings.audit)
        words = f"There is no fair evidence of the accuracy. Label {audits_or}a random sample of the traffic."
    elif evidence.kind == "machine":
        words = f"The figures measure agreement with a machine ({parts}), since people have checked too few answers."
    else:
        words = f"The figures rest on people's labels ({parts})."
    if len(drawn) and evidence.requests:
        words += f" Since the last audit or sample, {evidence.requests:,} requests have been served."
    if is_echoing:
        words += " The samples that arrive merely repeat the model's own answers, so they do not count."
    kind = evidence.kind if parts else None
    return Basis(kind, audits, counts["sample"], counts["review"], evidence.requests, is_echoing, words)


def label_scores(entries: Records, names: dict[int, Label]) -> dict[Label, LabelScore]:
    weights, size = weights_of(entries), max(max(names, default=0), entries["label"].max(initial=0)) + 2

    def sums(columns: Ints, values: Floats | None) -> list[float]:
        totals: list[float] = np.bincount(columns + 1, values, size)[1:].tolist()
        return totals

    hits, support = (
        sums(entries["label"], weights * (entries["label"] == entries["predicted"])),
        sums(entries["label"], None),
    )
    sides = [(sums(entries[side], weights), sums(entries[side], weights**2)) for side in ("predicted", "label")]
    scores = {}
    for at, name in names.items():
        precision, recall = (hits[at] / total[at] if total[at] else None for total, _ in sides)
        intervals = (
            metrics.interval(hits[at] / total[at], total[at] ** 2 / squares[at]) if total[at] else None
            for total, squares in sides
        )
        scores[name] = LabelScore(precision, recall, int(support[at]), *intervals)
    return scores


def curve_examples(engine: Engine, label: Label) -> Ints:
    if engine.names.column(label) == MISSING:
        raise InputError(f"The model has no label {label!r}.", "unknown_label")
    return fair_slots(engine)[-_CURVE_EXAMPLES:]


def recall_curve(copy: Engine, slots: Ints, label: Label) -> list[RecallPoint]:
    """Predicts each example while it is left out. That disturbs the engine, so it must be a copy."""
    answers, name = copy.answers_without(slots), copy.names.by_column()[copy.names.column(label)]
    is_true = np.array(
        [name in each if isinstance(each, list) else name == each for each in copy.labels_of(slots, now=True)]
    )
    if not is_true.any():
        return []
    probabilities = answers.probabilities[:, answers.classes.index(name)]
    order, weights = np.argsort(-probabilities, kind="stable"), weights_of(copy.state.memory.examples[slots])
    given, hits, ranked = np.cumsum(weights[order]), np.cumsum((weights * is_true)[order]), probabilities[order]
    levels = hits.searchsorted(hits[-1] * np.arange(1, _CURVE_POINTS + 1) / _CURVE_POINTS - 1e-9)
    ends = np.unique((-ranked).searchsorted(-ranked[levels], "right") - 1)  # A threshold cannot part equals.
    return [RecallPoint(ranked[at].item(), (hits[at] / given[at]).item(), (hits[at] / hits[-1]).item()) for at in ends]
