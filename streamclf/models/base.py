"""What every model offers. It checks input, takes the lock, and hands the work to its learner."""

import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, ClassVar, Literal, Self

import numpy as np

from streamclf.atomic import replacing
from streamclf.compiled import MISSING, Flags, Singles
from streamclf.engine.learn_loop import Batch
from streamclf.engine.learner import Learner
from streamclf.engine.rules import Variant
from streamclf.engine.scoreboard import Recent, learning_curve
from streamclf.errors import InputError, ModelFileError
from streamclf.explain.explanation import explanation_of
from streamclf.memory.examples import present_slots
from streamclf.memory.labels import in_use
from streamclf.models import serialization, validation
from streamclf.models.predictions import Predictions
from streamclf.models.validation import Id, Item, Vector
from streamclf.results import Example, Label, Prediction, Report, Via, fold_label
from streamclf.settings import ADJUSTABLE, Method, Settings

if TYPE_CHECKING:
    from streamclf.encoders.sentence import Encoder

LearnResult = Literal["learned", "replaced"] | InputError
Ids = Sequence[Id] | None
Vectors = Sequence[Vector | None] | None
Vias = Via | Sequence[Via]

_SURE = 0.98  # Words that give this much confidence spare a prediction the encoder.


def _open_encoder(settings: Settings) -> "Encoder":
    from streamclf.encoders import sentence  # It needs the extra.

    opened = sentence.Encoder(settings.encoder)
    if settings.encoder_digest not in ("", opened.digest):
        raise InputError(f"The encoder {settings.encoder} is not the one that this model learnt with.", "bad_encoder")
    return opened


