"""Teaching a remembered example, whether it has just arrived or is being replayed."""

from streamclf.compiled import (
    LANES,
    MISSING,
    Ints,
    Record,
    Records,
    Singles,
    entry,
    inlined,
    kernel,
    macro,
    signed,
    unsigned,
)
from streamclf.engine.answers import Scored, calibrate
from streamclf.engine.monitor import in_sorted_run
from streamclf.engine.predict_loop import score
from streamclf.engine.scoreboard import Scoreboard, note
from streamclf.engine.state import TEXT_ONLY, State
from streamclf.engine.updates import apply, set_postings, take_back
from streamclf.memory.examples import postings_of
from streamclf.scorers.linear import plan_step
from streamclf.scorers.naive_bayes import fit_trust
from streamclf.scorers.stacker import fit
from streamclf.text import trust
from streamclf.text.terms import PAIR, kind_of
from streamclf.text.tokens import extend

PRACTICE = 3  # Remembered examples for each row of a sorted run, and for each mistake that is no sample.
_RATE = 3.0
_CORRECTION_RATE = 0.8  # Lower, because corrections are nearly all mistakes, and so nearly all take a full step.
_KNOWN_REPEAT, _KNOWN_TEMPLATE = 0.9, 0.98  # With this much confidence, one more teaches nothing.
_TEMPLATE_COPIES, _TEMPLATE_SHARE = 16, 0.005


