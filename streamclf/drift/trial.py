"""Following a change in what labels mean, in a way that can be taken back.

An alarm opens a trial. The model as it stood before the change is set aside, and asked about the samples since.
Its answers show, for each label, whether what it learnt still holds, now goes by another label, or fits nothing.
The working model is that old model, relabelled so, and taught the newer examples again. The question is asked anew
as examples arrive or are forgotten, so wrong labels that were taken for drift leave no mark once they are gone.
"""

from array import array
from dataclasses import dataclass

import numpy as np

from streamclf.compiled import MISSING, Floats, Ints
from streamclf.engine import maintenance
from streamclf.engine.learn_loop import Batch
from streamclf.engine.predict_loop import NO_ANSWERS
from streamclf.engine.scoreboard import new_scoreboard
from streamclf.engine.state import State, copied
from streamclf.engine.updates import forget
from streamclf.memory.examples import present_slots
from streamclf.models.validation import items_of, recall, strings

_LENGTH = 2000  # Of a trial, in examples,
_ACQUITTAL = 128  # and of one that finds no change.
_LEAST_DOUBT = 1e-4  # That a label has changed. An alarm picks the worst stretch, so the evidence must be strong.
_BAD_PATCH = 0.5  # A label that is right this often, against its confidence, has not changed.


@dataclass
class Trial:
    before: State
    meaning: Ints  # By column of `before`: the label that it teaches in the working model, or MISSING.
    reported: bool = False

    @property
    def onset(self) -> int:
        """The serial of the first example that `before` lacks."""
        return int(self.before.head["serial"])

    @property
    def changed(self) -> list[int]:
        return [column for column, meaning in enumerate(self.meaning.tolist()) if meaning != column]


def open_trial(state: State, alarm: int) -> Trial:
    onset = max(alarm, int(state.head["evicted"]))
    before = copied(state)
    forget(before.pinned, _slots_since(before, onset))
    before.head["serial"] = onset
    return Trial(before, np.arange(len(state.labels), dtype=np.int32))


def is_over(trial: Trial, state: State) -> bool:
    age = state.head["serial"] - trial.onset
    return bool(age >= (_LENGTH if trial.changed else _ACQUITTAL) or state.head["evicted"] > trial.onset)


def review(trial: Trial, state: State, alarm: int) -> tuple[State, int]:
    """The working model that the evidence now supports, and how many samples still speak for the trial."""
    before = maintenance.with_labels(trial.before, len(state.labels))
    if state.head["dimensions"] > before.head["dimensions"]:
        before = maintenance.with_dimensions(before, int(state.head["dimensions"]))
    slots = _slots_since(state, trial.onset)
    slots = slots[state.memory.examples["is_sample"][slots] > 0]
    trial.before, answers = maintenance.predict(before, items_of(*recall(state, slots)[1:]), len(slots))
    samples = state.memory.examples[slots][answers.verdicts >= 0]
    probabilities, latest = answers.probabilities[answers.verdicts >= 0], samples["serial"] >= alarm

    same = np.arange(len(state.labels), dtype=np.int32)
    meaning = np.where(before.labels["count"] > 0, _meaning(probabilities, samples["label"]), same)
    if alarm > trial.onset and trial.changed and _fits(probabilities[latest], samples["label"][latest]):
        # This alarm is the old meaning coming back. The rows between were no fair sample, and must not calibrate.
        state.memory.examples["is_sample"][slots[state.memory.examples["serial"][slots] < alarm]] = False
        meaning, slots = same, slots[:0]
    if (meaning != np.r_[trial.meaning, same[len(trial.meaning) :]]).any():
        state = _retaught(
            maintenance.relabelled(copied(trial.before), meaning), state, _slots_since(state, trial.onset)
        )
    trial.meaning = meaning
    return state, len(slots)


def reset_monitor(state: State) -> None:
    state.watch["alarm"] = MISSING
    state.watch["suspicion"] = state.labels["suspicion"] = 0


def _slots_since(state: State, onset: int) -> Ints:
    slots = present_slots(state.memory)
    return slots[np.searchsorted(state.memory.examples["serial"][slots], onset) :]


def _fits(probabilities: Floats, labels: Ints) -> bool:
    """Whether these answers are right about as often as they claim, and give no label a new meaning."""
    hits, claimed = (probabilities.argmax(axis=1) == labels).sum(), probabilities.max(axis=1).sum()
    unchanged = _meaning(probabilities, labels) == np.arange(probabilities.shape[1])
    return bool(hits > _BAD_PATCH * claimed and unchanged.all())


def _meaning(probabilities: Floats, labels: Ints) -> Ints:
    """The likeliest meaning of each of the old model's answers, given the labels that came with them."""
    count = probabilities.shape[1]
    answers, trust = probabilities.argmax(axis=1), np.minimum(probabilities.max(axis=1), 0.9)
    chance = (np.bincount(labels, minlength=count)[labels] + 1) / (len(labels) + count)

    def fit(trust: Floats) -> Floats:
        """Log-likelihoods of "this answer means that label", against "this answer means nothing"."""
        result = np.zeros((count, count))
        np.add.at(result, (answers, labels), np.log1p(trust / (1 - trust) / chance))
        return result + np.bincount(answers, np.log1p(-trust), count)[:, None]

    renamed = fit(trust)
    kept = np.maximum(renamed.diagonal(), fit(_BAD_PATCH * trust).diagonal())
    # An answer that has not come up yet is presumed to have gone the way of those that have.
    asked = np.unique(answers)
    failed = np.count_nonzero(kept[asked] < 0) / (len(asked) + 0.2)
    doubt = np.clip(failed**4 if len(asked) > 1 else 0, _LEAST_DOUBT, 0.95)
    odds = np.where(np.eye(count), kept + np.log(1 - doubt), renamed + np.log(doubt / 2 / count))
    return np.where(odds.max(axis=1) > np.log(doubt / 2), odds.argmax(axis=1), MISSING).astype(np.int32)


def _retaught(challenger: State, state: State, slots: Ints) -> State:
    (ids, texts, vectors), examples = recall(state, slots), state.memory.examples[slots]
    labels = array("i", examples["label"].tolist()), array("i", range(len(state.labels)))
    batch = Batch(items_of(texts, vectors), strings(ids), *labels, examples["is_sample"].tobytes(), bytearray(len(ids)))
    unkept, row = new_scoreboard(), 0  # These examples are in the real scoreboard already.
    reset_monitor(challenger)
    while row < len(slots):
        challenger, row, _ = maintenance.learn(challenger, unkept, batch, row, NO_ANSWERS)
        reset_monitor(challenger)
    return challenger
