"""The probability that a text fits none of the labels, which a softmax over the labels cannot give.

Texts out of scope are taken to be `_SHIFT` standard deviations less typical than the others, so Bayes' rule makes the
log-odds linear in typicality. Once `NONE` has been taught, its own odds from the scorers are added, and a logistic
regression on the samples corrects the sum. It is fitted by an extended Kalman filter, which learns from very few.
"""

from typing import NamedTuple

import numpy as np

from streamclf.core.compiled import Floats, Record, Records, inlined, kernel

_SHIFT = 1.5
# The prior odds. A model of few examples has seen little of what people will write, so they start higher.
_LEAST_ODDS, _EARLY_ODDS, _EARLY_EXAMPLES = 0.02, 0.3, 1200
YOUNG = 1000  # Examples. A model with more is not asked for the chance of an unmet label, which takes time.

_UNMET_FLOOR = 0.01  # Odds. So much is left to the odds above, and a model that has met its labels is not touched.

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


@kernel
def chance_of_unmet_label(labels: Records, probabilities: Floats) -> float:
    """That a text has a label of which the model has not heard yet. The `probabilities` are the classes'.

    Before the text is read, that is as likely as that an example is the only one of its label (Good and Turing).
    A described label is no surprise. The text then speaks for an unmet label as much as for an average one.
    """
    examples = alone = active = undescribed = 0
    for label in labels:
        is_met = label.count > 0 and not label.described
        examples, active = examples + label.count, active + (label.count > 0)
        alone, undescribed = alone + (is_met and label.count == 1), undescribed + is_met
    odds = (alone + undescribed / max(active, 1)) / (examples - alone + 2) - _UNMET_FLOOR
    if odds <= 0:
        return 0.0
    logarithms = 0.0
    for column in range(len(labels)):
        logarithms += np.log(probabilities[column] + 1e-12) if labels[column].count > 0 else 0.0
    odds *= active * np.exp(logarithms / active)
    return float(odds / (1 + odds))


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
