"""A tagger's answers to a batch. They stay sparse arrays until a column or an item is asked for."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, Self

import numpy as np

from streamclf.compiled import Floats
from streamclf.errors import InputError
from streamclf.models.predictions import ABSTENTIONS, LazyPrediction, Predictions
from streamclf.results import Abstention, Label, Prediction
from streamclf.tagging.predict_loop import ANSWER, SCORE, TagAnswers


class _Row(LazyPrediction):
    def __init__(self, batch: "TagPredictions", row: int) -> None:
        self._batch, self._row = batch, row
        _, verdict, self.confidence, _, self.familiarity = batch._rows.item(row + 1)
        self.labels, self.abstain = list(batch.labels[row]), ABSTENTIONS.get(verdict)
        self.label = self.labels[0] if self.labels else None
        if batch.explanations:
            self.explanation = batch.explanations[row]


class TagPredictions(Predictions):
    """`labels` has a list for each item, the likeliest label first. It is empty if none applies or the model abstains.

    `probabilities` has a row for each item and a column for each of `classes`. They are independent, so a row need
    not add up to 1.
    """

    def __init__(self, names: dict[int, Label], answers: TagAnswers) -> None:
        """`names` are by column. It must not change later."""
        self._names, self._rows, self._scores = names, answers.rows, answers.scores

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after the other, over all the labels that any of them has."""
        places: dict[Label, int] = {}
        rows, scores, end = [np.zeros(1, ANSWER)], [np.zeros(0, SCORE)], 0
        for part in parts:
            columns = np.zeros(max(part._names, default=0) + 1, np.int16)
            columns[list(part._names)] = [places.setdefault(name, len(places)) for name in part._names.values()]
            rows.append(part._rows[1:].copy())
            scores.append(part._own_scores().copy())
            rows[-1]["end"] += end - part._rows["end"][0]
            scores[-1]["label"] = columns[scores[-1]["label"]]
            end += len(scores[-1])
        return cls(dict(enumerate(places)), TagAnswers(np.concatenate(rows), np.concatenate(scores)))

    def __len__(self) -> int:
        return len(self._rows) - 1

    def _item(self, row: int) -> Prediction:
        return _Row(self, row)

    @cached_property
    def classes(self) -> list[Label]:  # type: ignore[override]
        return list(self._names.values())

    @cached_property
    def labels(self) -> list[list[Label]]:  # type: ignore[override]
        scores = self._own_scores()
        given = scores["is_given"].nonzero()[0]
        names = list(map(self._names.__getitem__, scores["label"][given].tolist()))
        if len(self) == 1:
            return [names]
        return [names[start:stop] for start, stop in pairwise(given.searchsorted(self._rows["end"]).tolist())]

    @cached_property
    def probabilities(self) -> Floats:  # type: ignore[override]
        scores, matrix = self._own_scores(), np.zeros((len(self), len(self._names)))
        rows = np.repeat(np.arange(len(self)), np.diff(self._rows["end"]))
        matrix[rows, np.searchsorted(list(self._names), scores["label"])] = scores["probability"]
        return matrix

    @property
    def abstentions(self) -> list[Abstention | None]:
        return list(map(ABSTENTIONS.get, self._column("verdict")))

    @property
    def confidences(self) -> list[float]:
        """The probability of the first label or, where none applies, one less that of the likeliest."""
        return self._column("confidence")

    @property
    def margins(self) -> list[float]:
        """From 0, where a label lies at its threshold or the model abstains, to 1, where it is sure of every label."""
        return self._column("margin")

    @property
    def familiarities(self) -> list[float]:
        return self._column("familiarity")

    def top(self, count: int, start: int = 0, rows: int | None = None) -> list[dict[Label, float]]:
        """The likeliest `count` labels, best first, of every item or of `rows` items from `start` on."""
        if start < 0 or count < 0:
            raise InputError("top takes no negative number.")
        ends = self._rows["end"][start : None if rows is None else start + rows + 1].tolist()
        ranked = []
        for first, stop in pairwise(ends):
            best = {
                self._names[label]: value for value, label, _ in self._scores[first : min(stop, first + count)].tolist()
            }
            rest = (name for name in self.classes if name not in best)
            ranked.append(best | dict.fromkeys(islice(rest, count - len(best)), 0.0))
        return ranked

    def _own_scores(self) -> Any:
        return self._scores[self._rows.item(0)[0] : self._rows.item(-1)[0]]

    def _column(self, name: str) -> list[Any]:
        return list(self._rows[name][1:].tolist())
