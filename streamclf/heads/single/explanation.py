"""How far each scorer and each term moved the answer. A term is scored alone, with the kernels that predict."""

from collections.abc import Sequence

import numpy as np

from streamclf.core.compiled import Floats, Records, entry, inlined
from streamclf.core.memory.inverted_index import nearest_texts
from streamclf.core.scorers import vectors
from streamclf.engine.head import Scored
from streamclf.heads.single.scorers import SCORERS
from streamclf.heads.single.scoring import blend_words, score_as_textbook
from streamclf.heads.single.state import BOTH, TEXT_ONLY, SingleState

_OWNERS = np.array([name for name, scorer in SCORERS.items() for _ in scorer.floors])  # Of each row of the table.
_ARE_SUMS = np.array([SCORERS[name].is_sum_over_terms for name in _OWNERS])


@inlined
def _lead(state: SingleState, terms: Records, norm: float, best: int, rival: int, weights: Floats) -> float:
    """Of the class `best` over `rival`, given only these terms."""
    rules, table, room, lead = state.rules, state.head.tables.words, state.scratch.nearest, 0.0
    if rules.textbook:
        score_as_textbook(state, terms)
        return float(table.logits[best] - table.logits[rival])
    if not rules.bayes:
        for neighbour in room[: nearest_texts(state.inverted, state.memory, terms, norm, rules.postings, room)]:
            lead += neighbour.closeness * (int(neighbour.label == best) - int(neighbour.label == rival))
        return lead
    blend_words(state, terms, norm)
    for row in range(len(weights)):
        if weights[row]:  # Without the whole text, the other rows may hold anything.
            lead += weights[row] * (table.scores[row, best] - table.scores[row, rival])
    return lead


@entry
def _push_each(
    state: SingleState, terms: Records, norm: float, best: int, rival: int, weights: Floats, pushes: Floats
) -> None:
    without = _lead(state, terms[:0], norm, best, rival, weights)
    for at in range(len(terms)):
        pushes[at] = _lead(state, terms[at : at + 1], norm, best, rival, weights) - without


def pushes_of(state: SingleState, terms: Records, scored: Scored, has_vector: bool, labels: Sequence[int]) -> Floats:
    pushes = np.zeros(len(terms))
    if scored.known and len(labels) == 2:
        best, rival = _classes_of(state, labels)
        _push_each(state.pinned, terms, scored.norm, best, rival, _weights(state) * _ARE_SUMS, pushes)
    return pushes * _trust_in_text(state, has_vector)


def scorers_pushes(state: SingleState, scored: Scored, has_vector: bool, labels: Sequence[int]) -> dict[str, float]:
    """They are read off the table of the text just scored."""
    if not (scored.known and len(labels) == 2 and state.rules["bayes"]) or state.rules["textbook"]:
        return {}
    (best, rival), scores = _classes_of(state, labels), state.head.tables.words.scores
    leads = _weights(state) * (scores[:, best] - scores[:, rival])
    pushes = {name: float(leads[name == _OWNERS].sum()) for name in SCORERS}
    pushes["prior"] += float(state.labels["handicap"][rival] - state.labels["handicap"][best])  # It goes by size too.
    trust = _trust_in_text(state, has_vector)
    return {name: trust * pushes[name] for name in sorted(pushes, key=lambda name: -abs(pushes[name]))}


def _classes_of(state: SingleState, labels: Sequence[int]) -> list[int]:
    """Those that have learnt most for the labels."""
    taught = state.labels["count"] * (state.labels["meaning"] == np.array(labels)[:, None])
    return list(taught.argmax(axis=1).tolist())


def _weights(state: SingleState) -> Floats:
    weights: Floats = state.stackers["weights"][TEXT_ONLY, : len(_OWNERS)]
    return weights


def _trust_in_text(state: SingleState, has_vector: bool) -> float:
    return float(state.stackers["weights"][BOTH, vectors.WORDS]) if has_vector else 1.0
