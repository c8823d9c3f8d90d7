"""The answers to a batch. They stay arrays until a column or an item is asked for."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import fields
from functools import cached_property
from typing import Any, Self, overload

from streamclf.core.compiled import Floats
from streamclf.errors import InputError
from streamclf.frames import to_frame
from streamclf.results import Abstention, Explanation, Label, Observation, Prediction

# A verdict is one of these, or else an answer. The last asks Python to encode the text, and users never see it.
UNTRAINED, UNKNOWN, UNSURE, OUT_OF_SCOPE, NEEDS_VECTOR = -1, -2, -3, -4, -5

ABSTENTIONS: dict[int, Abstention] = {
    UNTRAINED: "untrained",
    UNKNOWN: "unknown",
    UNSURE: "unsure",
    OUT_OF_SCOPE: "out_of_scope",
}


class LazyPrediction(Prediction):
    """One of a batch. Most callers want the label alone, so the scores are ranked only when they are read."""

    _batch: "Predictions"
    _row: int

    @cached_property
    def scores(self) -> dict[Label, float]:  # type: ignore[override]
        return self._batch.top(len(self._batch.classes), self._row, 1)[0]

    def __reduce__(self) -> tuple[type[Prediction], tuple[object, ...]]:
        return Prediction, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return repr(copy(self))

    def __eq__(self, other: object) -> bool:
        return copy(self) == (copy(other) if isinstance(other, LazyPrediction) else other)


class Predictions(Sequence[Prediction]):
    """`probabilities` has a row for each item and a column for each of `classes`."""

    classes: list[Label]
    probabilities: Floats
    labels: list[Any]
    verdicts: list[int]
    confidences: list[float]
    familiarities: list[float]
    margins: list[float]
    audits: list[bool]
    explanations: list[Explanation] | None = None

    @classmethod
    @abstractmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after the other, over all the labels that any of them has."""

    @overload
    def __getitem__(self, row: int) -> Prediction: ...
    @overload
    def __getitem__(self, row: slice) -> list[Prediction]: ...
    def __getitem__(self, row: int | slice) -> Prediction | list[Prediction]:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        return self._item(range(len(self))[row])

    @property
    def abstentions(self) -> list[Abstention | None]:
        return list(map(ABSTENTIONS.get, self.verdicts))

    def to_frame(self, like: object = "pandas", *, scores: bool = False) -> Any:
        """The answers as a data frame. See `streamclf.frames.to_frame`."""
        return to_frame(self, like, scores=scores)

    def top(self, count: int, start: int = 0, rows: int | None = None) -> list[dict[Label, float]]:
        """The likeliest `count` labels, best first, of every item or of `rows` items from `start` on."""
        if start < 0 or count < 0:
            raise InputError("top takes no negative number.")
        return self._top(count, slice(start, None if rows is None else start + rows))

    @abstractmethod
    def observations(self) -> list[Observation]:
        """The answers as the scoreboard would note them."""

    @abstractmethod
    def explained(self, row: int) -> list[Label]:
        """The labels that an item's explanation is about."""

    @abstractmethod
    def _item(self, row: int) -> Prediction: ...

    @abstractmethod
    def _top(self, count: int, rows: slice) -> list[dict[Label, float]]: ...
