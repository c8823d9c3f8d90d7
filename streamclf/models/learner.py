"""One model's whole state, and the steps that change it. Input is already checked, and the caller holds the lock."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, Self

import numpy as np

from streamclf.compiled import MISSING, Bytes, Ints, Key, Singles, entry, pin
from streamclf.drift.switch import DriftHistory
from streamclf.engine.labels import Names, checked_key
from streamclf.engine.learn_loop import RELEASE_LABELS
from streamclf.engine.maintenance import NO_SLOTS
from streamclf.engine.rules import Variant
from streamclf.errors import InputError, StreamclfError
from streamclf.memory.examples import Memory, find, in_use, key_of, present_slots
from streamclf.models.admission import ErasedTexts
from streamclf.models.interrupts import DeferredSignals
from streamclf.results import Label, fold_label
from streamclf.settings import Settings

_MOST_DEFERRED, _MOST_DEFERRED_BYTES = 512, 1 << 17  # A few milliseconds of work.
ROWS_A_CALL = 2048  # Signals wait for a call to end.
_HANDLE = re.compile(rb"#([0-9a-f]{16})[0-9a-f]{4}")


def handle_of(key: int, label: Label | list[Label]) -> str:
    """What stands in for an example's id. It names the content, so it holds in a model that was replayed from a log."""
    names = sorted(map(fold_label, label)) if isinstance(label, list) else [fold_label(label)]
    checksum = zlib.crc32("\n".join(names).encode())
    return f"#{key:016x}{checksum & 0xFFFF:04x}"


class AnyEngine(Protocol):
    """Every engine's state has a `head`, `trials` and a `memory`, and its scoreboard counts what was `learned`."""

    names: Names
    state: Any
    scoreboard: Any

    def replay(self) -> None: ...


@entry
def _slot_of(memory: Memory, name: Bytes) -> int:
    return find(memory, name)


@entry
def _key_of(text: Bytes, vector: Singles) -> Key:
    return key_of(text, vector)


def handle_prefix(text: bytes, vector: Singles) -> str:
    """How the handles of an item begin, whatever its label."""
    return f"#{_key_of(np.frombuffer(text, np.uint8), vector):016x}"


