"""How the labels' recent shares weigh the probabilities of one label a text."""

import numpy as np

from streamclf.core.compiled import Floats, exp, inlined, kernel
from streamclf.core.scorers.algebra import dot
from streamclf.engine.head import Scored
from streamclf.engine.shares import rarity_of, score_in, share_score, span_of
from streamclf.engine.state import SPANS
from streamclf.heads.single.state import SingleState

_NEGLIGIBLE = 0.005  # A probability.
_LARGEST_SHIFT = 40.0


@inlined
def _set_scores(state: SingleState, column: int, examples: int) -> float:
    """Returns what they add to the class's log-odds."""
    shares, shift = state.shares[0], 0.0
    for span in range(SPANS):
        state.head.tables.shares[span, column] = score = share_score(shares, state.labels[column], examples, span)
        shift += shares.weights[span] * score
    return shift


@inlined
def _factor(shift: float) -> float:
    return exp(min(shift - _LARGEST_SHIFT, 0.0))


@kernel
def set_factors(state: SingleState, examples: int) -> None:
    scores, factors, shares = state.head.tables.shares, state.head.tables.factors, state.shares[0]
    spans = span_of(shares, 0), span_of(shares, 1), span_of(shares, 2)  # Out of the loop, since dividing is slow.
    weights = shares.weights[0], shares.weights[1], shares.weights[2]
    for column in range(len(factors)):
        label, shift = state.labels[column], 0.0
        rarity = rarity_of(label, examples)
        for span in range(SPANS):
            scores[span, column] = score = score_in(spans[span], label.recent[span] * rarity)
            shift += weights[span] * score
        factors[column] = shift
    for column in range(len(factors)):  # A loop of its own is vectorised.
        factors[column] = _factor(factors[column])


@kernel
def weigh_by_factors(probabilities: Floats, factors: Floats) -> tuple[int, float]:
    """Returns the likeliest class, and what the products added up to."""
    best, top, total = 0, 0.0, 0.0
    for column in range(len(factors)):
        probabilities[column] = product = probabilities[column] * factors[column]
        total += product
        if product > top:
            best, top = column, product
    for column in range(len(factors)):
        probabilities[column] *= 1 / total
    return best, total


@inlined
def lift(state: SingleState, scored: Scored, column: int) -> float:
    tables = state.head.tables
    by_text = tables.vectors.probabilities[column] * (scored.scale / tables.factors[column] if scored.scale else 1.0)
    return float(by_text * scored.examples / state.labels[column].count)


@inlined
def _weigh_contenders(state: SingleState, examples: int) -> float:
    """Fills `doubted` with what the shares would make of the classes that stand a chance. Returns their scale."""
    tables, before, after = state.head.tables, 0.0, 0.0
    for column in range(len(state.labels)):
        probability, tables.doubted[column] = tables.vectors.probabilities[column], 0.0
        if probability > _NEGLIGIBLE:
            tables.factors[column] = _factor(_set_scores(state, column, examples))
            tables.doubted[column] = probability * tables.factors[column]
            before, after = before + probability, after + tables.doubted[column]
    for column in range(len(state.labels)):
        tables.doubted[column] *= 1 / after
    return after / before


@kernel
def fit_shares(state: SingleState, slot: int, scored: Scored) -> None:
    shares, tables, truth = state.shares[0], state.head.tables, state.memory.examples[slot].column
    scores, probabilities, scale, mean = tables.shares, tables.vectors.probabilities, scored.scale, state.scratch.step
    if not state.labels[truth].count:
        return
    if not scale:  # They had no part in the answer.
        if probabilities[truth] <= _NEGLIGIBLE:
            return
        scale, probabilities = _weigh_contenders(state, scored.examples), tables.doubted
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
