"""Progressive validation: a model's record over a file in which every row is predicted before it is learnt."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from operator import eq
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from streamclf.common import metrics
from streamclf.core.confidence.automation import PRECISIONS, AutomationCurve, automation_curve
from streamclf.evaluation import scores
from streamclf.results import NONE, Confusion, Label, LabelScore, OperatingPoint

if TYPE_CHECKING:
    from streamclf.models import Model

_LEAST_TAG_PROBABILITY = 0.1  # Most tags are near 0 on most rows, and would make any tagger look calibrated.


class _CommonSummary(Struct, frozen=True, kw_only=True):
    method: str
    rows: int
    labels: int
    macro_f1: float
    calibration_error: float | None  # None if the model never answered.
    abstained: int
    seconds: float
    per_label: dict[Label, LabelScore]
    automation: list[OperatingPoint]
    automation_rows: int


class LabelSummary(_CommonSummary, frozen=True, kw_only=True):
    accuracy: float
    final_accuracy: float  # Over the last fifth of the rows: nearer to what the trained model will do.
    majority_accuracy: float  # Of always giving the most frequent label.
    log_loss: float | None
    confusions: list[Confusion]


class TagSummary(_CommonSummary, frozen=True, kw_only=True):
    micro_f1: float
    final_micro_f1: float
    precision: float | None
    recall: float | None
    exact_match: float


Summary = LabelSummary | TagSummary


class Evaluation(ABC):
    """Feeds a model, and keeps what it answered. Each label must always be spelt the same way."""

    def __init__(self, model: "Model") -> None:
        self.model = model
        self.truth: list[Any] = []
        self._claims: list[float] = []  # The probabilities whose calibration is measured,
        self._claims_held: list[bool] = []  # and whether each came true.
        self._decisions: list[list[tuple[float, bool]]] = []  # Each row's confidences, and whether each was right.
        self._seconds = 0.0

    def add(self, texts: Sequence[Any], labels: Sequence[Any], ids: Any = None, vectors: Any = None) -> None:
        start = time.perf_counter()
        answers = self.model.rehearse(texts, labels, ids=ids, vectors=vectors)
        self._seconds += time.perf_counter() - start
        self._record(labels, answers)

    def answers(self) -> tuple[np.ndarray, np.ndarray]:
        """The confidence of each answer, and whether it was right. Abstentions are left out."""
        return np.array(self._claims), np.array(self._claims_held, bool)

    def automation(self) -> AutomationCurve:
        """Of each row's best label, or of the tags given, over the second half of the rows."""
        decisions = [decision for row in self._decisions[len(self.truth) // 2 :] for decision in row]
        return automation_curve([confidence for confidence, _ in decisions], [right for _, right in decisions])

    @abstractmethod
    def points(self) -> tuple[Sequence[int], Sequence[int]]:
        """What each row earned, and what it could have. Over any rows, their ratio is the headline score."""

    @abstractmethod
    def summary(self) -> Summary: ...

    @abstractmethod
    def _record(self, labels: Sequence[Any], answers: Any) -> None: ...

    def _common(self, per_label: dict[Label, LabelScore]) -> dict[str, Any]:
        curve = self.automation()
        return {
            "method": self.model.settings.method,
            "rows": len(self.truth),
            "labels": sum(score.support > 0 for score in per_label.values()),
            "macro_f1": scores.macro_f1(per_label),
            "calibration_error": scores.calibration_error(*self.answers()) if self._claims else None,
            "seconds": self._seconds,
            "per_label": per_label,
            "automation": list(map(curve.at, PRECISIONS)),
            "automation_rows": len(self.truth) - len(self.truth) // 2,
        }


class LabelEvaluation(Evaluation):
    """One label a row."""

    def __init__(self, model: "Model") -> None:
        super().__init__(model)
        self._answered: list[Label | None] = []
        self._abstentions: list[str | None] = []
        self._probabilities: list[float] = []  # Of the true label, where the model answered and had met that label.
        self._met: set[Label] = set()

    @property
    def predicted(self) -> list[Label | None]:
        """Where some rows fit no label, saying so or knowing nothing of a text is the answer "none of these"."""
        as_none = ("out_of_scope", "unknown") if NONE in self._met else ()
        return [NONE if why in as_none else label for label, why in zip(self._answered, self._abstentions, strict=True)]

    def points(self) -> tuple[Sequence[int], Sequence[int]]:
        return [label == guess for label, guess in zip(self.truth, self.predicted, strict=True)], [1] * len(self.truth)

    def summary(self) -> LabelSummary:
        truth, predicted, final = self.truth, self.predicted, len(self.truth) * 4 // 5
        pairs = Counter(zip(truth, predicted, strict=True))
        per_label = metrics.label_scores(pairs)
        return LabelSummary(
            **self._common(per_label),
            accuracy=scores.accuracy(truth, predicted),
            final_accuracy=scores.accuracy(truth[final:], predicted[final:]),
            majority_accuracy=max(score.support for score in per_label.values()) / len(truth),
            log_loss=scores.log_loss(self._probabilities) if self._probabilities else None,
            abstained=predicted.count(None),
            confusions=metrics.confusions(pairs),
        )

    def _record(self, labels: Sequence[Label], answers: Any) -> None:
        column = {label: number for number, label in enumerate(answers.classes)}
        guesses, abstentions, scored = answers.labels, answers.abstentions, []
        for row, (label, guess, confidence) in enumerate(zip(labels, guesses, answers.confidences, strict=True)):
            if guess is not None:
                self._claims.append(confidence)
                self._claims_held.append(guess == label)
                if label in self._met and label in column:
                    scored.append(row)
            best = answers.classes[answers.probabilities[row].argmax()] if abstentions[row] == "unsure" else guess
            self._decisions.append([(0.0 if best in (None, NONE) else confidence, best == label)])
            self._met.add(label)
        if scored:
            self._probabilities += answers.probabilities[scored, [column[labels[row]] for row in scored]].tolist()
        self.truth += labels
        self._answered += guesses
        self._abstentions += abstentions


class TagEvaluation(Evaluation):
    """Any number of labels a row."""

    def __init__(self, model: "Model") -> None:
        super().__init__(model)
        self.predicted: list[set[Label]] = []
        self._abstained = 0

    def points(self) -> tuple[Sequence[int], Sequence[int]]:
        rows = list(zip(self.truth, self.predicted, strict=True))
        return [2 * len(true & given) for true, given in rows], [len(true) + len(given) for true, given in rows]

    def summary(self) -> TagSummary:
        final = len(self.truth) * 4 // 5
        pooled, per_label = scores.tag_scores(self.truth, self.predicted)
        return TagSummary(
            **self._common(per_label),
            micro_f1=scores.f1(pooled),
            final_micro_f1=scores.f1(scores.tag_scores(self.truth[final:], self.predicted[final:])[0]),
            precision=pooled.precision,
            recall=pooled.recall,
            exact_match=sum(map(eq, self.truth, self.predicted)) / len(self.truth),
            abstained=self._abstained,
        )

    def _record(self, labels: Sequence[list[Label]], answers: Any) -> None:
        truth, predicted = list(map(set, labels)), [set(tags or ()) for tags in answers.labels]
        answered = [why in (None, "unsure") for why in answers.abstentions]
        probabilities = answers.probabilities
        for row, column in np.argwhere(probabilities >= _LEAST_TAG_PROBABILITY).tolist():
            if answered[row]:
                self._claims.append(float(probabilities[row, column]))
                self._claims_held.append(answers.classes[column] in truth[row])
        columns = {label: number for number, label in enumerate(answers.classes)}
        for row, given in enumerate(predicted):
            self._decisions.append([(float(probabilities[row, columns[tag]]), tag in truth[row]) for tag in given])
        self._abstained += len(truth) - answers.abstentions.count(None)
        self.truth += truth
        self.predicted += predicted
