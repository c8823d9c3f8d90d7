"""Everything that kernels read and change."""

from functools import cached_property
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from streamclf.core.compiled import Floats, Record, Records, pin, record
from streamclf.core.memory.examples import Memory
from streamclf.core.memory.inverted_index import Index
from streamclf.core.memory.knn import NEIGHBOUR
from streamclf.core.scorers.self_training import Regression
from streamclf.core.scorers.vectors import Space
from streamclf.core.text.terms import TERM
from streamclf.core.text.vocabulary import Vocabulary

Own = TypeVar("Own", covariant=True)
SPANS = 3  # Over which recent shares are taken.

HEADER = np.dtype(
    [
        ("serial", "<i8"),  # Of the next example.
        ("evicted", "<i8"),  # Every example from this serial on is still remembered, or was forgotten on request.
        ("evictions", "<i8"),
        ("since", "<i8"),  # What the examples before this position taught has been set aside.
        ("dimensions", "<i8"),
        ("inner_views", "<i8"),  # How many views of that length follow each vector.
        ("vectors_seen", "<i8"),
        ("next_refit", "<i8"),  # In vectors seen.
        ("pruned_size", "<i8"),  # Of the vocabulary, after the last pruning.
        ("turn", "<i8"),  # Counts the examples that were looked at for runs of one label.
        ("run_is_due", "<i8"),  # Whether the guard is to look at the run that the newest example continues.
        ("unlearned", "<i8"),  # The weight of the examples that were taken out since the last replay.
        ("disputes", "<i8"),  # How often an item's last label and the scorers disagreed on a repeat of it,
        ("upheld", "<i8"),  # and how often the last label was right.
    ]
)
_NEEDS = np.dtype([(name, "i8") for name in ("terms", "rows", "bytes", "tags")])


class Scratch(NamedTuple):
    """Room to score one item."""

    nearest: Records  # NEIGHBOUR
    recalled: Records  # TERM: those of a remembered example.
    needs: Record  # The room that the row being learnt may take. `rows` are those of the head's counts.
    floors: Floats  # Of the shares' weights,
    factor: Floats  # and room to fit them.
    step: Floats


class StateParts(NamedTuple, Generic[Own]):
    rules: Record  # See `rules`.
    header: Record  # HEADER, and the head's own fields.
    trials: Records  # TRIAL: one for the samples and one for the chosen labels.
    stackers: Records
    labels: Records  # See `labels`.
    thresholds: Floats  # Each label's own least confidence, or -1.
    vocabulary: Vocabulary
    memory: Memory
    inverted: Index
    space: Space
    cues: Records  # CUE. The engine puts these in, and
    regression: Regression  # this, so neither is packed.
    familiarity: Record  # FAMILIARITY
    routing: Record  # ROUTING
    shares: Records  # See `shares`.
    scratch: Scratch
    head: Own


class State(StateParts[Own]):
    @cached_property
    def pinned(self) -> Self:
        """What kernels are given."""
        return pin(self)

    @cached_property
    def twins(self) -> list[Self]:
        """Pins of the same state with scratch space of their own, for the threads that help to predict."""
        return []


def new_scratch(rules: Record, terms: int) -> Scratch:
    return Scratch(
        np.zeros(rules["k"], NEIGHBOUR),
        np.zeros(terms, TERM),
        record(_NEEDS),
        np.zeros(SPANS),
        np.zeros((SPANS, SPANS)),
        np.zeros(SPANS),
    )
