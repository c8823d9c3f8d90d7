"""Why the model answered as it did: the words that moved it, and the nearest remembered examples."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamclf.core.compiled import Bytes, Flags, Ints, Records, Singles, entry, require, signed
from streamclf.core.memory.examples import Memory, strings_of
from streamclf.core.memory.inverted_index import nearest_texts
from streamclf.core.memory.knn import NEIGHBOUR
from streamclf.core.scorers import vectors
from streamclf.core.text.items import readable
from streamclf.core.text.reader import Reader
from streamclf.core.text.reading import read
from streamclf.core.text.terms import KINDS, PART, WHOLE
from streamclf.core.text.tokens import WORDLESS
from streamclf.engine.core import Engine
from streamclf.engine.head import AnyState, Scored
from streamclf.engine.inspection.spans import in_words
from streamclf.engine.loops.items import thread_reader
from streamclf.engine.loops.predicting import find_terms
from streamclf.results import Evidence, Explanation, Label, Neighbour

_WORDS, _UNKNOWN_WORDS, _NEIGHBOURS = 10, 50, 5
_CANDIDATES = 2 * _NEIGHBOURS  # Some turn out to share no word with the text.
_POSTINGS = 30_000  # Far more than a prediction spends: people read these similarities.


@entry
def _trace(state: AnyState, reader: Reader, text: Bytes, nearest: Records) -> tuple[Scored, int, int]:
    """Scores a text by its words and fills `nearest`. Also returns how many found terms and neighbours there are."""
    terms = reader.terms[: read(reader, state.vocabulary.boilerplate, text, state.rules.stems)]
    size, found = find_terms(state, reader, text, terms)
    scored = state.head.score(state, reader.sorted[:size], found, state.space.centre[:0], False)
    terms = reader.sorted[:found]
    return scored, found, nearest_texts(state.inverted, state.memory, terms, scored.norm, signed(_POSTINGS), nearest)


@entry
def _nearest_points(state: AnyState, vector: Singles, nearest: Records) -> int:
    rules = state.rules
    return vectors.nearest_points(state.space, state.memory, vector, rules.metric, rules.coordinates, nearest)


def explanation_of(engine: Engine, text: bytes, vector: Singles | None, labels: Sequence[Label]) -> Explanation:
    """Explains a prediction that was just made. `labels` are those that `Predictions.explained` names."""
    require(nearest_texts)
    state, (reader, pinned), nearest = engine.state, thread_reader(), np.zeros(_CANDIDATES, NEIGHBOUR)
    scored, found, near = _trace(state.pinned, pinned, np.frombuffer(text, np.uint8), nearest)
    terms = reader.sorted[:found]
    terms = terms[state.head.counts.features["total"][terms["feature"]] > 0]
    if vector is not None and state.labels["vectors"].any():
        nearest = nearest[: _nearest_points(state.pinned, vector, nearest)]
    else:
        vector, nearest = None, nearest[:near][_share_words(state.memory, terms, nearest["slot"][:near])]
    supporting: list[Evidence] = []
    opposing: list[Evidence] = []
    columns = engine.names.columns(labels)
    scorers = state.head.scorers_pushes(state, scored, vector is not None, columns)
    parts = state.head.pushes(state, terms, scored, vector is not None, columns)
    for column, pushes in parts or [(None, np.zeros(len(terms)))]:
        evidence, unknown = in_words(text, pinned, terms, pushes)
        ranked = sorted(evidence, key=lambda each: -abs(each.weight))
        if column is not None:
            ranked = [msgspec.structs.replace(each, label=engine.names.spellings[column]) for each in ranked]
        supporting += [each for each in ranked if each.weight > 0][:_WORDS]
        opposing += [each for each in ranked if each.weight < 0][:_WORDS]
    return Explanation(
        supporting, opposing, unknown[:_UNKNOWN_WORDS], _neighbours(engine, nearest, vector)[:_NEIGHBOURS], scorers
    )


def _share_words(memory: Memory, terms: Records, slots: Ints) -> Flags:
    """Whether each example has a word of the text, or part of one. Its length and its punctuation are not enough."""
    words = terms["feature"][(terms["key"] % KINDS <= PART) & (terms["flags"] & WORDLESS == 0)]
    wholes = terms["feature"][terms["key"] % KINDS == WHOLE]
    shared, features = set(np.r_[words, wholes].tolist()), memory.postings["feature"]
    places = memory.examples[slots][["first_posting", "postings"]].tolist()
    return np.array(
        [not shared.isdisjoint(features[first : first + size].tolist()) for first, size in places], np.bool_
    )


def _neighbours(engine: Engine, nearest: Records, vector: Singles | None) -> list[Neighbour]:
    neighbours, state = [], engine.state
    for (similarity, slot, _), label in zip(nearest.tolist(), engine.labels_of(nearest["slot"], now=True), strict=True):
        distance = None
        if vector is not None:
            point, query = np.array([state.space.points[slot], vector], np.float64)[:, : state.space.dimensions]
            distance = float(np.linalg.norm(point - query))
            similarity = float(point @ query / (np.linalg.norm(point) * np.linalg.norm(query) or 1))
        name, _, text = strings_of(state.memory, slot)
        if label is not None:
            id = name.decode(errors="replace") or None
            neighbours.append(Neighbour(id, label, readable(text), min(similarity, 1.0), distance))
    return neighbours
