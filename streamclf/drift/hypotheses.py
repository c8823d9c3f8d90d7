"""How likely some labels are under each explanation of them, given what the model makes of their texts."""

from bisect import bisect_left

import numpy as np

from streamclf.compiled import Floats, Ints, Records
from streamclf.engine.core import Engine
from streamclf.engine.monitor import SAMPLES
from streamclf.memory.examples import in_use

_SURPRISE = 0.02  # The share of labels that may be anything, whatever the model says.
_HIT_AMONG_MISTAKES = 0.1  # By the time that a mistake is reported, the model may have learnt better.
_EXPLAINED = (
    0.1  # Nats a label. A model that foretells labels less well than this, beyond chance, has no skill on them.
)
_LONG_RUN, _RUN_SAMPLE = 12, 400  # Examples.
_IMPROVED = 0.75  # Corrections may have left the model with only this share of the errors that its samples show.


def likelihoods(judgements: Records, labels: int) -> Floats:
    """The probability of each example's label, with room for surprises."""
    return np.asarray((1 - _SURPRISE) * judgements["own"] + _SURPRISE / labels)


def samples_since(engine: Engine, start: int) -> Ints:
    """The slots of the examples from this serial on that were sent as samples, whatever became of them."""
    examples = in_use(engine.state.memory)
    examples = examples[(first := bisect_left(examples["serial"], start)) :]
    sent = examples["present"] & ((examples["is_correction"] | examples["is_repeat"]) == 0)
    return np.asarray(first + np.flatnonzero(sent), np.int32)


def is_partial(engine: Engine, slots: Ints) -> bool:
    """Whether these are samples under trial, among many others that agree with the model.

    Then they are no mere list of mistakes.
    """
    examples = engine.state.memory.examples
    if examples["trial"][slots[0]] != SAMPLES:
        return False
    sent = samples_since(engine, examples["serial"][slots[0]])
    return bool(3 * len(slots) < 2 * len(sent) and 3 * examples["contradicts"][sent].sum() < 2 * len(sent))


def is_sorted(engine: Engine, slots: Ints) -> bool:
    """Whether the examples come in long runs of one label. Then they are no evidence of what the other labels mean."""
    labels = engine.state.memory.examples["label"][slots]
    changes = np.count_nonzero(labels[1:] != labels[:-1])
    by_chance = len(labels) * (1 - np.square(np.bincount(labels) / max(len(labels), 1)).sum())
    return bool(_LONG_RUN * changes < len(labels) and changes <= by_chance / 3 + 2)


def innocent_log_likelihoods(engine: Engine, judgements: Records) -> tuple[Floats, Floats]:
    """Of each label if the model holds: when examples come at random, and when only its mistakes are sent."""
    count, samples = max(len(engine.names), 2), engine.state.trials[SAMPLES]
    usual = samples["expected"] if samples["suspicion"] else samples["error_rate"] if samples["seen"] > 30 else 0.3
    errors = (1 - _SURPRISE) * _IMPROVED * usual + _SURPRISE * (1 - 1 / count)
    as_samples = np.log(likelihoods(judgements, count))
    sent = np.where(judgements["own"] > judgements["rival"], _HIT_AMONG_MISTAKES * errors, 1)
    return as_samples, as_samples + np.log(sent / (errors * (1 + _HIT_AMONG_MISTAKES)))


def _by_chance(engine: Engine, slots: Ints) -> float:
    """The log-likelihood of the examples' labels, given only how common each is in the model."""
    counts = engine.state.labels["count"]
    return float(
        np.log((counts[engine.state.memory.examples["column"][slots]] + 1) / (counts.sum() + len(counts))).sum()
    )


def look_right(engine: Engine, slots: Ints, judgements: Records) -> bool:
    """Whether the model foretells the labels of untaught examples clearly better than chance does."""
    as_samples = np.log(likelihoods(judgements, max(len(engine.names), 2))).sum()
    return bool(as_samples > _by_chance(engine, slots) + _EXPLAINED * len(slots))


def look_wrong(engine: Engine, slots: Ints) -> bool:
    """Whether the labels of untaught examples may well be bad ones, rather than samples or the model's mistakes."""
    if is_partial(engine, slots):
        # In a run of one label, every answer but that label is wrong. The run must be judged as a whole.
        whole = samples_since(engine, engine.state.memory.examples["serial"][slots[0]])[-_RUN_SAMPLE:]
        return not (is_sorted(engine, whole) and look_right(engine, whole, engine.judge(whole)))
    judgements, labels = engine.judge(slots), max(len(engine.names), 2)
    # Bad labels may come by chance, or have frequencies of their own, or be anything but the right one.
    sizes = np.unique(engine.state.memory.examples["column"][slots], return_counts=True)[1]
    skewed = sizes @ np.log(sizes / len(slots)) - len(sizes) * np.log(len(slots))
    opposed = np.log((1 - likelihoods(judgements, labels)) / (labels - 1)).sum()
    as_bad, as_mistakes = (
        max(_by_chance(engine, slots), skewed, opposed),
        innocent_log_likelihoods(engine, judgements)[1],
    )
    return not look_right(engine, slots, judgements) and bool(as_bad > as_mistakes.sum())
