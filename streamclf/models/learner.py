"""One model's whole state, and the steps that change it. Input is already checked, and the caller holds the lock."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np

from streamclf.compiled import MISSING, Ints, Singles
from streamclf.drift import trial
from streamclf.drift.switch import DriftHistory
from streamclf.engine import learn_loop, maintenance, relabelling
from streamclf.engine.core import Engine
from streamclf.engine.items import NO_STRINGS, NO_VECTORS, Items, reader_for, strings
from streamclf.engine.labels import Names, answerable, checked_key
from streamclf.engine.learn_loop import Batch, learn_rows, pending_chores
from streamclf.engine.predict_loop import NO_ANSWERS, Answers, new_answers
from streamclf.engine.rules import Variant, new_rules
from streamclf.engine.scoreboard import new_scoreboard
from streamclf.engine.state import blank, unpack
from streamclf.engine.updates import forget, slot_of
from streamclf.errors import InputError, StreamclfError
from streamclf.memory.examples import in_use, present_slots
from streamclf.models.admission import ErasedTexts
from streamclf.models.interrupts import DeferredSignals
from streamclf.models.predictions import Predictions
from streamclf.models.validation import encode_labels, sample_flags
from streamclf.results import Label
from streamclf.settings import Settings

_MOST_DEFERRED = 64
_ROWS_A_CALL = 2048  # Signals wait for a call to end.
_HANDLE = re.compile(rb"#([0-9]{1,18})")


class Learner:
    def __init__(self, settings: Settings, variant: Variant, engine: Engine | None = None) -> None:
        rules = new_rules(settings, variant)
        self.settings, self.variant = settings, variant
        self.engine = engine or Engine(unpack(blank(rules), rules), new_scoreboard(), Names())
        self.history, self.erased = DriftHistory(), ErasedTexts()
        self.fields: dict[str, None] = {}  # The names of the fields that it has learnt, in order of appearance.
        self.deferrable: set[Label] = set()  # Labels that are known to need no check, until anything is changed.
        self._classes: dict[int, Label] | None = None
        self._deferred: list[tuple[bytes, Label]] = []
        self._is_sound = True

    def defer(self, text: bytes, label: Label) -> None:
        """Holds back a sample of a known label to learn it with others, since a call costs as much as a short text.

        The state does not depend on batches, so nothing shows this as long as `settle` comes before any other use.
        """
        self._deferred.append((text, label))
        if len(self._deferred) >= _MOST_DEFERRED:
            self.settle()

    def settle(self) -> Self:
        if not self._is_sound:
            raise StreamclfError("An error stopped this model in the middle of a change. Load its last save.")
        if self._deferred:
            with self._changing():
                (texts, labels), self._deferred = zip(*self._deferred, strict=True), []
                distinct, codes = encode_labels(labels)
                rest = codes, self.engine.names.columns(distinct), sample_flags("sample", len(texts))
                batch = Batch(Items(strings(texts), NO_VECTORS), NO_STRINGS, NO_STRINGS, *rest, bytearray(len(texts)))
                self._learn(texts, batch, distinct, None, lambda: None)
        return self

    def learn(
        self, texts: Sequence[bytes], batch: Batch, labels: Sequence[Label], rehearsal: list[Predictions] | None
    ) -> None:
        """`batch.columns` are those of `labels`. `rehearsal` gets what was predicted before each row was learnt."""
        with self._changing() as allow_interrupt:
            self._learn(texts, batch, labels, rehearsal, allow_interrupt)

    def predict(self, texts: Sequence[bytes], vectors: Singles) -> Answers:
        readers = reader_for(texts)
        return self.engine.predict(readers[1], Items(strings(texts), vectors), len(texts))

    @property
    def classes(self) -> dict[int, Label]:
        """The labels that can be answered, by column."""
        if self._classes is None:
            self._classes = self.engine.names.by_column(answerable(self.engine.state.labels))
        return self._classes

    def find(self, name: bytes) -> int:
        """The slot of the example with this id or handle, or MISSING."""
        state = self.engine.state
        slot = slot_of(state.pinned, np.frombuffer(name, np.uint8))
        if slot == MISSING and (handle := _HANDLE.fullmatch(name)):
            examples = in_use(state.memory)
            slots = present_slots(state.memory, (examples["serial"] == int(handle[1])) & (examples["id_bytes"] == 0))
            return int(slots[0]) if len(slots) else MISSING
        return slot

    def forget(self, slots: Ints, *, messages: int = 1) -> None:
        with self._editing(messages):
            forget(self.engine.state.pinned, slots)

    def erase(self, slots: Ints, texts: Sequence[bytes]) -> None:
        with self._editing():
            self.erased.add(texts)
            forget(self.engine.state.pinned, slots)
            if len(slots):  # The hashes of its words could be tested against a guess.
                self.engine.state = maintenance.pruned(self.engine.state, share=1.0)

    def reconfigure(self, settings: Settings) -> None:
        with self._editing(messages=0):
            self.settings = settings
            self.engine.state = self.engine.state._replace(rules=new_rules(settings, self.variant))
            forget(self.engine.state.pinned, maintenance.NO_SLOTS)

    def rename(self, old: Label, new: Label) -> None:
        names = self.engine.names
        if names.resolve(old) is None and checked_key(old) == checked_key(new):
            with self._editing():
                del names.aliases[checked_key(old)]
            return
        source, target = self._column_of(old), names.column(new)
        with self._editing():
            name = new if target in (MISSING, source) else names.spellings[target]
            names.redirect(names.by_column()[source], name)
            if target in (MISSING, source):
                names.assign(source, name)
            else:
                relabelling.merge(self.engine, source, target)
                self._after_relabelling()

    def retire(self, label: Label) -> None:
        column = self._column_of(label)
        with self._editing():
            self.engine.names.redirect(self.engine.names.by_column()[column], None)
            relabelling.retire(self.engine, column)
            self._after_relabelling()

    def undo_drift(self) -> None:
        if not self.history.switch:
            raise InputError("The model has made no switch that can be taken back.", "no_drift")
        with self._editing():
            self._undo_drift()
            self.engine.replay()

    def teach_held(self) -> int:
        memory = self.engine.state.memory
        slots = present_slots(memory, in_use(memory)["held"] > 0)
        with self._editing():
            memory.examples["held"][slots] = False
            trial.reset_trials(self.engine)
            self.engine.relearn(slots, practise=True)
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
            self._do_chores(pending_chores(self.engine.state.pinned) | learn_loop.RELEASE_LABELS)

    def _learn(
        self,
        texts: Sequence[bytes],
        batch: Batch,
        labels: Sequence[Label],
        rehearsal: list[Predictions] | None,
        allow_interrupt: Callable[[], None],
    ) -> None:
        engine, readers, row, answers = self.engine, reader_for(texts), 0, NO_ANSWERS
        while (start := row) < len(texts):
            if batch.columns[batch.codes[row]] == MISSING:
                engine.add_class(None, engine.names.resolve(labels[batch.codes[row]]))
                batch.columns[:] = engine.names.columns(labels)
            if rehearsal is not None and answers.probabilities.shape[1] != len(engine.state.labels):
                answers = new_answers(len(texts), len(engine.state.labels))
            stop = min(row + _ROWS_A_CALL, len(texts))
            row, chores = learn_rows(
                engine.state.pinned, engine.scoreboard.pinned, readers[1], batch, row, stop, answers
            )
            if rehearsal is not None:
                part = Answers(answers.verdicts[start:row], answers.probabilities[start:row].copy())
                rehearsal.append(Predictions.of(engine.names.by_column(), part))
            if chores & learn_loop.ADD_DIMENSIONS:
                engine.state = maintenance.with_dimensions(engine.state, batch.items.vectors.shape[1])
            elif chores & learn_loop.MAKE_ROOM:
                engine.state = maintenance.with_room_to_learn(engine.state)
            elif chores:
                self._do_chores(chores)
            if chores or row < len(texts):
                batch.columns[:] = engine.names.columns(labels)
            if row > start:
                allow_interrupt()

    def _do_chores(self, chores: int) -> None:
        engine = self.engine
        if chores & learn_loop.RELEASE_LABELS and self._has_untaught_label():
            chores |= learn_loop.REPLAY
        if chores & learn_loop.REPLAY:
            if self.history.has_lost_its_evidence(engine):
                self._undo_drift()
            engine.replay()
        if chores & learn_loop.REVIEW:
            trial.review(engine, self.history, follow=self.settings.drift == "follow")
        if chores & learn_loop.RELEASE_LABELS:
            self.deferrable.clear()
            engine.release_labels()
        engine.maintain(chores)

    def _has_untaught_label(self) -> bool:
        """As when the one taught copy of a repeated example has been forgotten."""
        state = self.engine.state
        untaught = (state.labels["given"] > 0) & ~answerable(state.labels)
        return bool(state.head["unlearned"] and untaught.any())

    def _undo_drift(self) -> None:
        trial.reset_trials(self.engine)
        self.history.undo(self.engine)

    def _after_relabelling(self) -> None:
        self.history.switch = None
        trial.reset_trials(self.engine)
        if self.engine.state.rules["stacked"]:
            self.engine.replay()

    def _column_of(self, label: Label) -> int:
        if (column := self.engine.names.column(label)) == MISSING:
            raise InputError(f"The model has no label {label!r}.", "unknown_label")
        return column
