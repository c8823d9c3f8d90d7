"""What every model offers. It checks input, takes the lock, and hands the work to its engine."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from typing import Any, ClassVar, Literal
from zlib import crc32

import numpy as np
from msgspec.structs import replace

from streamclf.common.batching import isolate_failures
from streamclf.common.descriptions import checked_descriptions
from streamclf.common.fingerprints import of_copies
from streamclf.core.compiled import MISSING, Ints, Singles
from streamclf.core.text.items import MAX_FIELDS
from streamclf.engine import editing, learning
from streamclf.engine.admission import check_labels, copies_of, fingerprints_of
from streamclf.engine.evidence import watching
from streamclf.engine.inspection import examples as remembered
from streamclf.engine.inspection.explanation import explanation_of
from streamclf.engine.interrupts import DeferredSignals
from streamclf.engine.labels import checked_key, storable
from streamclf.engine.loops.items import NO_STRINGS, NO_VECTORS, Items, Texts, strings, vector_in
from streamclf.engine.loops.learning import Batch
from streamclf.engine.predictions import Predictions
from streamclf.engine.rules import Variant
from streamclf.errors import InputError
from streamclf.models import validation
from streamclf.models.inspecting import InspectableModel
from streamclf.models.rebuilding import Legacy
from streamclf.models.validation import Column, EncodedLabels, Id, Item, Rows, Vector
from streamclf.results import Example, Label, Observation, Prediction, Via

LearnResult = Literal["learned", "replaced", "kept"] | InputError
Vias = Via | Sequence[Via]

_OUTCOMES: tuple[LearnResult, ...] = ("learned", "replaced", "kept")
_STRANGE = 0.25  # A familiarity. Below it a request is kept at hand, to show what is new if the traffic changes.
_MOST_DEFERRED, _MOST_DEFERRED_BYTES = 512, 1 << 17  # A few milliseconds of work.


class Model(InspectableModel):
    """An online classifier. An item is a text, a dict of named fields, a list of ready tokens, or a vector."""

    _predictions: ClassVar[type[Predictions]]

    # Learning.

    def learn(
        self,
        text: Item,
        label: Label | Collection[Label],
        *,
        id: Id = None,
        vector: Vector | None = None,
        via: Via = "sample",
        source: str | None = None,
        machine: bool = False,
    ) -> None:
        """Learns one example. With the id of a remembered example, it replaces that one.

        A `machine`'s label changes nothing if a person has labelled that id or that text.
        """
        engine = self._unsettled
        is_plain = id is None and vector is None and source is None and type(via) is str and via == "sample"
        is_plain = is_plain and machine is False
        encoded = validation.plain_bytes(text) if is_plain and not engine.settings.encoder else b""
        names = self._plain_labels(label) if encoded else None
        with self._lock:
            if names is not None and engine.checked_labels.issuperset(names):
                engine.erased.check((encoded,))
                self._defer(encoded, names if type(label) is list else label)
                return
            rows = Rows([text], None if vector is None else [vector], [label], None if id is None else [id], [via])
            self._learn(
                rows._replace(sources=None if source is None else [source], machine=machine is not False and [machine])
            )
            engine.checked_labels.update(name for name in names or () if engine.names.column(name) != MISSING)

    def learn_many(
        self,
        texts: Column,
        labels: Column,
        *,
        ids: Column = None,
        vectors: Column = None,
        via: Vias = "sample",
        source: Column = None,
        machine: Column = False,
    ) -> None:
        """Learns examples in order: all of them or, if any is refused, none."""
        self._learn(
            Rows.of(
                texts, vectors, labels=self._label_column(labels), ids=ids, via=via, sources=source, machine=machine
            )
        )

    def learn_each(
        self,
        texts: Column,
        labels: Column,
        *,
        ids: Column = None,
        vectors: Column = None,
        via: Vias = "sample",
        source: Column = None,
        machine: Column = False,
    ) -> list[LearnResult]:
        """Learns the examples that can be learnt, and says what became of each."""
        rows = Rows.of(
            texts, vectors, labels=self._label_column(labels), ids=ids, via=via, sources=source, machine=machine
        )
        self.open_encoder()  # If that fails, no row is at fault.

        def attempt(stretch: slice) -> list[LearnResult]:
            return [_OUTCOMES[outcome] for outcome in self._learn(rows.part(stretch), name_the_row=False)]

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
        machine: Column = False,
    ) -> Predictions:
        """Like `learn_many`, and returns what the model predicted for each example just before learning it."""
        parts: list[Predictions] = []
        self._learn(
            Rows.of(
                texts, vectors, labels=self._label_column(labels), ids=ids, via=via, sources=source, machine=machine
            ),
            rehearsal=parts,
        )
        return self._predictions.joined(parts)

    # Predicting.

    def predict(self, text: Item = None, *, vector: Vector | None = None, explain: bool = False) -> Prediction:
        return self._predict(Rows([text], None if vector is None else [vector]), explain)[0]

    def predict_many(self, texts: Column, *, vectors: Column = None, explain: bool = False) -> Predictions:
        return self._predict(Rows.of(texts, vectors), explain)

    # Watching the traffic.

    def observe(self, items: Column, *, vectors: Column = None) -> None:
        """Shows the model requests that it has served, whether or not they will be labelled."""
        rows = Rows.of(items, vectors)
        self.open_encoder()
        with self._lock:
            engine, start = self._engine, 0
            texts = validation.naming_the_row(rows, self._encode)[0] if engine.unlabelled.wanted(engine.state) else ()
            while start < len(rows.items):  # A young model learns from them, at places that no batch decides.
                wanted = engine.unlabelled.wanted(engine.state)
                part = rows.part(stretch := slice(start, start := start + (wanted or len(rows.items))))
                self.observe_summary(self.summarise(part.items, self._predict(part, explain=False)))
                if wanted:
                    learning.take_unlabelled(engine, texts[stretch])

    def summarise(self, items: Sequence[Item], predictions: Predictions) -> list[Observation]:
        """The half of `observe` that changes nothing which is saved. The `predictions` are those of the `items`."""
        pairs = list(zip(validation.encode_items(list(items), None, 0)[0], predictions.observations(), strict=True))
        strange = [text for text, each in pairs if text and each.familiarity < _STRANGE]
        with self._lock:
            self._unsettled.traffic.strange.extend(self._unsettled.erased.without(strange))
        return [replace(each, checksum=crc32(text) & 0xFFFF) for text, each in pairs]

    def observe_summary(self, observations: Sequence[Observation], requests: int | None = None) -> None:
        """The other half. The observations may be a random part of more `requests`."""
        with self._lock:
            watching.observe(self._engine, observations, max(requests or 0, len(observations)))

    # Changing what was learnt.

    def forget(self, id: str | int) -> None:
        """Takes a remembered example back out of the model."""
        with self._lock:
            editing.forget(self._engine, self._slot_of(id))

    def forget_source(self, source: str) -> int:
        """Forgets every remembered example of a source, and returns how many there were."""
        with self._lock:
            slots = remembered.of_source(self._engine.state.memory, validation.encode_name(source, "source"))
            editing.forget(self._engine, slots)
        return len(slots)

    def relabel(
        self, id: str | int, label: Label | Collection[Label], *, source: str | None = None, machine: bool = False
    ) -> None:
        """Corrects the label of a remembered example. It keeps its source unless it is given another."""
        with self._lock:
            slots = self._slot_of(id)
            [example] = remembered.examples_in(self._engine, slots)
            if machine and not example.machine:
                raise InputError("A person gave that label, so a machine cannot change it.", "kept")
            rows = Rows([example.text], [example.vector], [label], [example.id], "correction")
            rows = rows._replace(sources=[source or example.source], machine=[machine])
            if example.id is None:  # No id ties the new example to it.
                self._checked(rows)
                editing.forget(self._engine, slots, messages=0)
            self._learn(rows)

    def erase(self, *, id: Id = None, source: str | None = None, items: Column = ()) -> list[Example]:
        """Forgets the example with an id, those of a source, and those of some items, with every copy of their texts.

        Returns them. From then on the model refuses those texts, whatever their spacing, case and Unicode form.
        """
        fingerprints = fingerprints_of(*validation.encode_items(Rows.of(items, None).items, None, 0))
        with self._lock:
            named = [*(() if id is None else self.examples(id=id)), *(self.examples(source=source) if source else ())]
            if not (named or fingerprints) and (id is not None or source):
                what, name = ("source", source) if id is None else ("id", id)
                cure = "If it was evicted or forgotten, give its text as `items`."
                raise InputError(f"No remembered example has the {what} {name!r}. {cure}", f"unknown_{what}")
            return self.erase_fingerprints(fingerprints.union(*(of_copies(each.text, each.vector) for each in named)))

    def erase_fingerprints(self, fingerprints: Set[bytes]) -> list[Example]:
        """Like `erase`, for a caller that must not keep the texts. See `streamclf.common.fingerprints`."""
        with self._lock:
            erased = list(remembered.examples_in(self._engine, slots := copies_of(self._engine.state, fingerprints)))
            editing.erase(self._engine, slots, fingerprints)
        return erased

    def describe(self, descriptions: Mapping[Label, str] | Iterable[Label]) -> None:
        """Says what labels mean, so that they are answered before they have examples. With no text, the name counts.

        It adds the labels that are new, and leaves the descriptions of others as they are.
        """
        checked = checked_descriptions(descriptions)
        self.open_encoder()
        with self._lock:
            editing.describe(self._engine, checked)

    def rename(self, old: Label, new: Label) -> None:
        """Renames a label or, if `new` exists, merges it into that one. The old name goes on leading to the new."""
        checked_key(new)
        if self.descriptions:
            self.open_encoder()
        with self._lock:
            editing.rename(self._engine, old, storable(new))

    def retire(self, label: Label) -> None:
        """Ends a label with all that was learnt of it. From then on the model refuses it."""
        with self._lock:
            editing.retire(self._engine, label)

    def redirect(self, old: Label, new: Label | None) -> None:
        """Like `rename`, or with None `retire`, for a label of which the model has no example."""
        with self._lock:
            editing.redirect(self._engine, old, new)

    def undo_drift(self) -> None:
        """Takes back the last switch to new meanings of the labels."""
        with self._lock:
            editing.undo_drift(self._engine)

    def teach_held(self) -> int:
        """Teaches the examples that are held, and returns how many there were."""
        with self._lock:
            return editing.teach_held(self._engine)

    def rebuilt(self, **settings: object) -> "Model":
        """A new model with some other settings, taught the remembered examples. This one stays as it is."""
        wanted, old = self.settings.changed(**settings), self.settings
        if old.method == "tags" != wanted.method:
            raise InputError(
                f"Its examples may have several labels, which {wanted.method} cannot learn.", "bad_setting"
            )
        if wanted.encoder != old.encoder:
            wanted = wanted.changed(encoder_digest="", encoder_revision="")
        with self._lock:
            legacy, variant = Legacy(self._engine), self._engine.variant
        new = Model.create(wanted, variant if wanted.method == old.method else Variant())
        legacy.teach(new._engine, new.learn_many)
        return new

    # The steps behind those calls.

    def _slot_of(self, id: Id) -> Ints:
        if (slot := remembered.slot_of(self._engine, validation.encode_name(id))) == MISSING:
            raise InputError(f"No remembered example has the id {id!r}.", "unknown_id")
        return np.array([slot], np.int32)

    def _defer(self, text: bytes, label: object) -> None:
        """Holds back a sample of a known label to learn it with others, since a call costs as much as a short text.

        The state does not depend on batches, and `_engine` learns them first, so nothing shows this.
        """
        self._deferred.append((text, label))
        self._deferred_bytes += len(text)
        if len(self._deferred) >= _MOST_DEFERRED or self._deferred_bytes >= _MOST_DEFERRED_BYTES:
            self._learn_deferred()

    def _learn_deferred(self) -> None:
        with DeferredSignals():
            (texts, labels), self._deferred, self._deferred_bytes = zip(*self._deferred, strict=True), [], 0
            learning.learn(self._engine, texts, *self._batch(texts, labels))

    def _batch(self, texts: Sequence[bytes], labels: Sequence[Any]) -> tuple[Batch, list[Label]]:
        """Of samples without vectors, ids or sources, and its distinct labels."""
        distinct, codes, bounds = self._encode_labels(labels)
        columns, origins = self._engine.names.columns(distinct), bytes(len(texts))
        items = Items(strings(texts), NO_VECTORS)
        return Batch(items, NO_STRINGS, NO_STRINGS, bounds, codes, columns, origins, bytearray(len(texts))), distinct

    def _encode(self, rows: Rows) -> tuple[Texts, Singles]:
        state, embedder = self._engine.state, self._engine.embedder
        dimensions = embedder.encoder.dimensions if embedder else state.space.dimensions
        texts, matrix = validation.encode_items(rows.items, rows.vectors, dimensions)
        if len(matrix) and state.rules["textbook"]:
            raise InputError("Multinomial Naive Bayes counts words, and takes no vectors.", "bad_vector")
        return texts, matrix

    def _checked(self, rows: Rows) -> tuple[Texts, Singles, Batch, list[Label]]:
        """The texts, the vectors, the batch and its distinct labels. It changes nothing."""
        engine, count = self._engine, len(rows.items)
        texts, matrix = self._encode(rows)
        validation.check_not_empty(texts, matrix)
        engine.erased.check(texts, matrix)
        batch, labels = self._batch(texts, rows.labels or [])
        check_labels(labels, engine.names, engine.settings)
        batch = batch._replace(
            ids=validation.encode_names(rows.ids, count, "id"),
            sources=validation.encode_names(rows.sources, count, "source"),
            origins=validation.encode_origins(rows.via, rows.machine, count),
        )
        return texts, matrix, batch, labels

    def _learn(self, rows: Rows, *, rehearsal: list[Predictions] | None = None, name_the_row: bool = True) -> bytearray:
        """Returns what became of each row."""
        self.open_encoder()
        with self._lock:
            engine = self._engine
            checked = validation.naming_the_row(rows, self._checked) if name_the_row else self._checked(rows)
            texts, matrix, batch, labels = checked
            if len(matrix := engine.embedded(texts, matrix)):
                batch = batch._replace(items=batch.items._replace(vectors=matrix))
            if not texts.are_plain:
                layouts = dict.fromkeys(tuple(item) for item in rows.items if isinstance(item, Mapping))
                for name in (name for names in layouts for name in sorted(names)):
                    if len(engine.fields) < 4 * MAX_FIELDS:
                        engine.fields[str(name)] = None
            learning.learn(engine, texts, batch, labels, rehearsal)
        return batch.outcomes

    def _predict(self, rows: Rows, explain: bool) -> Predictions:
        self.open_encoder()
        with self._lock:
            engine = self._engine
            texts, matrix = validation.naming_the_row(rows, self._encode)
            if len(engine.state.space.centre):
                matrix = engine.embedded(texts, matrix)
            predictions = engine.head.predictions(engine.classes, engine.predict(texts, matrix))
            if explain:
                predictions.explanations = [
                    explanation_of(engine, text, vector_in(matrix, row), predictions.explained(row))
                    for row, text in enumerate(texts)
                ]
        return predictions

    # How labels are given differs between one a text and several.

    @abstractmethod
    def _plain_labels(self, label: object) -> tuple[Label, ...] | None:
        """An example's labels, if their types need no check."""

    @abstractmethod
    def _encode_labels(self, labels: Sequence[Any]) -> EncodedLabels: ...

    def _label_column(self, labels: Column) -> Column:
        return labels
