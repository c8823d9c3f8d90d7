"""The loops over remembered examples: learning them again, and judging each by all the others.

Both work from an example's postings, so no text is read twice.
"""

import numpy as np

from streamclf.compiled import MISSING, Ints, Record, Records, entry, inlined, signed
from streamclf.engine.answers import Scored
from streamclf.engine.scoreboard import Scoreboard
from streamclf.engine.state import State
from streamclf.engine.training import class_for, has_room_to_teach, score_remembered, train
from streamclf.engine.updates import apply, take_back

JUDGEMENT = np.dtype(
    [
        ("own", "f8"),  # The probability of the example's label.
        ("rival", "f8"),  # That of the likeliest other label,
        ("suggested", "i4"),  # which is this one.
        ("answer", "i4"),  # The likeliest class, or MISSING if the model abstains.
    ]
)


@inlined
def _record(state: State, judgement: Record, label: int, scored: Scored) -> None:
    judgement.answer, judgement.suggested, judgement.own, judgement.rival = scored.column, MISSING, 0.0, 0.0
    for each, probability in enumerate(state.scratch.probabilities):
        if each == label:
            judgement.own = probability
        elif probability > judgement.rival:
            judgement.suggested, judgement.rival = each, probability


@entry
def relearn_slots(
    state: State, scoreboard: Scoreboard, slots: Ints, at: int, refile: bool, practise: bool, judgements: Records
) -> int:
    """Teaches untaught examples from place `at` on, and records what was predicted for each just before.

    With `refile`, each goes to a class that answers its label today. Returns the place reached: the end, or one for
    which there is no room.
    """
    while at < len(slots) and has_room_to_teach(state, signed(0)):
        slot = signed(slots[at])
        example, scored = state.memory.examples[slot], score_remembered(state, slot)
        if refile:
            example.column = class_for(state, signed(example.label))
        label = signed(state.labels[example.column].meaning) if example.column != MISSING else MISSING
        _record(state, judgements[at], label, scored)
        at += 1
        if example.column != MISSING:
            terms = state.scratch.recalled[: example.postings]
            train(state, scoreboard, slot, terms, scored, example.is_sample > 0, slots[: at * practise])
    return at


@entry
def judge_slots(state: State, slots: Ints, judgements: Records) -> None:
    """Predicts each example while it is left out. Putting it back may change the last bits of the weights."""
    for at in range(len(slots)):
        slot = signed(slots[at])
        example = state.memory.examples[slot]
        taught = signed(example.teaches)
        label = signed(state.labels[example.column].meaning) if example.column != MISSING else MISSING
        take_back(state, slot)
        _record(state, judgements[at], label, score_remembered(state, slot))
        if taught != MISSING:
            apply(state, slot, taught, signed(1), taught == MISSING)
