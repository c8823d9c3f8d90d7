"""What one example adds to the model. Adding and taking back are the same kernel with opposite signs."""

import numpy as np

from streamclf.compiled import (
    LANES,
    MISSING,
    Bytes,
    Floats,
    Ints,
    Record,
    Records,
    entry,
    inlined,
    kernel,
    signed,
    unsigned,
)
from streamclf.engine.state import State
from streamclf.memory.examples import RIVALS, find, next_to_leave, postings_of, release
from streamclf.memory.inverted_index import unindex
from streamclf.scorers.counts import Counts, add_count, find_tile, tile_for
from streamclf.scorers.vectors import add_point

_NEGLIGIBLE = 0.02  # A probability.


@inlined
def _push(counts: Counts, postings: Records, rival: int, bit: int, push: float) -> None:
    """Lowers a rival's weights, where it has a count. A negative push raises exactly those that were lowered."""
    group, lane = rival // LANES, rival % LANES
    for at in range(len(postings)):
        posting = postings[at]
        feature = counts.features[posting.feature]
        rank, found = find_tile(counts, feature, group)
        tile = counts.tiles[unsigned(feature.start + rank)]  # Any tile will do if it has none, and saves a branch.
        applies = found & (tile.counts[lane] > 0 if push > 0 else posting.pushed & bit != 0)
        tile.weights[lane] -= np.float32(push) * posting.weight * np.float32(applies)
        posting.pushed |= bit * applies


@kernel
def apply(state: State, slot: int, sign: int) -> None:
    counts, example = state.counts, state.memory.examples[slot]
    label = signed(example.teaches)
    if label == MISSING:
        return
    postings, counted, mass, known = postings_of(state.memory, example), state.rules.counted, 0, 0
    group, lane, pull = label // LANES, label % LANES, np.float32(sign * example.pull / example.norm)
    for at in range(len(postings)):
        feature, weight = counts.features[postings[at].feature], postings[at].weight
        if sign < 0 and not find_tile(counts, feature, group)[1]:
            continue
        tile, amount = tile_for(counts, feature, group), sign * (int(weight) if counted else 1)
        known += add_count(feature, tile, lane, amount)
        tile.weights[lane] += pull * weight
        mass += amount
    for rival in range(RIVALS):
        if example.pushes[rival]:
            push = sign * example.pushes[rival] / example.norm
            _push(counts, postings, signed(example.rivals[rival]), 1 << rival, push)
    counts.head.known += known
    state.labels[label].count += sign
    state.labels[label].mass += mass
    if example.has_vector:
        add_point(state.space, slot, state.labels, label, sign)


@kernel
def plan_step(example: Record, probabilities: Floats, rate: float) -> None:
    """A gradient step on what the whole blend got wrong, so the linear weights learn only what Bayes misses."""
    error = 1 - probabilities[example.teaches]
    example.pull = rate * error if error > _NEGLIGIBLE else 0.0
    for rival in range(RIVALS):
        example.rivals[rival], example.pushes[rival] = 0, 0.0
    for label in range(len(probabilities) if example.pull else 0):
        if label == example.teaches or probabilities[label] <= _NEGLIGIBLE:
            continue
        weakest = 0
        for rival in range(1, RIVALS):
            weakest = rival if example.pushes[rival] < example.pushes[weakest] else weakest
        if rate * probabilities[label] > example.pushes[weakest]:
            example.rivals[weakest], example.pushes[weakest] = label, rate * probabilities[label]


@inlined
def set_postings(state: State, example: Record, terms: Records, norm: float) -> None:
    postings = postings_of(state.memory, example)
    for at in range(len(terms)):
        posting = postings[at]
        posting.feature, posting.weight, posting.pushed = terms[at].feature, terms[at].weight, 0
    example.norm = norm if len(terms) else 1.0


@kernel
def remove(state: State, slot: int, unlearn: bool) -> bool:
    """Takes an example out of the memory and, if asked, the model. Returns whether a label may have ended with it."""
    labels, example = state.labels, state.memory.examples[slot]
    unindex(state.inverted, state.memory, slot)
    release(state.memory, labels, slot)
    if not unlearn:
        return False
    apply(state, slot, signed(-1))
    labels[example.label].given -= 1
    return bool(labels[example.label].given == 0 or (example.teaches != MISSING and labels[example.teaches].count == 0))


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
        remove(state, signed(slot), slot != MISSING)
    evict(state)


@entry
def slot_of(state: State, name: Bytes) -> int:
    return find(state.memory, name)
