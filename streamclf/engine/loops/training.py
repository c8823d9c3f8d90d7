"""Teaching a remembered example, whether it has just arrived or is being replayed."""

from streamclf.core.compiled import (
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
from streamclf.core.memory.examples import AUDIT, ECHOED, OUTRANKED, REVIEW, postings_of
from streamclf.core.text.terms import PAIR, kind_of
from streamclf.core.text.tokens import BOILERPLATE, extend
from streamclf.engine.guard.monitor import CALM, SAMPLES, count_runs, in_sorted_run, is_alarmed, is_doubted, is_exact
from streamclf.engine.head import FULL_STEP, GENTLE_STEP, NO_STEP, AnyState, Comparison, Scored
from streamclf.engine.loops.predicting import is_current
from streamclf.engine.loops.updates import apply, set_postings, take_back
from streamclf.engine.scoreboard import Scoreboard
from streamclf.engine.shares import are_due_a_fit, note_shares

PRACTICE = 3  # Remembered examples for each row of a sorted run, and for each mistake that is no sample.
_BLUNDER = 0.08  # A probability.
_FEW_CLASSES = 3  # Among more, blunders are spread too thinly to harm any one.
_TRUSTED = 50  # Examples. Until a label has so many, the model may be sure only because it does not know it.
_TEMPLATE_COPIES, _TEMPLATE_SHARE = 16, 0.005
_PAIRS_IN_PASSAGE = 8  # At least. A passage of boilerplate is read as one word.


@inlined
def has_room_to_teach(state: AnyState, terms: int, tags: int) -> bool:
    """For a new example of so many terms and tags or, given zeros, any remembered one."""
    needs = state.scratch.needs
    needs.terms, needs.tags = max(terms, state.memory.header.longest), tags
    return bool(state.head.has_room_to_teach(state, terms) and needs.terms <= len(state.scratch.recalled))


@inlined
def common_pairs(features: Records, terms: Records, examples: int) -> tuple[int, int]:
    """How many of a text's pairs of words are common, as in a flood of automatic messages, and how many it has."""
    common = pairs = 0
    least = max(_TEMPLATE_COPIES, _TEMPLATE_SHARE * examples)
    for at in range(len(terms)):
        hidden = _PAIRS_IN_PASSAGE * (terms[at].flags & BOILERPLATE != 0)
        common, pairs = common + hidden, pairs + hidden
        is_pair = kind_of(terms[at].key) == PAIR
        pairs += is_pair
        common += is_pair & (features[unsigned(terms[at].feature)].total >= least)
    return common, pairs


@macro
def _vector_of(state: AnyState, slot: int) -> Singles:
    point: Singles = state.space.points[slot]
    return point[: len(point) * (state.memory.examples[slot].has_vector > 0)]


@entry
def score_remembered(state: AnyState, slot: int, with_shares: bool) -> Scored:
    """Scores an example from its postings, and leaves its terms in `scratch.recalled`."""
    example = state.memory.examples[slot]
    terms = state.scratch.recalled[: example.postings]
    for at, posting in enumerate(postings_of(state.memory, example)):
        terms[at].feature, terms[at].weight = posting.feature, posting.weight
        terms[at].flags, terms[at].field = posting.flags, posting.field
        terms[at].key = state.vocabulary.keys[posting.feature]
    return state.head.score(state, terms, len(terms), _vector_of(state, slot), with_shares)


@entry
def note_arrival(state: AnyState, scoreboard: Scoreboard, slot: int, terms: Records, scored: Scored) -> None:
    """Counts an example that was just scored: in the shares if it is part of the traffic, or else as a review."""
    example = state.memory.examples[slot]
    if example.held or not is_current(state, slot):
        return
    trial = state.trials[SAMPLES]
    if state.rules.stacked and not (example.is_correction or (is_doubted(state, example) and is_alarmed(trial))):
        # While some labels are under trial, the others would seem to follow their shares better than they do.
        is_fair = example.is_sample and not example.skips_fit and trial.stage == CALM
        if is_fair and scored.verdict >= 0 and are_due_a_fit(state.shares[0], signed(example.serial)):
            state.head.fit_shares(state, slot, scored)
        note_shares(state, slot)
    is_tried_audit = example.via == AUDIT and not (example.is_sample or example.is_correction)
    if (example.via == REVIEW or is_tried_audit) and not example.is_repeat:
        # Where a machine labels, its reviews are most of what there is to calibrate on.
        example.skips_fit |= not example.is_machine
        state.head.keep_score(state, scoreboard, slot, terms, scored)


@inlined
def _step_of(example: Record) -> int:
    """A label that the model disagrees with takes the largest step, and beside people's it may be a machine's error."""
    return FULL_STEP if example.is_sample and not (example.is_machine and example.skips_fit) else GENTLE_STEP


@inlined
def _is_blunder(state: AnyState, example: Record, compared: Comparison) -> bool:
    """Whether a machine's label is likelier a stray one than right, by a model that people have calibrated."""
    # The guard must see what labels under trial would do, or it could not report them.
    is_checked = example.is_machine and example.skips_fit and example.trial == MISSING
    if not is_checked or state.head.NONE_COLUMN != MISSING:
        return False
    classes = 0
    for label in state.labels:
        classes += label.count > 0
    is_known = state.labels[example.column].count >= _TRUSTED
    return bool(classes <= _FEW_CLASSES and compared.own < _BLUNDER and is_known)


@inlined
def _says_nothing(state: AnyState, example: Record, compared: Comparison) -> bool:
    """Its own answers would make a model sure of its mistakes, and blunders would make it sure of nothing."""
    is_echo = example.bias == ECHOED and is_exact(compared)
    return bool(example.bias == OUTRANKED or is_echo or _is_blunder(state, example, compared))


@kernel
def _plan(state: AnyState, slot: int, terms: Records, scored: Scored, step: int) -> None:
    set_postings(state, state.memory.examples[slot], terms, scored.norm)
    state.head.plan_step(state, slot, scored, step)


@kernel
def _practise(state: AnyState, scoreboard: Scoreboard, pool: Ints, serial: int, draw: int, keeps_score: bool) -> None:
    """Takes a random example out, predicts it and learns it again. That offsets a one-sided stream."""
    slot = signed(pool[extend(extend(unsigned(draw), serial << 8), serial) % unsigned(len(pool))])
    example = state.memory.examples[slot]
    if example.teaches == MISSING or not is_current(state, slot):
        return
    take_back(state, slot)
    scored, terms = score_remembered(state, slot, False), state.scratch.recalled[: example.postings]
    if keeps_score and example.is_sample and scored.verdict >= 0:
        state.head.keep_score(state, scoreboard, slot, terms, scored)
    _plan(state, slot, terms, scored, _step_of(example))
    apply(state, slot, 1, True)


@entry
def train(
    state: AnyState, scoreboard: Scoreboard, slot: int, terms: Records, scored: Scored, compared: Comparison, pool: Ints
) -> None:
    """Teaches the untaught example that was just scored, unless it is held or redundant.

    In a sorted run it takes no linear step, and examples drawn from `pool` are learnt again instead. They are also
    after a correction, which would otherwise push the model too far.
    """
    example, is_answered = state.memory.examples[slot], is_current(state, slot)
    is_sample = example.is_sample > 0
    practises = len(pool) > 0 and not is_doubted(state, example)
    in_run = in_sorted_run(state, slot, scored.examples) and state.rules.stacked and practises
    keeps_score = is_sample and is_answered and example.bias != OUTRANKED
    count_runs(state, slot)
    if keeps_score and (not in_run or example.via == AUDIT):  # No other example can stand in for an audit.
        example.skips_fit |= in_run
        state.head.keep_score(state, scoreboard, slot, terms, scored)
        keeps_score = False
    is_skipped = (
        example.held > 0
        or _says_nothing(state, example, compared)
        or (state.rules.stacked and state.head.is_redundant(state, slot, terms, scored, compared))
    )
    takes_step = is_answered and not (in_run or is_skipped)
    _plan(state, slot, terms, scored, _step_of(example) if takes_step else NO_STEP)
    if is_skipped:
        return
    apply(state, slot, 1, True)
    is_one_sided = in_run or (state.rules.linear and not is_sample and not is_exact(compared) and practises)
    for draw in range(PRACTICE if is_one_sided else 0):
        _practise(state, scoreboard, pool, signed(example.serial), draw, keeps_score and draw == 0)
