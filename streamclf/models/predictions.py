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

    def _decide(self, classes: Sequence[Label] | dict[int, Label], verdict: int, probabilities: Floats) -> None:
        if verdict >= 0:
            self.label, self.confidence = classes[verdict], probabilities.item(self._row, verdict)
        else:
            self.label, self.abstain = None, ABSTENTIONS[verdict]
            self.confidence = float(probabilities[self._row].max()) if verdict in (UNSURE, OUT_OF_SCOPE) else 0.0

    def __reduce__(self) -> tuple[type[Prediction], tuple[object, ...]]:
        return Prediction, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return repr(copy(self))

    def __eq__(self, other: object) -> bool:
        return copy(self) == (copy(other) if isinstance(other, LazyPrediction) else other)


class _Row(LazyPrediction):
    def __init__(self, batch: "Predictions", row: int) -> None:
        self._batch, self._row = batch, row
        self._decide(batch.classes, batch.verdicts[row], batch.probabilities)
        self.familiarity = batch._answers.familiarities.item(row)
        if batch.explanations:
            self.explanation = batch.explanations[row]


class Predictions(Sequence[Prediction]):
    """`probabilities` has a row for each item and a column for each of `classes`.

    An untrained model's rows are zero. For an item of which it knows nothing, they are the labels' frequencies.
    """

    explanations: list[Explanation] | None = None
    _leading: Floats | None = None  # Every row's best scores, once they have been ranked.

    def __init__(self, classes: list[Label], answers: Answers) -> None:
        self.classes, self.probabilities, self._answers = classes, answers.probabilities, answers

    @cached_property
    def verdicts(self) -> list[int]:
        verdicts: list[int] = self._answers.verdicts.tolist()
        return verdicts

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
        return len(self.probabilities)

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
        names = np.array([*self.classes, *[None] * len(ABSTENTIONS)], object)  # Abstentions count back from the end.
        labels: list[Label | None] = names.take(self._answers.verdicts).tolist()
        return labels

    @property
    def abstentions(self) -> list[Abstention | None]:
        return list(map(ABSTENTIONS.get, self.verdicts))

    @property
    def confidences(self) -> list[float]:
        best: list[float] = self._best_two[:, 0].tolist()
        return best

    @property
    def familiarities(self) -> list[float]:
        shares: list[float] = self._answers.familiarities.tolist()
        return shares

    @property
    def margins(self) -> list[float]:
        """How far the best label leads the second. Zero where nothing is known."""
        leads: list[float] = (self._best_two[:, 0] - self._best_two[:, 1]).tolist()
        return leads

    def to_frame(self, like: object = "pandas", *, scores: bool = False) -> Any:
        """The answers as a data frame. See `streamclf.frames.to_frame`."""
        return to_frame(self, like, scores=scores)

    def top(self, count: int, start: int = 0, rows: int | None = None) -> list[dict[Label, float]]:
        """The likeliest `count` labels, best first, of every item or of `rows` items from `start` on."""
        verdicts = self._answers.verdicts[start : None if rows is None else start + rows].tolist()
        if start < 0 or count < 0:
            raise InputError("top takes no negative number.")
        columns, values = self._ranked(start, len(verdicts), count := min(count, len(self.classes)))
        pairs = zip(map(self.classes.__getitem__, columns.ravel().tolist()), values.ravel().tolist(), strict=True)
        ranked = list(map(dict, zip(*[pairs] * count, strict=True))) if count else [{} for _ in verdicts]
        if UNTRAINED in verdicts:
            return [{} if verdict == UNTRAINED else row for verdict, row in zip(verdicts, ranked, strict=True)]
        return ranked

    def _ranked(self, start: int, rows: int, count: int) -> tuple[Ints, Floats]:
        columns, values = np.zeros((rows, count), np.int32), np.zeros((rows, count))
        _rank(self._answers, start, columns, values)
        if rows == len(self) and count >= 2:
            self._leading = values
        return columns, values

    @cached_property
    def _best_two(self) -> Floats:
        values = (self._ranked(0, len(self), 2)[1] if self._leading is None else self._leading)[:, :2].copy()
        values[self._answers.verdicts == UNKNOWN] = 0.0
        return values
