"""The answers to a batch, with any number of labels each. They stay sparse."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any, Self

import numpy as np

from streamclf.core.compiled import Flags, Floats, Ints, Records, spans
from streamclf.engine.predictions import ABSTENTIONS, LazyPrediction, Predictions
from streamclf.heads.tags.answers import ANSWER, SCORE
from streamclf.results import Label, Observation, Prediction

_EXPLAINED = 5  # Labels.


class _Row(LazyPrediction):
    def __init__(self, batch: "TagPredictions", row: int) -> None:
        self._batch, self._row = batch, row
        _, _, self.confidence, _, self.familiarity = batch._rows.item(row)
        self.labels, self.abstain = list(batch.labels[row]), ABSTENTIONS.get(batch.verdicts[row])
        self.label = self.labels[0] if self.labels else None
        self.audit = batch.audits[row]
        if batch.explanations:
            self.explanation = batch.explanations[row]


class TagPredictions(Predictions):
    """`labels` has a list for each item, the likeliest label first. It is empty if none applies or the model abstains.

    An item's `probabilities` are independent, so they need not add up to 1.
    """

    def __init__(
        self, names: Mapping[int, Label], verdicts: Ints, rows: Records, scores: Records, audits: Flags
    ) -> None:
        """`names` are by column. It keeps a copy of the rows' own `scores`, end to end."""
        self._names, self.verdicts, self._rows, self.audits = names, verdicts.tolist(), rows, audits.tolist()
        if len(rows) == 1:
            start, size = rows.item(0)[:2]
            self._scores, self._bounds = scores[start : start + size].copy(), [0, size]
        else:
            self._scores = scores.take(spans(rows["start"], rows["size"]))
            self._bounds = [0, *np.cumsum(rows["size"]).tolist()]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = dict.fromkeys(chain.from_iterable(part._names.values() for part in parts))
        places, scores = {name: place for place, name in enumerate(names)}, [np.zeros(0, SCORE)]
        for part in parts:
            scores.append(part._scores.copy())
            columns, which = np.unique(part._scores["label"], return_inverse=True)
            scores[-1]["label"] = np.array([places[part._names[column]] for column in columns.tolist()])[which]
        rows = np.concatenate([np.zeros(0, ANSWER), *(part._rows for part in parts)])
        rows["start"] = np.cumsum(rows["size"]) - rows["size"]
        verdicts = np.array([verdict for part in parts for verdict in part.verdicts], np.int32)
        audits = np.array([audit for part in parts for audit in part.audits], np.bool_)
        return cls(dict(enumerate(places)), verdicts, rows, np.concatenate(scores), audits)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def classes(self) -> list[Label]:  # type: ignore[override]
        return list(self._names.values())

    @cached_property
    def labels(self) -> list[list[Label]]:  # type: ignore[override]
        given = self._scores["is_given"].nonzero()[0]
        names = list(map(self._names.__getitem__, self._scores["label"][given].tolist()))
        if len(self) == 1:
            return [names]
        return [names[start:stop] for start, stop in pairwise(given.searchsorted(self._bounds).tolist())]

    @cached_property
    def probabilities(self) -> Floats:  # type: ignore[override]
        matrix, rows = np.zeros((len(self), len(self._names))), np.repeat(np.arange(len(self)), self._rows["size"])
        matrix[rows, np.searchsorted(list(self._names), self._scores["label"])] = self._scores["probability"]
        return matrix

    @property
    def confidences(self) -> list[float]:  # type: ignore[override]
        """The probability of the first label or, where none applies, one less that of the likeliest."""
        return self._column("confidence")

    @property
    def margins(self) -> list[float]:  # type: ignore[override]
        """From 0, where a label lies at its threshold or the model abstains, to 1, where it is sure of every label."""
        return self._column("margin")

    @property
    def familiarities(self) -> list[float]:  # type: ignore[override]
        return self._column("familiarity")

    def observations(self) -> list[Observation]:
        """Only their familiarity says something about the whole of an answer."""
        return [Observation(None, 0.0, familiarity) for familiarity in self.familiarities]

    def explained(self, row: int) -> list[Label]:
        """The first labels given or, if there is none, the likeliest."""
        return self.labels[row][:_EXPLAINED] or [name for name, score in self.top(1, row, 1)[0].items() if score]

    def _item(self, row: int) -> Prediction:
        return _Row(self, row)

    def _top(self, count: int, rows: slice) -> list[dict[Label, float]]:
        ranked = []
        for first, stop in pairwise(self._bounds[rows.start : None if rows.stop is None else rows.stop + 1]):
            leaders = self._scores[first : min(stop, first + count)].tolist()
            best = {self._names[label]: value for value, label, _ in leaders}
            rest = (name for name in self.classes if name not in best)
            ranked.append(best | dict.fromkeys(islice(rest, count - len(best)), 0.0))
        return ranked

    def _column(self, name: str) -> list[Any]:
        return list(self._rows[name].tolist())
