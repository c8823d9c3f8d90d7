"""How far each term moved the answer. It is found by scoring the term alone, with the kernels that predict."""

from collections.abc import Sequence

import numpy as np

from streamclf.core.compiled import Floats, Records, entry, inlined
from streamclf.core.memory.inverted_index import nearest_texts
from streamclf.core.scorers import vectors
from streamclf.engine.head import Scored
from streamclf.heads.single.scoring import blend_words, score_as_textbook
from streamclf.heads.single.state import BOTH, TEXT_ONLY, SingleState


@inlined
def _lead(state: SingleState, terms: Records, norm: float, best: int, rival: int) -> float:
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
    for row in range(len(table.scores)):
        lead += state.stackers[TEXT_ONLY].weights[row] * (table.scores[row, best] - table.scores[row, rival])
    return lead


@entry
def _push_each(state: SingleState, terms: Records, norm: float, best: int, rival: int, pushes: Floats) -> None:
    without = _lead(state, terms[:0], norm, best, rival)
    for at in range(len(terms)):
        pushes[at] = _lead(state, terms[at : at + 1], norm, best, rival) - without


def pushes_of(state: SingleState, terms: Records, scored: Scored, has_vector: bool, labels: Sequence[int]) -> Floats:
    """Between the classes that have learnt most for the two `labels`."""
    pushes = np.zeros(len(terms))
    if scored.known and len(labels) == 2:
        taught = state.labels["count"] * (state.labels["meaning"] == np.array(labels)[:, None])
        best, rival = taught.argmax(axis=1).tolist()
        _push_each(state.pinned, terms, scored.norm, best, rival, pushes)
    return pushes * state.stackers["weights"][BOTH, vectors.WORDS] if has_vector else pushes
