"""What an example with one label teaches. It is its own tag."""

from array import array

from streamclf.core.compiled import LANES, MISSING, Record, Records, entry, inlined, kernel, signed
from streamclf.core.scorers import linear
from streamclf.core.scorers.naive_bayes import fit_trust
from streamclf.core.scorers.stacker import fit
from streamclf.core.text.trust import has_fields
from streamclf.engine.head import FULL_STEP, NO_STEP, Comparison, Scored
from streamclf.engine.loops.training import common_pairs
from streamclf.engine.scoreboard import Scoreboard
from streamclf.heads.single.answers import record_answer
from streamclf.heads.single.scorers import BLEND, prior
from streamclf.heads.single.state import TEXT_ONLY, SingleState

_RATE = 3.0
_GENTLE_RATE = 0.8  # Lower, because corrections are nearly all mistakes, and so nearly all take a step.
_KNOWN_REPEAT, _KNOWN_TEMPLATE = 0.9, 0.98  # With this much confidence, one more teaches nothing.
_WORDS_FIRST_ROW = len(prior.SCORER.floors)

_teach_blend = BLEND.teach


@inlined
def examples(state: SingleState) -> int:
    count = 0
    for label in state.labels:
        count += label.count
    return count


@inlined
def tag_count(state: SingleState, slot: int) -> int:
    return signed(1)


@inlined
def tag(state: SingleState, slot: int, at: int) -> Record:
    return state.memory.examples[slot]


@inlined
def write_tags(state: SingleState, columns: "array[int]", codes: "array[int]", first: int, stop: int) -> None:
    state.memory.examples[state.memory.header.slots].label = columns[codes[first]]


@kernel
def file(state: SingleState, slot: int) -> None:
    """Of the classes that answer its label, it takes the likeliest for the item just scored."""
    example, probabilities = state.memory.examples[slot], state.head.tables.vectors.probabilities
    best, top = MISSING, -1.0
    for column in range(len(state.labels)):
        if state.labels[column].meaning == example.label and probabilities[column] > top:
            best, top = column, probabilities[column]
    example.column = best


@inlined
def has_room_to_teach(state: SingleState, terms: int) -> bool:
    """At worst, every block of tiles that it touches has to move. Practice adds no tile."""
    counts, needs = state.head.counts, state.scratch.needs
    touched = terms or needs.terms
    needs.rows = 2 * (touched + min(touched * (len(state.labels) // LANES + 1), counts.header.used)) + 1
    return bool(counts.header.end + needs.rows <= len(counts.tiles))


@entry
def keep_score(state: SingleState, scoreboard: Scoreboard, slot: int, terms: Records, scored: Scored) -> None:
    example, tables = state.memory.examples[slot], state.head.tables
    column = signed(example.column)
    record_answer(state, scoreboard, slot, scored)
    if state.rules.stacked and scored.verdict >= 0 and state.labels[column].count > 0 and not example.skips_fit:
        if scored.known and state.rules.bayes and has_fields(state.vocabulary.fields):
            fit_fields(state, terms, scored.norm, column)
        if scored.known:
            fit(state.stackers, signed(TEXT_ONLY), tables.words, column)
        if scored.stacker != TEXT_ONLY:
            fit(state.stackers, scored.stacker, tables.vectors, column)


@inlined
def fit_fields(state: SingleState, terms: Records, norm: float, column: int) -> None:
    weights, probabilities = state.stackers[TEXT_ONLY].weights[_WORDS_FIRST_ROW:], state.head.tables.words.probabilities
    fit_trust(state.head.counts, state.vocabulary.fields, terms, norm, state.labels, weights, probabilities, column)


@inlined
def is_redundant(state: SingleState, slot: int, terms: Records, scored: Scored, compared: Comparison) -> bool:
    """Whether it says what the model has heard before and is sure of. Many such would drown out the rest."""
    is_repeat = state.memory.examples[slot].is_repeat > 0
    if not compared.hits or compared.own < (_KNOWN_REPEAT if is_repeat else _KNOWN_TEMPLATE):
        return False
    common, pairs = common_pairs(state.head.counts.features, terms, scored.examples)
    return is_repeat or 5 * common > 3 * pairs


@inlined
def plan_step(state: SingleState, slot: int, scored: Scored, step: int) -> None:
    example = state.memory.examples[slot]
    # No model could have predicted a label's first example, so that is no mistake to step away from.
    steps = step != NO_STEP and state.rules.linear and scored.verdict >= 0 and state.labels[example.column].count > 0
    rate = _RATE if step == FULL_STEP else _GENTLE_RATE
    linear.plan_step(example, state.head.tables.vectors.probabilities, rate if steps else 0.0)


@inlined
def teach(state: SingleState, slot: int, sign: int, first_time: bool) -> None:
    _teach_blend(state, state.memory.examples[slot], sign, first_time)
