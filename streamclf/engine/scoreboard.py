"""The model's predict-then-learn record: its recent samples, and a learning curve that spans its life."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamclf.compiled import MISSING, Record, Records, kernel, pin, record

RECENT = 2000
POINTS = 200
_FIRST_STRIDE = 20

# A place whose label is MISSING is empty. A prediction of MISSING is an abstention.
SAMPLE = np.dtype([("serial", "<i8"), ("confidence", "<f4"), ("label", "<i2"), ("predicted", "<i2")])
POINT = np.dtype([("learned", "<i8"), ("hits", "<i8")])
SCOREBOARD_HEAD = np.dtype([(name, "<i8") for name in ("learned", "samples", "stride", "age")])


class ScoreboardParts(NamedTuple):
    """`head.learned` counts training messages, and `head.age` the examples since the last sample."""

    head: Record
    recent: Records  # A ring of SAMPLE.
    curve: Records  # A POINT for each `head.stride` samples.


class Scoreboard(ScoreboardParts):
    @cached_property
    def pinned(self) -> Self:
        return pin(self)


def new_scoreboard() -> Scoreboard:
    head, recent = record(SCOREBOARD_HEAD), np.zeros(RECENT, SAMPLE)
    head["stride"], recent["label"], recent["predicted"] = _FIRST_STRIDE, MISSING, MISSING
    return Scoreboard(head, recent, np.zeros(POINTS, POINT))


@kernel
def note(scoreboard: Scoreboard, serial: int, label: int, predicted: int, confidence: float) -> None:
    head, curve = scoreboard.head, scoreboard.curve
    sample = scoreboard.recent[head.samples % RECENT]
    sample.serial, sample.label, sample.predicted, sample.confidence = serial, label, predicted, confidence
    if head.samples == POINTS * head.stride:
        for at in range(POINTS // 2):
            curve[at].hits = curve[2 * at].hits + curve[2 * at + 1].hits
            curve[at].learned = curve[2 * at + 1].learned
        head.stride *= 2
    point = curve[head.samples // head.stride]
    point.learned = head.learned + 1
    point.hits = (point.hits if head.samples % head.stride else 0) + (label == predicted)
    head.samples += 1
    head.age = 0


def recent_samples(scoreboard: Scoreboard) -> Records:
    """Oldest first."""
    ring = np.roll(scoreboard.recent, -(scoreboard.head["samples"] % RECENT))
    return ring[ring["label"] != MISSING]


def retract(scoreboard: Scoreboard, serials: Records) -> None:
    """Takes out the samples of these examples."""
    scoreboard.recent["label"][np.isin(scoreboard.recent["serial"], serials)] = MISSING


def adopt_samples(scoreboard: Scoreboard, other: Scoreboard) -> None:
    """Takes the recent samples of another record in place of its own."""
    scoreboard.recent[:] = np.roll(other.recent, (scoreboard.head["samples"] - other.head["samples"]) % RECENT)


def learning_curve(scoreboard: Scoreboard) -> list[tuple[int, float]]:
    stride = int(scoreboard.head["stride"])
    points = scoreboard.curve[: scoreboard.head["samples"] // stride]
    return [(learned, hits / stride) for learned, hits in points.tolist()]
