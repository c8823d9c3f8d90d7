"""The loops over remembered examples: learning them again, and judging each by all the others."""

import numpy as np

from streamclf.compiled import MISSING, Ints, Record, Records, entry, inlined, signed
from streamclf.tagging.predict_loop import TagAnswers, answer, has_room_to_answer
from streamclf.tagging.scoreboard import TagScoreboard
from streamclf.tagging.state import TagState, tags_of
from streamclf.tagging.training import Comparison, apply, compare, has_room_to_teach, score_remembered, take_back, train

COMPARISON = np.dtype([(name, "i8" if kind is int else "f8") for name, kind in Comparison.__annotations__.items()])


@inlined
def _store(row: Record, found: Comparison) -> None:
    row.hits, row.given, row.true, row.chance = found.hits, found.given, found.true, found.chance
    row.lift, row.established, row.best, row.top = found.lift, found.established, found.best, found.top
    row.rival, row.least, row.sureness = found.rival, found.least, found.sureness


@entry
def unteach(state: TagState, slots: Ints) -> None:
    """Takes examples out of the cells. They stay in the memory."""
    for slot in slots:
        take_back(state, signed(slot))


@entry
def relearn_slots(state: TagState, scoreboard: TagScoreboard, slots: Ints, at: int, comparisons: Records) -> int:
    """Teaches untaught examples from place `at` on, and stores how each was predicted just before.

    Returns the place reached: the end, or one for which there is no room.
    """
    while at < len(slots) and has_room_to_teach(state, signed(0), signed(0)):
        slot = signed(slots[at])
        weighed = score_remembered(state, slot)
        comparison = compare(state, tags_of(state.tags, slot))
        _store(comparisons[at], comparison)
        at += 1
        terms = state.scratch.recalled[: state.memory.examples[slot].postings]
        train(state, scoreboard, slot, terms, weighed, comparison, slots[:at])
    return at


@entry
def judge_slots(state: TagState, slots: Ints, at: int, comparisons: Records, answers: TagAnswers) -> int:
    """Likewise predicts each example while it is left out. Putting it back may change the cells a little."""
    while at < len(slots) and has_room_to_teach(state, signed(0), signed(0)) and has_room_to_answer(state, answers, at):
        slot = signed(slots[at])
        is_taught = state.memory.examples[slot].teaches != MISSING
        take_back(state, slot)
        answer(state, score_remembered(state, slot), signed(MISSING), answers, at)
        _store(comparisons[at], compare(state, tags_of(state.tags, slot)))
        if is_taught:
            apply(state, slot, signed(1))
        at += 1
    return at
