"""A model's record over a file in which every row is predicted before it is learnt."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from streamclf.evaluation import scores
from streamclf.results import Confusion, Label, LabelScore

if TYPE_CHECKING:
    from streamclf.models import Model


class Summary(Struct, frozen=True):
    """The scores of one rehearsal. Those of the probabilities are None if the model never answered."""

    method: str
    rows: int
    labels: int
    accuracy: float
    final_accuracy: float  # Over the last fifth of the rows: nearer to what the trained model will do.
    majority_accuracy: float  # Of always giving the most frequent label.
    macro_f1: float
    log_loss: float | None
    calibration_error: float | None
    abstained: int
    seconds: float
    per_label: dict[Label, LabelScore]
    confusions: list[Confusion]


class Rehearsal:
    """Feeds a model, and keeps what it answered. Each label must always be spelt the same way."""

    def __init__(self, model: "Model") -> None:
        self.model = model
        self.truth: list[Label] = []
        self.predicted: list[Label | None] = []
        self._confidences: list[float] = []
        self._probabilities: list[float] = []  # Of the true label, where the model answered and had met that label.
        self._met: set[Label] = set()
        self._seconds = 0.0

    def add(self, texts: Sequence[Any], labels: Sequence[Label], ids: Any = None, vectors: Any = None) -> None:
        start = time.perf_counter()
        answers = self.model.rehearse(texts, labels, ids=ids, vectors=vectors)
        self._seconds += time.perf_counter() - start
        column = {label: number for number, label in enumerate(answers.classes)}
        rows = []
        for row, (label, guess) in enumerate(zip(labels, answers.labels, strict=True)):
            if guess is not None and label in self._met and label in column:
                rows.append(row)
            self._met.add(label)
        if rows:
            self._probabilities += answers.probabilities[rows, [column[labels[row]] for row in rows]].tolist()
        self.truth += labels
        self.predicted += answers.labels
        self._confidences += answers.confidences

    def correct(self) -> list[bool]:
        return [label == guess for label, guess in zip(self.truth, self.predicted, strict=True)]

    def answers(self) -> tuple[np.ndarray, np.ndarray]:
        """The confidence of each answer, and whether it was right. Abstentions are left out."""
        answered = np.array([guess is not None for guess in self.predicted])
        return np.array(self._confidences)[answered], np.array(self.correct())[answered]

    def summary(self) -> Summary:
        per_label = scores.label_scores(self.truth, self.predicted)
        rows, final = len(self.truth), len(self.truth) * 4 // 5
        confidences, correct = self.answers()
        return Summary(
            method=self.model.settings.method,
            rows=rows,
            labels=len(self._met),
            accuracy=scores.accuracy(self.truth, self.predicted),
            final_accuracy=scores.accuracy(self.truth[final:], self.predicted[final:]),
            majority_accuracy=max(score.support for score in per_label.values()) / rows,
            macro_f1=scores.macro_f1(self.truth, self.predicted),
            log_loss=scores.log_loss(self._probabilities) if self._probabilities else None,
            calibration_error=scores.calibration_error(confidences, correct) if len(correct) else None,
            abstained=rows - len(correct),
            seconds=self._seconds,
            per_label=per_label,
            confusions=scores.confusions(self.truth, self.predicted),
        )
