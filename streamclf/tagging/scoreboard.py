"""A tagger's predict-then-learn record: its decisions on recent samples, and a learning curve that spans its life."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamclf.compiled import Record, Records, inlined, kernel, pin, record
from streamclf.engine.scoreboard import POINTS

DECISIONS = 8192
_FIRST_STRIDE = 20

# A label that a sample had or was given, or both. A place that has neither is empty.
DECISION = np.dtype(
    [("sample", "<i8"), ("probability", "<f4"), ("label", "<i2"), ("is_true", "u1"), ("is_given", "u1")]
)
POINT = np.dtype([("learned", "<i8"), ("hits", "<i8"), ("labels", "<i8")])  # F1 is twice the hits over the labels.
_HEAD = np.dtype([(name, "<i8") for name in ("learned", "samples", "decisions", "stride", "age")])


class TagScoreboardParts(NamedTuple):
    """`head.learned` counts training messages, and `head.age` the examples since the last sample."""

    head: Record
    recent: Records  # A ring of DECISION.
    curve: Records  # A POINT for each `head.stride` samples.


class TagScoreboard(TagScoreboardParts):
    @cached_property
    def pinned(self) -> Self:
        return pin(self)


def new_tag_scoreboard() -> TagScoreboard:
    head = record(_HEAD)
    head["stride"] = _FIRST_STRIDE
    return TagScoreboard(head, np.zeros(DECISIONS, DECISION), np.zeros(POINTS, POINT))


@inlined
def note_decision(scoreboard: TagScoreboard, label: int, probability: float, is_true: bool, is_given: bool) -> None:
    decision = scoreboard.recent[scoreboard.head.decisions % DECISIONS]
    decision.sample, decision.label, decision.probability = scoreboard.head.samples, label, probability
    decision.is_true, decision.is_given = is_true, is_given
    scoreboard.head.decisions += 1


@kernel
def note_sample(scoreboard: TagScoreboard, hits: int, labels: int) -> None:
    """Ends a sample's decisions. `labels` counts those that it had and those that it was given."""
    head, curve = scoreboard.head, scoreboard.curve
    if head.samples == POINTS * head.stride:
        for at in range(POINTS // 2):
            first, second = curve[2 * at], curve[2 * at + 1]
            curve[at].hits, curve[at].labels = first.hits + second.hits, first.labels + second.labels
            curve[at].learned = second.learned
        head.stride *= 2
    point = curve[head.samples // head.stride]
    if head.samples % head.stride == 0:
        point.hits = point.labels = 0
    point.learned = head.learned + 1
    point.hits += hits
    point.labels += labels
    head.samples += 1
    head.age = 0


def recent_decisions(scoreboard: TagScoreboard) -> Records:
    """Oldest first. The ring may have cut the oldest sample short, so that one is left out."""
    ring = np.roll(scoreboard.recent, -(scoreboard.head["decisions"] % DECISIONS))
    is_whole = (ring["sample"] != ring["sample"][0]) | (scoreboard.head["decisions"] <= DECISIONS)
    return ring[(ring["is_true"] | ring["is_given"] > 0) & is_whole]


def retract(scoreboard: TagScoreboard, wanted: Records) -> None:
    """Takes out decisions. `wanted` is a flag for each place of the ring."""
    scoreboard.recent["is_true"][wanted] = scoreboard.recent["is_given"][wanted] = False


def adopt_decisions(scoreboard: TagScoreboard, other: TagScoreboard) -> None:
    """Takes the recent decisions of another record in place of its own."""
    scoreboard.recent[:], scoreboard.head["decisions"] = other.recent, other.head["decisions"]
    scoreboard.recent["sample"] += scoreboard.head["samples"] - other.head["samples"]


def f1_curve(scoreboard: TagScoreboard) -> list[tuple[int, float]]:
    points = scoreboard.curve[: scoreboard.head["samples"] // scoreboard.head["stride"]]
    return [(learned, 2 * hits / labels) for learned, hits, labels in points.tolist() if labels]
