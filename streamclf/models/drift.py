"""Following a change in what labels mean, in a way that can be taken back.

An alarm opens a trial. The model as it stood before the change is set aside, and asked about the samples since.
Its answers show, for each label, whether what it learnt still holds, now goes by another label, or fits nothing.
The working model is that old model, relabelled so, and taught the newer examples again. The question is asked anew
as examples arrive or are forgotten, so wrong labels that were taken for drift leave no mark once they are gone.
"""

from dataclasses import dataclass

import numpy as np

from streamclf.compiled import Floats, Ints
from streamclf.models import upkeep
from streamclf.models.batch import items_of, recall, strings
from streamclf.models.labels import NONE
from streamclf.models.learning import IS_SAMPLE, LABEL, Lessons
from streamclf.models.memory import present_slots
from streamclf.models.record import new_logbook
from streamclf.models.state import State, pack, unpack
from streamclf.models.teaching import forget

LENGTH = 2000  # Of a trial, in examples.
_ACQUITTAL = 128  # Samples after which a trial that finds no change ends.
_NO_ANSWERS = np.zeros((0, 0))


@dataclass
class Trial:
    before: State
    onset: int  # The serial of the first example that `before` lacks.
    meaning: Ints  # By column of `before`: the label that it teaches in the working model, or NONE.
    reported: bool = False

    @property
    def changed(self) -> list[int]:
        return [column for column, meaning in enumerate(self.meaning.tolist()) if meaning != column]


def open_trial(state: State, onset: int) -> Trial:
    onset = max(onset, int(state.head["evicted"]))
    before = unpack(pack(state), state.rules)
    forget(before, _slots_since(before, onset))
    before.head["serial"] = onset
    return Trial(before, onset, np.arange(len(state.labels), dtype=np.int32))


def is_over(trial: Trial, state: State) -> bool:
    age = state.head["serial"] - trial.onset
    return bool(age >= (LENGTH if trial.changed else _ACQUITTAL) or state.head["evicted"] > trial.onset)


def review(trial: Trial, state: State, alarm: int) -> tuple[State, int]:
    """The working model that the evidence now supports, and how many samples that evidence is."""
    trial.before = upkeep.with_labels(trial.before, len(state.labels))
    if state.head["dimensions"] > trial.before.head["dimensions"]:
        trial.before = upkeep.with_dimensions(trial.before, int(state.head["dimensions"]))
    same = np.arange(len(state.labels), dtype=np.int32)
    trial.meaning = np.r_[trial.meaning, same[len(trial.meaning) :]]

    slots = _slots_since(state, trial.onset)
    slots = slots[state.memory.examples["is_sample"][slots] > 0]
    trial.before, verdicts, probabilities = upkeep.predict(
        trial.before, items_of(*recall(state, slots)[1:]), len(slots)
    )
    samples = state.memory.examples[slots]
    evidence = probabilities, samples["label"], verdicts >= 0
    meaning = _meaning(*evidence)
    latest = evidence[2] & (samples["serial"] >= alarm)
    if alarm > trial.onset and latest.any() and (_meaning(*evidence[:2], latest) == same).all():
        meaning = same  # The new alarm is the old meaning coming back.
        trial.onset, onset = -LENGTH, trial.onset
        state = _retaught(trial.before, state, onset, meaning) if trial.changed else state
        trial.meaning = meaning
        return state, 0
    meaning = np.where(trial.before.labels["count"] > 0, meaning, same)
    if (meaning != trial.meaning).any():
        trial.meaning, state = meaning, _retaught(trial.before, state, trial.onset, meaning)
    return state, len(slots)


def _slots_since(state: State, onset: int) -> Ints:
    slots = present_slots(state.memory)
    return slots[np.searchsorted(state.memory.examples["serial"][slots], onset) :]


def _meaning(probabilities: Floats, labels: Ints, counted: np.ndarray) -> Ints:
    """The likeliest meaning of each of the old model's answers, given the labels that came with them."""
    count = probabilities.shape[1]
    same = np.arange(count, dtype=np.int32)
    if not counted.any():
        return same
    answers, labels = probabilities[counted].argmax(axis=1), labels[counted]
    trust = np.minimum(probabilities[counted].max(axis=1), 0.9)
    chance = (np.bincount(labels, minlength=count)[labels] + 1) / (len(labels) + count)
    # Log-likelihoods of "this answer means that label", against "this answer means nothing".
    fit = np.zeros((count, count))
    np.add.at(fit, (answers, labels), np.log1p(trust / (1 - trust) / chance))
    fit += np.bincount(answers, np.log1p(-trust), count)[:, None]
    # An answer that has not come up yet is presumed to have gone the way of those that have.
    asked = np.bincount(answers, minlength=count) > 0
    failed = np.count_nonzero(fit[same, same][asked] < 0)
    stale = np.clip((failed / np.count_nonzero(asked)) ** 4, 0.01, 0.95)
    fit += np.where(np.eye(count), np.log(1 - stale), np.log(stale / 2 / count))
    return np.where(fit.max(axis=1) > np.log(stale / 2), fit.argmax(axis=1), NONE).astype(np.int32)


def _retaught(before: State, state: State, onset: int, meaning: Ints) -> State:
    slots = _slots_since(state, onset)
    ids, texts, vectors = recall(state, slots)
    rows = np.zeros((len(slots), 4), np.int32)
    rows[:, LABEL], rows[:, IS_SAMPLE] = (state.memory.examples[field][slots] for field in ("label", "is_sample"))
    lessons, result, row = Lessons(items_of(texts, vectors), strings(ids), rows), upkeep.relabelled(before, meaning), 0
    unkept = new_logbook()  # These examples are in the real one already.
    while row < len(rows):
        result, row, _ = upkeep.learn(result, unkept, lessons, row, _NO_ANSWERS)
        calm(result)
    return result


def calm(state: State) -> None:
    state.watch["alarm"] = NONE
    state.watch["suspicion"] = state.labels["suspicion"] = 0
