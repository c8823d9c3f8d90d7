"""A model's record over a file. Each row is predicted and then learnt (progressive validation), or is held out."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from operator import eq
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from streamclf.common import metrics
from streamclf.core.confidence.automation import PRECISIONS, AutomationCurve, automation_curve
from streamclf.evaluation import scores
from streamclf.evaluation.summaries import Automation, LabelSummary, Summary, TagSummary
from streamclf.results import NONE, Label, LabelScore, OperatingPoint

if TYPE_CHECKING:
    from streamclf.models import Model

_LEAST_TAG_PROBABILITY = 0.1  # Most tags are near 0 on most rows, and would make any tagger look calibrated.
_LEAST_CURVE_PROBABILITY = 0.001  # So that a row keeps a few numbers, and not one for every label.


class Evaluation(ABC):
    """Feeds a model, and keeps what it answered. Each label must always be spelt the same way."""

    def __init__(self, model: "Model", *, curves: bool = False) -> None:
        """With `curves`, it keeps what `recall_curves` needs."""
        self.model = model
        self.truth: list[Any] = []
        self.learning = self  # If these rows are held out, it is the evaluation of those that were learnt.
        self._claims: list[float] = []  # The probabilities whose calibration is measured,
        self._claims_held: list[bool] = []  # and whether each came true.
        self._decisions: list[list[tuple[float, bool]]] = []  # Each row's confidences, and whether each was right.
        self._candidates: dict[Label, list[tuple[np.ndarray, np.ndarray]]] | None = {} if curves else None
        self._seconds = 0.0

    def held_out(self) -> Self:
        """An evaluation of the same model on rows that it does not learn."""
        test = type(self)(self.model, curves=self._candidates is not None)
        test.learning, test._seconds = self, self._seconds
        return test

    @property
    def learns(self) -> bool:
        return self.learning is self

    def add(self, texts: Sequence[Any], labels: Sequence[Any], ids: Any = None, vectors: Any = None) -> None:
        start = time.perf_counter()
        if self.learns:
            answers = self.model.rehearse(texts, labels, ids=ids, vectors=vectors)
        else:
            answers = self.model.predict_many(texts, vectors=vectors)
        self._seconds += time.perf_counter() - start
        if self._candidates is not None:
            for label, column in zip(answers.classes, answers.probabilities.T, strict=True):
                rows = np.flatnonzero(column >= _LEAST_CURVE_PROBABILITY)
                self._candidates.setdefault(label, []).append((rows + len(self.truth), column[rows]))
        self._record(labels, answers)

    def answers(self) -> tuple[np.ndarray, np.ndarray]:
        """The confidence of each answer, and whether it was right. Abstentions are left out."""
        return np.array(self._claims), np.array(self._claims_held, bool)

    @property
    def settled(self) -> int:
        """The first row that shows what the trained model will do. Thresholds are judged from there on."""
        return len(self.truth) // 2 if self.learns else 0

    def automation(self) -> AutomationCurve:
        """Of each row's best label, or of the tags given."""
        decisions = self._settled_decisions()
        return automation_curve([confidence for confidence, _ in decisions], [right for _, right in decisions])

    def recall_curves(self) -> dict[Label, tuple[np.ndarray, np.ndarray]]:
        """Each label's recalls and precisions, if it were given from ever lower probabilities."""
        rows_of: dict[Label, list[int]] = {}
        for row in range(self.settled, len(self.truth)):
            for label in self._labels_in(self.truth[row]):
                rows_of.setdefault(label, []).append(row)
        curves = {}
        for label, true_rows in rows_of.items():
            if parts := (self._candidates or {}).get(label):
                rows, probabilities = map(np.concatenate, zip(*parts, strict=True))
                late = rows >= self.settled
                curve = automation_curve(probabilities[late], np.isin(rows[late], true_rows))
                curves[label] = curve.precisions * curve.shares * late.sum() / len(true_rows), curve.precisions
        return curves

    @abstractmethod
    def points(self) -> tuple[Sequence[int], Sequence[int]]:
        """What each row earned, and what it could have. Over any rows, their ratio is the headline score."""

    @abstractmethod
    def summary(self) -> Summary: ...

    @abstractmethod
    def _record(self, labels: Sequence[Any], answers: Any) -> None: ...

    @abstractmethod
    def _labels_in(self, truth: Any) -> Any:
        """A row's true labels, however many it has."""

    def _weakest(self, threshold: float) -> tuple[Label | None, float | None]:
        """The label with the largest share of wrong answers at a threshold, and that share."""
        return None, None

    def _settled_decisions(self) -> list[tuple[float, bool]]:
        return [decision for row in self._decisions[self.settled :] for decision in row]

    def _operating_points(self) -> list[Automation]:
        """Only thresholds count at which the answers are clearly better than always giving the commonest label."""
        curve, total, truth = self.automation(), len(self._settled_decisions()), self.truth[self.settled :]
        commonest = max(Counter(label for each in truth for label in self._labels_in(each)).values(), default=0)
        curve = curve.above(commonest / len(truth), total)

        def described(point: OperatingPoint) -> Automation:
            if point.threshold is None:
                return Automation(point.precision, None, 0.0, (0.0, 0.0))
            interval = metrics.interval(point.share, total)
            return Automation(point.precision, point.threshold, point.share, interval, *self._weakest(point.threshold))

        return [described(curve.at(precision)) for precision in PRECISIONS]

    def _common(self, per_label: dict[Label, LabelScore]) -> dict[str, Any]:
        """`per_label` has the commonest first."""
        present = {label: score.support for label, score in per_label.items() if score.support}
        commonest = max(present.values(), default=0)
        return {
            "method": self.model.settings.method,
            "rows": len(self.truth),
            "labels": len(present),
            "majority_label": next(iter(present), None),
            "macro_f1": scores.macro_f1(per_label),
            "majority_macro_f1": 2 * commonest / (commonest + len(self.truth)) / max(1, len(present)),
            "calibration_error": scores.calibration_error(*self.answers()) if self._claims else None,
            "seconds": self._seconds,
            "per_label": per_label,
            "automation": self._operating_points(),
            "automation_rows": len(self.truth) - self.settled,
        }


