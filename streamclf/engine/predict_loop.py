"""From an item to probabilities. Predicting and learning both score through here."""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import (
    MISSING,
    Bytes,
    Floats,
    Ints,
    Key,
    Records,
    Singles,
    entry,
    inlined,
    kernel,
    macro,
    signed,
    unsigned,
)
from streamclf.engine.items import Items, string_at, vector_at
from streamclf.engine.labels import take_census
from streamclf.engine.state import BOTH, TEXT_ONLY, VECTOR_ONLY, State
from streamclf.memory.examples import key_of, latest_copy
from streamclf.memory.inverted_index import nearest_texts
from streamclf.memory.knn import vote_by_distance, vote_by_majority, vote_by_similarity
from streamclf.scorers import naive_bayes, vectors
from streamclf.scorers.stacker import clear, softmax, stack
from streamclf.text.matching import match
from streamclf.text.reader import Reader
from streamclf.text.reading import read

UNTRAINED, UNKNOWN, UNSURE = -1, -2, -3  # A verdict is one of these, or a label's column.

_CORRECTION_TRUST = 0.99


class Answers(NamedTuple):
    verdicts: Ints
    probabilities: Floats


def new_answers(rows: int, labels: int) -> Answers:
    return Answers(np.empty(rows, np.int32), np.empty((rows, labels)))


NO_ANSWERS = new_answers(0, 0)


class Scored(NamedTuple):
    """What `score` found. The probabilities of the classes and of the labels are in the state's scratch space."""

    verdict: int
    column: int  # The likeliest class, or MISSING if the verdict is no label.
    stacker: int  # The stacker that gave the probabilities, or MISSING.
    known: int  # How many of the text's features have been learnt.
    norm: float  # Of the terms' weights.
    examples: int  # How many the model has learnt.


@inlined
def find_terms(state: State, reader: Reader, text: Bytes) -> tuple[int, int]:
    """Puts an item's terms in `reader.sorted`. Returns how many they are, and how many of them the vocabulary has."""
    examples, terms = 0, reader.terms[: read(reader, text, state.rules.stems)]
    for label in state.labels:
        examples += label.count
    return match(state.vocabulary, state.counts.features, examples, reader, text, terms)


@macro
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
    """Returns what `weigh` does, then how many examples and classes there are."""
    examples, active, grown = take_census(state.labels)
    norm, known = naive_bayes.weigh(
        state.counts, state.vocabulary.fields, terms, found, examples, max(grown, 2), state.rules.counted
    )
    return norm, known, examples, active


@inlined
def _has_vectors(labels: Records) -> bool:
    points = 0
    for label in labels:
        points += label.vectors
    return points > 0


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


@kernel
def score(state: State, terms: Records, found: int, vector: Singles) -> Scored:
    """The first `found` terms are in the vocabulary."""
    labels, scratch = state.labels, state.scratch
    norm, known, examples, active = weigh_terms(state, terms, found)
    best, stacker = UNTRAINED if active < 2 else UNKNOWN, MISSING
    if active >= 2 and known:
        best, stacker = _score_words(state, terms[:found], norm), TEXT_ONLY
    if active >= 2 and len(vector) and _has_vectors(labels):
        stacker = BOTH if known else VECTOR_ONLY
        best = _score_vector(state, vector, stacker)
    else:
        for label in range(len(labels)):
            prior = labels[label].count / examples if best == UNKNOWN else 0.0
            scratch.vectors.probabilities[label] = scratch.words.probabilities[label] if best >= 0 else prior
    return Scored(_sum_by_label(state, best), max(best, MISSING), stacker, known, norm, examples)


@inlined
def item_key(state: State, text: Bytes, vector: Singles) -> Key:
    return key_of(text, vector[: len(vector) * (not (state.rules.encoded and len(text) > 0))])


@inlined
def last_label(state: State, copy: int) -> int:
    """The label that a remembered example stands for now, or MISSING."""
    if copy == MISSING or state.memory.examples[copy].column == MISSING:
        return MISSING
    return signed(state.labels[state.memory.examples[copy].column].meaning)


@kernel
def answer(state: State, verdict: int, copy: int, answers: Answers, row: int) -> None:
    """Copies out what `score` found, with the verdict that users get.

    If `copy` is a remembered example of the same item, its label overrules the scorers. A sample's label does so
    only as long as that has proved right more often than not.
    """
    probabilities, label, trust = answers.probabilities[row], last_label(state, copy), 0.0
    if label != MISSING and verdict != UNTRAINED and state.rules.stacked:
        sampled = (state.head.upheld + 9) / (state.head.disputes + 10)
        trust = _CORRECTION_TRUST if state.memory.examples[copy].is_correction else sampled * (sampled > 0.5)
        trust *= state.labels[state.memory.examples[copy].column].count > 0
    for each in range(len(state.labels)):
        probabilities[each] = (1 - trust) * state.scratch.probabilities[each]
    if trust:
        verdict = label
        probabilities[label] += trust
    answers.verdicts[row] = UNSURE if verdict >= 0 and probabilities[verdict] < state.rules.min_confidence else verdict


@entry
def predict_rows(state: State, reader: Reader, items: Items, answers: Answers) -> None:
    for row in range(len(answers.verdicts)):
        text, vector = string_at(items.texts, row), vector_at(items, row, state.space.centre)
        size, found = find_terms(state, reader, text)
        copy = latest_copy(state.memory, item_key(state, text, vector), text)
        scored = score(state, reader.sorted[:size], found, vector)
        answer(state, scored.verdict, copy, answers, row)
