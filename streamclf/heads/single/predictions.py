"""The answers to a batch, with one label each."""

from collections.abc import Mapping, Sequence
from functools import cached_property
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
def _rank(answers: Answers, start: int, columns: Ints, values: Floats) -> None:
    """The leading columns of each row from `start` on. Among equals the verdict leads, then the earlier column."""
    for row in range(len(columns)):
        verdict, leaders, scores = answers.verdicts[start + row], columns[row], values[row]
        for column, value in enumerate(answers.probabilities[start + row]):
            at = min(column, len(leaders))
            while at and (
                value > scores[unsigned(at - 1)] or (value == scores[unsigned(at - 1)] and column == verdict)
            ):
                if at < len(leaders):
                    leaders[unsigned(at)], scores[unsigned(at)] = leaders[unsigned(at - 1)], scores[unsigned(at - 1)]
                at -= 1
            if at < len(leaders):
                leaders[at], scores[at] = column, value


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

    _leading: Floats | None = None  # Every row's best scores, once they have been ranked.

    def __init__(self, classes: list[Label], answers: Answers) -> None:
        self.classes, self.probabilities, self._answers = classes, answers.probabilities, answers

    @cached_property
    def verdicts(self) -> list[int]:  # type: ignore[override]
        verdicts: list[int] = self._answers.verdicts.tolist()
        return verdicts

    @classmethod
    def of(cls, classes: Mapping[int, Label], answers: Answers) -> Self:
        """Keeps only the columns of `classes`."""
        if len(classes) < answers.probabilities.shape[1]:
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
        names = np.array([*self.classes, *[None] * len(ABSTENTIONS)], object)  # Abstentions count back from the end.
        labels: list[Label | None] = names.take(self._answers.verdicts).tolist()
        return labels

    @property
    def confidences(self) -> list[float]:  # type: ignore[override]
        verdicts, best = self._answers.verdicts, self._best_two[:, 0]
        if self.classes:  # A recall target may give a label that is not the likeliest.
            best = np.where(verdicts < 0, best, self.probabilities[np.arange(len(best)), verdicts.clip(0)])
        values: list[float] = best.tolist()
        return values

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
        leads: list[float] = (self._best_two[:, 0] - self._best_two[:, 1]).tolist()
        return leads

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
        verdicts, start = self._answers.verdicts[rows].tolist(), rows.start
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
