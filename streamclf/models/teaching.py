"""What one example adds to the model. Adding and taking back are the same kernel with opposite signs."""

import numpy as np

from streamclf.compiled import Floats, Ints, Record, Records, entry, inlined, kernel
from streamclf.models.counts import adjust
from streamclf.models.labels import NONE
from streamclf.models.memory import RIVALS, next_to_leave, postings_of, release
from streamclf.models.state import State
from streamclf.models.vectors import add_point


@kernel
def apply(state: State, slot: int, sign: int) -> None:
    counts, example = state.counts, state.memory.examples[slot]
    label = example.teaches
    if label == NONE:
        return
    mass = 0
    for posting in postings_of(state.memory, example):
        feature = counts.features[posting.feature]
        amount = sign * (int(posting.weight) if state.rules.counted else 1)
        strength = sign * posting.weight / example.norm
        mass += amount
        adjust(counts, feature, label, amount, strength * example.pull, sign > 0)
        for rival in range(RIVALS if example.pull else 0):
            if example.pushes[rival]:
                adjust(counts, feature, example.rivals[rival], 0, -strength * example.pushes[rival], sign > 0)
    state.labels[label].count += sign
    state.labels[label].mass += mass
    if example.has_vector:
        add_point(state.space, slot, state.labels, label, sign)


@kernel
def plan_step(example: Record, probabilities: Floats, rate: float, least: float) -> None:
    """A gradient step on what the whole blend got wrong, so the linear weights learn only what Bayes misses."""
    error = 1 - probabilities[example.teaches]
    example.pull = rate * error if error > least else 0.0
    for rival in range(RIVALS):
        example.rivals[rival], example.pushes[rival] = 0, 0.0
    for label in range(len(probabilities) if example.pull else 0):
        if label == example.teaches or probabilities[label] <= least:
            continue
        weakest = 0
        for rival in range(1, RIVALS):
            weakest = rival if example.pushes[rival] < example.pushes[weakest] else weakest
        if rate * probabilities[label] > example.pushes[weakest]:
            example.rivals[weakest], example.pushes[weakest] = label, rate * probabilities[label]


@inlined
def set_weights(state: State, example: Record, terms: Records, norm: float) -> None:
    postings = postings_of(state.memory, example)
    for at in range(len(terms)):
        postings[at].weight = terms[at].weight
    example.norm = norm if len(terms) else 1.0


@kernel
def remove(state: State, slot: int, unlearn: bool) -> bool:
    """Takes an example out of the memory and, if asked, the model. Returns whether a label may have ended with it."""
    labels, example = state.labels, state.memory.examples[slot]
    release(state.memory, state.counts.features, labels, slot)
    if not unlearn:
        return False
    apply(state, slot, np.int64(-1))
    labels[example.label].given -= 1
    return bool(labels[example.label].given == 0 or (example.teaches != NONE and labels[example.teaches].count == 0))


@kernel
def evict(state: State) -> bool:
    memory, rules, ended = state.memory, state.rules, False
    while memory.head.size > rules.capacity or (memory.head.cost > rules.memory_bytes and memory.head.size > 1):
        slot = next_to_leave(memory, state.labels)
        state.head.evicted = max(state.head.evicted, memory.examples[slot].serial + 1)
        ended |= remove(state, slot, rules.forgetful)
    return ended


@entry
def forget(state: State, slots: Ints) -> None:
    """Forgets examples, then brings the memory within its bounds."""
    for slot in slots:
        remove(state, np.int64(slot), slot != NONE)
    evict(state)
