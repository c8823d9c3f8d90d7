"""What every model offers. It checks input, takes the lock, and hands the work to its learner."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from typing import Any, ClassVar, Literal

import numpy as np

from streamclf.batching import isolate_failures
from streamclf.compiled import MISSING, Flags, Ints, Singles, used_bytes
from streamclf.engine.items import Texts
from streamclf.engine.labels import checked_key, storable
from streamclf.errors import InputError
from streamclf.fingerprints import of_copies
from streamclf.memory.examples import present_slots
from streamclf.models import inspection, validation
from streamclf.models.admission import check_labels, copies_of, fingerprints_of
from streamclf.models.container import ModelContainer
from streamclf.models.learner import handle_prefix
from streamclf.models.predictions import Predictions
from streamclf.models.validation import Column, Id, Item, Rows, Vector
from streamclf.results import Drift, Example, Label, Prediction, Report, Suspect, Via
from streamclf.text.items import MAX_FIELDS

LearnResult = Literal["learned", "replaced"] | InputError
Vias = Via | Sequence[Via]


class Model(ModelContainer):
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
    ) -> None:
        """Learns one example. With the id of a remembered example, it replaces that one."""
        learner = self._learner
        is_plain = id is None and vector is None and source is None and type(via) is str and via == "sample"
        encoded = validation.plain_bytes(text) if is_plain and not learner.settings.encoder else b""
        names = self._plain_labels(label) if encoded else None
        with self._lock:
            if names is not None and learner.deferrable.issuperset(names):
                learner.erased.check((encoded,))
                learner.defer(encoded, names if type(label) is list else label)
                return
            rows = Rows([text], None if vector is None else [vector], [label], None if id is None else [id], [via])
            self._learn(rows if source is None else rows._replace(sources=[source]))
            learner.deferrable.update(name for name in names or () if learner.engine.names.column(name) != MISSING)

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
        self._learn(Rows.of(texts, vectors, labels=self._label_column(labels), ids=ids, via=via, sources=source))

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
        rows = Rows.of(texts, vectors, labels=self._label_column(labels), ids=ids, via=via, sources=source)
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
        self._learn(
            Rows.of(texts, vectors, labels=self._label_column(labels), ids=ids, via=via, sources=source),
            rehearsal=parts,
        )
        return self._predictions.joined(parts)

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
            slots = inspection.of_source(learner.engine.state.memory, validation.encode_name(source, "source"))
            learner.forget(slots)
        return len(slots)

    def relabel(self, id: str | int, label: Label | Collection[Label], *, source: str | None = None) -> None:
        """Corrects the label of a remembered example. It keeps its source unless it is given another."""
        with self._lock:
            slots = self._slot_of(id)
            [example] = self._examples(slots)
            rows = Rows(
                [example.text], [example.vector], [label], [example.id], "correction", [source or example.source]
            )
            if example.id is None:  # No id ties the new example to it.
                self._checked(rows)
                self._learner.forget(slots, messages=0)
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
        """Like `erase`, for a caller that must not keep the texts. See `streamclf.fingerprints`."""
        with self._lock:
            learner = self._learner.settle()
            erased = list(self._examples(slots := copies_of(learner.engine.state, fingerprints)))
            learner.erase(slots, fingerprints)
        return erased

    def rename(self, old: Label, new: Label) -> None:
        """Renames a label or, if `new` exists, merges it into that one. The old name goes on leading to the new."""
        checked_key(new)
        with self._lock:
            self._learner.settle().rename(old, storable(new))

    def retire(self, label: Label) -> None:
        """Ends a label with all that was learnt of it. From then on the model refuses it."""
        with self._lock:
            self._learner.settle().retire(label)

    def redirect(self, old: Label, new: Label | None) -> None:
        """Like `rename`, or with None `retire`, for a label of which the model has no example."""
        with self._lock:
            self._learner.settle().redirect(old, new)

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
            self._learner.settle()
            return self._report()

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
            return self._examples(self._slots_where(id, label, predicted, source), words)

    def page_of_examples(
        self,
        places: slice,
        *,
        newest: bool = False,
        id: Id = None,
        label: Label | None = None,
        predicted: Label | None = None,
        source: str | None = None,
    ) -> tuple[list[Example], int]:
        """Some of `examples`, counted from the oldest or the newest, and how many there are. It reads no others."""
        with self._lock:
            slots = self._slots_where(id, label, predicted, source)
            return list(self._examples(slots[:: -1 if newest else 1][places].copy())), len(slots)

    def handle_prefix(self, text: Item, vector: Vector | None = None) -> str:
        """How an item's handles begin, whether or not it is remembered. The rest of a handle stands for a label."""
        [encoded], matrix = validation.encode_items([text], [vector], 0)
        has_own_vector = len(matrix) and not (encoded and self.settings.encoder)
        return handle_prefix(encoded, matrix[0] if has_own_vector else np.zeros(0, np.float32))

    def suspects(self, n: int = 50) -> list[Suspect]:
        """Up to `n` remembered examples that the others contradict, the likeliest to be mislabelled first."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError("The number of suspects is a whole number, zero or more.")
        return self._suspects(n)

    # The steps behind those calls.

    def _slot_of(self, id: Id) -> Ints:
        if (slot := self._learner.settle().find(validation.encode_name(id))) == MISSING:
            raise InputError(f"No remembered example has the id {id!r}.", "unknown_id")
        return np.array([slot], np.int32)

    def _slots_where(self, id: Id, label: Label | None, predicted: Label | None, source: str | None) -> Ints:
        learner = self._learner.settle()
        memory = learner.engine.state.memory
        slots = present_slots(memory, self._labelled(label, predicted))
        if source is not None:
            slots = np.intersect1d(slots, inspection.of_source(memory, validation.encode_name(source, "source")))
        return slots if id is None else slots[slots == learner.find(validation.encode_name(id))]

    def _checked(self, rows: Rows) -> tuple[Texts, Singles, Any, list[Label]]:
        """The texts, the vectors, the batch and its distinct labels. It changes nothing."""
        learner, count = self._learner, len(rows.items)
        texts, matrix = self._encode(rows)
        validation.check_not_empty(texts, matrix)
        learner.erased.check(texts, matrix)
        batch, labels = learner.batch(texts, rows.labels or [])
        check_labels(labels, learner.engine.names, learner.settings)
        batch = batch._replace(
            ids=validation.encode_names(rows.ids, count, "id"),
            sources=validation.encode_names(rows.sources, count, "source"),
            samples=validation.sample_flags(rows.via, count),
        )
        return texts, matrix, batch, labels

    def _learn(self, rows: Rows, *, rehearsal: list[Predictions] | None = None, name_the_row: bool = True) -> bytearray:
        """Returns whether each row replaced an example."""
        self.open_encoder()
        with self._lock:
            learner = self._learner.settle()
            checked = validation.naming_the_row(rows, self._checked) if name_the_row else self._checked(rows)
            texts, matrix, batch, labels = checked
            batch = self._with_vectors(batch, texts, matrix)
            if not texts.are_plain:
                layouts = dict.fromkeys(tuple(item) for item in rows.items if isinstance(item, Mapping))
                for name in (name for names in layouts for name in sorted(names)):
                    if len(learner.fields) < 4 * MAX_FIELDS:
                        learner.fields[str(name)] = None
            learner.learn(texts, batch, labels, rehearsal)
        replaced: bytearray = batch.replaced
        return replaced

    # What differs between one label a text and several. Only `_predict` and `_suspects` take the lock.

    @abstractmethod
    def _encode(self, rows: Rows) -> tuple[Texts, Singles]: ...

    @abstractmethod
    def _plain_labels(self, label: object) -> tuple[Label, ...] | None:
        """An example's labels, if their types need no check."""

    def _label_column(self, labels: Column) -> Column:
        return labels

    def _with_vectors(self, batch: Any, texts: Texts, matrix: Singles) -> Any:
        return batch

    @abstractmethod
    def _predict(self, rows: Rows, explain: bool) -> Predictions: ...

    @abstractmethod
    def _report(self) -> Report: ...

    @abstractmethod
    def _labelled(self, label: Label | None, predicted: Label | None) -> Flags:
        """Whether each slot in use meets the conditions that are given."""

    @abstractmethod
    def _examples(self, slots: Ints, words: str = "") -> Iterator[Example]:
        """It copies them at once, and decodes them as they are read."""

    @abstractmethod
    def _current_examples(self) -> tuple[Ints, list[Any]]:
        """The slots of the examples that a rebuilt model learns, in order, and the labels that they stand for now."""

    @abstractmethod
    def _suspects(self, count: int) -> list[Suspect]: ...
