"""The answers to a batch. They stay arrays until a column or an item is asked for."""

from collections.abc import Sequence
from typing import Self, overload

import numpy as np

from streamclf.compiled import Floats, Ints, entry, unsigned
from streamclf.models.scoring import UNKNOWN, UNSURE, UNTRAINED, Answers
from streamclf.results import Abstention, Explanation, Label, Prediction

_ABSTENTIONS: dict[int, Abstention] = {UNTRAINED: "untrained", UNKNOWN: "unknown", UNSURE: "unsure"}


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


class Predictions(Sequence[Prediction]):
    """`probabilities` has a row for each item and a column for each of `classes`.

    An untrained model's rows are zero. For an item of which it knows nothing, they are the labels' frequencies.
    """

    explanations: list[Explanation] | None = None
    _leaders: list[list[float]] | None = None

    def __init__(self, classes: list[Label], answers: Answers) -> None:
        self.classes, self.probabilities, self._answers = classes, answers.probabilities, answers
        self._verdicts: list[int] = answers.verdicts.tolist()

    @classmethod
    def of(cls, classes: dict[int, Label], answers: Answers) -> Self:
        """Keeps only the columns of `classes`."""
        if len(classes) < answers.probabilities.shape[1]:
            columns = np.array(list(classes), np.intp)
            verdicts = np.where(answers.verdicts < 0, answers.verdicts, np.searchsorted(columns, answers.verdicts))
            answers = Answers(verdicts.astype(np.int32), answers.probabilities.take(columns, axis=1))
        return cls(list(classes.values()), answers)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after the other, over all the labels that any of them has."""
        classes = list({name: None for part in parts for name in part.classes})
        columns, rows, start = {name: column for column, name in enumerate(classes)}, sum(map(len, parts)), 0
        whole = Answers(np.zeros(rows, np.int32), np.zeros((rows, len(classes))))
        for part in parts:
            places, stretch = [columns[name] for name in part.classes], slice(start, start + len(part))
            whole.probabilities[stretch, places] = part.probabilities
            whole.verdicts[stretch] = np.array([*places, UNSURE, UNKNOWN, UNTRAINED])[part._answers.verdicts]
            start += len(part)
        return cls(classes, whole)

    def __len__(self) -> int:
        return len(self._verdicts)

    @overload
    def __getitem__(self, row: int) -> Prediction: ...
    @overload
    def __getitem__(self, row: slice) -> list[Prediction]: ...
    def __getitem__(self, row: int | slice) -> Prediction | list[Prediction]:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        verdict, classes = self._verdicts[row], self.classes
        explanation = None if self.explanations is None else self.explanations[row]
        if verdict == UNTRAINED:
            return Prediction(None, 0.0, {}, "untrained", explanation)
        (columns,), (values,) = self._ranked(int(row) % len(self._verdicts), 1, len(classes))
        scores = dict(zip(map(classes.__getitem__, columns), values, strict=True))
        label, confidence = classes[verdict] if verdict >= 0 else None, 0.0 if verdict == UNKNOWN else values[0]
        return Prediction(label, confidence, scores, _ABSTENTIONS.get(verdict), explanation)

    @property
    def labels(self) -> list[Label | None]:
        names = [*self.classes, None, None, None]  # Abstentions count back from the end.
        return list(map(names.__getitem__, self._verdicts))

    @property
    def abstentions(self) -> list[Abstention | None]:
        return list(map(_ABSTENTIONS.get, self._verdicts))

    @property
    def confidences(self) -> list[float]:
        return [best for best, _ in self._best_two()]

    @property
    def margins(self) -> list[float]:
        """How far the best label leads the second. Zero where nothing is known."""
        return [best - second for best, second in self._best_two()]

    def top(self, count: int) -> list[dict[Label, float]]:
        """The likeliest `count` labels of each item, best first."""
        name = self.classes.__getitem__
        ranked = zip(self._verdicts, *self._ranked(0, len(self), min(count, len(self.classes))), strict=True)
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
            pairs = zip(self._verdicts, self._ranked(0, len(self), 2)[1], strict=True)
            self._leaders = [[0.0, 0.0] if verdict == UNKNOWN else leaders for verdict, leaders in pairs]
        return self._leaders
