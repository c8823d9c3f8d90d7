"""From an item's terms to a probability for each label that they came with. Any other label has none.

Each term has a weight x, by its rarity, its purity and the trust in its field, and the weights have norm 1. Each of
its cells has a linear weight w and a rate r: the share of the feature's texts that had the label. A logistic
regression, a stacker, whose weights all labels share, turns these inputs into the label's probability:

    LINEAR, SURPLUS   the sum of x w sqrt(r), up to a half and beyond it
    RIVAL             the largest such sum of any other label
    MEAN, SHARE       the sum of x r, and its share of all labels' sums
    EXPECTED          what MEAN would be if the terms said nothing of the label
    STRONGEST         the largest r
    AGREEMENT         the norm of all r
    PRIOR             the logarithm of the label's frequency

There are two stackers. The first scores every label. The second scores again those that the first finds plausible, and
adds an offset for each: one alone would bend to the many hopeless labels. Both are fitted to predictions made before
learning, which calibrates them.
"""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import Record, Records, Singles, inlined, kernel, prefetch, rough_log, signed, unsigned
from streamclf.scorers.stacker import ROWS_A_STEP, WIDTH, newton_step
from streamclf.tagging import state as inputs
from streamclf.tagging.cells import Cells, cells_of
from streamclf.tagging.state import PLAUSIBLE, SCREEN, TagScratch, TagState
from streamclf.text import trust
from streamclf.text.terms import PAIR, WORD, kind_of
from streamclf.text.tokens import WORDLESS

KNEE = 0.5  # Where LINEAR ends and SURPLUS begins.
_LEAST_PURITY = 0.1
_NEGLIGIBLE = 0.002  # A probability.
_LEAST_PLAUSIBLE = 0.06
_SETTLED, _SCREEN_STRIDE = 1000, 4  # Samples. After so many, the first stacker is fitted to one in so many.
_OFFSET_STIFFNESS, _OFFSET_FADE = 10.0, 0.01
_LOWEST_THRESHOLD = 0.15


class Weighed(NamedTuple):
    norm: float
    coverage: float  # The share of the squared weights that known terms have.
    is_known: bool  # Whether a word or part of one is known. Punctuation is not enough, unless there is nothing else.


@kernel
def weigh(state: TagState, terms: Records, found: int) -> Weighed:
    """Sets each term's weight. The first `found` terms are in the vocabulary."""
    cells, fields, everything = state.cells, state.vocabulary.fields, rough_log(state.head.examples + 2.0)
    squares, covered, has_words, knows_words, knows_any = 0.0, 0.0, False, False, False
    for at in range(len(terms)):
        term, total, alike = terms[at], 0.0, 0.0
        if at < found:
            feature = cells.features[unsigned(term.feature)]
            prefetch(cells.rows, signed(feature.start))
            total, alike = float(feature.total), float(feature.squares)
        purity = alike / ((total + 2) * (total + 2)) + _LEAST_PURITY
        weight = max(everything - rough_log(total + 0.5), 0.01) * np.sqrt(purity) * fields[term.field].trust
        term.weight = weight
        squares += weight * weight
        covered += weight * weight * (total > 0)
        is_worded, is_known = term.flags & WORDLESS == 0, (total > 0) & (kind_of(term.key) < PAIR)
        has_words |= is_worded & (kind_of(term.key) == WORD)
        knows_any, knows_words = knows_any | is_known, knows_words | is_known & is_worded
    squares = max(squares, 1e-12)
    return Weighed(np.sqrt(squares), covered / squares, knows_words or (knows_any and not has_words))


@kernel
def gather(cells: Cells, scratch: TagScratch, terms: Records, norm: float) -> float:
    """Adds up the evidence for each label. Returns what its `mean` would be for a label that every text had."""
    evidence, touched, count, reach = scratch.evidence, scratch.touched, 0, 0.0
    for label in touched[: scratch.head.touched]:
        sums = evidence[unsigned(label)]
        sums.linear = sums.mean = sums.strongest = sums.squares = sums.probability = 0.0
    for at in range(len(terms)):
        feature, weight = cells.features[unsigned(terms[at].feature)], np.float32(terms[at].weight / norm)
        unit = np.float32(1) / np.float32(feature.total + 1)
        reach += weight * unit * feature.total
        for place in range(feature.start, feature.start + feature.size):
            cell = cells.rows[unsigned(place)]
            sums, rate = evidence[unsigned(cell.label)], np.float32(cell.count) * unit
            touched[unsigned(count)] = cell.label  # Written in any case, to save a branch.
            count += sums.strongest == 0
            sums.linear += weight * cell.weight * np.sqrt(rate)
            sums.mean += weight * rate
            sums.squares += rate * rate
            sums.strongest = max(sums.strongest, rate)
    scratch.head.touched = count
    return reach


@inlined
def _probability(stacker: Record, row: Singles, odds: float) -> np.float32:
    for kind in range(WIDTH):
        odds += stacker.weights[kind] * row[kind]
    return np.float32(np.float32(1) / (np.float32(1) + np.exp(np.float32(-max(odds, -30.0)))))


