"""From an item to probabilities. Predicting and learning both score through here."""

from array import array
from typing import NamedTuple

import numpy as np

from streamclf.compiled import MISSING, Bytes, Floats, Ints, Records, Singles, entry, inlined, kernel, macro, signed
from streamclf.engine.state import BOTH, TEXT_ONLY, VECTOR_ONLY, State
from streamclf.memory.inverted_index import nearest_texts
from streamclf.memory.knn import vote_by_distance, vote_by_majority, vote_by_similarity
from streamclf.scorers import naive_bayes, vectors
from streamclf.scorers.stacker import clear, softmax, stack
from streamclf.text.features import fits, read
from streamclf.text.vocabulary import look_up

UNTRAINED, UNKNOWN, UNSURE = -1, -2, -3  # A verdict is one of these, or a label's column.


class Strings(NamedTuple):
    """Byte strings end to end. Rows past the last are empty."""

    data: Bytes
    offsets: "array[int]"


class Items(NamedTuple):
    texts: Strings
    vectors: Singles  # No rows if no item has one, else NaN in the rows of those that have none.


class Answers(NamedTuple):
    verdicts: Ints
    probabilities: Floats


def new_answers(rows: int, labels: int) -> Answers:
    return Answers(np.empty(rows, np.int32), np.empty((rows, labels)))


NO_ANSWERS = new_answers(0, 0)


class Scored(NamedTuple):
    """The scratch holds the rest: the final probabilities are on its second table."""

    verdict: int
    stacker: int  # The one that had the last word, or MISSING.
    known: int  # How many features of the text are.
    norm: float
    examples: int


@macro
def string_at(strings: Strings, row: int) -> Bytes:
    last = len(strings.offsets) - 1
    return strings.data[strings.offsets[min(row, last)] : strings.offsets[min(row + 1, last)]]


@macro
def vector_at(items: Items, row: int, nothing: Singles) -> Singles:
    return items.vectors[row] if row < len(items.vectors) and not np.isnan(items.vectors[row, 0]) else nothing[:0]


@inlined
def read_terms(state: State, text: Bytes) -> int:
    """Returns how many distinct terms the text has."""
    return read(state.reader, text, state.rules.stems, state.vocabulary)[1]


@inlined
def find_terms(state: State, size: int) -> int:
    """Sorts the terms just read into `reader.sorted`. Returns how many of them the vocabulary has."""
    return look_up(state.vocabulary, state.reader.terms[:size], state.reader.sorted, state.counts.features)


@macro
def _score_words(state: State, terms: Records, norm: float, known: int) -> int:
    rules, labels, scratch = state.rules, state.labels, state.scratch
    table = scratch.words
    clear(table)
    if rules.textbook:
        for label in range(len(labels)):
            table.logits[label] = np.log(max(labels[label].count, 1))
        naive_bayes.add_textbook_evidence(state.counts, terms, labels, rules.alpha, table.logits)
        return softmax(table.logits, labels, table.probabilities)
    if rules.bayes:
        naive_bayes.add_evidence(state.counts, terms, norm, known, labels, table.scores, scratch.lifts)
    else:
        found = nearest_texts(state.inverted, state.memory, terms, norm, rules.postings, scratch.nearest)
        nearest = scratch.nearest[:found]
        if not rules.stacked:
            return vote_by_majority(nearest, table.probabilities)
        vote_by_similarity(nearest, table.scores[naive_bayes.VOTE], table.scores[naive_bayes.NEAREST])
    naive_bayes.add_prior(labels, table.scores[naive_bayes.PRIOR])
    return stack(state.stackers, signed(TEXT_ONLY), table, labels)


@macro
def _score_vector(state: State, vector: Singles, stacker: int) -> int:
    rules, labels, scratch = state.rules, state.labels, state.scratch
    table = scratch.vectors
    clear(table)
    if rules.knn:
        found = vectors.nearest_points(
            state.space, state.memory, vector, rules.metric, rules.coordinates, scratch.nearest
        )
        nearest = scratch.nearest[:found]
        if not rules.stacked:
            return vote_by_majority(nearest, table.probabilities)
        vote_by_distance(nearest, table.scores[vectors.VOTE], table.scores[vectors.NEAREST])
    if rules.bayes:
        vectors.discriminate(state.space, vector, labels, table.scores)
    for label in range(len(labels) if stacker == BOTH else 0):
        table.scores[vectors.WORDS, label] = scratch.words.logits[label]
    naive_bayes.add_prior(labels, table.scores[vectors.PRIOR])
    return stack(state.stackers, stacker, table, labels)


@kernel
def weigh_terms(state: State, terms: Records, found: int) -> tuple[float, int, int, int]:
    """Returns what `weigh` does, then how many examples and labels there are."""
    examples = active = 0
    for label in state.labels:
        examples += label.count
        active += label.count > 0
    norm, known = naive_bayes.weigh(state.counts, terms, found, examples, max(active, 2), state.rules.counted)
    return norm, known, examples, active


@inlined
def _has_vectors(labels: Records) -> bool:
    points = 0
    for label in labels:
        points += label.vectors
    return points > 0


@kernel
def score(state: State, terms: Records, found: int, vector: Singles) -> Scored:
    """The first `found` terms are in the vocabulary."""
    labels, scratch = state.labels, state.scratch
    norm, known, examples, active = weigh_terms(state, terms, found)
    verdict, stacker = UNTRAINED if active < 2 else UNKNOWN, MISSING
    if active >= 2 and known:
        verdict, stacker = _score_words(state, terms[:found], norm, known), TEXT_ONLY
    if active >= 2 and len(vector) and _has_vectors(labels):
        stacker = BOTH if known else VECTOR_ONLY
        return Scored(_score_vector(state, vector, stacker), stacker, known, norm, examples)
    for label in range(len(labels)):
        prior = labels[label].count / examples if verdict == UNKNOWN else 0.0
        scratch.vectors.probabilities[label] = scratch.words.probabilities[label] if verdict >= 0 else prior
    return Scored(verdict, stacker, known, norm, examples)


@inlined
def answer(state: State, verdict: int, answers: Answers, row: int) -> None:
    """Copies out what `score` found, with the verdict that users get."""
    probabilities = answers.probabilities[row]
    for label in range(len(state.labels)):
        probabilities[label] = state.scratch.vectors.probabilities[label]
    answers.verdicts[row] = UNSURE if verdict >= 0 and probabilities[verdict] < state.rules.min_confidence else verdict


@entry
def predict_rows(state: State, items: Items, row: int, answers: Answers) -> int:
    """Returns the row reached: the end, or one whose text needs a larger reader."""
    while row < len(answers.verdicts) and fits(state.reader, string_at(items.texts, row)):
        size = read_terms(state, string_at(items.texts, row))
        vector = vector_at(items, row, state.space.centre)
        answer(state, score(state, state.reader.sorted[:size], find_terms(state, size), vector).verdict, answers, row)
        row += 1
    return row
