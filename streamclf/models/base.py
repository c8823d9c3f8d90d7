"""What every model offers. It checks input, takes the lock, and hands the work to its learner."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Literal, Self

import msgspec
import numpy as np

from streamclf.atomic import replacing
from streamclf.batching import isolate_failures
from streamclf.compiled import MISSING, Flags, Ints, Singles, used_bytes
from streamclf.encoders import open_encoder
from streamclf.engine.items import Items, strings, vector_in
from streamclf.engine.labels import checked_key
from streamclf.engine.learn_loop import Batch
from streamclf.engine.rules import Variant
from streamclf.errors import InputError, ModelFileError
from streamclf.explain.explanation import explanation_of
from streamclf.memory.examples import present_slots, strings_of
from streamclf.models import inspection, persistence, serialization, validation
from streamclf.models.admission import check_labels
from streamclf.models.learner import Learner
from streamclf.models.locks import new_lock
from streamclf.models.migration import from_format_1
from streamclf.models.predictions import Predictions
from streamclf.models.validation import Column, Id, Item, Rows, Vector
from streamclf.results import Drift, Example, Label, Prediction, Report, Suspect, Via
from streamclf.settings import ADJUSTABLE, ALGORITHM, DERIVED, Method, Settings
from streamclf.text.items import MAX_FIELDS, readable

if TYPE_CHECKING:
    from streamclf.encoders.encoder import Encoder

LearnResult = Literal["learned", "replaced"] | InputError
Vias = Via | Sequence[Via]

_SURE = 0.98  # Words that give this much confidence spare a prediction a slow encoder.


class _Versions(msgspec.Struct):
    """What is read of a model file before anything that a later version may have changed."""

    settings: dict[str, Any]


class Model:
    """An online classifier. An item is a text, a dict of named fields, a list of ready tokens, or a vector."""

    method: ClassVar[Method]

    def __init__(self, settings: Settings, variant: Variant) -> None:
        encoder, settings = open_encoder(settings) if settings.encoder else (None, settings)
        self._adopt(Learner(settings, variant), encoder)

    def _adopt(self, learner: Learner, encoder: "Encoder | None" = None) -> None:
        self._learner, self._lock, self._opened_encoder = learner, new_lock(), encoder

    # Settings.

    @property
    def settings(self) -> Settings:
        return self._learner.settings

    def reconfigure(self, settings: Settings) -> None:
        """Takes on settings that differ only in what can change on a trained model, or in where its encoder lies."""
        if not isinstance(settings, Settings):
            raise InputError("Give the settings as model.settings.changed(NAME=VALUE).", "bad_setting")
        settings, encoder = settings.changed(), self._opened_encoder
        changed = {
            name for name in settings.__struct_fields__ if getattr(settings, name) != getattr(self.settings, name)
        }
        moved = {"encoder", "encoder_revision"} if settings.encoder and self.settings.encoder else set()
        if fixed := sorted(changed - {*ADJUSTABLE, *moved}):
            raise InputError(f"{fixed[0]} cannot change without retraining. Use rebuilt({fixed[0]}=…).", "bad_setting")
        if "encoder" in changed:
            encoder, settings = open_encoder(settings.changed(encoder_revision=""))
        with self._lock:
            self._learner.settle().reconfigure(settings)
            self._opened_encoder = encoder

    def __setattr__(self, name: str, value: object) -> None:
        """`model.min_confidence = 0.9` changes that setting."""
        if name in Settings.__struct_fields__:
            self.reconfigure(self.settings.changed(**{name: value}))
        elif name in Variant.__struct_fields__:
            raise InputError(f"{name} cannot change without retraining.", "bad_setting")
        else:
            super().__setattr__(name, value)

    if not TYPE_CHECKING:  # It would hide every misspelt attribute from a type checker.

        def __getattr__(self, name):
            if name not in Settings.__struct_fields__:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return getattr(self.settings, name)

    def open_encoder(self) -> "Encoder | None":
        """A loaded model opens its encoder when it first needs it. This does so now."""
        if self.settings.encoder and not self._opened_encoder:
            self._opened_encoder = open_encoder(self.settings)[0]
        return self._opened_encoder

    # Learning.

    def learn(
        self,
        text: Item,
        label: Label,
        *,
        id: Id = None,
        vector: Vector | None = None,
        via: Via = "sample",
        source: str | None = None,
    ) -> None:
        """Learns one example. With the id of a remembered example, it replaces that one."""
        learner = self._learner
        is_plain = id is None and vector is None and source is None and type(via) is str and via == "sample"
        is_plain = is_plain and type(text) is str and type(label) in (str, int) and not learner.settings.encoder
        with self._lock:
            if is_plain and label in learner.deferrable:
                texts, matrix = validation.encode_items([text], None, 0)
                validation.check_not_empty(texts, matrix)
                learner.erased.check(texts)
                learner.defer(texts[0], label)
                return
            rows = Rows([text], None if vector is None else [vector], [label], None if id is None else [id], [via])
            self._learn(rows if source is None else rows._replace(sources=[source]))
            if is_plain and learner.engine.names.column(label) != MISSING:
                learner.deferrable.add(label)

    def learn_many(
        self,
        texts: Column,
        labels: Column,
        *,
        ids: Column = None,
        vectors: Column = None,
        via: Vias = "sample",
        source: Column = None,
    ) -> None:
        """Learns examples in order: all of them or, if any is refused, none."""
        self._learn(Rows.of(texts, vectors, labels=labels, ids=ids, via=via, sources=source))

    def learn_each(
        self,
        texts: Column,
        labels: Column,
        *,
        ids: Column = None,
        vectors: Column = None,
        via: Vias = "sample",
        source: Column = None,
    ) -> list[LearnResult]:
        """Learns the examples that can be learnt, and says what became of each."""
        rows = Rows.of(texts, vectors, labels=labels, ids=ids, via=via, sources=source)
        self.open_encoder()  # If that fails, no row is at fault.

        def attempt(stretch: slice) -> list[LearnResult]:
            replaced = self._learn(rows.part(stretch), name_the_row=False)
            return ["replaced" if flag else "learned" for flag in replaced]

        def refuse(row: int, error: Exception) -> InputError:
            if not isinstance(error, InputError):
                raise error
            return error

        with self._lock:
            return isolate_failures(len(rows.items), attempt, refuse)

    def rehearse(
        self,
        texts: Column,
        labels: Column,
        *,
        ids: Column = None,
        vectors: Column = None,
        via: Vias = "sample",
        source: Column = None,
    ) -> Predictions:
        """Like `learn_many`, and returns what the model predicted for each example just before learning it."""
        parts: list[Predictions] = []
        self._learn(Rows.of(texts, vectors, labels=labels, ids=ids, via=via, sources=source), rehearsal=parts)
        return Predictions.joined(parts)

    # Predicting.

    def predict(self, text: Item = None, *, vector: Vector | None = None, explain: bool = False) -> Prediction:
        return self._predict(Rows([text], None if vector is None else [vector]), explain)[0]

    def predict_many(self, texts: Column, *, vectors: Column = None, explain: bool = False) -> Predictions:
        return self._predict(Rows.of(texts, vectors), explain)

    # Changing what was learnt.

    def forget(self, id: str | int) -> None:
        """Takes a remembered example back out of the model."""
        with self._lock:
            self._learner.forget(self._slot_of(id))

    def forget_source(self, source: str) -> int:
        """Forgets every remembered example of a source, and returns how many there were."""
        with self._lock:
            learner = self._learner.settle()
            slots = inspection.select(learner.engine, source=validation.encode_name(source, "source"))
            learner.forget(slots)
        return len(slots)

    def relabel(self, id: str | int, label: Label, *, source: str | None = None) -> None:
        """Corrects the label of a remembered example."""
        with self._lock:
            slots = self._slot_of(id)
            [example] = self._examples(slots)
            rows = Rows([example.text], [example.vector], [label], [example.id], "correction", [source])
            if example.id is None:  # No id ties the new example to it.
                self._checked(rows)
                self._learner.forget(slots, messages=0)
            self._learn(rows)

    def erase(self, *, id: Id = None, source: str | None = None, items: Column = ()) -> list[Example]:
        """Forgets the example with an id, those of a source, and those of some items, with every copy of their texts.

        Returns them. From then on the model refuses those texts.
        """
        texts = validation.encode_items(Rows.of(items, None).items, None, 0)[0]
        with self._lock:
            learner = self._learner.settle()
            memory = learner.engine.state.memory
            named = {learner.find(validation.encode_name(id))} - {MISSING}
            named.update(inspection.select(learner.engine, source=validation.encode_name(source, "source")).tolist())
            texts += [strings_of(memory, slot)[2] for slot in sorted(named)]
            wanted, slots = set(filter(None, texts)), present_slots(memory)
            alike = slots[np.isin(memory.examples["text_bytes"][slots], list(map(len, wanted)))].tolist()
            named.update(slot for slot in alike if strings_of(memory, slot)[2] in wanted)
            erased = self._examples(slots := np.array(sorted(named), np.int32))
            learner.erase(slots, texts)
        return erased

    def rename(self, old: Label, new: Label) -> None:
        """Renames a label or, if `new` exists, merges it into that one. The old name goes on leading to the new."""
        checked_key(new)
        with self._lock:
            self._learner.settle().rename(old, new.item() if isinstance(new, np.generic) else new)

    def retire(self, label: Label) -> None:
        """Ends a label with all that was learnt of it. From then on the model refuses it."""
        with self._lock:
            self._learner.settle().retire(label)

    def undo_drift(self) -> None:
        """Takes back the last switch to new meanings of the labels."""
        with self._lock:
            self._learner.settle().undo_drift()

    def teach_held(self) -> int:
        """Teaches the examples that were held because they harmed the model, and returns how many there were."""
        with self._lock:
            return self._learner.settle().teach_held()

    def rebuilt(self, **settings: object) -> "Model":
        """A new model with some other settings, taught the remembered examples. This one stays as it is."""
        from streamclf.models.rebuilding import rebuild

        return rebuild(self, settings)

    # Reading.

    @property
    def learned(self) -> int:
        """How many training messages it has applied: examples learnt, replaced or forgotten, and edits of labels."""
        with self._lock:
            return int(self._learner.settle().engine.scoreboard.head["learned"])

    @property
    def drifts(self) -> list[Drift]:
        with self._lock:
            return list(self._learner.settle().history.drifts)

    @property
    def holding(self) -> bool:
        """Whether the labels that are arriving harm the model, so that it holds back those which contradict it."""
        with self._lock:
            return bool(self._learner.settle().engine.state.trials["holding"].any())

    @property
    def nbytes(self) -> int:
        """About how much memory it takes, without its encoder."""
        with self._lock:
            return used_bytes(self._learner.settle().engine.state) + used_bytes(self._learner.engine.scoreboard)

    def report(self) -> Report:
        with self._lock:
            return inspection.report(self._learner.settle())

    def examples(
        self,
        *,
        id: Id = None,
        label: Label | None = None,
        predicted: Label | None = None,
        source: str | None = None,
        words: str = "",
    ) -> Iterator[Example]:
        """The remembered examples that meet all the conditions given, oldest first, with the labels they were given.

        `predicted` is what the model answered before it learnt the example.
        """
        with self._lock:
            learner = self._learner.settle()
            name = None if source is None else validation.encode_name(source, "source")
            slots = inspection.select(learner.engine, label=label, predicted=predicted, source=name)
            slots = slots if id is None else slots[slots == learner.find(validation.encode_name(id))]
            found, names = inspection.recall(learner.engine, slots), learner.engine.names.by_column()
        return (inspection.as_example(each, names) for each in found if not words or inspection.has_words(each, words))

    def suspects(self, n: int = 50) -> list[Suspect]:
        """Up to `n` remembered examples that the others contradict, the likeliest to be mislabelled first."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError("The number of suspects is a whole number, zero or more.")
        with self._lock:
            copy = self._learner.settle().engine.copy()
        return inspection.suspects(copy, n)

    def __repr__(self) -> str:
        plain, parts = (Settings(method=self.method), Variant()), (self.settings, self._learner.variant)
        chosen = [
            f"{name}={value!r}"
            for part, default in zip(parts, plain, strict=True)
            for name, value in msgspec.structs.asdict(part).items()
            if value != getattr(default, name) and name not in DERIVED
        ]
        with self._lock:
            sizes = f"{self.learned:,} learnt, {len(self._learner.classes):,} labels"
        return f"<{type(self).__name__}({', '.join(chosen)}): {sizes}>"

    # Saving.

    def write(self, destination: BinaryIO) -> None:
        """Writes the model file. Equal states give equal bytes, and a forked child may call this."""
        with self._lock:
            serialization.write(persistence.saved(self._learner.settle()), destination)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces the file in one step, so that a crash leaves the old one whole."""
        with replacing(Path(path)) as destination:
            self.write(destination)

    @classmethod
    def load(cls, source: str | os.PathLike[str] | BinaryIO, *, encoder: str | None = None) -> Self:
        """Reads a model file. `Model.load` takes one of any method. `encoder` says where its encoder now lies."""
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as opened:
                return cls.load(opened, encoder=encoder)
        learner = _read_learner(source)
        kind = next(each for each in Model.__subclasses__() if each.method == learner.settings.method)
        model = object.__new__(cls if issubclass(cls, kind) else kind)
        if not isinstance(model, cls):
            raise ModelFileError(f"The file holds a {kind.__name__}. Open it with {kind.__name__}.load.")
        model._adopt(learner)
        if encoder:
            model.reconfigure(model.settings.changed(encoder=os.fspath(encoder)))
        return model

    def __getstate__(self) -> bytes:
        """`pickle` and `copy` go through the model file."""
        self.write(file := io.BytesIO())
        return file.getvalue()

    def __setstate__(self, content: bytes) -> None:
        self._adopt(_read_learner(io.BytesIO(content)))

    # The steps behind those calls.

    def _slot_of(self, id: Id) -> Ints:
        if (slot := self._learner.settle().find(validation.encode_name(id))) == MISSING:
            raise InputError(f"No remembered example has the id {id!r}.", "unknown_id")
        return np.array([slot], np.int32)

    def _examples(self, slots: Ints) -> list[Example]:
        engine = self._learner.engine
        names = engine.names.by_column()
        return [inspection.as_example(example, names) for example in inspection.recall(engine, slots)]

    def _encode(self, rows: Rows) -> tuple[list[bytes], Singles]:
        state, encoder = self._learner.engine.state, self._opened_encoder
        dimensions = encoder.dimensions if encoder else len(state.space.centre)
        texts, matrix = validation.encode_items(rows.items, rows.vectors, dimensions)
        if len(matrix) and state.rules["textbook"]:
            raise InputError("Multinomial Naive Bayes counts words, and takes no vectors.", "bad_vector")
        return texts, matrix

    def _embed(self, encoder: "Encoder", texts: list[bytes], matrix: Singles, wanted: Flags | bool) -> Singles:
        """The matrix, with the encoder's vector for each wanted text that has none."""
        if len(self._learner.engine.state.space.centre) not in (0, encoder.dimensions):
            raise ModelFileError("The model file is damaged: its vectors do not have the encoder's length.")
        matrix = matrix if len(matrix) else np.full((len(texts), encoder.dimensions), np.nan, np.float32)
        rows = [row for row in np.flatnonzero(wanted & np.isnan(matrix[:, 0])).tolist() if texts[row].strip()]
        if rows:
            matrix[rows] = encoder.encode([readable(texts[row]) for row in rows])
        return matrix

    def _predict(self, rows: Rows, explain: bool) -> Predictions:
        encoder = self.open_encoder()
        with self._lock:
            learner = self._learner.settle()
            texts, matrix = validation.naming_the_row(rows, self._encode)
            if encoder and len(learner.engine.state.space.centre):
                first = learner.predict(texts, matrix) if encoder.is_slow else None
                unsure = (first.probabilities.max(axis=1) < _SURE) | (first.verdicts < 0) if first else True
                matrix = self._embed(encoder, texts, matrix, unsure)
            answers = learner.predict(texts, matrix)
            predictions = Predictions.of(learner.classes, answers)
            if explain:
                predictions.explanations = [
                    explanation_of(learner.engine, text, vector_in(matrix, row), answers.probabilities[row])
                    for row, text in enumerate(texts)
                ]
        return predictions

    def _checked(self, rows: Rows) -> tuple[list[bytes], Batch, list[Label]]:
        """The texts, the batch and its distinct labels. It changes nothing."""
        learner, count = self._learner, len(rows.items)
        texts, matrix = self._encode(rows)
        validation.check_not_empty(texts, matrix)
        learner.erased.check(texts)
        ids, sources = (
            validation.encode_names(rows.ids, count, "id"),
            validation.encode_names(rows.sources, count, "source"),
        )
        distinct, codes = validation.encode_labels(rows.labels or [])
        check_labels(distinct, learner.engine.names, learner.settings)
        columns, samples = learner.engine.names.columns(distinct), validation.sample_flags(rows.via, count)
        batch = Batch(Items(strings(texts), matrix), ids, sources, codes, columns, samples, bytearray(count))
        return texts, batch, distinct

    def _learn(self, rows: Rows, *, rehearsal: list[Predictions] | None = None, name_the_row: bool = True) -> bytearray:
        """Returns whether each row replaced an example."""
        encoder = self.open_encoder()
        with self._lock:
            learner = self._learner.settle()
            texts, batch, labels = (
                validation.naming_the_row(rows, self._checked) if name_the_row else self._checked(rows)
            )
            if encoder:
                matrix = self._embed(encoder, texts, batch.items.vectors, True)
                batch = batch._replace(items=batch.items._replace(vectors=matrix))
            if not {str}.issuperset(map(type, rows.items)):
                for name in (name for item in rows.items if isinstance(item, Mapping) for name in sorted(item)):
                    if len(learner.fields) < 4 * MAX_FIELDS:
                        learner.fields[str(name)] = None
            learner.learn(texts, batch, labels, rehearsal)
        return batch.replaced


def _read_learner(file: BinaryIO) -> Learner:
    version, content = serialization.read(file)
    algorithm = serialization.decode(content, _Versions).settings.get("algorithm")
    if isinstance(algorithm, int) and algorithm > ALGORITHM:
        raise serialization.too_new(f"was learnt by algorithm {algorithm}, and this version has {ALGORITHM}")
    body = from_format_1(content) if version == 1 else serialization.decode(content, persistence.Saved)
    return persistence.learner_from(body)