class Learner(ABC):
    """What all methods do alike. A subclass supplies the steps that depend on its engine."""

    def __init__(self, settings: Settings, variant: Variant, engine: AnyEngine) -> None:
        self.settings, self.variant, self.engine = settings, variant, engine
        self.history, self.erased = DriftHistory(), ErasedTexts()
        self.fields: dict[str, None] = {}  # The names of the fields that it has learnt, in order of appearance.
        self.deferrable: set[Label] = set()  # Labels that are known to need no check, until anything is changed.
        self._classes: dict[int, Label] | None = None
        self._deferred: list[tuple[bytes, Any]] = []
        self._deferred_bytes = 0
        self._is_sound = True

    def defer(self, text: bytes, label: Any) -> None:
        """Holds back a sample of a known label to learn it with others, since a call costs as much as a short text.

        The state does not depend on batches, so nothing shows this as long as `settle` comes before any other use.
        """
        self._deferred.append((text, label))
        self._deferred_bytes += len(text)
        if len(self._deferred) >= _MOST_DEFERRED or self._deferred_bytes >= _MOST_DEFERRED_BYTES:
            self.settle()

    def settle(self) -> Self:
        if not self._is_sound:
            raise StreamclfError("An error stopped this model in the middle of a change. Load its last save.")
        if self._deferred:
            with self._changing():
                (texts, labels), self._deferred, self._deferred_bytes = zip(*self._deferred, strict=True), [], 0
                self._learn(texts, *self.batch(texts, labels), None, lambda: None)
        return self

    def learn(self, texts: Sequence[bytes], batch: Any, labels: Sequence[Label], rehearsal: list[Any] | None) -> None:
        """Learns a `batch` with its distinct `labels`. `rehearsal` gets what was predicted before each row."""
        with self._changing() as allow_interrupt:
            self._learn(texts, batch, labels, rehearsal, allow_interrupt)

    @property
    def classes(self) -> dict[int, Label]:
        """The labels that can be answered, by column."""
        if self._classes is None:
            self._classes = self._answerable()
        return self._classes

    def find(self, name: bytes) -> int:
        """The slot of the example with this id, or of the newest with this handle, or MISSING."""
        state = self.engine.state
        slot = _slot_of(pin(state.memory), np.frombuffer(name, np.uint8))
        if slot == MISSING and (handle := _HANDLE.fullmatch(name)):
            examples, key = in_use(state.memory), int(handle[1], 16)
            slots = present_slots(state.memory, (examples["key"] == np.uint64(key)) & (examples["id_bytes"] == 0))
            labelled = zip(slots.tolist(), self.given_labels(slots), strict=True)
            return max((slot for slot, label in labelled if handle_of(key, label).encode() == name), default=MISSING)
        return slot

    def forget(self, slots: Ints, *, messages: int = 1) -> None:
        with self._editing(messages):
            self._forget(slots)

    def erase(self, slots: Ints, fingerprints: Collection[bytes]) -> None:
        if not len(slots) and self.erased.has_all(fingerprints):  # The service repeats an erasure to be sure of it.
            return
        with self._editing():
            self.erased.add(fingerprints)
            self._forget(slots)
            self._drop_traces()  # Also of a text that was forgotten earlier.

    def evict_all(self) -> None:
        """Leaves it fit only to be saved, since its rules no longer follow its settings."""
        self.engine.state.rules["capacity"] = 0
        self._forget(NO_SLOTS)
        self._drop_traces()

    def reconfigure(self, settings: Settings) -> None:
        if settings == self.settings:
            return
        with self._editing(messages=0):
            self.settings = settings
            self._apply_settings()
            self._forget(NO_SLOTS)

    def rename(self, old: Label, new: Label) -> None:
        names = self.engine.names
        if names.resolve(old) is None and checked_key(old) == checked_key(new):
            with self._editing():
                del names.aliases[checked_key(old)]
            return
        # An old name is free to be taken, as in a swap of two labels by way of a third name.
        source, target = self._column_of(old), MISSING if checked_key(new) in names.aliases else names.column(new)
        with self._editing():
            name = new if target in (MISSING, source) else names.spellings[target]
            names.redirect(names.by_column()[source], name)
            if target in (MISSING, source):
                names.assign(source, name)
            else:
                self._move_label(source, target)

    def retire(self, label: Label) -> None:
        column = self._column_of(label)
        with self._editing():
            self.engine.names.redirect(self.engine.names.by_column()[column], None)
            self._move_label(column, MISSING)

    def redirect(self, old: Label, new: Label | None) -> None:
        if (present := self.engine.names.resolve(old)) is not None and self.engine.names.column(old) == MISSING:
            with self._editing():
                self.engine.names.redirect(present, new)

    def undo_drift(self) -> None:
        if not self.history.switch:
            raise InputError("The model has made no switch that can be taken back.", "no_drift")
        with self._editing():
            self._undo_drift()
            self.engine.replay()

    def hold(self, slots: Ints) -> None:
        """Leaves examples in the memory, untaught, and learns the others again as if they had come alone."""
        with self._editing(messages=0):
            self.engine.state.memory.examples["held"][slots] = True
            self._teach(slots)
            self.engine.replay()

    def teach_held(self) -> int:
        memory = self.engine.state.memory
        slots = present_slots(memory, in_use(memory)["held"] > 0)
        with self._editing():
            memory.examples["held"][slots] = False
            self._teach(slots)
        return len(slots)

    @contextmanager
    def _changing(self) -> Iterator[Callable[[], None]]:
        """Signals wait until the block ends, or until it calls the function that it is given at a sound state."""
        with DeferredSignals() as signals:

            def allow_interrupt() -> None:
                self._is_sound, self._classes = True, None
                signals.deliver()
                self._is_sound = False

            self._is_sound = False
            yield allow_interrupt
            self._is_sound, self._classes = True, None

    @contextmanager
    def _editing(self, messages: int = 1) -> Iterator[None]:
        """A change other than learning, which counts as this many training messages."""
        with self._changing():
            yield
            self.engine.scoreboard.head["learned"] += messages
            self._do_chores(self._pending_chores() | RELEASE_LABELS)

    def _column_of(self, label: Label) -> int:
        if (column := self.engine.names.column(label)) == MISSING:
            raise InputError(f"The model has no label {label!r}.", "unknown_label")
        return column

    @abstractmethod
    def batch(self, texts: Sequence[bytes], labels: Sequence[Any]) -> tuple[Any, list[Label]]:
        """The engine's batch of samples without ids or sources, and its distinct labels. It changes nothing."""

    @abstractmethod
    def given_labels(self, slots: Ints) -> list[Any]:
        """Each example's label, or its list of labels."""

    @abstractmethod
    def _learn(
        self,
        texts: Sequence[bytes],
        batch: Any,
        labels: Sequence[Label],
        rehearsal: list[Any] | None,
        allow_interrupt: Callable[[], None],
    ) -> None: ...

    @abstractmethod
    def _answerable(self) -> dict[int, Label]: ...

    @abstractmethod
    def _pending_chores(self) -> int: ...

    @abstractmethod
    def _do_chores(self, chores: int) -> None: ...

    @abstractmethod
    def _forget(self, slots: Ints) -> None:
        """Forgets examples, then brings the memory within its bounds."""

    @abstractmethod
    def _drop_traces(self) -> None: ...

    @abstractmethod
    def _apply_settings(self) -> None: ...

    @abstractmethod
    def _move_label(self, source: int, target: int) -> None:
        """Merges a label into another or, if `target` is MISSING, retires it."""

    @abstractmethod
    def _teach(self, slots: Ints) -> None:
        """Teaches examples anew, except those that are held."""

    @abstractmethod
    def _undo_drift(self) -> None: ...
