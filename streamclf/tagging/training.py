"""Teaching a remembered example, whether it has just arrived or is being replayed, and taking that back."""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import MISSING, Ints, Record, Records, entry, inlined, kernel, signed, unsigned
from streamclf.confidence.familiarity import note_in_scope
from streamclf.confidence.routing import note_answer
from streamclf.memory.examples import RIVALS, postings_of
from streamclf.tagging.cells import Cells, add_label, count_text, find_cell, remove_label, rows_needed
from streamclf.tagging.scoreboard import TagScoreboard, note_decision, note_sample
from streamclf.tagging.scoring import Weighed, fit, fit_trust, has_label, learnt_threshold, score
from streamclf.tagging.state import UNTAGGED, TagState, tags_of
from streamclf.text.terms import PAIR, kind_of
from streamclf.text.tokens import GUESS, extend
from streamclf.text.trust import has_fields

_PRACTICE = 3  # Remembered examples for each row of a sorted run or chosen mistake.
_IMPLAUSIBLE = 11.0  # Nats.
_ESTABLISHED = 8  # Examples. Until a label has so many, it is no surprise that the model misses it.
_SURPRISE = 0.1  # The share of labels that may be anything, whatever the model says.
_LEAST_PUSH = 0.04
_F1_FADE = 0.999
_SURE = 0.8  # A gap between probabilities.
_TEMPLATE_COPIES, _TEMPLATE_SHARE = 16, 0.005


class Comparison(NamedTuple):
    """The answer to the item just scored, at the learnt threshold, against an example's labels."""

    hits: int
    given: int
    true: int
    chance: float  # The hits that the answer would get on an example drawn at random.
    lift: float  # The log of how much likelier the model finds the established labels than their frequencies do.
    established: int  # How many of its labels are.
    best: int  # The likeliest label, or MISSING.
    top: float  # Its probability.
    rival: float  # That of the likeliest label that the example does not have.
    least: float  # That of the least likely label that it has.
    sureness: float  # The probability that the answer is wholly right.


@inlined
def is_exact(comparison: Comparison) -> bool:
    return comparison.hits == comparison.given == comparison.true


@inlined
def _earlier(state: TagState, label: Record) -> int:
    """How many examples just before this one had the label."""
    return signed(label.run * (label.run_end == state.head.turn))


@kernel
def compare(state: TagState, tags: Records) -> Comparison:
    scratch, threshold, unit = state.scratch, learnt_threshold(state), 1 / (state.head.examples + 1)
    hits, given, best, chance, top, rival, sureness, nothing = 0, 0, MISSING, 0.0, 0.0, 0.0, 1.0, 1.0
    for column in scratch.touched[: scratch.head.touched]:
        probability = float(scratch.evidence[unsigned(column)].probability)
        if column == UNTAGGED:
            continue
        if probability > top:
            best, top = signed(column), probability
        if probability > rival and not has_label(tags, signed(column)):
            rival = probability
        if probability >= threshold:
            hits, given = hits + has_label(tags, signed(column)), given + 1
            chance += state.labels[column].count * unit
        nothing *= 1 - probability
        sureness *= probability if probability >= threshold else 1 - probability
    if tags[0].label == UNTAGGED:  # However rare such examples are, a confident answer contradicts them.
        lift = np.log(_SURPRISE + (1 - _SURPRISE) * nothing / max(state.labels[UNTAGGED].count * unit, 0.5))
        return Comparison(0, given, 0, chance, lift, 1, best, top, rival, 1.0, sureness)
    lift, established, least = 0.0, 0, 1.0
    for tag in tags:
        label, probability = state.labels[tag.label], float(scratch.evidence[tag.label].probability)
        least = min(least, probability)
        if label.count - _earlier(state, label) >= _ESTABLISHED:
            lift += np.log(_SURPRISE + (1 - _SURPRISE) * probability / (label.count * unit))
            established += 1
    return Comparison(hits, given, len(tags), chance, lift, established, best, top, rival, least, sureness)


@inlined
def has_room_to_teach(state: TagState, terms: int, tags: int) -> bool:
    needs = state.scratch.head
    needs.terms = max(terms, state.memory.head.longest)
    needs.rows = rows_needed(state.cells, (_PRACTICE + 1) * needs.terms, max(tags, state.head.most_tags))
    return bool(
        state.cells.head.end + needs.rows <= len(state.cells.rows) and needs.terms <= len(state.scratch.recalled)
    )


