"""The probability that a text fits none of the labels, which a softmax over the labels cannot give.

Texts out of scope are taken to be `_SHIFT` standard deviations less typical than the others, so Bayes' rule makes the
log-odds linear in typicality. Once `NONE` has been taught, its own odds from the scorers are added, and a logistic
regression on the samples corrects the sum. It is fitted by an extended Kalman filter, which learns from very few.
"""

from typing import NamedTuple

import numpy as np

from streamclf.core.compiled import Record, inlined, kernel

_SHIFT = 1.5
# The prior odds. A model of few examples has seen little of what people will write, so they start higher.
_LEAST_ODDS, _EARLY_ODDS, _EARLY_EXAMPLES = 0.02, 0.3, 1200

_INPUTS = 4
_PRIOR_VARIANCES = (2.0, 0.2, 0.5, 3.0)  # Of each input's weight, around zero.
_FORGETTING = (
    0.0025  # How much of what is known about the weights each sample lets go, so that they follow the traffic.
)
_LEAST_CURVATURE = 0.02
_SUREST = 1e4  # Odds. A surer scorer would swamp the regression.

SCOPE = np.dtype(
    [
        ("weights", "<f8", (_INPUTS,)),
        ("explained", "<f8", (_INPUTS, _INPUTS)),  # The weights' prior covariance less their present one.
    ]
)


class Signs(NamedTuple):
    """The regression's inputs."""

    constant: float
    log_odds: float  # Before the correction.
    strangeness: float
    certainty: float


@inlined
def signs_of(typicality: float, examples: int, odds_of_none: float, best: float) -> Signs:
    """The odds are the scorers', and `best` is their probability of the best label, given that there is one."""
    youth = _EARLY_EXAMPLES / (_EARLY_EXAMPLES + examples)
    odds = (_LEAST_ODDS + _EARLY_ODDS * youth * youth) * np.exp(-_SHIFT * (typicality + _SHIFT / 2))
    return Signs(1.0, np.log(odds + min(odds_of_none, _SUREST)), -typicality, best - 0.7)


@inlined
def out_of_scope(scope: Record, signs: Signs) -> float:
    log_odds = signs.log_odds
    for at in range(_INPUTS):
        log_odds += scope.weights[at] * signs[at]
    return float(1 / (1 + np.exp(-log_odds)))


@inlined
def _covariance_with(scope: Record, signs: Signs, row: int) -> float:
    total = _PRIOR_VARIANCES[row] * signs[row]
    for column in range(_INPUTS):
        total -= scope.explained[row, column] * signs[column]
    return float(total)


@kernel
def fit_scope(scope: Record, signs: Signs, was_none: bool) -> None:
    probability = out_of_scope(scope, signs)
    curvature = max(probability * (1 - probability), _LEAST_CURVATURE)
    gains = (
        _covariance_with(scope, signs, 0),
        _covariance_with(scope, signs, 1),
        _covariance_with(scope, signs, 2),
        _covariance_with(scope, signs, 3),
    )
    variance = 0.0
    for at in range(_INPUTS):
        variance += gains[at] * signs[at]
    damping = 1 / (1 + curvature * variance)
    for row in range(_INPUTS):
        scope.weights[row] += gains[row] * damping * (was_none - probability)
        for column in range(_INPUTS):
            explained = scope.explained[row, column] + gains[row] * gains[column] * curvature * damping
            scope.explained[row, column] = (1 - _FORGETTING) * explained
