"""The model's own predict-then-learn record: its recent samples, and a learning curve that spans its life."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamclf.compiled import MISSING, Record, Records, kernel, pin, record
from streamclf.results import Confusion, Label, LabelScore

RECENT = 2000
POINTS = 200
_FIRST_STRIDE = 20
_CONFUSIONS = 100

OUTCOME = np.dtype([("label", "<i2"), ("predicted", "<i2")])
POINT = np.dtype([("learned", "<i8"), ("hits", "<i8")])
LOGBOOK_HEAD = np.dtype([(name, "<i8") for name in ("learned", "samples", "stride", "due")])


class Pages(NamedTuple):
    """`head.learned` counts training messages. Learning pauses when it reaches `head.due`."""

    head: Record
    recent: Records  # A ring.
    curve: Records  # A point for each `head.stride` samples.


class Scoreboard(Pages):
    @cached_property
    def pinned(self) -> Self:
        return pin(self)


def new_scoreboard() -> Scoreboard:
    head = record(LOGBOOK_HEAD)
    head["stride"], head["due"] = _FIRST_STRIDE, MISSING
    return Scoreboard(head, np.full(2 * RECENT, MISSING, "<i2").view(OUTCOME), np.zeros(POINTS, POINT))


@kernel
def note(scoreboard: Scoreboard, label: int, predicted: int) -> None:
    head, curve = scoreboard.head, scoreboard.curve
    outcome = scoreboard.recent[head.samples % RECENT]
    outcome.label, outcome.predicted = label, predicted
    if head.samples == POINTS * head.stride:
        for at in range(POINTS // 2):
            curve[at].hits = curve[2 * at].hits + curve[2 * at + 1].hits
            curve[at].learned = curve[2 * at + 1].learned
        head.stride *= 2
    point = curve[head.samples // head.stride]
    point.learned = head.learned + 1
    point.hits = (point.hits if head.samples % head.stride else 0) + (label == predicted)
    head.samples += 1


def erase(scoreboard: Scoreboard, column: int) -> None:
    """Takes a label out of the recent samples, before its column is given to another."""
    for field in ("label", "predicted"):
        scoreboard.recent[field][scoreboard.recent[field] == column] = MISSING


def learning_curve(scoreboard: Scoreboard) -> list[tuple[int, float]]:
    stride = int(scoreboard.head["stride"])
    return [
        (learned, hits / stride) for learned, hits in scoreboard.curve[: scoreboard.head["samples"] // stride].tolist()
    ]


class Recent:
    """The recent samples, counted by label and answer."""

    def __init__(self, scoreboard: Scoreboard, names: dict[int, Label]) -> None:
        self._names = names
        self._pairs: Counter[tuple[int, int]] = Counter(pair for pair in scoreboard.recent.tolist() if pair[0] in names)
        self.samples = self._pairs.total()
        self.accuracy = sum(self._pairs[column, column] for column in names) / self.samples if self.samples else None

    def per_label(self) -> dict[Label, LabelScore]:
        support = Counter(label for label, _ in self._pairs.elements())
        answers = Counter(predicted for _, predicted in self._pairs.elements())
        return {
            name: LabelScore(
                self._pairs[column, column] / answers[column] if answers[column] else None,
                self._pairs[column, column] / support[column] if support[column] else None,
                support[column],
            )
            for column, name in self._names.items()
        }

    def confusions(self) -> list[Confusion]:
        return [
            Confusion(self._names[label], self._names[predicted], count)
            for (label, predicted), count in self._pairs.most_common()
            if predicted != label and predicted in self._names
        ][:_CONFUSIONS]