@inlined
def _push(cells: Cells, postings: Records, rival: int, bit: int, push: float) -> None:
    """Lowers a rival's weights, where it has a cell. A negative push raises exactly those that were lowered."""
    for at in range(len(postings)):
        posting = postings[at]
        if posting.flags & GUESS == 0 if push > 0 else posting.pushed & bit != 0:
            place = find_cell(cells, cells.features[unsigned(posting.feature)], rival)
            posting.pushed = posting.pushed & ~bit | bit * (place != MISSING)
            if place != MISSING:
                cells.rows[unsigned(place)].weight -= np.float32(push * posting.weight)


@entry
def apply(state: TagState, slot: int, sign: int) -> None:
    """Teaches an example with its recorded steps or, if `sign` is -1, takes that back."""
    cells, example, tags = state.cells, state.memory.examples[slot], tags_of(state.tags, slot)
    postings, scale = postings_of(state.memory, example), 1 / example.norm
    for at in range(len(postings)):
        if postings[at].flags & GUESS:  # It only helps to predict.
            continue
        feature, weight = cells.features[unsigned(postings[at].feature)], postings[at].weight * scale
        count_text(cells, feature, sign)
        for each in range(len(tags)):
            if sign > 0:
                add_label(cells, feature, signed(tags[each].label), tags[each].pull * weight)
            else:
                remove_label(cells, feature, signed(tags[each].label), tags[each].pull * weight)
    for rival in range(RIVALS):
        if example.pushes[rival]:
            _push(cells, postings, signed(example.rivals[rival]), 1 << rival, sign * example.pushes[rival] * scale)
    for each in range(len(tags)):
        state.labels[tags[each].label].count += sign
    state.head.examples += sign
    example.teaches = example.label if sign > 0 else MISSING


@inlined
def take_back(state: TagState, slot: int) -> None:
    if state.memory.examples[slot].teaches != MISSING:
        apply(state, slot, signed(-1))


@kernel
def _plan_steps(state: TagState, slot: int, terms: Records, norm: float, rate: float) -> None:
    """Records steps that move the linear score of its labels towards 1, and of the strongest others towards 0."""
    example, tags, scratch = state.memory.examples[slot], tags_of(state.tags, slot), state.scratch
    postings, example.norm = postings_of(state.memory, example), norm
    for at in range(len(terms)):
        posting, term = postings[at], terms[at]
        posting.feature, posting.weight, posting.pushed = term.feature, term.weight, 0
        posting.flags, posting.field = term.flags, term.field
    for at in range(len(tags)):
        tags[at].pull = rate * max(1 - scratch.evidence[tags[at].label].linear, 0.0)
    for rival in range(RIVALS):
        example.rivals[rival], example.pushes[rival] = 0, 0.0
    weakest = 0
    for column in scratch.touched[: scratch.head.touched]:
        push = rate * scratch.evidence[unsigned(column)].linear
        if push > max(example.pushes[weakest], _LEAST_PUSH) and not has_label(tags, signed(column)):
            example.rivals[weakest], example.pushes[weakest] = column, push
            for rival in range(RIVALS):
                weakest = rival if example.pushes[rival] < example.pushes[weakest] else weakest


@kernel
def score_remembered(state: TagState, slot: int) -> Weighed:
    """Scores an example from its postings, and leaves its terms in `scratch.recalled`."""
    postings, terms = postings_of(state.memory, state.memory.examples[slot]), state.scratch.recalled
    for at in range(len(postings)):
        posting, term = postings[at], terms[at]
        term.feature, term.flags, term.field = posting.feature, posting.flags, posting.field
        term.key = state.vocabulary.keys[posting.feature]
    return score(state, terms[: len(postings)], len(postings))


@kernel
def _keep_score(state: TagState, scoreboard: TagScoreboard, tags: Records, comparison: Comparison) -> None:
    """Records the answer to the sample just scored."""
    scratch, threshold = state.scratch, learnt_threshold(state)
    for column in scratch.touched[: scratch.head.touched * (comparison.given > 0)]:
        probability = float(scratch.evidence[unsigned(column)].probability)
        if probability >= threshold and column != UNTAGGED:
            is_true = has_label(tags, signed(column))
            note_decision(scoreboard, signed(column), probability, is_true, True)
            note_answer(state.routing, probability, is_true, state.rules.precision)
    for tag in tags:
        probability = float(scratch.evidence[tag.label].probability)
        if probability < threshold or tag.label == UNTAGGED:
            note_decision(scoreboard, signed(tag.label), probability, True, False)
    note_sample(scoreboard, comparison.hits, comparison.given + comparison.true)