class LabelEvaluation(Evaluation):
    """One label a row."""

    def __init__(self, model: "Model", *, curves: bool = False) -> None:
        super().__init__(model, curves=curves)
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
        rows, accuracy, answered = len(truth), scores.accuracy(truth, predicted), len(truth) - predicted.count(None)
        precision = sum(map(eq, truth, predicted)) / answered if answered else None
        given = (() if guess is None else (guess,) for guess in predicted)
        return LabelSummary(
            **self._common(per_label),
            macro_f1_interval=scores.f1_intervals(zip(zip(truth), given, strict=True))[1],
            accuracy=accuracy,
            accuracy_interval=metrics.interval(accuracy, rows),
            final_accuracy=scores.accuracy(truth[final:], predicted[final:]) if self.learns else None,
            majority_accuracy=max(score.support for score in per_label.values()) / rows,
            precision=precision,
            precision_interval=None if precision is None else metrics.interval(precision, answered),
            log_loss=scores.log_loss(self._probabilities) if self._probabilities else None,
            abstained=rows - answered,
            confusions=metrics.confusions(pairs),
        )

    def _labels_in(self, truth: Label) -> tuple[Label]:
        return (truth,)

    def _weakest(self, threshold: float) -> tuple[Label | None, float | None]:
        truth, decisions = self.truth[self.settled :], self._settled_decisions()
        support, rows = Counter(truth), zip(truth, decisions, strict=True)
        missed = Counter(label for label, (confidence, right) in rows if confidence >= threshold and not right)
        # Among many labels, one with a single row would always come first.
        label = max(
            missed, key=lambda label: metrics.interval(missed[label] / support[label], support[label])[0], default=None
        )
        return label, None if label is None else missed[label] / support[label]

    def _record(self, labels: Sequence[Label], answers: Any) -> None:
        column = {label: number for number, label in enumerate(answers.classes)}
        guesses, abstentions, scored = answers.labels, answers.abstentions, []
        for row, (label, guess, confidence) in enumerate(zip(labels, guesses, answers.confidences, strict=True)):
            if guess is not None:
                self._claims.append(confidence)
                self._claims_held.append(guess == label)
                if label in column and (label in self._met or not self.learns):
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

    def __init__(self, model: "Model", *, curves: bool = False) -> None:
        super().__init__(model, curves=curves)
        self.predicted: list[frozenset[Label]] = []
        self._abstained = 0

    def points(self) -> tuple[Sequence[int], Sequence[int]]:
        rows = list(zip(self.truth, self.predicted, strict=True))
        return [2 * len(true & given) for true, given in rows], [len(true) + len(given) for true, given in rows]

    def summary(self) -> TagSummary:
        final = len(self.truth) * 4 // 5
        pooled, per_label = scores.tag_scores(self.truth, self.predicted)
        micro, macro = scores.f1_intervals(zip(self.truth, self.predicted, strict=True))
        late, rows = scores.tag_scores(self.truth[final:], self.predicted[final:])[0], len(self.truth)
        commonest = max((score.support for score in per_label.values()), default=0)
        exact = sum(map(eq, self.truth, self.predicted)) / rows
        return TagSummary(
            **self._common(per_label),
            micro_f1=scores.f1(pooled),
            micro_f1_interval=micro,
            macro_f1_interval=macro,
            final_micro_f1=scores.f1(late) if self.learns else None,
            majority_micro_f1=2 * commonest / (pooled.support + rows),
            precision=pooled.precision,
            recall=pooled.recall,
            exact_match=exact,
            exact_match_interval=metrics.interval(exact, rows),
            abstained=self._abstained,
        )

    def _labels_in(self, truth: frozenset[Label]) -> frozenset[Label]:
        return truth

    def _record(self, labels: Sequence[list[Label]], answers: Any) -> None:
        truth, predicted = list(map(frozenset, labels)), [frozenset(tags or ()) for tags in answers.labels]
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
