"""From an item's terms and its vector to the probability of each label."""

import numpy as np

from streamclf.core.compiled import MISSING, Floats, Records, Singles, entry, inlined, optional, signed, unsigned
from streamclf.core.confidence.familiarity import coverage, typicality
from streamclf.core.memory.inverted_index import nearest_texts
from streamclf.core.memory.knn import vote_by_distance, vote_by_majority, vote_by_similarity
from streamclf.core.scorers import naive_bayes, vectors
from streamclf.core.scorers.stacker import clear, softmax, stack
from streamclf.engine.head import Scored
from streamclf.engine.labels import can_score_vectors
from streamclf.engine.predictions import UNKNOWN, UNTRAINED
from streamclf.engine.shares import are_paying
from streamclf.heads.single.census import take_census
from streamclf.heads.single.hints import add_descriptions, add_regression, favour_newcomers
from streamclf.heads.single.scorers import BLEND, prior
from streamclf.heads.single.shares import set_factors, weigh_by_factors
from streamclf.heads.single.state import BOTH, NEAREST, PRIOR, TEXT_ONLY, VECTOR_ONLY, VOTE, SingleState

_SURE = 0.95  # A probability. Words that give this much suffice, unless they are unfamiliar.
_LEAST_TYPICALITY = -1.0
_MATURE = 1000  # Examples. Before that the words are often sure of a text that fits no label.

_score_blend = BLEND.score


@entry
def blend_words(state: SingleState, terms: Records, norm: float) -> None:
    clear(state.head.tables.words)
    _score_blend(state, terms, norm, state.head.tables.words.scores)


@optional
def score_as_textbook(state: SingleState, terms: Records) -> int:
    labels, table = state.labels, state.head.tables.words
    for label in range(len(labels)):
        table.logits[label] = np.log(max(labels[label].count, 1))
    naive_bayes.add_textbook_evidence(state.head.counts, terms, labels, state.rules.alpha, table.logits)
    return softmax(table.logits, labels, table.probabilities)


@optional
def score_by_neighbours(state: SingleState, terms: Records, norm: float) -> int:
    table, room = state.head.tables.words, state.scratch.nearest
    nearest = room[: nearest_texts(state.inverted, state.memory, terms, norm, state.rules.postings, room)]
    if not state.rules.stacked:
        return vote_by_majority(nearest, table.probabilities)
    clear(table)
    vote_by_similarity(nearest, table.scores[VOTE], table.scores[NEAREST])
    prior.score(state, terms, norm, table.scores[PRIOR:])
    return stack(state.stackers, signed(TEXT_ONLY), table, state.labels)


@optional
def score_vector(state: SingleState, vector: Singles, stacker: int) -> tuple[int, float]:
    """Returns the likeliest class, and how close the nearest example in scope is."""
    rules, labels, tables, room = state.rules, state.labels, state.head.tables, state.scratch.nearest
    table, closeness = tables.vectors, np.nan
    clear(table)
    if rules.knn:
        nearest = room[
            : vectors.nearest_points(state.space, state.memory, vector, rules.metric, rules.coordinates, room)
        ]
        for neighbour in nearest:
            closeness = neighbour.closeness
            if rules.none == MISSING or labels[neighbour.label].meaning != rules.none:
                break
        if not rules.stacked:
            return vote_by_majority(nearest, table.probabilities), closeness
        votes, best, steps = table.scores[vectors.VOTE], table.scores[vectors.NEAREST], table.scores[vectors.STEPS]
        vote_by_distance(nearest, state.memory.examples, votes, best, steps)
    if rules.bayes:
        vectors.discriminate(state.space, vector, labels, table.scores)
    if rules.encoded and (rules.bayes or rules.described):
        vectors.match_names(state.space, vector, labels, table.scores[vectors.NAME])
    for label in range(len(labels) if stacker == BOTH else 0):
        table.scores[vectors.WORDS, label] = tables.words.logits[label]
    prior.score(state, state.scratch.recalled, 1.0, table.scores[vectors.PRIOR :])
    return stack(state.stackers, stacker, table, labels), closeness


@entry
def score_vectors(state: SingleState, rows: Singles, probabilities: Floats) -> None:
    """Of each class, for texts of which only the vectors are left. That stacker is the one fitted to texts."""
    tables = state.head.tables
    take_census(state.labels)
    for column in range(len(state.labels)):
        tables.words.logits[column] = 0.0
    for row in range(len(rows)):
        score_vector(state, rows[row], signed(BOTH))
        for column in range(len(state.labels)):
            probabilities[row, column] = tables.vectors.probabilities[column]