@kernel
def _calibrate(state: TagState, tags: Records, terms: Records, weighed: Weighed, comparison: Comparison) -> None:
    """Fits the threshold, the stackers and the trust in fields to the sample just scored."""
    if not weighed.is_known:
        return
    sums = state.calibrations[0]
    # The constants keep the ratio defined through any number of texts without labels.
    sums.hits = _F1_FADE * sums.hits + comparison.hits + 1e-4
    sums.labels = _F1_FADE * sums.labels + comparison.given + comparison.true + 2.5e-4
    note_in_scope(state.familiarity, weighed.coverage, np.nan)
    if has_fields(state.vocabulary.fields):
        fit_trust(state, tags, terms, weighed.norm)
    fit(state, tags)


@kernel
def in_sorted_run(state: TagState, tags: Records) -> bool:
    """Counts an example, and says whether chance is a poor explanation of a run of one label that it extends."""
    head, implausible = state.head, False
    for tag in tags:
        label = state.labels[tag.label]
        earlier = _earlier(state, label)
        label.run, label.run_end = earlier + 1, head.turn + 1
        if earlier >= 2:
            share = (max(label.count - earlier, 0) + 0.1) / (max(head.examples - earlier, 0) + 0.1)
            implausible |= earlier * -np.log(share) > _IMPLAUSIBLE
    head.turn += 1
    return implausible


@kernel
def _practise(
    state: TagState, scoreboard: TagScoreboard, pool: Ints, serial: int, draw: int, keeps_score: bool
) -> None:
    """Takes a random example out, predicts it and learns it again. The first draw calibrates the model too."""
    slot = signed(pool[extend(extend(unsigned(draw), serial << 8), serial) % unsigned(len(pool))])
    example, tags = state.memory.examples[slot], tags_of(state.tags, slot)
    if example.teaches == MISSING:
        return
    apply(state, slot, signed(-1))
    weighed, terms = score_remembered(state, slot), state.scratch.recalled[: example.postings]
    if draw == 0 and example.is_sample:
        comparison = compare(state, tags)
        if keeps_score:
            _keep_score(state, scoreboard, tags, comparison)
        _calibrate(state, tags, terms, weighed, comparison)
    _plan_steps(state, slot, terms, weighed.norm, 1.0)
    apply(state, slot, signed(1))


@inlined
def _is_redundant(state: TagState, example: Record, terms: Records, comparison: Comparison) -> bool:
    """Whether it is a repeat or a template that the model is sure of. Many such would drown out the rest."""
    if not (
        is_exact(comparison) and comparison.least - comparison.rival >= _SURE and state.labels[example.label].count > 0
    ):
        return False
    common, pairs, least = 0, 0, max(_TEMPLATE_COPIES, _TEMPLATE_SHARE * state.head.examples)
    for at in range(len(terms)):
        is_pair = kind_of(terms[at].key) == PAIR
        pairs += is_pair
        common += is_pair & (state.cells.features[unsigned(terms[at].feature)].total >= least)
    return bool(example.is_repeat or 5 * common > 4 * pairs)


@entry
def train(
    state: TagState,
    scoreboard: TagScoreboard,
    slot: int,
    terms: Records,
    weighed: Weighed,
    comparison: Comparison,
    pool: Ints,
) -> bool:
    """Teaches the untaught example that was just scored, unless it is held or redundant. Returns whether it is fair.

    A sorted run or a list of mistakes would pull the model its way, so examples drawn from `pool` are learnt again
    beside it. A row of a run also takes no linear step of its own.
    """
    example, tags = state.memory.examples[slot], tags_of(state.tags, slot)
    skipped = example.held > 0 or _is_redundant(state, example, terms, comparison)
    in_run = not skipped and in_sorted_run(state, tags)
    is_fair = example.is_sample > 0 and not (in_run or skipped)
    if example.is_sample and not in_run:
        _keep_score(state, scoreboard, tags, comparison)
    if is_fair:
        _calibrate(state, tags, terms, weighed, comparison)
    _plan_steps(state, slot, terms, weighed.norm, 0.0 if in_run else 1.0)
    if not skipped:
        apply(state, slot, signed(1))
    is_mistake = not (skipped or example.is_sample or is_exact(comparison))
    for draw in range(_PRACTICE if len(pool) and (in_run or is_mistake) else 0):
        _practise(state, scoreboard, pool, signed(example.serial), draw, example.is_sample > 0)
    return is_fair
