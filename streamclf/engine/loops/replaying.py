"""The loops over remembered examples: learning them again, and judging each by all the others.

Both work from an example's postings, so no text is read twice.
"""

import numpy as np

from streamclf.core.compiled import MISSING, Ints, Record, Records, entry, inlined, signed
from streamclf.engine.guard.monitor import support
from streamclf.engine.head import Answers, AnyState, Comparison
from streamclf.engine.loops.training import has_room_to_teach, note_arrival, score_remembered, train
from streamclf.engine.loops.updates import apply, take_back
from streamclf.engine.scoreboard import Scoreboard

_FIELDS = [(name, "i8" if kind is int else "f8") for name, kind in Comparison.__annotations__.items()]
COMPARISON = np.dtype([*_FIELDS, ("support", "f8"), ("lift", "f8")])
REFILE, PRACTISE, WITH_SHARES = 1, 2, 4  # The options of `relearn_slots`.


@inlined
def _store(row: Record, found: Comparison, supported: float) -> None:
    row.hits, row.given, row.true, row.answer = found.hits, found.given, found.true, found.answer
    row.top, row.own, row.rival, row.suggested = found.top, found.own, found.rival, found.suggested
    row.sureness, row.support = found.sureness, supported


@entry
def relearn_slots(
    state: AnyState, scoreboard: Scoreboard, slots: Ints, at: int, options: int, comparisons: Records
) -> int:
    """Teaches untaught examples from place `at` on, and stores how each was predicted just before.

    With REFILE, each goes to a class that answers its label today. WITH_SHARES, they are a stream in its own order.
    Returns the place reached: the end, or one for
    which there is no room.
    """
    while at < len(slots) and has_room_to_teach(state, signed(0), signed(0)):
        slot = signed(slots[at])
        example, scored = state.memory.examples[slot], score_remembered(state, slot, options & WITH_SHARES > 0)
        if options & REFILE:
            state.head.file(state, slot)
        compared = state.head.compare(state, scored, slot)
        _store(comparisons[at], compared, np.nan)
        at += 1
        if example.column != MISSING:
            terms = state.scratch.recalled[: example.postings]
            if options & WITH_SHARES:
                note_arrival(state, scoreboard, slot, terms, scored)
            train(state, scoreboard, slot, terms, scored, compared, slots[: at * (options & PRACTISE > 0)])
    return at


@entry
def judge_slots(state: AnyState, slots: Ints, at: int, comparisons: Records, column: int, answers: Answers) -> int:
    """Likewise predicts each example while it is left out. Putting it back may change the last bits of the weights.

    `lift` is that of the class `column`, if any. If `answers` has rows, it gets the answers.
    """
    while at < len(slots) and has_room_to_teach(state, signed(0), signed(0)):
        slot = signed(slots[at])
        is_taught = state.memory.examples[slot].teaches != MISSING
        take_back(state, slot)
        scored = score_remembered(state, slot, False)
        _store(comparisons[at], state.head.compare(state, scored, slot), support(state, scored, slot))
        is_foretold = column != MISSING and scored.verdict >= 0
        comparisons[at].lift = state.head.lift(state, scored, column) if is_foretold else 1.0
        if len(answers.verdicts):
            state.head.answer(state, scored, MISSING, 0.0, answers, at)
        if is_taught:
            apply(state, slot, 1, False)
        at += 1
    return at
