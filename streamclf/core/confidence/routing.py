"""How often the answers to the traffic are right, and the least confidence at which that meets `precision`.

A confidence says how many errors to expect. In each stratum of confidence, labelled answers say by what factor that is
off, and the factor is applied to the traffic. So labels that were chosen by confidence alone are fair evidence, and an
estimate follows the model's confidence as it learns.
"""

from typing import NamedTuple

import numpy as np

from streamclf.core.compiled import Floats

NEVER = 2.0  # A threshold that no confidence reaches.
ROUTING = np.dtype([("samples", "<i8"), ("threshold", "<f8"), ("promised", "<i8")])

_EDGES = np.array([1e-9, 0.6, 0.8, 0.9, 0.97])
_STRATA = len(_EDGES) + 1
_LEAST_RISK = 0.003  # Even the surest answers meet a wrong label now and then.
_TRUST = 4.0  # Imagined errors in each stratum, which come as often as the confidence says.
_MISFIT = 0.14  # The share of the errors by which the factors may be off, since the model goes on changing.
_MARGIN = 0.75  # Standard errors. Without it, the widest threshold that passes is often one that passed by luck.
_LEAST_ERRORS = 5  # A promise rests on enough answers that this many could be wrong within it.


class Checked(NamedTuple):
    """Answers whose labels are known."""

    confidences: Floats
    errors: Floats
    weights: Floats


class Factors(NamedTuple):
    """For each stratum, the errors made over those expected."""

    means: Floats
    variances: Floats


def strata_of(confidences: Floats) -> np.ndarray:
    return _EDGES.searchsorted(confidences, "right")


def _risks(confidences: Floats) -> Floats:
    return 1 - (1 - _LEAST_RISK) * confidences


def factors_of(checked: Checked, caution: float = 1.0) -> Factors:
    """`caution` is the factor to assume where there is no evidence."""
    strata, risks, weights = strata_of(checked.confidences), _risks(checked.confidences), checked.weights
    made, expected, spread = (
        np.bincount(strata, each, _STRATA)
        for each in (weights * checked.errors, weights * risks, weights**2 * (checked.errors - risks) ** 2)
    )
    return Factors(
        (made + _TRUST) / (expected + _TRUST / caution), (spread + _TRUST) / (expected + _TRUST / caution) ** 2
    )


def chances_of_error(factors: Factors, confidences: Floats) -> Floats:
    return np.asarray(np.minimum(factors.means[strata_of(confidences)] * _risks(confidences), 1.0))


def accuracy_on(factors: Factors, confidences: Floats) -> tuple[float, float]:
    """That of answers with these confidences, and its variance."""
    errors, count = chances_of_error(factors, confidences), len(confidences)
    expected = np.bincount(strata_of(confidences), _risks(confidences), _STRATA) / count
    variance = expected**2 @ factors.variances + (errors.var() + 1 / count) / count + (_MISFIT * errors.mean()) ** 2
    return float(1 - errors.mean()), float(variance)


def threshold_for(precision: float, factors: Factors, traffic: Floats, checked: Checked) -> tuple[float, bool]:
    """The lowest that keeps the precision, and whether it is promised. If not, each answer must keep it alone."""
    ranked = np.sort(traffic[traffic > 0])[::-1]
    expected = np.cumsum((strata_of(ranked) == np.arange(_STRATA)[:, None]) * _risks(ranked), axis=1)
    errors = np.cumsum(chances_of_error(factors, ranked)) + _MARGIN * np.sqrt(factors.variances @ expected**2)
    passing = np.flatnonzero(errors <= (1 - precision) * np.arange(1, len(ranked) + 1))
    threshold = float(ranked[passing[-1]]) if len(passing) else NEVER
    if np.count_nonzero(checked.confidences >= threshold) * (1 - precision) >= _LEAST_ERRORS:
        return threshold, True
    alone = (1 - (1 - precision) / factors.means[-1]) / (1 - _LEAST_RISK)
    return max(min(threshold, alone if alone < 1 else NEVER), precision), False
