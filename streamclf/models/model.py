"""What every model offers. It checks input, takes the lock, and hands the work to its learner."""

import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, ClassVar, Literal, Self

import numpy as np

from streamclf.compiled import Flags, Singles
from streamclf.errors import InputError, ModelFileError
from streamclf.models import batch, file
from streamclf.models.batch import Id, Item, Vector
from streamclf.models.explanation import explanation_of
from streamclf.models.labels import NONE, in_use
from streamclf.models.learner import Learner
from streamclf.models.learning import Lessons
from streamclf.models.memory import present_slots
from streamclf.models.predictions import Predictions
from streamclf.models.record import Recent, learning_curve
from streamclf.models.rules import Variant
from streamclf.results import Example, Label, Prediction, Report, Via, fold_label
from streamclf.settings import ADJUSTABLE, Method, Settings

if TYPE_CHECKING:
    from streamclf.models.encoder import Encoder

Outcome = Literal["learned", "replaced"] | InputError
Ids = Sequence[Id] | None
Vectors = Sequence[Vector | None] | None
Vias = Via | Sequence[Via]

_SURE = 0.98  # Words that give this much confidence spare a prediction the encoder.


def _open_encoder(settings: Settings) -> "Encoder":
    from streamclf.models import encoder  # It needs the extra.

    opened = encoder.Encoder(settings.encoder)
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
            return int(self._learner.settle().logbook.head["learned"])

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
            texts, matrix = batch.encode_items([text], None, 0)
            batch.check_not_empty(texts, matrix)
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
    ) -> list[Outcome]:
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
            if not self._learner.settle().forget(batch.encode_id(id)):
                raise InputError(f"No remembered example has the id {id!r}.", "unknown_id")

    def predict(self, text: Item = None, *, vector: Vector | None = None, explain: bool = False) -> Prediction:
        return self.predict_many([text], vectors=None if vector is None else [vector], explain=explain)[0]

    def predict_many(self, texts: Sequence[Item], *, vectors: Vectors = None, explain: bool = False) -> Predictions:
        with self._lock:
            learner = self._learner.settle()
            encoded, matrix = self._encode(texts, vectors)
            answers = learner.predict(batch.items_of(encoded, matrix), len(encoded))
            if self._encoder and len(learner.state.space.centre):
                matrix = self._embed(
                    encoded, matrix, (answers.probabilities.max(axis=1) < _SURE) | (answers.verdicts < 0)
                )
                answers = learner.predict(batch.items_of(encoded, matrix), len(encoded))
            predictions = Predictions.of(learner.classes, answers)
            if explain:
                predictions.explanations = [
                    explanation_of(learner, text, batch.vector_in(matrix, row), answers.probabilities[row])
                    for row, text in enumerate(encoded)
                ]
        return predictions

    def report(self) -> Report:
        with self._lock:
            learner = self._learner.settle()
            state, names = learner.state, learner.named(in_use(learner.state.labels))
            recent = Recent(learner.logbook, names)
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
                curve=learning_curve(learner.logbook),
                drifts=list(learner.drifts),
            )

    def examples(self) -> Iterator[Example]:
        """The remembered examples, oldest first, with the labels that they were given."""
        with self._lock:
            state, names = self._learner.settle().state, self._learner.named()
            slots = present_slots(state.memory)
            (ids, texts, matrix), columns = batch.recall(state, slots), state.memory.examples["label"][slots].tolist()
        for row, text in enumerate(texts):
            vector = None if self._encoder and text else batch.vector_in(matrix, row)
            name = ids[row].decode(errors="replace") or None
            yield Example(
                batch.decode_text(text), names[columns[row]], name, None if vector is None else vector.tolist()
            )

    def write(self, destination: BinaryIO) -> None:
        """Writes the model file. Equal states give equal bytes, and a forked child may call this."""
        with self._lock:
            file.write(self._learner.settle().saved(), destination)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces the file in one step, so that a crash leaves the old one whole."""
        with file.replacing(Path(path)) as destination:
            self.write(destination)

    @classmethod
    def load(cls, source: str | os.PathLike[str] | BinaryIO) -> Self:
        """Reads a model file. `Model.load` takes one of any method."""
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as opened:
                return cls.load(opened)
        learner = Learner.restored(file.read(source))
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
        encoded, matrix = batch.encode_items(texts, vectors, self._dimensions)
        if len(matrix) and self._learner.state.rules["textbook"]:
            raise InputError("Multinomial Naive Bayes counts words, and takes no vectors.", "bad_vector")
        return encoded, matrix

    def _embed(self, texts: list[bytes], matrix: Singles, wanted: Flags) -> Singles:
        """The matrix, with the encoder's vector for each wanted text that has none."""
        assert self._encoder
        matrix = matrix if len(matrix) else np.full((len(texts), self._encoder.dimensions), np.nan, np.float32)
        rows = [row for row in np.flatnonzero(wanted & np.isnan(matrix[:, 0])).tolist() if texts[row].strip()]
        if rows:
            matrix[rows] = self._encoder.encode([batch.readable(texts[row]) for row in rows])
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
            batch.check_not_empty(encoded, matrix)
            batch.check_length("labels", labels, rows)
            names, samples = batch.encode_ids(ids, rows), batch.sample_flags(via, rows)
            distinct, codes = batch.encode_labels(labels)
            if NONE in (columns := learner.names.columns(distinct)):
                self._check_room_for({label for label in distinct if learner.names[label] == NONE})
            if self._encoder:
                matrix = self._embed(encoded, matrix, np.ones(rows, np.bool_))
            lessons = Lessons(batch.items_of(encoded, matrix), names, codes, columns, samples, bytearray(rows))
            learner.learn(lessons, distinct, rehearsal)
        return lessons.replaced

    def _check_room_for(self, labels: set[Label]) -> None:
        if len(self._learner.names) + len(set(map(fold_label, labels))) > self.settings.max_labels:
            raise InputError(
                f"A new label would pass the limit of {self.settings.max_labels:,} labels. Raise max_labels.",
                "too_many_labels",
            )
