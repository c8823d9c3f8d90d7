"""Everything that kernels read and change, and its packed form.

The packed form holds only what cannot be derived, with no gaps and no hash tables. It is what gets saved.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import MISSING, Bytes, Floats, Record, Records, Singles, padded, pin, recast, record, resized
from streamclf.confidence.familiarity import FAMILIARITY
from streamclf.confidence.routing import ROUTING
from streamclf.confidence.scope import SCOPE
from streamclf.engine.labels import LABEL, STORED_LABEL, set_meaning
from streamclf.engine.monitor import TRIAL
from streamclf.memory.compaction import with_spare_room
from streamclf.memory.examples import POSTING, STORED_EXAMPLE, Memory, link_all, new_memory, packed, present_slots
from streamclf.memory.inverted_index import Index, new_index
from streamclf.memory.knn import NEIGHBOUR
from streamclf.scorers import naive_bayes, vectors
from streamclf.scorers.counts import CELL, Counts, new_counts, packed_cells
from streamclf.scorers.stacker import STACKER, ScoreTable, new_score_table
from streamclf.scorers.vectors import Space, derive, new_space
from streamclf.text import trust
from streamclf.text.terms import TERM
from streamclf.text.vocabulary import Vocabulary, new_vocabulary, packed_vocabulary

TEXT_ONLY, VECTOR_ONLY, BOTH = range(3)  # Each kind of item has its own stacker.

HEAD = np.dtype(
    [
        ("serial", "<i8"),  # Of the next example.
        ("evicted", "<i8"),  # Every example from this serial on is still remembered, or was forgotten on request.
        ("evictions", "<i8"),
        ("dimensions", "<i8"),
        ("inner_views", "<i8"),  # How many views of that length follow each vector.
        ("vectors_seen", "<i8"),
        ("next_refit", "<i8"),  # In vectors seen.
        ("pruned_size", "<i8"),  # Of the vocabulary, after the last pruning.
        ("run", "<i8"),  # How many examples in a row had
        ("run_column", "<i8"),  # this class.
        ("unlearned", "<i8"),  # The weight of the examples that were taken out since the last replay.
        ("disputes", "<i8"),  # How often an item's last label and the scorers disagreed on a repeat of it,
        ("upheld", "<i8"),  # and how often the last label was right.
    ]
)
_NEEDS = np.dtype([("terms", "i8"), ("tiles", "i8"), ("bytes", "i8")])


class Packed(NamedTuple):
    """Flat arrays. `head` and the last three have one row."""

    head: Records
    trials: Records
    stackers: Records
    checkpoint: Records
    labels: Records
    keys: NDArray[np.uint64]
    spellings: NDArray[np.uint64]
    fields: Records
    sizes: NDArray[np.uint16]
    cells: Records
    examples: Records
    postings: Records
    data: Bytes
    points: Singles
    centre: Singles
    scale: Singles
    factor: Floats
    sums: Floats
    names: Singles
    pivots: NDArray[np.uint64]
    familiarity: Records
    scope: Records
    routing: Records


class Scratch(NamedTuple):
    """Room to score one item."""

    words: ScoreTable
    vectors: ScoreTable  # It ends up with the probability of each class, also for an item without a vector.
    probabilities: Floats  # Of each label.
    doubted: Floats  # The same, allowing that the item may fit no label.
    lifts: Singles
    nearest: Records  # NEIGHBOUR
    recalled: Records  # TERM: those of a remembered example.
    needs: Record  # The room that the row being learnt may take.


class StateParts(NamedTuple):
    rules: Record
    head: Record
    trials: Records  # TRIAL: one for the samples and one for the chosen labels.
    stackers: Records  # STACKER
    checkpoint: Records  # The stackers as they were before the samples last began to look unusual.
    labels: Records  # LABEL
    thresholds: Floats  # The least confidence at which each label is answered. The learner sets them.
    vocabulary: Vocabulary
    counts: Counts
    memory: Memory
    inverted: Index
    space: Space
    familiarity: Record
    scope: Record
    routing: Record
    scratch: Scratch


class State(StateParts):
    @cached_property
    def pinned(self) -> Self:
        """What kernels are given."""
        return pin(self)

    @cached_property
    def _twins(self) -> list[Self]:
        return []

    def twin(self, number: int) -> Self:
        """A pin of the same state with scratch space of its own, for a thread that helps to predict."""
        while len(self._twins) <= number:
            scratch = new_scratch(len(self.labels), self.rules, 0)
            self._twins.append(pin(self._replace(space=self.space.with_new_room(), scratch=scratch), like=self.pinned))
        return self._twins[number]


def new_scratch(labels: int, rules: Record, terms: int) -> Scratch:
    return Scratch(
        new_score_table(naive_bayes.FLOORS if rules["bayes"] else naive_bayes.VOTING_FLOORS, labels),
        new_score_table(vectors.FLOORS, labels),
        np.zeros(labels),
        np.zeros(labels),
        np.ones(padded(labels), np.float32),  # Ones, because kernels divide by its padding too.
        np.zeros(rules["k"], NEIGHBOUR),
        np.zeros(terms, TERM),
        record(_NEEDS),
    )


def first_stackers(rules: Record) -> Records:
    stackers = np.zeros(3, STACKER)
    first = {
        TEXT_ONLY: naive_bayes.FIRST_WEIGHTS if rules["bayes"] else naive_bayes.FIRST_VOTING_WEIGHTS,
        VECTOR_ONLY: vectors.FIRST_WEIGHTS,
        BOTH: vectors.FIRST_WEIGHTS_BESIDE_WORDS if rules["bayes"] else vectors.FIRST_VOTING_WEIGHTS_BESIDE_WORDS,
    }
    for stacker, weights in first.items():
        stackers["weights"][stacker, : len(weights)] = weights
    if rules["bayes"]:
        stackers["curvature"][BOTH, : vectors.ROWS, : vectors.ROWS] = np.diag(vectors.FIRST_CURVATURE)
    return stackers


def blank(rules: Record) -> Packed:
    """A model that has learnt nothing. The types of its arrays are those of every packed state."""

    def empty(kind: Any) -> Any:
        return np.zeros(0, kind)

    head = np.zeros(1, HEAD)
    head["run_column"] = MISSING
    return Packed(
        head=head,
        trials=np.zeros(2, TRIAL),
        stackers=first_stackers(rules),
        checkpoint=first_stackers(rules),
        labels=empty(STORED_LABEL),
        keys=empty("<u8"),
        spellings=empty("<u8"),
        fields=trust.new_table(),
        sizes=empty("<u2"),
        cells=empty(CELL),
        examples=empty(STORED_EXAMPLE),
        postings=empty(POSTING),
        data=empty("u1"),
        points=empty("<f4"),
        centre=empty("<f4"),
        scale=empty("<f4"),
        factor=empty("<f8"),
        sums=empty("<f8"),
        names=empty("<f4"),
        pivots=empty("<u8"),
        familiarity=np.zeros(1, FAMILIARITY),
        scope=np.zeros(1, SCOPE),
        routing=np.zeros(1, ROUTING),
    )


def pack(state: State) -> Packed:
    """Runs no kernel, so it is safe in a forked child."""
    size, slots, space = state.vocabulary.head["size"], present_slots(state.memory), state.space
    return Packed(
        np.array([state.head]),
        state.trials.copy(),
        state.stackers.copy(),
        state.checkpoint.copy(),
        recast(state.labels, STORED_LABEL),
        *packed_vocabulary(state.vocabulary),
        *packed_cells(state.counts, state.counts.features[:size]),
        *packed(state.memory, slots),
        space.points[slots].ravel(),
        space.centre.copy(),
        space.scale.copy(),
        space.factor.flatten(),
        space.sums.flatten(),
        space.names.flatten(),
        space.vector_index.pivots.flatten(),
        *(np.array([each]) for each in (state.familiarity, state.scope, state.routing)),
    )


def unpack(source: Packed, rules: Record) -> State:
    """The state takes over the arrays of `source`."""
    labels = recast(source.labels, LABEL)
    set_meaning(labels, labels["meaning"])
    dimensions, views = int(source.head["dimensions"][0]), 1 + int(source.head["inner_views"][0])
    axes, width = min(dimensions, vectors.MOST_AXES), views * dimensions
    factor, sums = source.factor.reshape(views, axes, axes), source.sums.reshape(len(labels), width)
    names = resized(source.names, len(labels) * dimensions).reshape(len(labels), dimensions)  # Version 0.1 had none.
    points = source.points.reshape(len(source.examples), width)
    state = State(
        rules,
        source.head[0],
        source.trials,
        source.stackers,
        source.checkpoint,
        labels,
        np.zeros(len(labels)),
        new_vocabulary(source.keys, source.spellings, source.fields),
        new_counts(source.sizes, source.cells, labels),
        memory := new_memory(source.examples, source.postings, source.data),
        new_index(0, 0, memory),
        new_space(points, source.centre, source.scale, factor, sums, names, source.pivots),
        source.familiarity[0],
        source.scope[0],
        source.routing[0],
        new_scratch(len(labels), rules, int(source.examples["postings"].max(initial=0))),
    )
    return relinked(state, (0, 0))


def relinked(state: State, needed: tuple[int, int], rows: int = 0) -> State:
    """Gives a memory without gaps its indexes, and room for more than `needed` postings and bytes."""
    old, count = state.space, int(state.memory.head["slots"])
    memory = with_spare_room(state, state.memory, needed, 4 * old.points.shape[1], rows)
    slots = len(memory.examples)
    points = old.points if len(old.points) == slots else resized(old.points[:count], slots)
    space = new_space(points, old.centre, old.scale, old.factor, old.sums, old.names, old.vector_index.pivots)
    link_all(pin(memory), points, bool(state.rules["encoded"]))
    if points.shape[1]:
        derive(space, memory, state.labels)
    index = new_index(state.vocabulary.head["size"], len(state.counts.features), memory)
    return state._replace(memory=memory, inverted=index, space=space)
