"""The linear weights: one gradient step on the cross-entropy of the whole blend, so they learn what Bayes misses.

They lie beside Naive Bayes' counts, and `naive_bayes.add_evidence` sums both in one pass. An example records its
step, so that the step can be taken back exactly.
"""

import numpy as np

from streamclf.core.compiled import LANES, Floats, Record, Records, inlined, kernel, unsigned
from streamclf.core.memory.examples import RIVALS
from streamclf.core.scorers.counts import Counts, find_tile
from streamclf.core.text.tokens import GUESS

_NEGLIGIBLE = 0.02  # A probability.
_MARGIN = 1.5  # The odds of the wrong classes are taken as this much higher, so that narrow wins teach too.


@kernel
def plan_step(example: Record, probabilities: Floats, rate: float) -> None:
    """Records a step towards the example's class, and away from its likeliest rivals."""
    error = 1 - probabilities[example.column]
    boost = _MARGIN / (1 + (_MARGIN - 1) * error)
    error *= boost
    example.pull = rate * error if error > _NEGLIGIBLE else 0.0
    for rival in range(RIVALS):
        example.rivals[rival], example.pushes[rival] = 0, 0.0
    for column in range(len(probabilities) if example.pull else 0):
        chance = boost * probabilities[column]
        if column == example.column or chance <= _NEGLIGIBLE:
            continue
        weakest = 0
        for rival in range(1, RIVALS):
            weakest = rival if example.pushes[rival] < example.pushes[weakest] else weakest
        if rate * chance > example.pushes[weakest]:
            example.rivals[weakest], example.pushes[weakest] = column, rate * chance


@inlined
def push_rival(counts: Counts, postings: Records, rival: int, bit: int, push: float, first_time: bool) -> None:
    """Lowers a rival's weights where it has a count, and marks those postings. After that, it moves only the marked."""
    group, lane = rival // LANES, rival % LANES
    for at in range(len(postings)):
        posting = postings[at]
        feature = counts.features[unsigned(posting.feature)]
        rank, found = find_tile(counts, feature, group)
        tile = counts.tiles[unsigned(feature.start + rank)]  # Any tile will do if it has none, and saves a branch.
        applies = found & (
            (tile.counts[lane] > 0) & (posting.flags & GUESS == 0) if first_time else posting.pushed & bit != 0
        )
        tile.weights[lane] -= np.float32(push) * posting.weight * np.float32(applies)
        posting.pushed |= bit * applies
