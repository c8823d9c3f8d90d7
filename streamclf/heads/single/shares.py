"""How the labels' recent shares weigh the probabilities of one label a text."""

import numpy as np

from streamclf.core.compiled import Floats, exp, inlined, kernel, move, signed
from streamclf.core.scorers.algebra import dot
from streamclf.engine.head import Scored
from streamclf.engine.shares import share_score
from streamclf.engine.state import SPANS
from streamclf.heads.single.state import SingleState

_NEGLIGIBLE = 0.005  # A probability.
_LARGEST_SHIFT = 40.0


@kernel
def set_factors(state: SingleState, examples: int) -> None:
    scores, factors, weights = state.head.tables.shares, state.head.tables.factors, state.shares[0].weights
    for span in range(SPANS):
        for column in range(len(factors)):
            scores[span, column] = share_score(state.shares[0], state.labels[column], examples, span)
    for column in range(len(factors)):
        shift = weights[0] * scores[0, column] + weights[1] * scores[1, column] + weights[2] * scores[2, column]
        factors[column] = exp(min(shift - _LARGEST_SHIFT, 0.0))


@kernel
def weigh_by_factors(probabilities: Floats, factors: Floats) -> tuple[int, float]:
    """Returns the likeliest class, and what the products added up to."""
    best, total = 0, 0.0
    for column in range(len(factors)):
        probabilities[column] *= factors[column]
        total += probabilities[column]
    for column in range(len(factors)):
        probabilities[column] /= total
        best = column if probabilities[column] > probabilities[best] else best
    return best, total


@inlined
def lift(state: SingleState, scored: Scored, column: int) -> float:
    tables = state.head.tables
    by_text = tables.vectors.probabilities[column] * (scored.scale / tables.factors[column] if scored.scale else 1.0)
    return float(by_text * scored.examples / state.labels[column].count)


@kernel
def fit_shares(state: SingleState, slot: int, scored: Scored) -> None:
    shares, tables, truth = state.shares[0], state.head.tables, state.memory.examples[slot].column
    scores, probabilities, scale, mean = tables.shares, tables.vectors.probabilities, scored.scale, state.scratch.step
    if not state.labels[truth].count:
        return
    if not scale:  # They had no part in the answer, so this works out what they would have done.
        probabilities = tables.doubted
        move(probabilities, signed(0), tables.vectors.probabilities, signed(0), len(probabilities))
        set_factors(state, scored.examples)
        scale = weigh_by_factors(probabilities, tables.factors)[1]
    shares.pending += np.log(tables.factors[truth] / scale)
    for span in range(SPANS):
        mean[span] = dot(probabilities, scores[span])
        shares.slope[span] += scores[span, truth] - mean[span]
    for column in range(len(probabilities)):
        if probabilities[column] > _NEGLIGIBLE or column == truth:
            for span in range(SPANS):
                spread = max(probabilities[column], _NEGLIGIBLE) * (scores[span, column] - mean[span])
                for other in range(span + 1):
                    shares.curvature[span, other] += spread * (scores[other, column] - mean[other])
