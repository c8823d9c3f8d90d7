"""Naive Bayes and the linear weights. They lie side by side in the counts, so one pass scores both, and one teaches."""

import numpy as np

from streamclf.core.compiled import LANES, Record, Records, Singles, inlined, signed, unsigned
from streamclf.core.memory.examples import RIVALS, postings_of
from streamclf.core.scorers import naive_bayes
from streamclf.core.scorers.counts import add_count, find_tile, tile_for
from streamclf.core.scorers.linear import push_rival
from streamclf.core.text.tokens import GUESS
from streamclf.heads.single.scorers.scorer import Scorer
from streamclf.heads.single.state import SingleState


@inlined
def _score(state: SingleState, terms: Records, norm: float, scores: Singles) -> None:
    naive_bayes.add_evidence(state.head.counts, terms, norm, state.labels, scores, state.head.tables.lifts)


@inlined
def _teach(state: SingleState, example: Record, sign: int, first_time: bool) -> None:
    counts, column = state.head.counts, signed(example.column)
    postings, counted, mass, known = postings_of(state.memory, example), state.rules.counted, 0, 0
    group, lane, pull = column // LANES, column % LANES, np.float32(sign * example.pull / example.norm)
    for at in range(len(postings)):
        feature, weight = counts.features[unsigned(postings[at].feature)], postings[at].weight
        if postings[at].flags & GUESS or not (first_time or find_tile(counts, feature, group)[1]):
            continue
        tile, amount = tile_for(counts, feature, group), sign * (int(weight) if counted else 1)
        known += add_count(feature, tile, lane, amount)
        tile.weights[lane] += pull * weight
        mass += amount
    for rival in range(RIVALS):
        if example.pushes[rival]:
            push = sign * example.pushes[rival] / example.norm
            push_rival(counts, postings, signed(example.rivals[rival]), 1 << rival, push, first_time)
    counts.header.known += known
    state.labels[column].mass += mass


SCORER = Scorer(1, _score, naive_bayes.FIRST_WEIGHTS, naive_bayes.FLOORS, _teach, is_sum_over_terms=True)
