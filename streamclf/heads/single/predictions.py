"""The answers to a batch, with one label each."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from streamclf.core.compiled import Floats, Ints, entry, unsigned
from streamclf.engine.predictions import (
    ABSTENTIONS,
    OUT_OF_SCOPE,
    UNKNOWN,
    UNSURE,
    UNTRAINED,
    LazyPrediction,
    Predictions,
)
from streamclf.heads.single.answers import Answers, new_answers
from streamclf.results import NONE, Label, Observation, Prediction


@entry
def _rank(answers: Answers, labels: int, start: int, columns: Ints, values: Floats, figures: Floats) -> None:
    """The leading columns of each row from `start` on. Among equals the verdict leads, then the earlier column.

    The `figures` are their confidences and their margins. A recall target may give a label that is not the likeliest.
    """
    for row in range(len(columns)):
        verdict, leaders, scores = answers.verdicts[start + row], columns[row], values[row]
        probabilities, best, second = answers.probabilities[start + row], 0.0, 0.0
        for column, value in enumerate(probabilities[:labels]):
            if value > second and verdict != UNKNOWN:
                best, second = max(best, value), min(best, value)
            at = min(column, len(leaders))
            while at and (
                value > scores[unsigned(at - 1)] or (value == scores[unsigned(at - 1)] and column == verdict)
            ):
                if at < len(leaders):
                    leaders[unsigned(at)], scores[unsigned(at)] = leaders[unsigned(at - 1)], scores[unsigned(at - 1)]
                at -= 1
            if at < len(leaders):
                leaders[at], scores[at] = column, value
        figures[0, row], figures[1, row] = best if verdict < 0 else probabilities[unsigned(verdict)], best - second


class OneLabel(LazyPrediction):
    def _decide(self, classes: Sequence[Label] | dict[int, Label], verdict: int, probabilities: Floats) -> None:
        if verdict >= 0:
            self.label, self.confidence = classes[verdict], probabilities.item(self._row, verdict)
        else:
            self.label, self.abstain = None, ABSTENTIONS[verdict]
            self.confidence = float(probabilities[self._row].max()) if verdict in (UNSURE, OUT_OF_SCOPE) else 0.0


class _Row(OneLabel):
    def __init__(self, batch: "LabelPredictions", row: int) -> None:
        self._batch, self._row = batch, row
        self._decide(batch.classes, batch.verdicts[row], batch.probabilities)
        self.familiarity, self.audit = batch._answers.familiarities.item(row), batch._answers.audits.item(row)
        if batch.explanations:
            self.explanation = batch.explanations[row]


class LabelPredictions(Predictions):
    """An untrained model's `probabilities` are zero. For an unknown item, they are the labels' frequencies."""

    _figures: Floats | None = None  # Every row's confidence and margin, once all have been ranked.

    def __init__(self, classes: list[Label], answers: Answers) -> None:
        """The answers may have spare columns at their end."""
        self.classes, self._answers, self.verdicts = classes, answers, answers.verdicts.tolist()
        self.probabilities = answers.probabilities[:, : len(classes)]

    @classmethod
    def of(cls, classes: Mapping[int, Label], answers: Answers) -> Self:
        """Keeps only the columns of `classes`."""
        if max(classes, default=-1) >= len(classes):
            columns = np.array(list(classes), np.intp)
            verdicts = np.where(answers.verdicts < 0, answers.verdicts, np.searchsorted(columns, answers.verdicts))
            probabilities = answers.probabilities.take(columns, axis=1)
            answers = answers._replace(verdicts=verdicts.astype(np.int32), probabilities=probabilities)
        return cls(list(classes.values()), answers)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        classes = list({name: None for part in parts for name in part.classes})
        columns, rows, start = {name: column for column, name in enumerate(classes)}, sum(map(len, parts)), 0
        whole = new_answers(rows, len(classes))
        whole.probabilities[:] = 0
        for part in parts:
            places, stretch = [columns[name] for name in part.classes], slice(start, start + len(part))
            whole.probabilities[stretch, places] = part.probabilities
            whole.verdicts[stretch] = np.array([*places, OUT_OF_SCOPE, UNSURE, UNKNOWN, UNTRAINED])[
                part._answers.verdicts
            ]
            whole.familiarities[stretch], whole.audits[stretch] = part._answers.familiarities, part._answers.audits
            start += len(part)
        return cls(classes, whole)

    def __len__(self) -> int:
        return len(self.probabilities)

    def _item(self, row: int) -> Prediction:
        return _Row(self, row)

    @property
    def labels(self) -> list[Label | None]:  # type: ignore[override]
        names = [*self.classes, *[None] * len(ABSTENTIONS)]  # Abstentions count back from the end.
        return list(map(names.__getitem__, self.verdicts))

    @property
    def confidences(self) -> list[float]:  # type: ignore[override]
        return self._figure(0)

    @property
    def audits(self) -> list[bool]:  # type: ignore[override]
        drawn: list[bool] = self._answers.audits.tolist()
        return drawn

    @property
    def familiarities(self) -> list[float]:  # type: ignore[override]
        shares: list[float] = self._answers.familiarities.tolist()
        return shares

    @property
    def margins(self) -> list[float]:  # type: ignore[override]
        """How far the best label leads the second. Zero where nothing is known."""
        return self._figure(1)

    def explained(self, row: int) -> list[Label]:
        """The answer and the runner-up."""
        given = [self.classes[verdict] for verdict in self.verdicts[row : row + 1] if verdict >= 0]
        return list(dict.fromkeys([*given, *self.top(2, row, 1)[0]]))[:2]

    def observations(self) -> list[Observation]:
        verdicts = self._answers.verdicts
        likeliest = np.where(verdicts < 0, self.probabilities.argmax(axis=1) if self.classes else 0, verdicts).tolist()
        rows = zip(self.verdicts, likeliest, self.confidences, self.familiarities, strict=True)
        return [
            Observation(self.classes[column], confidence, familiarity)
            if verdict >= 0 or verdict == UNSURE
            else Observation(NONE if verdict == OUT_OF_SCOPE else None, 0.0, familiarity)
            for verdict, column, confidence, familiarity in rows
        ]

    def _top(self, count: int, rows: slice) -> list[dict[Label, float]]:
        verdicts, count = self.verdicts[rows], min(count, len(self.classes))
        columns, values, _ = self._ranked(rows.start, len(verdicts), count)
        pairs = zip(map(self.classes.__getitem__, columns.ravel().tolist()), values.ravel().tolist(), strict=True)
        ranked = list(map(dict, zip(*[pairs] * count, strict=True))) if count else [{} for _ in verdicts]
        if UNTRAINED in verdicts:
            return [{} if verdict == UNTRAINED else row for verdict, row in zip(verdicts, ranked, strict=True)]
        return ranked

    def _figure(self, which: int) -> list[float]:
        figures = self._ranked(0, len(self), 0)[2] if self._figures is None else self._figures
        values: list[float] = figures[which].tolist()
        return values

    def _ranked(self, start: int, rows: int, count: int) -> tuple[Ints, Floats, Floats]:
        ranked = np.empty((rows, count), np.int32), np.empty((rows, count)), np.empty((2, rows))
        _rank(self._answers, len(self.classes), start, *ranked)
        if rows == len(self.verdicts):
            self._figures = ranked[2]
        return ranked
