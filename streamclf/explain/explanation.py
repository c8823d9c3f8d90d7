"""Why the model answered as it did. Each feature's push is found by scoring it alone, with the kernels that predict."""

import numpy as np

from streamclf.compiled import MISSING, Bytes, Floats, Records, Singles, entry, inlined, signed
from streamclf.engine.core import Engine
from streamclf.engine.items import reader_for
from streamclf.engine.predict_loop import find_terms, weigh_terms
from streamclf.engine.state import BOTH, TEXT_ONLY, State
from streamclf.explain.spans import in_words
from streamclf.memory.examples import strings_of
from streamclf.memory.inverted_index import nearest_texts
from streamclf.memory.knn import NEIGHBOUR
from streamclf.results import Explanation, Neighbour
from streamclf.scorers import naive_bayes, vectors
from streamclf.scorers.stacker import clear
from streamclf.text.features import Reader, read
from streamclf.text.items import readable

_WORDS, _UNKNOWN_WORDS, _NEIGHBOURS = 10, 50, 5
_POSTINGS = 30_000  # Far more than a prediction spends: people read these similarities.


@inlined
def _push(state: State, term: Records, norm: float, known: int, best: int, rival: int) -> float:
    """How far one term moves the scores of `best` against `rival`."""
    rules, scratch, table = state.rules, state.scratch, state.scratch.words
    clear(table)
    if rules.textbook:
        table.logits[best] = table.logits[rival] = 0.0
        naive_bayes.add_textbook_evidence(state.counts, term, state.labels, rules.alpha, table.logits)
        return float(table.logits[best] - table.logits[rival])
    if rules.bayes:
        naive_bayes.add_evidence(state.counts, term, norm, known, state.labels, table.scores, scratch.lifts)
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
def _trace(
    state: State, reader: Reader, text: Bytes, best: int, rival: int, pushes: Floats, nearest: Records
) -> tuple[int, int, int]:
    """Reads a text and fills `pushes` and `nearest`. Returns how many tokens, found terms and neighbours there are."""
    tokens, size = read(reader, text, state.rules.stems, state.vocabulary)
    terms, found = reader.sorted[:size], find_terms(state, reader, size)
    norm, known = weigh_terms(state, terms, found)[:2]
    for at in range(found if known and best != rival else 0):
        pushes[at] = _push(state, terms[at : at + 1], norm, known, best, rival)
    return tokens, found, nearest_texts(state.inverted, state.memory, terms[:found], norm, signed(_POSTINGS), nearest)


@entry
def _nearest_points(state: State, vector: Singles, nearest: Records) -> int:
    rules = state.rules
    return vectors.nearest_points(state.space, state.memory, vector, rules.metric, rules.coordinates, nearest)


def explanation_of(engine: Engine, text: bytes, vector: Singles | None, probabilities: Floats) -> Explanation:
    """Explains a prediction that was just made."""
    state, (reader, pinned) = engine.state, reader_for([text])
    leaders = np.argsort(-probabilities, kind="stable")[:2].tolist() if probabilities.any() else (0, 0)
    best, rival = (_main_class(state, label) for label in leaders)
    pushes, nearest = np.zeros(len(reader.terms)), np.zeros(_NEIGHBOURS, NEIGHBOUR)
    tokens, found, near = _trace(state.pinned, pinned, np.frombuffer(text, np.uint8), best, rival, pushes, nearest)
    terms, pushes = reader.sorted[:found], pushes[:found]
    if vector is not None and state.labels["vectors"].any():
        pushes *= state.stackers["weights"][BOTH, vectors.WORDS]
        near = _nearest_points(state.pinned, vector, nearest)
    else:
        vector = None
    known = state.counts.features["total"][terms["feature"]] > 0
    evidence, unknown = in_words(text, reader, tokens, terms[known], pushes[known])
    evidence.sort(key=lambda each: -abs(each.weight))
    return Explanation(
        [each for each in evidence if each.weight > 0][:_WORDS],
        [each for each in evidence if each.weight < 0][:_WORDS],
        unknown[:_UNKNOWN_WORDS],
        _neighbours(engine, nearest[:near], vector),
    )


def _main_class(state: State, label: int) -> int:
    """The largest of the classes that answer a label."""
    return (
        int(np.where(state.labels["meaning"] == label, state.labels["count"], -1).argmax()) if len(state.labels) else 0
    )


def _neighbours(engine: Engine, nearest: Records, vector: Singles | None) -> list[Neighbour]:
    neighbours, names = [], engine.names.by_column()
    for similarity, slot, column in nearest.tolist():
        if (label := int(engine.state.labels["meaning"][column])) == MISSING:
            continue
        distance, (name, _, text) = None, strings_of(engine.state.memory, slot)
        if vector is not None:
            point, query = engine.state.space.points[slot].astype(np.float64), vector.astype(np.float64)
            distance = float(np.linalg.norm(point - query))
            similarity = float(point @ query / (np.linalg.norm(point) * np.linalg.norm(query) or 1))
        example = name.decode(errors="replace") or None
        neighbours.append(Neighbour(example, names[label], readable(text), min(similarity, 1.0), distance))
    return neighbours
