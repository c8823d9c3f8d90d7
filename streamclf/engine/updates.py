"""What one example adds to the scorers. Adding and taking back are the same kernel with opposite signs."""

import numpy as np

from streamclf.compiled import (
    APPEND_AHEAD,
    LANES,
    MISSING,
    Ints,
    Record,
    Records,
    entry,
    inlined,
    kernel,
    prefetch,
    signed,
    unsigned,
)
from streamclf.engine.state import State
from streamclf.memory.eviction import next_to_leave
from streamclf.memory.examples import RIVALS, postings_of, release
from streamclf.memory.inverted_index import unindex
from streamclf.scorers.counts import add_count, find_tile, tile_for
from streamclf.scorers.linear import push_rival
from streamclf.scorers.vectors import add_point
from streamclf.text.tokens import GUESS

STEP_WEIGHT = 5  # Taking out an example that took a linear step leaves this many times as much behind as another.


@entry
def apply(state: State, slot: int, column: int, sign: int, first_time: bool) -> None:
    """Teaches a class an example with its recorded steps or, if `sign` is -1, takes that back."""
    counts, example, label = state.counts, state.memory.examples[slot], state.labels[column]
    postings, counted, mass, known = postings_of(state.memory, example), state.rules.counted, 0, 0
    group, lane, pull = column // LANES, column % LANES, np.float32(sign * example.pull / example.norm)
    for at in range(len(postings)):
        feature, weight = counts.features[unsigned(postings[at].feature)], postings[at].weight
        if postings[at].flags & GUESS or not (first_time or find_tile(counts, feature, group)[1]):
            continue
        tile, amount = tile_for(counts, feature, group), sign * (int(weight) if counted else 1)
        known += add_count(feature, tile, lane, amount)
        tile.weights[lane] += pull * weight
        mass += amount
    for rival in range(RIVALS):
        if example.pushes[rival]:
            push = sign * example.pushes[rival] / example.norm
            push_rival(counts, postings, signed(example.rivals[rival]), 1 << rival, push, first_time)
    counts.head.known += known
    label.taught += sign
    label.count = label.taught * (label.meaning != MISSING)
    label.mass += mass
    example.teaches = column if sign > 0 else MISSING
    if example.has_vector:
        add_point(state.space, slot, state.labels, column, sign)


@inlined
def take_back(state: State, slot: int) -> None:
    column = signed(state.memory.examples[slot].teaches)
    if column != MISSING:
        apply(state, slot, column, signed(-1), column == MISSING)


@inlined
def set_postings(state: State, example: Record, terms: Records, norm: float) -> None:
    postings = postings_of(state.memory, example)
    for at in range(len(terms)):
        posting = postings[at]
        prefetch(postings, at + 4 * APPEND_AHEAD)
        posting.feature, posting.weight, posting.pushed = terms[at].feature, terms[at].weight, 0
        posting.flags, posting.field = terms[at].flags, terms[at].field
    example.norm = norm if len(terms) else 1.0


@kernel
def remove(state: State, slot: int, unlearn: bool) -> bool:
    """Takes an example out of the memory and, if asked, the model. Returns whether a label or a class has ended."""
    labels, example = state.labels, state.memory.examples[slot]
    unindex(state.inverted, state.memory, slot)
    release(state.memory, slot)
    if not unlearn:
        return False
    column = signed(example.teaches)
    take_back(state, slot)
    labels[example.label].given -= 1
    return bool(labels[example.label].given == 0 or (column != MISSING and labels[column].taught == 0))


@inlined
def unlearn(state: State, slot: int) -> bool:
    """Forgets an example on request. Later examples took steps to make up for it, which only a replay takes back."""
    example = state.memory.examples[slot]
    if example.teaches != MISSING and state.rules.stacked:
        state.head.unlearned += STEP_WEIGHT if example.pull or example.answer != example.teaches else 1
    return remove(state, slot, slot != MISSING)


@kernel
def evict(state: State) -> bool:
    memory, rules, ended = state.memory, state.rules, False
    while memory.head.size > rules.capacity or (memory.head.cost > rules.memory_bytes and memory.head.size > 1):
        slot = next_to_leave(memory.queues, memory.head.size)
        state.head.evicted = max(state.head.evicted, memory.examples[slot].serial + 1)
        state.head.evictions += 1
        ended |= remove(state, slot, rules.forgetful)
    return ended


@entry
def forget(state: State, slots: Ints) -> None:
    """Forgets examples, then brings the memory within its bounds."""
    for slot in slots:
        unlearn(state, signed(slot))
    evict(state)


@entry
def unteach(state: State, slots: Ints) -> None:
    """Takes examples out of the scorers. They stay in the memory."""
    for slot in slots:
        take_back(state, signed(slot))
