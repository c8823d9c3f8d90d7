"""The model's predict-then-learn record: its recent samples, and a learning curve that spans its life.

Its measure is micro F1. With one label a text, that is the accuracy.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamclf.core.compiled import MISSING, Flags, Record, Records, inlined, kernel, pin, record

POINTS = 200
_FIRST_STRIDE = 20

# A sample has one entry or, with tags, one for each label that it had or was given.
ENTRY = np.dtype(
    [
        ("serial", "<i8"),  # Of its example.
        ("confidence", "<f4"),
        ("label", "<i2"),  # That it had, or MISSING.
        ("predicted", "<i2"),  # Or MISSING. An entry with neither is empty.
        ("weight", "u1"),  # How many labels it stands for, true and given together.
        ("is_first", "u1"),  # Of its sample.
    ]
)
POINT = np.dtype([("learned", "<i8"), ("hits", "<i8"), ("weight", "<i8")])
HEADER = np.dtype([(name, "<i8") for name in ("learned", "samples", "entries", "stride", "age")])


class ScoreboardParts(NamedTuple):
    """`header.learned` counts training messages, and `header.age` the examples since the last sample."""

    header: Record
    recent: Records  # A ring of ENTRY.
    curve: Records  # A POINT for each `header.stride` samples.


class Scoreboard(ScoreboardParts):
    @cached_property
    def pinned(self) -> Self:
        return pin(self)


def new_scoreboard(entries: int) -> Scoreboard:
    header, recent = record(HEADER), np.zeros(entries, ENTRY)
    header["stride"], recent["label"], recent["predicted"] = _FIRST_STRIDE, MISSING, MISSING
    return Scoreboard(header, recent, np.zeros(POINTS, POINT))


@inlined
def note_entry(scoreboard: Scoreboard, serial: int, label: int, predicted: int, confidence: float, weight: int) -> None:
    entry = scoreboard.recent[scoreboard.header.entries % len(scoreboard.recent)]
    entry.serial, entry.label, entry.predicted, entry.confidence = serial, label, predicted, confidence
    entry.weight, entry.is_first = weight, False
    scoreboard.header.entries += 1


@kernel
def end_sample(scoreboard: Scoreboard, first: int) -> None:
    """Makes a sample of the entries from number `first` on."""
    header, curve, recent = scoreboard.header, scoreboard.curve, scoreboard.recent
    if header.samples == POINTS * header.stride:
        for at in range(POINTS // 2):
            early, late = curve[2 * at], curve[2 * at + 1]
            curve[at].hits, curve[at].weight = early.hits + late.hits, early.weight + late.weight
            curve[at].learned = late.learned
        header.stride *= 2
    point = curve[header.samples // header.stride]
    if header.samples % header.stride == 0:
        point.hits = point.weight = 0
    for number in range(first, header.entries):
        entry = recent[number % len(recent)]
        entry.is_first = number == first
        point.hits += entry.label == entry.predicted
        point.weight += entry.weight
    point.learned = header.learned + 1
    header.samples += 1
    header.age = 0


def recent_entries(scoreboard: Scoreboard) -> tuple[Records, Records]:
    """Oldest first, and the number of each one's sample. A sample that the ring has cut short is left out."""
    ring = np.roll(scoreboard.recent, -(scoreboard.header["entries"] % len(scoreboard.recent)))
    samples = np.cumsum(ring["is_first"])
    kept = ((ring["label"] != MISSING) | (ring["predicted"] != MISSING)) & (samples > 0)
    return ring[kept], samples[kept]


def retract(scoreboard: Scoreboard, wanted: Flags) -> None:
    """Takes out entries. `wanted` is a flag for each place of the ring."""
    scoreboard.recent["label"][wanted] = scoreboard.recent["predicted"][wanted] = MISSING


def adopt_entries(scoreboard: Scoreboard, other: Scoreboard) -> None:
    """Takes the recent entries of another record in place of its own."""
    scoreboard.recent[:], scoreboard.header["entries"] = other.recent, other.header["entries"]


def learning_curve(scoreboard: Scoreboard) -> list[tuple[int, float]]:
    points = scoreboard.curve[: scoreboard.header["samples"] // scoreboard.header["stride"]]
    return [(learned, 2 * hits / weight) for learned, hits, weight in points.tolist() if weight]