@kernel
def _stack(state: TagState, reach: float) -> None:
    scratch, stackers, unit = state.scratch, state.stackers, 1 / (state.head.examples + 1)
    touched, first, second, means = scratch.touched[: scratch.head.touched], 0.0, 0.0, 0.01
    for column in touched:
        sums = scratch.evidence[unsigned(column)]
        first, second = max(first, sums.linear), max(second, min(first, sums.linear))
        means += sums.mean
    for at in range(len(touched)):
        sums, label, row = (
            scratch.evidence[unsigned(touched[at])],
            state.labels[unsigned(touched[at])],
            scratch.inputs[at],
        )
        prior = max(label.count, 1) * unit
        row[inputs.BIAS], row[inputs.PRIOR], row[inputs.EXPECTED] = 1.0, rough_log(prior) * (1 / 3), prior * reach
        row[inputs.RIVAL] = second if sums.linear == first else first
        row[inputs.LINEAR], row[inputs.SURPLUS] = min(sums.linear, KNEE), max(sums.linear - KNEE, 0.0)
        row[inputs.MEAN], row[inputs.SHARE] = sums.mean, sums.mean * (1 / means)
        row[inputs.STRONGEST], row[inputs.AGREEMENT] = sums.strongest, np.sqrt(sums.squares)
        sums.screened = sums.probability = _probability(stackers[SCREEN], row, 0.0)
        if sums.screened > _LEAST_PLAUSIBLE:
            sums.probability = _probability(stackers[PLAUSIBLE], row, label.offset)


@kernel
def score(state: TagState, terms: Records, found: int) -> Weighed:
    """Leaves the evidence and the probabilities in the scratch space. An item that is not known touches no label."""
    weighed = weigh(state, terms, found)
    _stack(state, gather(state.cells, state.scratch, terms[: found * weighed.is_known], weighed.norm))
    return weighed


@inlined
def has_label(tags: Records, label: int) -> bool:
    found = False
    for at in range(len(tags)):
        found |= tags[at].label == label
    return found


@inlined
def learnt_threshold(state: TagState) -> float:
    """For calibrated probabilities, the threshold that gives the best F1 is half of that F1."""
    return float(max(state.calibrations[0].hits / state.calibrations[0].labels, _LOWEST_THRESHOLD))


@inlined
def _add_row(stacker: Record, row: Singles, probability: float, is_true: bool) -> None:
    for kind in range(WIDTH):
        stacker.slope[kind] += (is_true - probability) * row[kind]
    if probability > _NEGLIGIBLE or is_true:
        spread = max(probability * (1 - probability), _NEGLIGIBLE)
        for kind in range(WIDTH):
            for other in range(kind + 1):
                stacker.curvature[kind, other] += spread * row[kind] * row[other]


@kernel
def fit(state: TagState, tags: Records) -> None:
    """Fits the stackers and the labels' offsets to the item just scored, whose labels are `tags`."""
    scratch, stackers, samples = state.scratch, state.stackers, state.stackers[PLAUSIBLE].rows
    fits_screen = samples < _SETTLED or samples % _SCREEN_STRIDE == 0
    for at in range(scratch.head.touched):
        column = signed(scratch.touched[at])
        sums, label = scratch.evidence[unsigned(column)], state.labels[unsigned(column)]
        if fits_screen:
            _add_row(stackers[SCREEN], scratch.inputs[at], float(sums.screened), has_label(tags, column))
        if sums.screened > _LEAST_PLAUSIBLE:
            probability, is_true = float(sums.probability), has_label(tags, column)
            _add_row(stackers[PLAUSIBLE], scratch.inputs[at], probability, is_true)
            label.curvature += probability * (1 - probability) * (1 - _OFFSET_FADE * label.curvature)
            label.offset += (is_true - probability) / (label.curvature + _OFFSET_STIFFNESS)
    for which in range(SCREEN if fits_screen else PLAUSIBLE, len(stackers)):
        stackers[which].rows += 1
        if stackers[which].rows % ROWS_A_STEP == 0:
            newton_step(stackers, signed(which), scratch.floors, scratch.factor, scratch.step)


@kernel
def fit_trust(state: TagState, tags: Records, terms: Records, norm: float) -> None:
    """Trusts each field more or less, by what its terms did to the linear scores of the item just scored."""
    fields, slope, pushes = state.vocabulary.fields, state.stackers[PLAUSIBLE].weights[inputs.LINEAR], 0.0
    for term in terms:
        feature, weight, push = state.cells.features[term.feature], term.weight / norm, 0.0
        for cell in cells_of(state.cells, feature):
            error = has_label(tags, signed(cell.label)) - state.scratch.evidence[cell.label].probability
            push += slope * error * weight * cell.weight * np.sqrt(cell.count / (feature.total + 1))
        fields[term.field].push += push
        fields[term.field].share += weight * weight
        pushes += push
    trust.step(fields, pushes)
