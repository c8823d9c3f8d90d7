"""The answers to a batch. They stay arrays until a column or an item is asked for."""

from collections.abc import Sequence
from copy import copy
from dataclasses import fields
from functools import cached_property
from typing import Any, Self, overload

import numpy as np

from streamclf.compiled import Floats, Ints, entry, unsigned
from streamclf.engine.answers import OUT_OF_SCOPE, UNKNOWN, UNSURE, UNTRAINED, Answers
from streamclf.errors import InputError
from streamclf.frames import to_frame
from streamclf.results import Abstention, Explanation, Label, Prediction

ABSTENTIONS: dict[int, Abstention] = {
    UNTRAINED: "untrained",
    UNKNOWN: "unknown",
    UNSURE: "unsure",
    OUT_OF_SCOPE: "out_of_scope",
}


@entry
def _rank(answers: Answers, start: int, columns: Ints, values: Floats) -> None:
    """The leading columns of each row from `start` on. Among equals the verdict leads, then the earlier column."""
    for row in range(len(columns)):
        verdict, leaders, scores = answers.verdicts[start + row], columns[row], values[row]
        for column, value in enumerate(answers.probabilities[start + row]):
            at = min(column, len(leaders))
            while at and (value > scores[unsigned(at - 1)] or column == verdict):
                if at < len(leaders):
                    leaders[unsigned(at)], scores[unsigned(at)] = leaders[unsigned(at - 1)], scores[unsigned(at - 1)]
                at -= 1
            if at < len(leaders):
                leaders[at], scores[at] = column, value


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


class _Row(LazyPrediction):
    def __init__(self, batch: "Predictions", row: int) -> None:
        self._batch, self._row, verdict = batch, row, batch.verdicts[row]
        if verdict >= 0:
            self.label, self.confidence = batch.classes[verdict], batch.probabilities.item(row, verdict)
        else:
            self.label, self.abstain = None, ABSTENTIONS[verdict]
            self.confidence = float(batch.probabilities[row].max()) if verdict in (UNSURE, OUT_OF_SCOPE) else 0.0
        self.familiarity = batch._answers.familiarities.item(row)
        if batch.explanations:
            self.explanation = batch.explanations[row]


class Predictions(Sequence[Prediction]):
    """`probabilities` has a row for each item and a column for each of `classes`.

    An untrained model's rows are zero. For an item of which it knows nothing, they are the labels' frequencies.
    """

    explanations: list[Explanation] | None = None
    _leaders: list[list[float]] | None = None

    def __init__(self, classes: list[Label], answers: Answers) -> None:
        self.classes, self.probabilities, self._answers = classes, answers.probabilities, answers
        self.verdicts: list[int] = answers.verdicts.tolist()

    @classmethod
    def of(cls, classes: dict[int, Label], answers: Answers) -> Self:
        """Keeps only the columns of `classes`."""
        if len(classes) < answers.probabilities.shape[1]:
            columns = np.array(list(classes), np.intp)
            verdicts = np.where(answers.verdicts < 0, answers.verdicts, np.searchsorted(columns, answers.verdicts))
            answers = Answers(
                verdicts.astype(np.int32), answers.probabilities.take(columns, axis=1), answers.familiarities
            )
        return cls(list(classes.values()), answers)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after the other, over all the labels that any of them has."""
        classes = list({name: None for part in parts for name in part.classes})
        columns, rows, start = {name: column for column, name in enumerate(classes)}, sum(map(len, parts)), 0
        whole = Answers(np.zeros(rows, np.int32), np.zeros((rows, len(classes))), np.zeros(rows, np.float32))
        for part in parts:
            places, stretch = [columns[name] for name in part.classes], slice(start, start + len(part))
            whole.probabilities[stretch, places] = part.probabilities
            whole.verdicts[stretch] = np.array([*places, OUT_OF_SCOPE, UNSURE, UNKNOWN, UNTRAINED])[
                part._answers.verdicts
            ]
            whole.familiarities[stretch] = part._answers.familiarities
            start += len(part)
        return cls(classes, whole)

    def __len__(self) -> int:
        return len(self.verdicts)

    @overload
    def __getitem__(self, row: int) -> Prediction: ...
    @overload
    def __getitem__(self, row: slice) -> list[Prediction]: ...
    def __getitem__(self, row: int | slice) -> Prediction | list[Prediction]:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        return self._item(range(len(self))[row])

    def _item(self, row: int) -> Prediction:
        return _Row(self, row)

    @property
    def labels(self) -> list[Label | None]:
        names = [*self.classes, *[None] * len(ABSTENTIONS)]  # Abstentions count back from the end.
        return list(map(names.__getitem__, self.verdicts))

    @property
    def abstentions(self) -> list[Abstention | None]:
        return list(map(ABSTENTIONS.get, self.verdicts))

    @property
    def confidences(self) -> list[float]:
        return [best for best, _ in self._best_two()]

    @property
    def familiarities(self) -> list[float]:
        shares: list[float] = self._answers.familiarities.tolist()
        return shares

    @property
    def margins(self) -> list[float]:
        """How far the best label leads the second. Zero where nothing is known."""
        return [best - second for best, second in self._best_two()]

    def to_frame(self, like: object = "pandas", *, scores: bool = False) -> Any:
        """The answers as a data frame. See `streamclf.frames.to_frame`."""
        return to_frame(self, like, scores=scores)

    def top(self, count: int, start: int = 0, rows: int | None = None) -> list[dict[Label, float]]:
        """The likeliest `count` labels, best first, of every item or of `rows` items from `start` on."""
        name, verdicts = self.classes.__getitem__, self.verdicts[start : None if rows is None else start + rows]
        if start < 0 or count < 0:
            raise InputError("top takes no negative number.")
        ranked = zip(verdicts, *self._ranked(start, len(verdicts), min(count, len(self.classes))), strict=True)
        return [
            {} if verdict == UNTRAINED else dict(zip(map(name, columns), values, strict=True))
            for verdict, columns, values in ranked
        ]

    def _ranked(self, start: int, rows: int, count: int) -> tuple[list[list[int]], list[list[float]]]:
        columns, values = np.zeros((rows, count), np.int32), np.zeros((rows, count))
        _rank(self._answers, start, columns, values)
        return columns.tolist(), values.tolist()

    def _best_two(self) -> list[list[float]]:
        if self._leaders is None:
            pairs = zip(self.verdicts, self._ranked(0, len(self), 2)[1], strict=True)
            self._leaders = [[0.0, 0.0] if verdict == UNKNOWN else leaders for verdict, leaders in pairs]
        return self._leaders
