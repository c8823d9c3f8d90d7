"""The arrays of the head for one label a text."""

from typing import NamedTuple

from streamclf.core.compiled import Floats, Record, Singles
from streamclf.core.scorers.counts import Counts
from streamclf.core.scorers.stacker import ScoreTable
from streamclf.engine.state import State

TEXT_ONLY, VECTOR_ONLY, BOTH = range(3)  # Each kind of item has its own stacker.
PRIOR, VOTE, NEAREST = range(3)  # The rows of a kNN model's table of words.


class Tables(NamedTuple):
    """Room to score one item."""

    words: ScoreTable
    vectors: ScoreTable  # It ends up with the probability of each class, also for an item without a vector.
    probabilities: Floats  # Of each label.
    doubted: Floats  # The same, allowing that the item may fit no label.
    lifts: Singles
    shares: Singles  # Each class's score for each span.
    factors: Floats  # By which the shares have multiplied its probability.


class SingleParts(NamedTuple):
    counts: Counts
    scope: Record  # SCOPE
    tables: Tables


SingleState = State[SingleParts]
