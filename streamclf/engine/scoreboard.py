"""The model's predict-then-learn record: its recent labels of each kind, and a learning curve that spans its life.

Its measure is micro F1. With one label a text, that is the accuracy. `evidence` decides which entries count.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamclf.core.compiled import MISSING, Flags, Record, Records, inlined, kernel, pin, record, signed
from streamclf.core.memory.examples import FAIR, REVIEW

POINTS = 200
_FIRST_STRIDE = 20

# People's samples, audits and reviews have a ring each, by their `via`, so that a flood of one spares the others.
MACHINE, RINGS = 3, 4

# An example has one entry or, with tags, one for each label that it had or was given.
ENTRY = np.dtype(
    [
        ("serial", "<i8"),  # Of its example.
        ("confidence", "<f4"),
        ("label", "<i2"),  # That it had, or MISSING.
        ("predicted", "<i2"),  # Or MISSING. An entry with neither is empty.
        ("weight", "u1"),  # How many labels it stands for, true and given together.
        ("is_first", "u1"),  # Of its example.
        ("via", "u1"),  # These three are the example's.
        ("bias", "u1"),
        ("boost", "<f4"),
        ("familiarity", "<f4"),  # Its typicality, as `familiarity` ranks it.
        ("wanted", "<i2"),  # Of the labels that have a recall target, the one that it spoke for most,
        ("wanted_probability", "<f4"),  # and its probability. That is 0 if there is none.
    ]
)
POINT = np.dtype([("learned", "<i8"), ("hits", "<i8"), ("weight", "<i8")])
HEADER = np.dtype(
    [
        ("learned", "<i8"),  # Training messages.
        ("samples", "<i8"),  # On the curve.
        ("stride", "<i8"),
        ("entries", "<i8", (RINGS,)),
        ("age", "<i8", (RINGS,)),  # Examples since each ring's last fair audit or sample.
        ("people", "<f8"),  # People's audits and samples, in a count that fades as a machine's labels come.
        ("echo", "<f8"),  # See `evidence.standing`.
        ("echo_onset", "<i8"),
        ("has_served", "<i8"),
        ("last_label", "<i8"),
        ("is_echoing", "<i8"),
        ("errors", "<f8"),
        ("expected_errors", "<f8"),
    ]
)


class ScoreboardParts(NamedTuple):
    header: Record
    recent: Records  # Rings of ENTRY. There is only the first until the model meets more than people's samples.
    curve: Records  # A POINT for each `header.stride` samples.


class Scoreboard(ScoreboardParts):
    @cached_property
    def pinned(self) -> Self:
        return pin(self)

    def with_all_rings(self) -> Self:
        if len(self.recent) == RINGS:
            return self
        return self._replace(recent=np.r_[self.recent, _new_rings(RINGS - 1, self.recent.shape[1])])


def new_scoreboard(entries: int, rings: int = 1) -> Scoreboard:
    header = record(HEADER)
    header["stride"] = _FIRST_STRIDE
    return Scoreboard(header, _new_rings(rings, entries), np.zeros(POINTS, POINT))


def _new_rings(rings: int, entries: int) -> Records:
    recent = np.zeros((rings, entries), ENTRY)
    recent["label"] = recent["predicted"] = MISSING
    return recent


@inlined
def ring_of(scoreboard: Scoreboard, example: Record) -> int:
    return min(signed(MACHINE if example.is_machine else example.via), len(scoreboard.recent) - 1)


@inlined
def note_entry(scoreboard: Scoreboard, example: Record, label: int, predicted: int, confidence: float) -> Record:
    """Returns the entry, whose `weight` and `familiarity` the caller sets."""
    ring = ring_of(scoreboard, example)
    entry = scoreboard.recent[ring, scoreboard.header.entries[ring] % scoreboard.recent.shape[1]]
    entry.serial, entry.label, entry.predicted, entry.confidence = example.serial, label, predicted, confidence
    entry.via, entry.bias, entry.boost = example.via, example.bias, example.boost
    entry.is_first, entry.wanted, entry.wanted_probability = False, 0, 0.0
    scoreboard.header.entries[ring] += 1
    return entry


@kernel
def end_sample(scoreboard: Scoreboard, example: Record, first: int) -> None:
    """Closes an example's entries, which began with number `first`. The best evidence also goes on the curve."""
    header, curve, ring = scoreboard.header, scoreboard.curve, ring_of(scoreboard, example)
    recent = scoreboard.recent[ring]
    recent[first % len(recent)].is_first = True
    if example.via == REVIEW or example.bias != FAIR:
        return
    header.age[ring] = 0
    if example.is_machine and example.skips_fit:
        return
    if header.samples == POINTS * header.stride:
        for at in range(POINTS // 2):
            early, late = curve[2 * at], curve[2 * at + 1]
            curve[at].hits, curve[at].weight = early.hits + late.hits, early.weight + late.weight
            curve[at].learned = late.learned
        header.stride *= 2
    point = curve[header.samples // header.stride]
    if header.samples % header.stride == 0:
        point.hits = point.weight = 0
    for number in range(first, header.entries[ring]):
        entry = recent[number % len(recent)]
        point.hits += entry.label == entry.predicted
        point.weight += entry.weight
    point.learned = header.learned + 1
    header.samples += 1


@kernel
def withdraw(scoreboard: Scoreboard, example: Record) -> None:
    for each in scoreboard.recent[ring_of(scoreboard, example)]:
        if each.serial == example.serial:
            each.label = each.predicted = MISSING


def entries_in(scoreboard: Scoreboard, ring: int) -> Records:
    """A copy, oldest first. It leaves out an example that the ring has cut short."""
    count, size = int(scoreboard.header["entries"][ring]), scoreboard.recent.shape[1]
    if not count:
        return scoreboard.recent[0, :0].copy()
    entries = scoreboard.recent[ring].take(np.arange(max(count - size, 0), count) % size)
    is_whole = np.logical_or.accumulate(entries["is_first"])
    return entries.compress(is_whole & ((entries["label"] != MISSING) | (entries["predicted"] != MISSING)))


def retract(scoreboard: Scoreboard, wanted: Flags) -> None:
    """Takes out entries. `wanted` is a flag for each place of the rings."""
    scoreboard.recent["label"][wanted] = scoreboard.recent["predicted"][wanted] = MISSING


def adopt_entries(scoreboard: Scoreboard, other: Scoreboard) -> None:
    """Takes the recent entries of another record, which has as many rings, in place of its own."""
    scoreboard.recent[:], scoreboard.header["entries"] = other.recent, other.header["entries"]


def learning_curve(scoreboard: Scoreboard) -> list[tuple[int, float]]:
    points = scoreboard.curve[: scoreboard.header["samples"] // scoreboard.header["stride"]]
    return [(learned, 2 * hits / weight) for learned, hits, weight in points.tolist() if weight]
