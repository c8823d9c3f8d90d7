"""Putting an example into the model, and taking it out. Both are one kernel, with opposite signs."""

from streamclf.core.compiled import (
    APPEND_AHEAD,
    MISSING,
    Ints,
    Record,
    Records,
    entry,
    inlined,
    kernel,
    prefetch,
    signed,
)
from streamclf.core.memory.eviction import next_to_leave
from streamclf.core.memory.examples import postings_of, release
from streamclf.core.memory.inverted_index import unindex
from streamclf.core.scorers.vectors import add_point
from streamclf.engine.head import AnyState
from streamclf.engine.labels import count_of

STEP_WEIGHT = 5  # Taking out an example that took a linear step leaves this many times as much behind as another.


@entry
def apply(state: AnyState, slot: int, sign: int, first_time: bool) -> None:
    """Teaches an example with its recorded steps or, if `sign` is -1, takes that back."""
    example = state.memory.examples[slot]
    state.head.teach(state, slot, sign, first_time)
    for at in range(state.head.tag_count(state, slot)):
        column = signed(state.head.tag(state, slot, at).column)
        label = state.labels[column]
        label.taught += sign
        label.count = count_of(label)
        if example.has_vector:
            add_point(state.space, slot, state.labels, column, sign)
    example.teaches = example.column if sign > 0 else MISSING


@inlined
def take_back(state: AnyState, slot: int) -> None:
    if state.memory.examples[slot].teaches != MISSING:
        apply(state, slot, -1, False)


@inlined
def set_postings(state: AnyState, example: Record, terms: Records, norm: float) -> None:
    postings = postings_of(state.memory, example)
    for at in range(len(terms)):
        posting = postings[at]
        prefetch(postings, at + 4 * APPEND_AHEAD)
        posting.feature, posting.weight, posting.pushed = terms[at].feature, terms[at].weight, 0
        posting.flags, posting.field = terms[at].flags, terms[at].field
    example.norm = norm if len(terms) else 1.0


@kernel
def _remove(state: AnyState, slot: int, unlearn: bool) -> bool:
    """Takes an example out of the memory and, if asked, the model. Returns whether a label or a class has ended."""
    labels, was_taught, ended = state.labels, state.memory.examples[slot].teaches != MISSING, False
    unindex(state.inverted, state.memory, slot)
    release(state.memory, slot)
    if unlearn:
        take_back(state, slot)
        for at in range(state.head.tag_count(state, slot)):
            tag = state.head.tag(state, slot, at)
            labels[tag.label].given -= 1
            ended |= labels[tag.label].given == 0 or (was_taught and labels[tag.column].taught == 0)
    return ended


@inlined
def unlearn(state: AnyState, slot: int) -> bool:
    """Forgets an example on request. Later examples took steps to make up for it, which only a replay takes back."""
    example = state.memory.examples[slot]
    if example.teaches != MISSING and state.rules.stacked:
        state.header.unlearned += STEP_WEIGHT if example.pull or example.answer != example.teaches else 1
    return _remove(state, slot, slot != MISSING)


@kernel
def evict(state: AnyState) -> bool:
    memory, rules, ended = state.memory, state.rules, False
    while memory.header.size > rules.capacity or (memory.header.cost > rules.memory_bytes and memory.header.size > 1):
        slot = next_to_leave(memory.queues, memory.header.size)
        state.header.evicted = max(state.header.evicted, memory.examples[slot].serial + 1)
        state.header.evictions += 1
        ended |= _remove(state, slot, rules.forgetful)
    return ended


@entry
def forget(state: AnyState, slots: Ints) -> None:
    """Forgets examples, then brings the memory within its bounds."""
    for slot in slots:
        unlearn(state, signed(slot))
    evict(state)


@entry
def unteach(state: AnyState, slots: Ints) -> None:
    """Takes examples out of the scorers. They stay in the memory."""
    for slot in slots:
        take_back(state, signed(slot))
