"""The answers to a batch. They stay arrays until a column or an item is asked for."""

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import overload

import numpy as np

from streamclf.compiled import Floats, Ints
from streamclf.models.scoring import UNKNOWN, UNSURE, UNTRAINED
from streamclf.results import Abstention, Explanation, Label, Prediction

_ABSTENTIONS: dict[int, Abstention] = {UNTRAINED: "untrained", UNKNOWN: "unknown", UNSURE: "unsure"}
_PROBABILITY = itemgetter(1)


class Predictions(Sequence[Prediction]):
    """`probabilities` has a row for each item and a column for each of `classes`.

    An untrained model's rows are zero. For an item of which it knows nothing, they are the labels' frequencies.
    """

    explanations: list[Explanation] | None = None

    def __init__(self, classes: list[Label], verdicts: Ints, probabilities: Floats) -> None:
        self.classes, self.probabilities, self._verdicts = classes, probabilities, verdicts

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """One after the other, over all the labels that any of them has."""
        columns = {name: column for column, name in enumerate({n: 0 for part in parts for n in part.classes})}
        rows = sum(map(len, parts))
        whole, start = cls(list(columns), np.zeros(rows, np.int32), np.zeros((rows, len(columns)))), 0
        for part in parts:
            places = [columns[name] for name in part.classes]
            whole.probabilities[start : start + len(part), places] = part.probabilities
            whole._verdicts[start : start + len(part)] = np.array([*places, UNSURE, UNKNOWN, UNTRAINED])[part._verdicts]
            start += len(part)
        return whole

    def __len__(self) -> int:
        return len(self._verdicts)

    @overload
    def __getitem__(self, row: int) -> Prediction: ...
    @overload
    def __getitem__(self, row: slice) -> list[Prediction]: ...
    def __getitem__(self, row: int | slice) -> Prediction | list[Prediction]:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        verdict, values = self._verdicts.item(row), self.probabilities[row].tolist()
        scores = dict(sorted(zip(self.classes, values, strict=True), key=_PROBABILITY, reverse=True))
        explanation = None if self.explanations is None else self.explanations[row]
        if verdict >= 0:
            return Prediction(self.classes[verdict], values[verdict], scores, None, explanation)
        confidence = max(values) if verdict == UNSURE else 0.0
        return Prediction(None, confidence, {} if verdict == UNTRAINED else scores, _ABSTENTIONS[verdict], explanation)

    @cached_property
    def labels(self) -> list[Label | None]:
        names = [*self.classes, None, None, None]  # Abstentions count back from the end.
        return [names[verdict] for verdict in self._verdicts.tolist()]

    @cached_property
    def abstentions(self) -> list[Abstention | None]:
        return list(map(_ABSTENTIONS.get, self._verdicts.tolist()))

    @cached_property
    def confidences(self) -> list[float]:
        return list(np.where(self._verdicts == UNKNOWN, 0, self.probabilities.max(axis=1, initial=0)).tolist())

    @cached_property
    def margins(self) -> list[float]:
        """How far the best label leads the second. Zero where nothing is known."""
        if len(self.classes) < 2:
            return [0.0] * len(self)
        leaders = np.partition(self.probabilities, -2, axis=1)
        return list(np.where(self._verdicts == UNKNOWN, 0, leaders[:, -1] - leaders[:, -2]).tolist())

    def top(self, count: int) -> list[dict[Label, float]]:
        """The likeliest `count` labels of each item, best first."""
        left, rows = self.probabilities.copy(), np.arange(len(self))
        order = np.empty((len(self), min(count, len(self.classes))), np.intp)
        for place in range(order.shape[1]):
            order[:, place] = left.argmax(axis=1)
            left[rows, order[:, place]] = -1
        names = np.array(self.classes, object)[order].tolist()
        values = np.take_along_axis(self.probabilities, order, axis=1).tolist()
        tops = list(map(dict, map(zip, names, values)))
        for row in np.flatnonzero(self._verdicts == UNTRAINED):
            tops[row] = {}
        return tops
