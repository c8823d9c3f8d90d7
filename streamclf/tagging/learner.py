"""One tagger's whole state, and the steps that change it. Input is already checked, and the caller holds the lock."""

from array import array
from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from streamclf import indicators
from streamclf.compiled import MISSING, Ints
from streamclf.engine.items import NO_STRINGS, strings, thread_reader
from streamclf.engine.learn_loop import MAKE_ROOM, PRUNE, RELEASE_LABELS, REPLAY, REVIEW
from streamclf.engine.maintenance import KEPT, NO_SLOTS
from streamclf.engine.rules import Variant
from streamclf.errors import InputError
from streamclf.limits import MAX_TAGS
from streamclf.models.learner import ROWS_A_CALL, Learner
from streamclf.models.validation import encode_labels, sample_flags
from streamclf.results import NONE, Label, fold_label
from streamclf.settings import Settings
from streamclf.tagging import maintenance, trial
from streamclf.tagging.engine import TagEngine, with_room_to_answer
from streamclf.tagging.learn_loop import TagBatch, forget, learn_rows
from streamclf.tagging.predict_loop import TagAnswers, new_tag_answers
from streamclf.tagging.predictions import TagPredictions
from streamclf.tagging.state import UNTAGGED


def encode_tags(rows: Sequence[object]) -> tuple[list[Label], "array[int]", "array[int]"]:
    """The distinct labels, where each row's begin, and the place among the distinct ones of each."""
    lists: list[Any] = [row if type(row) in (list, tuple) else _as_list(row) for row in rows]
    if lists and max(map(len, lists)) > MAX_TAGS:
        raise InputError(f"An example has more than {MAX_TAGS} labels.", "too_many_labels")
    distinct, codes = encode_labels(list(chain.from_iterable(lists)))
    if not indicators.FLAGS.isdisjoint(distinct):
        for row in lists:
            indicators.check_row(row)
    return distinct, array("q", [0, *accumulate(map(len, lists))]), codes


def _as_list(row: object) -> list[Label]:
    if isinstance(row, str | int | np.integer):
        if isinstance(row, str) and not {",", ";", "|"}.isdisjoint(row):
            cure = "Give a list, with one item if this is one label."
            raise InputError(f"{row!r:.60} looks like several labels in one string. {cure}", "bad_label")
        return [row]  # type: ignore[list-item]
    if isinstance(row, set | frozenset):  # Their order differs from one process to the next.
        return sorted(row, key=str)
    if isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1):
        return list(row)
    raise InputError(f"An example's labels are a list, which is empty if none applies, not {row!r:.40}.", "bad_label")


def means_none(label: Label) -> bool:
    return isinstance(label, str) and fold_label(label) == NONE


class TagLearner(Learner):
    engine: TagEngine

    def __init__(self, settings: Settings, engine: TagEngine | None = None) -> None:
        super().__init__(settings, Variant(), engine or TagEngine.new())
        self.engine.configure(settings)
        if engine is None:
            self.engine.retarget()

    def batch(self, texts: Sequence[bytes], labels: Sequence[object]) -> tuple[TagBatch, list[Label]]:
        distinct, bounds, codes = encode_tags(labels)
        rest = array("i", [MISSING]) * len(distinct), sample_flags("sample", len(texts)), bytearray(len(texts))
        return TagBatch(strings(texts), NO_STRINGS, NO_STRINGS, bounds, codes, *rest), distinct

    def predict(self, texts: Sequence[bytes]) -> TagPredictions:
        return TagPredictions(self.classes, self.engine.predict(strings(texts), len(texts)))

    def rename(self, old: Label, new: Label) -> None:
        """Renamed to NONE, a label is dropped, and from then on passed over where `retire` would refuse it."""
        if not means_none(self.engine.names.resolve(new) or new):
            return super().rename(old, new)
        column = self._column_of(old)
        with self._editing():
            self.engine.names.redirect(self.engine.names.by_column()[column], NONE)
            self._move_label(column, MISSING)
        return None

    def given_labels(self, slots: Ints) -> list[list[Label]]:
        return self.engine.labels_of(slots)

    def _answerable(self) -> dict[int, Label]:
        return self.engine.classes

    def _learn(
        self,
        texts: Sequence[bytes],
        batch: TagBatch,
        labels: Sequence[Label],
        rehearsal: list[TagPredictions] | None,
        allow_interrupt: Callable[[], None],
    ) -> None:
        engine, reader, row, taken = self.engine, thread_reader()[1], 0, 0
        answers = new_tag_answers(0 if rehearsal is None else len(texts), len(engine.state.labels))
        while (start := row) < len(texts):
            for code in batch.codes[batch.bounds[row] : batch.bounds[row + 1]]:
                batch.columns[code] = self._column_for(labels[code])
            answers = with_room_to_answer(answers, 0 if rehearsal is None else row, len(engine.state.labels))
            stop = min(row + ROWS_A_CALL, len(texts))
            row, chores = learn_rows(engine.state.pinned, engine.scoreboard.pinned, reader, batch, row, stop, answers)
            if rehearsal is not None and (chores & RELEASE_LABELS or row == len(texts)):
                part, taken = TagAnswers(answers.rows[taken : row + 1], answers.scores), row
                rehearsal.append(TagPredictions(engine.names.by_column(), part))
            if chores & MAKE_ROOM:
                engine.state = maintenance.with_room_to_learn(engine.state)
            elif chores:
                self._do_chores(chores)
            if chores & RELEASE_LABELS:
                batch.columns[:] = array("i", [MISSING]) * len(labels)
            if row > start:
                allow_interrupt()

    def _column_for(self, label: Label) -> int:
        if (column := self.engine.names.column(label)) != MISSING:
            return column
        name = self.engine.names.resolve(label)
        assert name is not None
        return UNTAGGED if means_none(name) else self.engine.add_label(name)

    def _pending_chores(self) -> int:
        return forget(self.engine.state.pinned, NO_SLOTS)

    def _do_chores(self, chores: int) -> None:
        engine, labels = self.engine, self.engine.state.labels
        if chores & RELEASE_LABELS and engine.state.head["unlearned"]:
            # The one taught copy of a repeated example may have been forgotten.
            chores |= REPLAY * bool(((labels["given"] > 0) & (labels["count"] == 0)).any())
        if chores & REPLAY:
            if self.history.has_lost_its_evidence(engine.state.memory, engine.state.head["evicted"]):
                self._undo_drift()
            engine.replay()
            trial.release_if_vindicated(engine)
        if chores & REVIEW:
            trial.review(engine, self.history, follow=self.settings.drift == "follow")
        if chores & RELEASE_LABELS:
            self.deferrable.clear()
            engine.release_labels()
        if chores & PRUNE:
            engine.prune(KEPT)

    def _forget(self, slots: Ints) -> None:
        forget(self.engine.state.pinned, slots)

    def _drop_traces(self) -> None:
        self.engine.prune(1.0)

    def _apply_settings(self) -> None:
        self.engine.configure(self.settings)
        self.engine.retarget()

    def _move_label(self, source: int, target: int) -> None:
        self.engine.move_label(source, target)
        trial.reset_trials(self.engine)
        self.engine.replay()

    def _teach(self, slots: Ints) -> None:
        trial.reset_trials(self.engine)
        self.engine.relearn(
            slots[self.engine.state.memory.examples["position"][slots] >= self.engine.state.head["since"]]
        )

    def _undo_drift(self) -> None:
        trial.undo_switch(self.engine, self.history)