@inlined
def _score_words(state: SingleState, terms: Records, norm: float) -> int:
    if state.rules.textbook:
        return score_as_textbook(state, terms)
    if not state.rules.bayes:
        return score_by_neighbours(state, terms, norm)
    blend_words(state, terms, norm)
    return stack(state.stackers, signed(TEXT_ONLY), state.head.tables.words, state.labels)


@inlined
def _are_words_enough(state: SingleState, best: int, examples: int, covered: float) -> bool:
    """Whether the words that were just scored are so sure of the class `best` that an encoder would add nothing."""
    is_sure = state.rules.encoded and examples >= _MATURE and state.head.tables.words.probabilities[best] >= _SURE
    return bool(is_sure and typicality(state.familiarity, covered, np.nan) > _LEAST_TYPICALITY)


@inlined
def _sum_by_label(state: SingleState, column: int) -> int:
    """Adds up the classes that answer each label. Returns the likeliest label, in a tie that of `column`."""
    labels, by_class, by_label = state.labels, state.head.tables.vectors.probabilities, state.head.tables.probabilities
    best = signed(labels[column].meaning) if column >= 0 else column
    for label in range(len(labels)):
        by_label[label] = 0.0
    for each in range(len(labels)):
        if labels[each].meaning != MISSING:
            by_label[unsigned(labels[each].meaning)] += by_class[each]
    for each in range(len(labels) if best >= 0 and by_label[best] <= 0.5 else 0):
        best = each if by_label[each] > by_label[best] else best
    return best


@inlined
def _class_in_scope(state: SingleState, best: int) -> int:
    """The class that the words find likeliest, leaving out those that answer NONE."""
    labels, probabilities, top = state.labels, state.head.tables.words.probabilities, -1.0
    for column in range(len(labels) if labels[best].meaning == state.rules.none else 0):
        if labels[column].meaning != state.rules.none and probabilities[column] > top:
            best, top = column, probabilities[column]
    return best


@entry
def score(state: SingleState, terms: Records, found: int, vector: Singles, with_shares: bool) -> Scored:
    """The first `found` terms are in the vocabulary."""
    labels, counts, tables = state.labels, state.head.counts, state.head.tables
    examples, active, grown = take_census(labels)
    fields, counted = state.vocabulary.fields, state.rules.counted
    norm, known = naive_bayes.weigh(counts, fields, terms, found, examples, max(grown, 2), counted)
    best, stacker = UNTRAINED if active < 2 else UNKNOWN, MISSING
    covered, closeness, words_suffice = np.nan, np.nan, False
    if active >= 2 and known:
        best, stacker = _score_words(state, terms[:found], norm), TEXT_ONLY
    if active >= 2 and len(state.cues):
        best = add_descriptions(state, terms, best)
        stacker = TEXT_ONLY if best >= 0 else stacker
    if best >= 0:
        covered = coverage(counts, terms, found, _class_in_scope(state, best))
        words_suffice = _are_words_enough(state, best, examples, covered)
    if active >= 2 and len(vector) and can_score_vectors(labels, state.rules) and not words_suffice:
        stacker = BOTH if known else VECTOR_ONLY
        best, closeness = score_vector(state, vector, stacker)
    else:
        for label in range(len(labels)):
            share = labels[label].count / examples if best == UNKNOWN else 0.0
            tables.vectors.probabilities[label] = tables.words.probabilities[label] if best >= 0 else share
    scale = 0.0
    if with_shares and best >= 0 and are_paying(state.shares[0]):
        set_factors(state, examples)
        best, scale = weigh_by_factors(tables.vectors.probabilities, tables.factors)
        if known:  # Its stacker is fitted to what the shares leave unexplained.
            weigh_by_factors(tables.words.probabilities, tables.factors)
    verdict = _sum_by_label(state, best)
    if state.rules.described and grown < active and verdict >= 0:
        verdict = favour_newcomers(state, terms, stacker > TEXT_ONLY, verdict)
    if stacker > TEXT_ONLY and len(state.regression.labels):
        verdict = add_regression(state, vector, verdict)
    return Scored(verdict, max(best, MISSING), stacker, known, norm, examples, covered, closeness, words_suffice, scale)
