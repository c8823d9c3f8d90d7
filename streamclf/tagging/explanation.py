"""Why a tagger gave each label: the words that moved its log-odds, and the nearest remembered examples."""

import msgspec
import numpy as np

from streamclf.compiled import Bytes, Ints, Records, Singles, entry, require, signed
from streamclf.engine.items import thread_reader
from streamclf.explain import explanation
from streamclf.explain.spans import in_words
from streamclf.memory.examples import strings_of
from streamclf.memory.inverted_index import nearest_texts
from streamclf.memory.knn import NEIGHBOUR
from streamclf.results import Evidence, Explanation, Label, Neighbour
from streamclf.tagging import state as inputs
from streamclf.tagging.engine import TagEngine
from streamclf.tagging.predict_loop import find_terms
from streamclf.tagging.scoring import KNEE, gather, score
from streamclf.tagging.state import TagState
from streamclf.text.items import readable
from streamclf.text.reader import Reader


@entry
def _trace(state: TagState, reader: Reader, text: Bytes, nearest: Records) -> tuple[int, int, float]:
    """Scores a text and fills `nearest`. Returns how many known terms and neighbours there are, and the terms' norm."""
    size, found = find_terms(state, reader, text)
    weighed = score(state, reader.sorted[:size], found)
    terms, budget = reader.sorted[:found], signed(explanation.POSTINGS)
    near = nearest_texts(state.inverted, state.memory, terms, weighed.norm, budget, nearest)
    return found, near, weighed.norm


@entry
def _split_evidence(state: TagState, terms: Records, norm: float, columns: Ints, parts: Singles) -> None:
    """For each label and each term alone: its linear score, its mean, its expected mean and its rate."""
    for at in range(len(terms)):
        reach = gather(state.cells, state.scratch, terms[at : at + 1], norm)
        for place, column in enumerate(columns):
            sums, prior = state.scratch.evidence[column], state.labels[column].count / (state.head.examples + 1)
            parts[place, 0, at], parts[place, 1, at] = sums.linear, sums.mean
            parts[place, 2, at], parts[place, 3, at] = prior * reach, sums.strongest


def explanation_of(engine: TagEngine, text: bytes, labels: list[Label]) -> Explanation:
    """Explains these labels of a text, in their order."""
    require(nearest_texts)
    state, (reader, pinned) = engine.state, thread_reader()
    nearest = np.zeros(explanation.CANDIDATES, NEIGHBOUR)
    found, near, norm = _trace(state.pinned, pinned, np.frombuffer(text, np.uint8), nearest)
    all_means = float(state.scratch.evidence["mean"].sum()) + 0.01
    terms = reader.sorted[:found]
    terms = terms[state.cells.features["total"][terms["feature"]] > 0]
    columns = np.array(engine.names.columns(labels), np.int32)
    parts = np.zeros((len(columns), 4, len(terms)), np.float32)
    _split_evidence(state.pinned, terms, norm, columns, parts)

    supporting: list[Evidence] = []
    opposing: list[Evidence] = []
    for label, part in zip(labels, parts, strict=True):
        evidence = in_words(text, pinned, terms, _pushes(state.stackers["weights"][inputs.PLAUSIBLE], part, all_means))[
            0
        ]
        strongest = explanation.strongest([msgspec.structs.replace(each, label=label) for each in evidence])
        supporting += strongest[0]
        opposing += strongest[1]
    unknown = in_words(text, pinned, terms, np.zeros(len(terms)))[1]
    nearest = nearest[:near][explanation.share_words(state.memory, terms, nearest["slot"][:near])]
    return Explanation(
        supporting,
        opposing,
        unknown[: explanation.UNKNOWN_WORDS],
        _neighbours(engine, nearest[: explanation.NEIGHBOURS]),
    )


def _pushes(weights: Records, part: Singles, all_means: float) -> Records:
    """Shares out among the terms what they add to the log-odds. Inputs that are no sums go by the squared rates."""
    linear, mean, expected, rate = part.astype(np.float64)
    total, squares = linear.sum(), rate**2
    surplus = max(total - KNEE, 0.0) / max(total, KNEE)
    pushes = ((1 - surplus) * weights[inputs.LINEAR] + surplus * weights[inputs.SURPLUS]) * linear
    pushes += (weights[inputs.MEAN] + weights[inputs.SHARE] / all_means) * mean + weights[inputs.EXPECTED] * expected
    rest = weights[inputs.STRONGEST] * rate.max(initial=0) + weights[inputs.AGREEMENT] * np.sqrt(squares.sum())
    return pushes + rest * squares / max(squares.sum(), 1e-12)


def _neighbours(engine: TagEngine, nearest: Records) -> list[Neighbour]:
    slots, neighbours = nearest["slot"].astype(np.int32), []
    for (similarity, slot, _), labels in zip(nearest.tolist(), engine.labels_of(slots), strict=True):
        name, _, text = strings_of(engine.state.memory, slot)
        neighbours.append(
            Neighbour(name.decode(errors="replace") or None, labels, readable(text), min(similarity, 1.0))
        )
    return neighbours
