"""From an item to probabilities. Predicting and learning both score through here."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import Bytes, Floats, Ints, Records, Singles, entry, inlined, kernel, view
from streamclf.models import vectors, words
from streamclf.models.labels import NONE
from streamclf.models.neighbours import nearest_texts, vote_by_distance, vote_by_majority, vote_by_similarity
from streamclf.models.stacker import clear, softmax, stack
from streamclf.models.state import BOTH, TEXT_ONLY, VECTOR_ONLY, State
from streamclf.text.features import fits, read
from streamclf.text.vocabulary import look_up

UNTRAINED, UNKNOWN, UNSURE = -1, -2, -3  # A verdict is one of these, or a label's column.


class Strings(NamedTuple):
    """Byte strings end to end. Rows past the last are empty."""

    data: Bytes
    offsets: NDArray[np.int64]


class Items(NamedTuple):
    texts: Strings
    vectors: Singles  # No rows if no item has one, else NaN in the rows of those that have none.


class Scored(NamedTuple):
    """The desk holds the rest: the final probabilities are on its second sheet."""

    verdict: int
    stacker: int  # The one that had the last word, or NONE.
    known: int  # How many features of the text are.
    norm: float
    examples: int


@view
def string_at(strings: Strings, row: int) -> Bytes:
    last = len(strings.offsets) - 1
    return strings.data[strings.offsets[min(row, last)] : strings.offsets[min(row + 1, last)]]


@view
def vector_at(items: Items, row: int, nothing: Singles) -> Singles:
    return items.vectors[row] if row < len(items.vectors) and not np.isnan(items.vectors[row, 0]) else nothing[:0]


@view
def terms_of(state: State, text: Bytes) -> Records:
    return read(state.reader, text, state.rules.counted, state.vocabulary.head.salt)[1]


@inlined
def _score_words(state: State, terms: Records, norm: float, known: int) -> int:
    rules, labels, desk = state.rules, state.labels, state.desk
    sheet = desk.words
    clear(sheet)
    if rules.textbook:
        for label in range(len(labels)):
            sheet.logits[label] = np.log(max(labels[label].count, 1))
        words.add_textbook_evidence(state.counts, terms, labels, rules.alpha, sheet.logits)
        return softmax(sheet.logits, labels, sheet.probabilities)
    if rules.bayes:
        words.set_lifts(labels, desk.lifts, rules)
        words.add_evidence(state.counts, terms, norm, known, desk.lifts, sheet.scores, rules)
    if rules.knn:
        found = nearest_texts(state.memory, state.counts.features, terms, norm, rules.postings, desk.nearest)
        nearest = desk.nearest[:found]
        if not rules.stacked:
            return vote_by_majority(nearest, sheet.probabilities)
        vote_by_similarity(nearest, sheet.scores[words.VOTE], sheet.scores[words.NEAREST])
    words.add_prior(labels, sheet.scores[words.PRIOR])
    return stack(state.stackers, TEXT_ONLY, sheet, labels)


@inlined
def _score_vector(state: State, vector: Singles, stacker: int) -> int:
    rules, labels, desk = state.rules, state.labels, state.desk
    sheet = desk.vectors
    clear(sheet)
    if rules.knn:
        found = vectors.nearest_points(state.space, state.memory, vector, rules.metric, rules.coordinates, desk.nearest)
        nearest = desk.nearest[:found]
        if not rules.stacked:
            return vote_by_majority(nearest, sheet.probabilities)
        vote_by_distance(nearest, sheet.scores[vectors.VOTE], sheet.scores[vectors.NEAREST])
    if rules.bayes:
        vectors.discriminate(state.space, vector, labels, sheet.scores)
    for label in range(len(labels) if stacker == BOTH else 0):
        sheet.scores[vectors.WORDS, label] = desk.words.logits[label]
    words.add_prior(labels, sheet.scores[vectors.PRIOR])
    return stack(state.stackers, stacker, sheet, labels)


@kernel
def score(state: State, terms: Records, vector: Singles) -> Scored:
    labels, desk = state.labels, state.desk
    examples = active = points = 0
    for label in labels:
        examples += label.count
        active += label.count > 0
        points += label.vectors
    norm, known = words.weigh(state.counts, terms, examples, max(active, 2), state.rules)
    verdict, stacker = UNTRAINED if active < 2 else UNKNOWN, NONE
    if active >= 2 and known:
        verdict, stacker = _score_words(state, terms, norm, known), TEXT_ONLY
    if active >= 2 and len(vector) and points > 0 and not state.rules.textbook:
        stacker = BOTH if known else VECTOR_ONLY
        return Scored(_score_vector(state, vector, stacker), stacker, known, norm, examples)
    for label in range(len(labels)):
        prior = labels[label].count / examples if verdict == UNKNOWN else 0.0
        desk.vectors.probabilities[label] = desk.words.probabilities[label] if verdict >= 0 else prior
    return Scored(verdict, stacker, known, norm, examples)


@inlined
def answer(state: State, verdict: int, probabilities: Floats) -> int:
    """Copies out what `score` found, and returns the verdict that users get."""
    for label in range(len(state.labels)):
        probabilities[label] = state.desk.vectors.probabilities[label]
    return UNSURE if verdict >= 0 and probabilities[verdict] < state.rules.least else verdict


@entry
def predict_rows(state: State, items: Items, row: int, verdicts: Ints, probabilities: Floats) -> int:
    """Returns the row reached: the last, or one whose text needs a larger reader."""
    while row < len(verdicts) and fits(state.reader, string_at(items.texts, row)):
        terms = terms_of(state, string_at(items.texts, row))
        look_up(state.vocabulary, terms)
        scored = score(state, terms, vector_at(items, row, state.space.centre))
        verdicts[row] = answer(state, scored.verdict, probabilities[row])
        row += 1
    return row
