"""One model's whole state, and the steps that change it. Input is already checked, and the caller holds the lock."""

from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from streamclf.compiled import MISSING, Flags
from streamclf.drift import trial as trials
from streamclf.drift.trial import Trial
from streamclf.engine import maintenance
from streamclf.engine.learn_loop import Batch
from streamclf.engine.predict_loop import NO_ANSWERS, Answers, Items, new_answers
from streamclf.engine.rules import Variant, new_rules
from streamclf.engine.scoreboard import erase, new_scoreboard
from streamclf.engine.state import new_state, pack, unpack
from streamclf.engine.updates import forget, slot_of
from streamclf.errors import StreamclfError
from streamclf.memory.labels import Names, in_use
from streamclf.models import serialization
from streamclf.models.predictions import Predictions
from streamclf.models.validation import NO_STRINGS, NO_VECTORS, encode_labels, items_of, sample_flags
from streamclf.results import Drift, Label
from streamclf.settings import Settings

_KEPT_DRIFTS = 20
_MOST_DEFERRED = 64


class Learner:
    def __init__(self, settings: Settings, variant: Variant) -> None:
        self.settings, self.variant = settings, variant
        self.state = new_state(new_rules(settings, variant))
        self.names = Names()
        self.scoreboard = new_scoreboard()
        self.trial: Trial | None = None
        self.drifts: list[Drift] = []
        self._classes: dict[int, Label] | None = None
        self._deferred: list[tuple[bytes, Label]] = []

    def defer(self, text: bytes, label: Label) -> None:
        """Holds back a sample of a known label to learn it with others, since a call costs as much as a short text.

        The state does not depend on batches, so nothing shows this as long as `settle` comes before any other use.
        """
        self._deferred.append((text, label))
        if len(self._deferred) == _MOST_DEFERRED:
            self.settle()

    def settle(self) -> Self:
        if self.state.spent:
            raise StreamclfError("This model was interrupted while it rearranged its memory. Load its last save.")
        if self._deferred:
            (texts, labels), self._deferred = zip(*self._deferred, strict=True), []
            distinct, codes = encode_labels(labels)
            rest = codes, self.names.columns(distinct), sample_flags("sample", len(texts)), bytearray(len(texts))
            self.learn(Batch(items_of(texts, NO_VECTORS), NO_STRINGS, *rest), distinct, None)
        return self

    def learn(self, batch: Batch, labels: Sequence[Label], rehearsal: list[Predictions] | None) -> None:
        """`batch.columns` are those of `labels`. `rehearsal` gets what was predicted before each row was learnt."""
        row, rows, answers = 0, len(batch.codes), NO_ANSWERS
        while row < rows:
            if batch.columns[batch.codes[row]] == MISSING:
                self._add_label(labels[batch.codes[row]])
                batch.columns[:] = self.names.columns(labels)
            if rehearsal is not None and answers.probabilities.shape[1] != len(self.state.labels):
                answers = new_answers(rows, len(self.state.labels))
            start = row
            self.state, row, review = maintenance.learn(self.state, self.scoreboard, batch, row, answers)
            if rehearsal is not None:
                part = Answers(answers.verdicts[start:row], answers.probabilities[start:row].copy())
                rehearsal.append(Predictions.of(self.named(), part))
            if review:
                self._review()
                batch.columns[:] = self.names.columns(labels)
        self._classes = None

    def predict(self, items: Items, rows: int) -> Answers:
        self.state, answers = maintenance.predict(self.state, items, rows)
        return answers

    def named(self, wanted: Flags | None = None) -> dict[int, Label]:
        """Labels by column: all of them, or those wanted."""
        spellings = enumerate(self.names.spellings)
        return {column: name for column, name in spellings if name is not None and (wanted is None or wanted[column])}

    @property
    def classes(self) -> dict[int, Label]:
        """The labels that can be answered."""
        if self._classes is None:
            self._classes = self.named(self.state.labels["count"] > 0)
        return self._classes

    def forget(self, name: bytes) -> bool:
        key = np.frombuffer(name, np.uint8)
        if slot_of(self.state.pinned, key) == MISSING:
            return False
        for state in [self.state, self.trial.before] if self.trial else [self.state]:
            if (slot := slot_of(state.pinned, key)) != MISSING:
                forget(state.pinned, np.array([slot], np.int32))
        self.scoreboard.head["learned"] += 1
        self._review()
        return True

    def reconfigure(self, settings: Settings) -> None:
        self.settings, self.trial = settings, None
        self.state = self.state._replace(rules=new_rules(settings, self.variant))
        forget(self.state.pinned, maintenance.NO_SLOTS)
        self._review()

    def _add_label(self, label: Label) -> None:
        count, column = len(self.state.labels), self.names.add(label)
        if column == count:
            self.state = maintenance.with_labels(self.state, count + 1)
            return
        # Other examples' steps away from the column's last label must not count against this one.
        others = np.arange(count, dtype=np.int32)
        others[column] = MISSING
        self.state = maintenance.relabelled(self.state, others)
        erase(self.scoreboard, column)
        if self.trial:
            self.trial.before = maintenance.relabelled(self.trial.before, others[: len(self.trial.before.labels)])

    def _review(self) -> None:
        """Attends to drift if it is time to, and lets go of labels that have no example left."""
        head, alarm = self.scoreboard.head, int(self.state.watch["alarm"])
        if self.trial and trials.is_over(self.trial, self.state):
            self.trial = None
        if alarm != MISSING:
            trials.reset_monitor(self.state)
            self.trial = self.trial or trials.open_trial(self.state, alarm)
        if self.trial and (alarm != MISSING or head["learned"] >= head["due"]):
            self.state, samples = trials.review(self.trial, self.state, alarm)
            head["due"] = head["learned"] + max(samples // 2, 1)
            self._report(self.trial)
            self.trial = self.trial if samples else None
        used = in_use(self.state.labels)
        if self.trial:
            used[: len(self.trial.before.labels)] |= in_use(self.trial.before.labels)
        if used.sum() < len(self.names):
            self.names = Names(map(self.named(used).get, range(len(used))))
        self._classes = None

    def _report(self, trial: Trial) -> None:
        labels = [name for column in trial.changed if (name := self.names.spellings[column]) is not None]
        if trial.reported:
            last = self.drifts[-1]
            self.drifts[-1] = msgspec.structs.replace(last, labels=labels or last.labels, undone=not labels)
        elif labels:
            self.drifts = [*self.drifts[1 - _KEPT_DRIFTS :], Drift(int(self.scoreboard.head["learned"]), labels)]
            trial.reported = True

    def saved(self) -> serialization.Saved:
        trial = None
        if self.trial:
            trial = serialization.SavedTrial(
                serialization.as_bytes(pack(self.trial.before)), self.trial.meaning.tolist(), self.trial.reported
            )
        arrays = serialization.as_bytes(self.scoreboard), serialization.as_bytes(pack(self.state))
        return serialization.Saved(self.settings, self.variant, self.names.spellings, self.drifts, *arrays, trial)

    @classmethod
    def restored(cls, saved: serialization.Saved) -> Self:
        learner, count = cls(saved.settings, saved.variant), len(saved.names)
        rules = learner.state.rules
        learner.names, learner.drifts = Names(saved.names), saved.drifts
        learner.scoreboard = serialization.checked_logbook(saved.logbook, count)
        learner.state = state = unpack(serialization.checked_state(saved.state, count), rules)
        serialization.require(len(state.labels) == count, "labels and names disagree")
        serialization.require(len(learner.names) == count - saved.names.count(None), "a label has two columns")
        serialization.require(len(learner.named(used := in_use(state.labels))) == used.sum(), "a label has no name")
        if trial := saved.trial:
            before = unpack(serialization.checked_state(trial.before, count), rules)
            serialization.require(before.head["dimensions"] in (0, state.head["dimensions"]), "a bad trial")
            serialization.require(
                len(trial.meaning) <= count and all(MISSING <= at < count for at in trial.meaning), "a bad trial"
            )
            serialization.require(saved.drifts or not trial.reported, "a bad trial")
            learner.trial = Trial(before, np.array(trial.meaning, np.int32), trial.reported)
        return learner
