"""Why the model answered as it did. Each feature's push is found by scoring it alone, with the kernels that predict."""

import numpy as np

from streamclf.compiled import Bytes, Flags, Floats, Ints, Records, Singles, entry, inlined, require, signed
from streamclf.engine.core import Engine
from streamclf.engine.items import thread_reader
from streamclf.engine.predict_loop import find_terms, weigh_terms
from streamclf.engine.state import BOTH, TEXT_ONLY, State
from streamclf.explain.spans import in_words
from streamclf.memory.examples import Memory, strings_of
from streamclf.memory.inverted_index import nearest_texts
from streamclf.memory.knn import NEIGHBOUR
from streamclf.results import Evidence, Explanation, Neighbour
from streamclf.scorers import naive_bayes, vectors
from streamclf.scorers.stacker import clear
from streamclf.text.items import readable
from streamclf.text.reader import Reader
from streamclf.text.reading import read
from streamclf.text.terms import KINDS, PART, WHOLE
from streamclf.text.tokens import WORDLESS

_WORDS, UNKNOWN_WORDS, NEIGHBOURS = 10, 50, 5
CANDIDATES = 2 * NEIGHBOURS  # Some turn out to share no word with the text.
POSTINGS = 30_000  # Far more than a prediction spends: people read these similarities.


@inlined
def _push(state: State, term: Records, norm: float, best: int, rival: int) -> float:
    """How far one term moves the scores of `best` against `rival`."""
    rules, scratch, table = state.rules, state.scratch, state.scratch.words
    clear(table)
    if rules.textbook:
        table.logits[best] = table.logits[rival] = 0.0
        naive_bayes.add_textbook_evidence(state.counts, term, state.labels, rules.alpha, table.logits)
        return float(table.logits[best] - table.logits[rival])
    if rules.bayes:
        naive_bayes.add_evidence(state.counts, term, norm, state.labels, table.scores, scratch.lifts)
    else:
        for neighbour in scratch.nearest[
            : nearest_texts(state.inverted, state.memory, term, norm, rules.postings, scratch.nearest)
        ]:
            table.scores[0, neighbour.label] += neighbour.closeness
    push = 0.0
    for kind in range(len(table.scores)):
        weight = state.stackers[TEXT_ONLY].weights[kind] if rules.bayes and rules.stacked else 1.0
        push += weight * (table.scores[kind, best] - table.scores[kind, rival])
    return push


@entry
def _trace(state: State, reader: Reader, text: Bytes, best: int, rival: int, nearest: Records) -> tuple[int, int]:
    """Reads a text, fills `nearest`, and leaves each found term's push in place of its weight.

    Returns how many found terms and neighbours there are.
    """
    size, found = find_terms(state, reader, text, reader.terms[: read(reader, text, state.rules.stems)])
    terms = reader.sorted[:size]
    norm, known = weigh_terms(state, terms, found)[:2]
    near = nearest_texts(state.inverted, state.memory, terms[:found], norm, signed(POSTINGS), nearest)
    for at in range(found):
        terms[at].weight = _push(state, terms[at : at + 1], norm, best, rival) if known and best != rival else 0.0
    return found, near


@entry
def _nearest_points(state: State, vector: Singles, nearest: Records) -> int:
    rules = state.rules
    return vectors.nearest_points(state.space, state.memory, vector, rules.metric, rules.coordinates, nearest)


def explanation_of(engine: Engine, text: bytes, vector: Singles | None, probabilities: Floats) -> Explanation:
    """Explains a prediction that was just made, whose `probabilities` are those of the labels."""
    require(nearest_texts)
    state, (reader, pinned) = engine.state, thread_reader()
    nearest = np.zeros(CANDIDATES, NEIGHBOUR)
    found, near = _trace(state.pinned, pinned, np.frombuffer(text, np.uint8), *_rivals(state, probabilities), nearest)
    terms = reader.sorted[:found]
    terms = terms[state.counts.features["total"][terms["feature"]] > 0]
    pushes = terms["weight"].astype(np.float64)
    if vector is not None and state.labels["vectors"].any():
        pushes *= state.stackers["weights"][BOTH, vectors.WORDS]
        nearest = nearest[: _nearest_points(state.pinned, vector, nearest)]
    else:
        vector, nearest = None, nearest[:near][share_words(state.memory, terms, nearest["slot"][:near])]
    evidence, unknown = in_words(text, pinned, terms, pushes)
    return Explanation(*strongest(evidence), unknown[:UNKNOWN_WORDS], _neighbours(engine, nearest, vector)[:NEIGHBOURS])


def strongest(evidence: list[Evidence]) -> tuple[list[Evidence], list[Evidence]]:
    """The words that support an answer most, and those that oppose it most."""
    ranked = sorted(evidence, key=lambda each: -abs(each.weight))
    return [each for each in ranked if each.weight > 0][:_WORDS], [each for each in ranked if each.weight < 0][:_WORDS]


def _rivals(state: State, probabilities: Floats) -> tuple[int, int]:
    """The classes that have learnt most for the likeliest label and for the runner-up."""
    if np.count_nonzero(state.labels["count"]) < 2 or not probabilities.any():
        return 0, 0
    taught = state.labels["count"] * (state.labels["meaning"] == np.argsort(-probabilities, kind="stable")[:2, None])
    best, rival = taught.argmax(axis=1).tolist()
    return best, rival


def share_words(memory: Memory, terms: Records, slots: Ints) -> Flags:
    """Whether each example has a word of the text, or part of one. Its length and its punctuation are not enough."""
    words = terms["feature"][(terms["key"] % KINDS <= PART) & (terms["flags"] & WORDLESS == 0)]
    wholes = terms["feature"][terms["key"] % KINDS == WHOLE]
    shared, features = set(np.r_[words, wholes].tolist()), memory.postings["feature"]
    places = memory.examples[slots][["first_posting", "postings"]].tolist()
    return np.array(
        [not shared.isdisjoint(features[first : first + size].tolist()) for first, size in places], np.bool_
    )


def _neighbours(engine: Engine, nearest: Records, vector: Singles | None) -> list[Neighbour]:
    neighbours, names, state = [], engine.names.by_column(), engine.state
    for similarity, slot, column in nearest.tolist():
        distance = None
        if vector is not None:
            point, query = np.array([state.space.points[slot], vector], np.float64)[:, : state.space.dimensions]
            distance = float(np.linalg.norm(point - query))
            similarity = float(point @ query / (np.linalg.norm(point) * np.linalg.norm(query) or 1))
        name, _, text = strings_of(state.memory, slot)
        if (label := names.get(int(state.labels["meaning"][column]))) is not None:
            id = name.decode(errors="replace") or None
            neighbours.append(Neighbour(id, label, readable(text), min(similarity, 1.0), distance))
    return neighbours
