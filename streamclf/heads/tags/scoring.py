"""From an item's terms to a probability for each label that they came with. Any other label has none.

Each term has a weight x, by its rarity, its purity and the trust in its field, and the weights have norm 1. Each of
its cells has a linear weight w and a rate r: the share of the feature's texts that had the label. `stacking` turns
these inputs into the label's probability:

    LINEAR, SURPLUS   the sum of x w sqrt(r), up to a half and beyond it
    RIVAL             the largest such sum of any other label
    MEAN, SHARE       the sum of x r, and its share of all labels' sums
    EXPECTED          what MEAN would be if the terms said nothing of the label
    STRONGEST         the largest r
    AGREEMENT         the norm of all r
    PRIOR             the logarithm of the label's frequency
"""

import numpy as np

from streamclf.core.compiled import (
    MISSING,
    Records,
    Singles,
    entry,
    inlined,
    kernel,
    prefetch,
    rough_log,
    signed,
    unsigned,
)
from streamclf.core.text import trust
from streamclf.core.text.terms import PAIR, WORD, kind_of
from streamclf.core.text.tokens import WORDLESS
from streamclf.engine.head import Scored
from streamclf.engine.labels import can_score_vectors
from streamclf.engine.predictions import UNKNOWN, UNTRAINED
from streamclf.heads.tags import state as inputs
from streamclf.heads.tags.cells import Cells, cells_of
from streamclf.heads.tags.descriptions import add_descriptions
from streamclf.heads.tags.stacking import has_class, last_stage, stack
from streamclf.heads.tags.state import WORDS_PLAUSIBLE, Room, TagState
from streamclf.heads.tags.vector_scoring import score_vector

ANSWERED = 0  # A verdict is this or an abstention.
KNEE = 0.5  # Where LINEAR ends and SURPLUS begins.
_LEAST_PURITY = 0.1


@kernel
def _weigh(state: TagState, terms: Records, found: int) -> tuple[float, float, bool]:
    """Sets each term's weight. Returns their norm, the known terms' share of it, and whether the item is known.

    It is if a word or part of one is. Punctuation is not enough, unless there is nothing else.
    """
    cells, fields, everything = state.head.counts, state.vocabulary.fields, rough_log(state.header.examples + 2.0)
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
    return np.sqrt(squares), covered / squares, knows_words or (knows_any and not has_words)


@inlined
def _clear(evidence: Records, columns: Records) -> None:
    for column in columns:
        sums = evidence[unsigned(column)]
        sums.linear = sums.mean = sums.strongest = sums.squares = sums.by_words = sums.by_text = sums.probability = 0.0


@kernel
def gather(cells: Cells, room: Room, terms: Records, norm: float) -> float:
    """Adds up the evidence for each label. Returns what its `mean` would be for a label that every text had."""
    evidence, touched, count, reach = room.evidence, room.words.columns, 0, 0.0
    _clear(evidence, touched[: room.words.header.size])
    _clear(evidence, room.vectors.columns[: room.vectors.header.size * room.header.has_vector])
    room.header.has_vector = False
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
    room.words.header.size = count
    return reach


@inlined
def _score_words(state: TagState, reach: float, with_shares: bool) -> None:
    evidence, stage, unit = state.head.room.evidence, state.head.room.words, 1 / (state.header.examples + 1)
    touched, first, second, means = stage.columns[: stage.header.size], 0.0, 0.0, 0.01
    for column in touched:
        sums = evidence[unsigned(column)]
        first, second = max(first, sums.linear), max(second, min(first, sums.linear))
        means += sums.mean
    for at in range(len(touched)):
        sums, row = evidence[unsigned(touched[at])], stage.inputs[at]
        prior = max(state.labels[unsigned(touched[at])].count, 1) * unit
        row[inputs.BIAS], row[inputs.PRIOR], row[inputs.EXPECTED] = 1.0, rough_log(prior) * (1 / 3), prior * reach
        row[inputs.RIVAL] = second if sums.linear == first else first
        row[inputs.LINEAR], row[inputs.SURPLUS] = min(sums.linear, KNEE), max(sums.linear - KNEE, 0.0)
        row[inputs.MEAN], row[inputs.SHARE] = sums.mean, sums.mean * (1 / means)
        row[inputs.STRONGEST], row[inputs.AGREEMENT] = sums.strongest, np.sqrt(sums.squares)
    stack(state, stage, with_shares)
    for at in range(len(touched)):
        evidence[unsigned(touched[at])].by_words = evidence[unsigned(touched[at])].by_text


@entry
def score(state: TagState, terms: Records, found: int, vector: Singles, with_shares: bool) -> Scored:
    """The first `found` terms are in the vocabulary. An item that is not known has no candidates."""
    norm, coverage, known = _weigh(state, terms, found)
    _score_words(state, gather(state.head.counts, state.head.room, terms[: found * known], norm), with_shares)
    closeness, examples = np.nan, state.header.examples
    has_vector = len(vector) > 0 and can_score_vectors(state.labels, state.rules)
    if has_vector:
        closeness = score_vector(state, vector, known, with_shares)
    is_described = state.rules.described and add_descriptions(state, terms)
    verdict = ANSWERED if known or has_vector or is_described else UNKNOWN
    verdict = verdict if examples or state.rules.described else UNTRAINED
    stacker, coverage = signed(last_stage(state).header.screen), coverage if known else np.nan
    return Scored(verdict, MISSING, stacker, known, norm, examples, coverage, closeness, False, 0.0)


@kernel
def fit_trust(state: TagState, tags: Records, terms: Records, norm: float) -> None:
    """Trusts each field more or less, by what its terms did to the linear scores of the item just scored."""
    fields, slope, pushes = state.vocabulary.fields, state.stackers[WORDS_PLAUSIBLE].weights[inputs.LINEAR], 0.0
    for term in terms:
        feature, weight, push = state.head.counts.features[term.feature], term.weight / norm, 0.0
        for cell in cells_of(state.head.counts, feature):
            error = has_class(tags, signed(cell.label)) - state.head.room.evidence[cell.label].by_words
            push += slope * error * weight * cell.weight * np.sqrt(cell.count / (feature.total + 1))
        fields[term.field].push += push
        fields[term.field].share += weight * weight
        pushes += push
    trust.step(fields, pushes)
