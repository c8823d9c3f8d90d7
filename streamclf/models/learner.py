"""One model's whole state, and the steps that change it. Input is already checked, and the caller holds the lock."""

from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from streamclf.compiled import Flags
from streamclf.errors import StreamclfError
from streamclf.models import drift, file, upkeep
from streamclf.models.batch import NO_STRINGS, NO_VECTORS, encode_labels, items_of, sample_flags
from streamclf.models.drift import Trial
from streamclf.models.labels import NONE, Names, in_use
from streamclf.models.learning import Lessons
from streamclf.models.predictions import Predictions
from streamclf.models.record import erase, new_logbook
from streamclf.models.rules import Variant, new_rules
from streamclf.models.scoring import NO_ANSWERS, Answers, Items, new_answers
from streamclf.models.state import new_state, pack, unpack
from streamclf.models.teaching import forget, slot_of
from streamclf.results import Drift, Label
from streamclf.settings import Settings

_KEPT_DRIFTS = 20
_MOST_DEFERRED = 64


class Learner:
    def __init__(self, settings: Settings, variant: Variant) -> None:
        self.settings, self.variant = settings, variant
        self.state = new_state(new_rules(settings, variant))
        self.names = Names()
        self.logbook = new_logbook()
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
            self.learn(Lessons(items_of(texts, NO_VECTORS), NO_STRINGS, *rest), distinct, None)
        return self

    def learn(self, lessons: Lessons, labels: Sequence[Label], rehearsal: list[Predictions] | None) -> None:
        """`lessons.columns` are those of `labels`. `rehearsal` gets what was predicted before each row was learnt."""
        row, rows, answers = 0, len(lessons.codes), NO_ANSWERS
        while row < rows:
            if lessons.columns[lessons.codes[row]] == NONE:
                self._add_label(labels[lessons.codes[row]])
                lessons.columns[:] = self.names.columns(labels)
            if rehearsal is not None and answers.probabilities.shape[1] != len(self.state.labels):
                answers = new_answers(rows, len(self.state.labels))
            start = row
            self.state, row, review = upkeep.learn(self.state, self.logbook, lessons, row, answers)
            if rehearsal is not None:
                part = Answers(answers.verdicts[start:row], answers.probabilities[start:row].copy())
                rehearsal.append(Predictions.of(self.named(), part))
            if review:
                self._review()
                lessons.columns[:] = self.names.columns(labels)
        self._classes = None

    def predict(self, items: Items, rows: int) -> Answers:
        self.state, answers = upkeep.predict(self.state, items, rows)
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
        if slot_of(self.state.pinned, key) == NONE:
            return False
        for state in [self.state, self.trial.before] if self.trial else [self.state]:
            if (slot := slot_of(state.pinned, key)) != NONE:
                forget(state.pinned, np.array([slot], np.int32))
        self.logbook.head["learned"] += 1
        self._review()
        return True

    def reconfigure(self, settings: Settings) -> None:
        self.settings, self.trial = settings, None
        self.state = self.state._replace(rules=new_rules(settings, self.variant))
        forget(self.state.pinned, upkeep.NO_SLOTS)
        self._review()

    def _add_label(self, label: Label) -> None:
        count, column = len(self.state.labels), self.names.add(label)
        if column == count:
            self.state = upkeep.with_labels(self.state, count + 1)
            return
        # Other examples' steps away from the column's last label must not count against this one.
        others = np.arange(count, dtype=np.int32)
        others[column] = NONE
        self.state = upkeep.relabelled(self.state, others)
        erase(self.logbook, column)
        if self.trial:
            self.trial.before = upkeep.relabelled(self.trial.before, others[: len(self.trial.before.labels)])

    def _review(self) -> None:
        """Attends to drift if it is time to, and lets go of labels that have no example left."""
        head, alarm = self.logbook.head, int(self.state.watch["alarm"])
        if self.trial and drift.is_over(self.trial, self.state):
            self.trial = None
        if alarm != NONE:
            drift.calm(self.state)
            self.trial = self.trial or drift.open_trial(self.state, alarm)
        if self.trial and (alarm != NONE or head["learned"] >= head["due"]):
            self.state, samples = drift.review(self.trial, self.state, alarm)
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
            self.drifts = [*self.drifts[1 - _KEPT_DRIFTS :], Drift(int(self.logbook.head["learned"]), labels)]
            trial.reported = True

    def saved(self) -> file.Saved:
        trial = None
        if self.trial:
            trial = file.SavedTrial(
                file.as_bytes(pack(self.trial.before)), self.trial.meaning.tolist(), self.trial.reported
            )
        arrays = file.as_bytes(self.logbook), file.as_bytes(pack(self.state))
        return file.Saved(self.settings, self.variant, self.names.spellings, self.drifts, *arrays, trial)

    @classmethod
    def restored(cls, saved: file.Saved) -> Self:
        learner, count = cls(saved.settings, saved.variant), len(saved.names)
        rules = learner.state.rules
        learner.names, learner.drifts = Names(saved.names), saved.drifts
        learner.logbook = file.checked_logbook(saved.logbook, count)
        learner.state = state = unpack(file.checked_state(saved.state, count), rules)
        file.require(len(state.labels) == count, "labels and names disagree")
        file.require(len(learner.names) == count - saved.names.count(None), "a label has two columns")
        file.require(len(learner.named(used := in_use(state.labels))) == used.sum(), "a label has no name")
        if trial := saved.trial:
            before = unpack(file.checked_state(trial.before, count), rules)
            file.require(before.head["dimensions"] in (0, state.head["dimensions"]), "a bad trial")
            file.require(len(trial.meaning) <= count and all(NONE <= at < count for at in trial.meaning), "a bad trial")
            file.require(saved.drifts or not trial.reported, "a bad trial")
            learner.trial = Trial(before, np.array(trial.meaning, np.int32), trial.reported)
        return learner