@inlined
def has_room_to_teach(state: State, terms: int) -> bool:
    """For an example of so many terms or, given 0, any remembered one.

    At worst, every block of tiles that it touches has to move. Practice adds no tile.
    """
    counts, needs = state.counts, state.scratch.needs
    needs.terms = max(terms, state.memory.head.longest)
    touched = terms or needs.terms
    needs.tiles = 2 * (touched + min(touched * (len(state.labels) // LANES + 1), counts.head.tiles)) + 1
    return bool(counts.head.end + needs.tiles <= len(counts.tiles) and needs.terms <= len(state.scratch.recalled))


@macro
def vector_of(state: State, slot: int) -> Singles:
    point: Singles = state.space.points[slot]
    return point[: len(point) * (state.memory.examples[slot].has_vector > 0)]


@kernel
def score_remembered(state: State, slot: int) -> Scored:
    """Scores an example from its postings, and leaves its terms in `scratch.recalled`."""
    example = state.memory.examples[slot]
    terms = state.scratch.recalled[: example.postings]
    for at, posting in enumerate(postings_of(state.memory, example)):
        terms[at].feature, terms[at].weight = posting.feature, posting.weight
        terms[at].flags, terms[at].field = posting.flags, posting.field
        terms[at].key = state.vocabulary.keys[posting.feature]
    return score(state, terms, len(terms), vector_of(state, slot))


@kernel
def class_for(state: State, label: int) -> int:
    """Of the classes that answer a label, the likeliest for the item just scored."""
    best, probabilities = MISSING, state.scratch.vectors.probabilities
    for column in range(len(state.labels)):
        if state.labels[column].meaning == label and (best == MISSING or probabilities[column] > probabilities[best]):
            best = column
    return best


@kernel
def _keep_score(state: State, scoreboard: Scoreboard, example: Record, terms: Records, scored: Scored) -> None:
    """Records a sample's prediction, and fits the confidence and the stackers to it."""
    column, scratch = signed(example.column), state.scratch
    label = signed(state.labels[column].meaning)
    predicted, confidence = calibrate(state, scored, label)
    note(scoreboard, example.serial, label, predicted, confidence)
    if state.rules.stacked and scored.verdict >= 0 and state.labels[column].count > 0:
        if scored.known and state.rules.bayes and trust.has_fields(state.vocabulary.fields):
            weights, fields = state.stackers[TEXT_ONLY].weights, state.vocabulary.fields
            fit_trust(
                state.counts, fields, terms, scored.norm, state.labels, weights, scratch.words.probabilities, column
            )
        if scored.known:
            fit(state.stackers, signed(TEXT_ONLY), scratch.words, column)
        if scored.stacker != TEXT_ONLY:
            fit(state.stackers, scored.stacker, scratch.vectors, column)


@kernel
def _teach(state: State, slot: int, terms: Records, scored: Scored, rate: float) -> None:
    example = state.memory.examples[slot]
    set_postings(state, example, terms, scored.norm)
    # No model could have predicted a label's first example, so that is no mistake to step away from.
    steps = state.rules.linear and scored.verdict >= 0 and state.labels[example.column].count > 0
    plan_step(example, state.scratch.vectors.probabilities, rate if steps else 0.0)
    apply(state, slot, signed(example.column), signed(1), slot != MISSING)


@kernel
def _practise(state: State, scoreboard: Scoreboard, pool: Ints, serial: int, draw: int, keeps_score: bool) -> None:
    """Takes a random example out, predicts it and learns it again. That offsets a one-sided stream."""
    slot = signed(pool[extend(extend(unsigned(draw), serial << 8), serial) % unsigned(len(pool))])
    example = state.memory.examples[slot]
    if example.teaches == MISSING or state.labels[example.teaches].meaning == MISSING:
        return
    take_back(state, slot)
    scored, terms = score_remembered(state, slot), state.scratch.recalled[: example.postings]
    if keeps_score and example.is_sample and scored.verdict >= 0:
        _keep_score(state, scoreboard, example, terms, scored)
    _teach(state, slot, terms, scored, _RATE if example.is_sample else _CORRECTION_RATE)


@inlined
def _is_template(state: State, terms: Records, examples: int) -> bool:
    """Whether most of the text's pairs of words are common, as they become in a flood of automatic messages."""
    common = pairs = 0
    least = max(_TEMPLATE_COPIES, _TEMPLATE_SHARE * examples)
    for at in range(len(terms)):
        is_pair = kind_of(terms[at].key) == PAIR
        pairs += is_pair
        common += is_pair & (state.counts.features[unsigned(terms[at].feature)].total >= least)
    return 5 * common > 3 * pairs


@inlined
def _is_redundant(state: State, example: Record, terms: Records, scored: Scored, label: int) -> bool:
    """Whether it says what the model has heard before and is sure of. Many such would drown out the rest."""
    if not state.rules.stacked or scored.verdict != label:
        return False
    confidence = state.scratch.probabilities[label]
    if example.is_repeat:
        return bool(confidence >= _KNOWN_REPEAT)
    return bool(confidence >= _KNOWN_TEMPLATE and _is_template(state, terms, scored.examples))


@entry
def train(
    state: State, scoreboard: Scoreboard, slot: int, terms: Records, scored: Scored, is_sample: bool, pool: Ints
) -> None:
    """Teaches the untaught example that was just scored, unless it is held or redundant.

    In a sorted run it takes no linear step, and examples drawn from `pool` are learnt again instead. They are also
    after a correction, which would otherwise push the model too far.
    """
    example = state.memory.examples[slot]
    label = signed(state.labels[example.column].meaning)
    in_run = in_sorted_run(state.head, state.labels, signed(example.column), scored.examples)
    practises = len(pool) > 0 and (example.trial == MISSING or not state.trials[example.trial].looks_wrong)
    in_run &= state.rules.stacked and practises
    keeps_score = is_sample and label != MISSING
    if keeps_score and not in_run:
        _keep_score(state, scoreboard, example, terms, scored)
    if example.held or _is_redundant(state, example, terms, scored, label):
        set_postings(state, example, terms, scored.norm)
        plan_step(example, state.scratch.words.probabilities, 0.0)
        return
    _teach(state, slot, terms, scored, 0.0 if in_run or label == MISSING else _RATE if is_sample else _CORRECTION_RATE)
    is_one_sided = in_run or (state.rules.linear and not is_sample and scored.verdict != label and practises)
    for draw in range(PRACTICE if is_one_sided else 0):
        _practise(state, scoreboard, pool, signed(example.serial), draw, keeps_score and draw == 0)
