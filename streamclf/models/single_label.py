"""What the methods that give one label a text add to a `Model`, vectors and sentence encoders included."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from streamclf.compiled import MISSING, Flags, Ints, Singles
from streamclf.engine.embedding import embedded
from streamclf.engine.items import Texts, vector_in
from streamclf.engine.learn_loop import Batch
from streamclf.engine.rules import Variant
from streamclf.engine.state import pack
from streamclf.errors import InputError, ModelFileError
from streamclf.explain.explanation import explanation_of
from streamclf.memory.examples import present_slots
from streamclf.models import inspection, persistence, validation
from streamclf.models.base import Model
from streamclf.models.classifier_learner import ClassifierLearner
from streamclf.models.predictions import Predictions
from streamclf.models.single_text import predict_text
from streamclf.models.validation import Item, Rows, Vector
from streamclf.results import Example, Label, Prediction, Report, Suspect
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.encoders.encoder import Encoder


class SingleLabelModel(Model):
    _learner: ClassifierLearner
    _predictions = Predictions

    def predict(self, text: Item = None, *, vector: Vector | None = None, explain: bool = False) -> Prediction:
        learner = self._learner
        if vector is None and not (explain or learner.settings.encoder) and (encoded := validation.plain_bytes(text)):
            with self._lock:
                return predict_text(learner.settle().engine.state, learner.classes, encoded)
        return super().predict(text, vector=vector, explain=explain)

    @classmethod
    def _new_learner(cls, settings: Settings, variant: Variant) -> ClassifierLearner:
        return ClassifierLearner(settings, variant)

    @classmethod
    def _learner_from(cls, body: persistence.Saved) -> ClassifierLearner:
        return persistence.learner_from(body)

    def _saved(self) -> persistence.Saved:
        return persistence.saved(self._learner, pack(self._learner.engine.state))

    def _plain_labels(self, label: Any) -> tuple[Label] | None:
        return (label,) if type(label) in (str, int) else None

    def _with_vectors(self, batch: Batch, texts: Texts, matrix: Singles) -> Batch:
        matrix = self._embed(self._opened_encoder, texts, matrix) if self._opened_encoder else matrix
        return batch._replace(items=batch.items._replace(vectors=matrix)) if len(matrix) else batch

    def _encode(self, rows: Rows) -> tuple[Texts, Singles]:
        state, encoder = self._learner.engine.state, self._opened_encoder
        dimensions = encoder.dimensions if encoder else state.space.dimensions
        texts, matrix = validation.encode_items(rows.items, rows.vectors, dimensions)
        if len(matrix) and state.rules["textbook"]:
            raise InputError("Multinomial Naive Bayes counts words, and takes no vectors.", "bad_vector")
        return texts, matrix

    def _embed(self, encoder: "Encoder", texts: Texts, matrix: Singles) -> Singles:
        state = self._learner.engine.state
        # A model keeps the views that it began with. Only the discriminant has a use for more than one.
        views = len(state.space.factor) if state.space.dimensions else encoder.views if state.rules["bayes"] else 1
        if state.space.dimensions not in (0, encoder.dimensions):
            raise ModelFileError("The model file is damaged: its vectors do not have the encoder's length.")
        self._learner.encoder = encoder
        return embedded(encoder, texts, matrix, views)

    def _predict(self, rows: Rows, explain: bool) -> Predictions:
        encoder = self.open_encoder()
        with self._lock:
            learner = self._learner.settle()
            texts, matrix = validation.naming_the_row(rows, self._encode)
            if encoder and len(learner.engine.state.space.centre):
                matrix = self._embed(encoder, texts, matrix)
            answers = learner.predict(texts, matrix)
            predictions = Predictions.of(learner.classes, answers)
            if explain:
                predictions.explanations = [
                    explanation_of(learner.engine, text, vector_in(matrix, row), answers.probabilities[row])
                    for row, text in enumerate(texts)
                ]
        return predictions

    def _report(self) -> Report:
        return inspection.report(self._learner)

    def _labelled(self, label: Label | None, predicted: Label | None) -> Flags:
        return inspection.labelled(self._learner.engine, label, predicted)

    def _examples(self, slots: Ints, words: str = "") -> Iterator[Example]:
        found, names = inspection.recall(self._learner.engine, slots), self._learner.engine.names.by_column()
        wanted = (each for each in found if inspection.has_words(each, words))
        return (inspection.as_example(each, names[int(each.record["label"])]) for each in wanted)

    def _current_examples(self) -> tuple[Ints, list[Any]]:
        state, names = self._learner.engine.state, self._learner.engine.names.by_column()
        slots = present_slots(state.memory)
        labels = np.append(state.labels["meaning"], MISSING)[state.memory.examples["column"][slots]]
        wanted = labels != MISSING
        return slots[wanted], [names[label] for label in labels[wanted].tolist()]

    def _suspects(self, count: int) -> list[Suspect]:
        with self._lock:
            copy = self._learner.settle().engine.copy()
        return inspection.suspects(copy, count)
