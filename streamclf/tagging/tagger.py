"""The model that gives several labels a text. docs/tags.md describes it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from streamclf import indicators
from streamclf.compiled import Flags, Ints, Singles
from streamclf.engine.items import Texts
from streamclf.engine.rules import Variant
from streamclf.errors import InputError
from streamclf.frames import tags_from
from streamclf.limits import MAX_TAGS
from streamclf.models import validation
from streamclf.models.base import Model
from streamclf.models.classifiers import settings_for
from streamclf.models.persistence import Saved
from streamclf.models.validation import Column, Rows
from streamclf.results import Example, Label, Report, Suspect
from streamclf.settings import Settings
from streamclf.tagging import inspection, persistence
from streamclf.tagging.explanation import explanation_of
from streamclf.tagging.learner import TagLearner
from streamclf.tagging.predictions import TagPredictions

_DEFAULT = Settings()
_EXPLAINED = 5  # Labels.
_PLAIN_TYPES = {str, int}


class Tagger(Model):
    """Gives a text any number of labels, each with its own calibrated probability. It learns the threshold too.

    >>> model = Tagger()
    >>> texts = ["my card was declined", "the app crashes", "thanks, goodbye", "refund the card payment"]
    >>> model.learn_many(texts, [["card"], ["bug"], [], ["card", "refund"]])
    >>> model.predict("the app crashes and my card was declined").labels
    ['card', 'bug']
    >>> model.predict("goodbye").labels
    []

    A label is not given below `min_confidence`, nor below the threshold that keeps a share of `precision` of the
    given labels right. `thresholds` sets some labels' own, in place of all three.
    """

    method = "tags"
    _learner: TagLearner
    _predictions = TagPredictions

    def __init__(
        self,
        *,
        min_confidence: float = _DEFAULT.min_confidence,
        precision: float | None = None,
        thresholds: Mapping[str, float] | None = None,
        allowed_labels: Sequence[str] | None = None,
        drift: Literal["follow", "report"] = _DEFAULT.drift,
        **settings: object,
    ) -> None:
        named = {"precision": precision, "thresholds": thresholds, "allowed_labels": allowed_labels}
        settings |= {name: value for name, value in named.items() if value is not None}
        super().__init__(settings_for("tags", settings | {"min_confidence": min_confidence, "drift": drift}), Variant())

    def predict_many(self, texts: Column, *, vectors: Column = None, explain: bool = False) -> TagPredictions:
        return self._predict(Rows.of(texts, vectors), explain)

    @classmethod
    def _new_learner(cls, settings: Settings, variant: Variant) -> TagLearner:
        return TagLearner(settings)

    @classmethod
    def _learner_from(cls, body: Saved) -> TagLearner:
        return persistence.learner_from(body)

    def _saved(self) -> Saved:
        return persistence.saved(self._learner)

    def _encode(self, rows: Rows) -> tuple[Texts, Singles]:
        texts, matrix = validation.encode_items(rows.items, rows.vectors, 0)
        if len(matrix):
            raise InputError("The method tags reads texts, tokens and fields, and takes no vectors.", "bad_vector")
        return texts, matrix

    def _plain_labels(self, label: Any) -> tuple[Label, ...] | None:
        is_plain = type(label) is list and len(label) <= MAX_TAGS and _PLAIN_TYPES.issuperset(map(type, label))
        return tuple(label) if is_plain and indicators.FLAGS.isdisjoint(label[1:]) else None

    def _label_column(self, labels: Column) -> Column:
        indicators.check_rows(labels)
        return labels if type(labels) is list else tags_from(labels)

    def _predict(self, rows: Rows, explain: bool) -> TagPredictions:
        texts = validation.naming_the_row(rows, self._encode)[0]
        with self._lock:
            learner = self._learner.settle()
            predictions = learner.predict(texts)
            if explain:  # Where no label is given, the likeliest is explained.
                rows_of = zip(texts, predictions.labels, predictions.top(1), strict=True)
                predictions.explanations = [
                    explanation_of(learner.engine, text, labels[:_EXPLAINED] or [name for name in best if best[name]])
                    for text, labels, best in rows_of
                ]
        return predictions

    def _report(self) -> Report:
        return inspection.report(self._learner)

    def _labelled(self, label: Label | None, predicted: Label | None) -> Flags:
        return inspection.labelled(self._learner.engine, label, predicted)

    def _examples(self, slots: Ints, words: str = "") -> Iterator[Example]:
        return inspection.examples_in(self._learner.engine, slots, words)

    def _current_examples(self) -> tuple[Ints, list[Any]]:
        engine = self._learner.engine
        slots = engine.current_slots()
        return slots, engine.labels_of(slots)

    def _suspects(self, count: int) -> list[Suspect]:
        with self._lock:
            copy = self._learner.settle().engine.copy()
        return inspection.suspects(copy, count)
