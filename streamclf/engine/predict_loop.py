"""From an item to probabilities. Predicting and learning both score through here."""

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import (
    MISSING,
    Bytes,
    Records,
    Singles,
    entry,
    fetch_add,
    inlined,
    kernel,
    signed,
    unsigned,
)
from streamclf.confidence.familiarity import coverage
from streamclf.engine.answers import NEEDS_VECTOR, UNKNOWN, UNTRAINED, Answers, Scored, answer
from streamclf.engine.items import ROWS_AT_A_TIME, Items, is_pending, string_at
from streamclf.engine.labels import take_census
from streamclf.engine.state import BOTH, TEXT_ONLY, VECTOR_ONLY, State
from streamclf.engine.vector_scoring import are_words_enough, has_vectors, item_key, score_vector, vector_for
from streamclf.memory.examples import expect_copy, latest_copy
from streamclf.memory.inverted_index import nearest_texts
from streamclf.memory.knn import vote_by_majority, vote_by_similarity
from streamclf.scorers import naive_bayes
from streamclf.scorers.stacker import clear, softmax, stack
from streamclf.text.matching import match
from streamclf.text.reader import Reader
from streamclf.text.reading import read


@inlined
def find_terms(state: State, reader: Reader, text: Bytes, terms: Records) -> tuple[int, int]:
    """Matches the `terms` read from a text. Returns how many `reader.sorted` then has, and how many have a feature."""
    examples = 0
    for label in state.labels:
        examples += label.count
    return match(state.vocabulary, state.counts.features, examples, reader, text, terms)


@inlined
def _score_words(state: State, terms: Records, norm: float) -> int:
    rules, labels, scratch = state.rules, state.labels, state.scratch
    table = scratch.words
    clear(table)
    if rules.textbook:
        for label in range(len(labels)):
            table.logits[label] = np.log(max(labels[label].count, 1))
        naive_bayes.add_textbook_evidence(state.counts, terms, labels, rules.alpha, table.logits)
        return softmax(table.logits, labels, table.probabilities)
    if rules.bayes:
        naive_bayes.add_evidence(state.counts, terms, norm, labels, table.scores, scratch.lifts)
    else:
        found = nearest_texts(state.inverted, state.memory, terms, norm, rules.postings, scratch.nearest)
        nearest = scratch.nearest[:found]
        if not rules.stacked:
            return vote_by_majority(nearest, table.probabilities)
        vote_by_similarity(nearest, table.scores[naive_bayes.VOTE], table.scores[naive_bayes.NEAREST])
    naive_bayes.add_prior(labels, table.scores[naive_bayes.PRIOR])
    return stack(state.stackers, signed(TEXT_ONLY), table, labels)


@kernel
def weigh_terms(state: State, terms: Records, found: int) -> tuple[float, bool, int, int]:
    """Returns what `weigh` does, then how many examples and classes there are."""
    examples, active, grown = take_census(state.labels)
    norm, known = naive_bayes.weigh(
        state.counts, state.vocabulary.fields, terms, found, examples, max(grown, 2), state.rules.counted
    )
    return norm, known, examples, active


@inlined
def _sum_by_label(state: State, column: int) -> int:
    """Adds up the classes that answer each label. Returns the likeliest label, in a tie that of `column`."""
    labels, by_class, by_label = state.labels, state.scratch.vectors.probabilities, state.scratch.probabilities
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
def _class_in_scope(state: State, best: int) -> int:
    """The class that the words find likeliest, leaving out those that answer NONE."""
    labels, probabilities, top = state.labels, state.scratch.words.probabilities, -1.0
    for column in range(len(labels) if labels[best].meaning == state.rules.none else 0):
        if labels[column].meaning != state.rules.none and probabilities[column] > top:
            best, top = column, probabilities[column]
    return best


@entry
def score(state: State, terms: Records, found: int, vector: Singles) -> Scored:
    """The first `found` terms are in the vocabulary."""
    labels, scratch = state.labels, state.scratch
    norm, known, examples, active = weigh_terms(state, terms, found)
    best, stacker = UNTRAINED if active < 2 else UNKNOWN, MISSING
    covered, closeness, words_suffice = np.nan, np.nan, False
    if active >= 2 and known:
        best, stacker = _score_words(state, terms[:found], norm), TEXT_ONLY
    if best >= 0:
        covered = coverage(state.counts, terms, found, _class_in_scope(state, best))
        words_suffice = are_words_enough(state, best, examples, covered)
    if active >= 2 and len(vector) and has_vectors(labels) and not words_suffice:
        stacker = BOTH if known else VECTOR_ONLY
        best, closeness = score_vector(state, vector, stacker)
    else:
        for label in range(len(labels)):
            prior = labels[label].count / examples if best == UNKNOWN else 0.0
            scratch.vectors.probabilities[label] = scratch.words.probabilities[label] if best >= 0 else prior
    verdict = _sum_by_label(state, best)
    return Scored(verdict, max(best, MISSING), stacker, known, norm, examples, covered, closeness, words_suffice)


@entry
def predict_rows(state: State, reader: Reader, items: Items, answers: Answers, taken: NDArray[np.int64]) -> None:
    """Answers the rows that no other thread has `taken`, which is a shared counter."""
    row = stop = 0
    while True:
        if row == stop:
            row = fetch_add(taken, ROWS_AT_A_TIME)
            stop = row + ROWS_AT_A_TIME
        if row >= len(answers.verdicts):
            return
        text, vector = string_at(items.texts, row), vector_for(state, items, row)
        key = item_key(state, text, vector)
        expect_copy(state.memory, key)
        size, found = find_terms(state, reader, text, reader.terms[: read(reader, text, state.rules.stems)])
        copy = latest_copy(state.memory, key, text)
        scored = score(state, reader.sorted[:size], found, vector)
        answer(state, scored, copy, answers, row)
        if is_pending(items, row) and not (len(vector) or scored.words_suffice):
            answers.verdicts[row] = NEEDS_VECTOR
        row += 1