class Model:
    """An online classifier. An item is a text, a list of ready tokens, or a vector; `vector=` goes beside a text."""

    method: ClassVar[Method]

    def __init__(self, settings: Settings, variant: Variant) -> None:
        self._adopt(Learner(settings, variant))

    def _adopt(self, learner: Learner) -> None:
        self._learner, self._lock = learner, threading.RLock()
        self._encoder = _open_encoder(learner.settings) if learner.settings.encoder else None
        if self._encoder:
            learner.settings = learner.settings.changed(encoder_digest=self._encoder.digest)

    @property
    def settings(self) -> Settings:
        return self._learner.settings

    @property
    def learned(self) -> int:
        """How many examples were learnt, replaced or forgotten."""
        with self._lock:
            return int(self._learner.settle().scoreboard.head["learned"])

    def reconfigure(self, settings: Settings) -> None:
        """Takes on settings that differ only in what can change on a trained model."""
        for name in settings.__struct_fields__:
            if name not in ADJUSTABLE and getattr(settings, name) != getattr(self.settings, name):
                raise InputError(f"{name} cannot change without retraining.", "bad_setting")
        with self._lock:
            self._learner.settle().reconfigure(settings)

    def learn(
        self, text: Item, label: Label, *, id: Id = None, vector: Vector | None = None, via: Via = "sample"
    ) -> None:
        """Learns one example. With the id of a remembered example, it replaces that one."""
        if id is None and vector is None and via == "sample" and type(text) is str and not self._encoder:
            texts, matrix = validation.encode_items([text], None, 0)
            validation.check_not_empty(texts, matrix)
            with self._lock:
                if type(label) in (str, int) and label in self._learner.names:
                    self._learner.defer(texts[0], label)
                    return
        self._learn([text], [label], None if id is None else [id], None if vector is None else [vector], via, None)

    def learn_many(
        self,
        texts: Sequence[Item],
        labels: Sequence[Label],
        *,
        ids: Ids = None,
        vectors: Vectors = None,
        via: Vias = "sample",
    ) -> None:
        """Learns examples in order: all of them or, if any is refused, none."""
        self._learn(texts, labels, ids, vectors, via, None)

    def learn_each(
        self,
        texts: Sequence[Item],
        labels: Sequence[Label],
        *,
        ids: Ids = None,
        vectors: Vectors = None,
        via: Vias = "sample",
    ) -> list[LearnResult]:
        """Learns the examples that can be learnt, and says what became of each."""
        try:
            outcomes = self._learn(texts, labels, ids, vectors, via, None)
        except InputError as error:
            if error.code == "invalid":  # The call is at fault, and no one item.
                raise
            if len(texts) == 1:
                return [error]
            return [
                outcome
                for half in (slice(len(texts) // 2), slice(len(texts) // 2, None))
                for outcome in self.learn_each(
                    texts[half],
                    labels[half],
                    ids=None if ids is None else ids[half],
                    vectors=None if vectors is None else vectors[half],
                    via=via if isinstance(via, str) else via[half],
                )
            ]
        return ["replaced" if replaced else "learned" for replaced in outcomes]

    def rehearse(
        self,
        texts: Sequence[Item],
        labels: Sequence[Label],
        *,
        ids: Ids = None,
        vectors: Vectors = None,
        via: Vias = "sample",
    ) -> Predictions:
        """Like `learn_many`, and returns what the model predicted for each example just before learning it."""
        parts: list[Predictions] = []
        self._learn(texts, labels, ids, vectors, via, parts)
        return Predictions.joined(parts)

    def forget(self, id: str | int) -> None:
        """Takes a remembered example back out of the model."""
        with self._lock:
            if not self._learner.settle().forget(validation.encode_id(id)):
                raise InputError(f"No remembered example has the id {id!r}.", "unknown_id")

    def predict(self, text: Item = None, *, vector: Vector | None = None, explain: bool = False) -> Prediction:
        return self.predict_many([text], vectors=None if vector is None else [vector], explain=explain)[0]

    def predict_many(self, texts: Sequence[Item], *, vectors: Vectors = None, explain: bool = False) -> Predictions:
        with self._lock:
            learner = self._learner.settle()
            encoded, matrix = self._encode(texts, vectors)
            answers = learner.predict(validation.items_of(encoded, matrix), len(encoded))
            if self._encoder and len(learner.state.space.centre):
                matrix = self._embed(
                    encoded, matrix, (answers.probabilities.max(axis=1) < _SURE) | (answers.verdicts < 0)
                )
                answers = learner.predict(validation.items_of(encoded, matrix), len(encoded))
            predictions = Predictions.of(learner.classes, answers)
            if explain:
                predictions.explanations = [
                    explanation_of(learner, text, validation.vector_in(matrix, row), answers.probabilities[row])
                    for row, text in enumerate(encoded)
                ]
        return predictions

    def report(self) -> Report:
        with self._lock:
            learner = self._learner.settle()
            state, names = learner.state, learner.named(in_use(learner.state.labels))
            recent = Recent(learner.scoreboard, names)
            return Report(
                learned=self.learned,
                labels={name: int(state.labels["given"][at]) for at, name in names.items()},
                features=int(state.counts.head["known"]),
                remembered=int(state.memory.head["size"]),
                dimensions=self._dimensions,
                samples=recent.samples,
                accuracy=recent.accuracy,
                per_label=recent.per_label(),
                confusions=recent.confusions(),
                curve=learning_curve(learner.scoreboard),
                drifts=list(learner.drifts),
            )

    def examples(self) -> Iterator[Example]:
        """The remembered examples, oldest first, with the labels that they were given."""
        with self._lock:
            state, names = self._learner.settle().state, self._learner.named()
            slots = present_slots(state.memory)
            (ids, texts, matrix), columns = (
                validation.recall(state, slots),
                state.memory.examples["label"][slots].tolist(),
            )
        for row, text in enumerate(texts):
            vector = None if self._encoder and text else validation.vector_in(matrix, row)
            name = ids[row].decode(errors="replace") or None
            yield Example(
                validation.decode_text(text), names[columns[row]], name, None if vector is None else vector.tolist()
            )

    def write(self, destination: BinaryIO) -> None:
        """Writes the model file. Equal states give equal bytes, and a forked child may call this."""
        with self._lock:
            serialization.write(self._learner.settle().saved(), destination)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces the file in one step, so that a crash leaves the old one whole."""
        with replacing(Path(path)) as destination:
            self.write(destination)

    @classmethod
    def load(cls, source: str | os.PathLike[str] | BinaryIO) -> Self:
        """Reads a model file. `Model.load` takes one of any method."""
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as opened:
                return cls.load(opened)
        learner = Learner.restored(serialization.read(source))
        kind = next(each for each in Model.__subclasses__() if each.method == learner.settings.method)
        model = object.__new__(cls if issubclass(cls, kind) else kind)
        if not isinstance(model, cls):
            raise ModelFileError(f"The file holds a {kind.__name__}. Open it with {kind.__name__}.load.")
        model._adopt(learner)
        return model

    @property
    def _dimensions(self) -> int:
        return self._encoder.dimensions if self._encoder else len(self._learner.state.space.centre)

    def _encode(self, texts: Sequence[Item], vectors: Vectors) -> tuple[list[bytes], Singles]:
        encoded, matrix = validation.encode_items(texts, vectors, self._dimensions)
        if len(matrix) and self._learner.state.rules["textbook"]:
            raise InputError("Multinomial Naive Bayes counts words, and takes no vectors.", "bad_vector")
        return encoded, matrix

    def _embed(self, texts: list[bytes], matrix: Singles, wanted: Flags) -> Singles:
        """The matrix, with the encoder's vector for each wanted text that has none."""
        assert self._encoder
        matrix = matrix if len(matrix) else np.full((len(texts), self._encoder.dimensions), np.nan, np.float32)
        rows = [row for row in np.flatnonzero(wanted & np.isnan(matrix[:, 0])).tolist() if texts[row].strip()]
        if rows:
            matrix[rows] = self._encoder.encode([validation.readable(texts[row]) for row in rows])
        return matrix

    def _learn(
        self,
        texts: Sequence[Item],
        labels: Sequence[Label],
        ids: Ids,
        vectors: Vectors,
        via: Vias,
        rehearsal: list[Predictions] | None,
    ) -> bytearray:
        """Returns whether each row replaced an example."""
        with self._lock:
            learner = self._learner.settle()
            encoded, matrix = self._encode(texts, vectors)
            rows = len(encoded)
            validation.check_not_empty(encoded, matrix)
            validation.check_length("labels", labels, rows)
            names, samples = validation.encode_ids(ids, rows), validation.sample_flags(via, rows)
            distinct, codes = validation.encode_labels(labels)
            if MISSING in (columns := learner.names.columns(distinct)):
                self._check_room_for({label for label in distinct if learner.names[label] == MISSING})
            if self._encoder:
                matrix = self._embed(encoded, matrix, np.ones(rows, np.bool_))
            batch = Batch(validation.items_of(encoded, matrix), names, codes, columns, samples, bytearray(rows))
            learner.learn(batch, distinct, rehearsal)
        return batch.replaced

    def _check_room_for(self, labels: set[Label]) -> None:
        if len(self._learner.names) + len(set(map(fold_label, labels))) > self.settings.max_labels:
            raise InputError(
                f"A new label would pass the limit of {self.settings.max_labels:,} labels. Raise max_labels.",
                "too_many_labels",
            )
