"""Which vector an item has, whether it is needed, and how it scores each class."""

import numpy as np

from streamclf.compiled import (
    MISSING,
    Bytes,
    Key,
    Records,
    Singles,
    inlined,
    macro,
    optional,
)
from streamclf.confidence.familiarity import typicality
from streamclf.engine.items import Items, string_at, vector_at
from streamclf.engine.state import BOTH, State
from streamclf.memory.examples import key_of, latest_copy
from streamclf.memory.knn import vote_by_distance, vote_by_majority
from streamclf.scorers import naive_bayes, vectors
from streamclf.scorers.stacker import clear, stack

_SURE = 0.95  # A probability. Words that give this much suffice, unless they are unfamiliar.
_LEAST_TYPICALITY = -1.0
_MATURE = 1000  # Examples. Before that the words are often sure of a text that fits no label.


@inlined
def item_key(state: State, text: Bytes, vector: Singles) -> Key:
    return key_of(text, vector[: len(vector) * (not (state.rules.encoded and len(text) > 0))])


@macro
def vector_for(state: State, items: Items, row: int) -> Singles:
    """The row's vector. With an encoder, a text that is remembered keeps the one that it has."""
    text, vector = string_at(items.texts, row), vector_at(items, row, state.space.centre)
    if state.rules.encoded and len(text):
        copy = latest_copy(state.memory, item_key(state, text, vector), text)
        if copy != MISSING and state.memory.examples[copy].has_vector:
            vector = state.space.points[copy]
    return vector


@inlined
def has_vectors(labels: Records) -> bool:
    points = 0
    for label in labels:
        points += label.vectors
    return points > 0


@inlined
def are_words_enough(state: State, best: int, examples: int, covered: float) -> bool:
    """Whether the words that were just scored are so sure of the class `best` that an encoder would add nothing."""
    is_sure = state.rules.encoded and examples >= _MATURE and state.scratch.words.probabilities[best] >= _SURE
    return bool(is_sure and typicality(state.familiarity, covered, np.nan) > _LEAST_TYPICALITY)


@optional
def score_vector(state: State, vector: Singles, stacker: int) -> tuple[int, float]:
    """Returns the likeliest class, and how close the nearest example in scope is."""
    rules, labels, scratch = state.rules, state.labels, state.scratch
    table, closeness = scratch.vectors, np.nan
    clear(table)
    if rules.knn:
        found = vectors.nearest_points(
            state.space, state.memory, vector, rules.metric, rules.coordinates, scratch.nearest
        )
        nearest = scratch.nearest[:found]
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
    if rules.bayes and rules.encoded:
        vectors.match_names(state.space, vector, labels, table.scores[vectors.NAME])
    for label in range(len(labels) if stacker == BOTH else 0):
        table.scores[vectors.WORDS, label] = scratch.words.logits[label]
    naive_bayes.add_prior(labels, table.scores[vectors.PRIOR])
    return stack(state.stackers, stacker, table, labels), closeness


VECTOR_ENTRIES = score_vector, vectors.store, vectors.add_point
