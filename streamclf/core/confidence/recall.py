"""The probability from which a label must be given, so that a share of its texts is found.

It is a quantile of the probabilities that the label's examples had before they were learnt. A rare label improves with
each example, so that quantile lags and finds too many. Its level is therefore steered by how often it has missed
(adaptive conformal inference, Gibbs and Candès).
"""

import numpy as np

from streamclf.core.compiled import Floats

FEWEST_POSITIVES = 5
_GAIN, _DAMPING = 6.0, 60.0  # The level moves by the gain over the examples so far, plus the damping.
_LEEWAY = 2.5  # The level stays within this factor of the share that may be missed.


def cut_for(recall: float, probabilities: Floats, weights: Floats) -> float:
    """The examples come oldest first."""
    weights, allowed = weights / weights.mean(), 1 - recall
    earlier = np.cumsum(weights) - weights
    ranks = (np.tril(probabilities <= probabilities[:, None], -1) @ weights + 0.5) / (earlier + 1)
    steps, level = weights * _GAIN / (earlier + _DAMPING), allowed
    lowest, highest = allowed / _LEEWAY, min(_LEEWAY * allowed, (1 + allowed) / 2)
    for rank, step in list(zip(ranks.tolist(), steps.tolist(), strict=True))[FEWEST_POSITIVES:]:
        level = min(max(level + step * (allowed - (rank < level)), lowest), highest)
    order = np.argsort(probabilities, kind="stable")
    places = np.cumsum(weights[order]) / (len(weights) + 1)
    return float(np.exp(np.interp(level, places, np.log(probabilities[order]))))
