"""Everything that kernels read and change, and its packed form.

The packed form holds only what cannot be derived, with no gaps and no hash tables. It is what gets saved.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import MISSING, Bytes, Floats, Record, Records, Singles, padded, pin, recast, record, resized
from streamclf.drift.monitor import WATCH
from streamclf.memory.examples import POSTING, STORED_EXAMPLE, Memory, link_all, new_memory, packed, present_slots
from streamclf.memory.inverted_index import Index, new_index
from streamclf.memory.knn import NEIGHBOUR
from streamclf.memory.labels import LABEL, STORED_LABEL
from streamclf.scorers import naive_bayes, vectors
from streamclf.scorers.counts import CELL, Counts, new_counts, packed_cells
from streamclf.scorers.stacker import STACKER, ScoreTable, new_score_table
from streamclf.scorers.vectors import Space, derive, new_space
from streamclf.text.features import TERM, Reader, new_reader
from streamclf.text.vocabulary import Vocabulary, new_vocabulary

TEXT_ONLY, VECTOR_ONLY, BOTH = range(3)  # Each has its own stacker.

_FIRST_SLOTS = 256

HEAD = np.dtype(
    [
        ("serial", "<i8"),  # Of the next example.
        ("evicted", "<i8"),  # Every example from this serial on is still remembered, or was forgotten on request.
        ("dimensions", "<i8"),
        ("vectors_seen", "<i8"),
        ("next_refit", "<i8"),
    ]
)
_NEEDS = np.dtype([("terms", "i8"), ("tiles", "i8"), ("bytes", "i8")])


class Packed(NamedTuple):
    """Flat arrays. `head` and `watch` have one row."""

    head: Records
    watch: Records
    stackers: Records
    labels: Records
    keys: NDArray[np.uint64]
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


PACKED_TYPES: list[np.dtype[Any]] = [
    np.dtype(kind)
    for kind in (
        *(HEAD, WATCH, STACKER, STORED_LABEL, "<u8", "<u2", CELL, STORED_EXAMPLE, POSTING),
        *("u1", "<f4", "<f4", "<f4", "<f8", "<f8"),
    )
]


class Scratch(NamedTuple):
    """Scratch space for scoring one item."""

    words: ScoreTable
    vectors: ScoreTable
    lifts: Singles
    nearest: Records
    recalled: Records  # The terms of a remembered example.
    needs: Record  # The room that the row being learnt may take.


class Parts(NamedTuple):
    rules: Record
    head: Record
    watch: Record
    stackers: Records
    labels: Records
    vocabulary: Vocabulary
    counts: Counts
    memory: Memory
    inverted: Index
    space: Space
    reader: Reader
    scratch: Scratch


class State(Parts):
    spent = False  # Its arrays were rearranged for the state that replaces it.

    @cached_property
    def pinned(self) -> Self:
        """What kernels are given."""
        return pin(self)


def new_scratch(labels: int, rules: Record, terms: int) -> Scratch:
    return Scratch(
        new_score_table(naive_bayes.FLOORS if rules["bayes"] else naive_bayes.VOTING_FLOORS, labels),
        new_score_table(vectors.FLOORS, labels),
        np.ones(padded(labels), np.float32),  # Its padding is divided by.
        np.zeros(rules["k"], NEIGHBOUR),
        np.zeros(terms, TERM),
        record(_NEEDS),
    )


def new_state(rules: Record) -> State:
    blank = Packed(*(np.zeros(0, kind) for kind in PACKED_TYPES))
    blank = blank._replace(head=np.zeros(1, HEAD), watch=np.zeros(1, WATCH), stackers=np.zeros(3, STACKER))
    blank.watch["run_label"] = blank.watch["alarm"] = MISSING
    first = {
        TEXT_ONLY: naive_bayes.FIRST_WEIGHTS if rules["bayes"] else naive_bayes.FIRST_VOTING_WEIGHTS,
        VECTOR_ONLY: vectors.FIRST_WEIGHTS,
        BOTH: vectors.FIRST_WEIGHTS_BESIDE_WORDS if rules["bayes"] else vectors.FIRST_VOTING_WEIGHTS_BESIDE_WORDS,
    }
    for stacker, weights in first.items():
        blank.stackers["weights"][stacker, : len(weights)] = weights
    if rules["bayes"]:
        blank.stackers["curvature"][BOTH, : vectors.ROWS, : vectors.ROWS] = np.diag(vectors.FIRST_CURVATURE)
    return unpack(blank, rules)


def pack(state: State) -> Packed:
    """Runs no kernel, so it is safe in a forked child."""
    size, slots, space = state.vocabulary.head["size"], present_slots(state.memory), state.space
    return Packed(
        np.array([state.head]),
        np.array([state.watch]),
        state.stackers.copy(),
        recast(state.labels, STORED_LABEL),
        state.vocabulary.keys[:size].copy(),
        *packed_cells(state.counts, state.counts.features[:size]),
        *packed(state.memory, slots),
        space.points[slots].ravel(),
        space.centre.copy(),
        space.scale.copy(),
        space.factor.flatten(),
        space.sums.flatten(),
    )


def unpack(source: Packed, rules: Record) -> State:
    """The state takes over the arrays of `source`."""
    labels = recast(source.labels, LABEL)
    dimensions = int(source.head["dimensions"][0])
    axes = min(dimensions, vectors.MOST_AXES)
    factor, sums = source.factor.reshape(axes, axes), source.sums.reshape(len(labels), dimensions)
    state = State(
        rules,
        source.head[0],
        source.watch[0],
        source.stackers,
        labels,
        new_vocabulary(source.keys, len(source.keys) // 2),
        new_counts(source.sizes, source.cells, labels),
        empty := new_memory(source.examples[:0], source.postings[:0], source.data[:0], 0, (0, 0)),
        new_index(0, 0, empty),
        new_space(np.zeros((0, dimensions), np.float32), source.centre, source.scale, factor, sums),
        new_reader(1000),
        new_scratch(len(labels), rules, 0),
    )
    points = source.points.reshape(len(source.examples), dimensions)
    return with_memory(state, source.examples, source.postings, source.data, points, (0, 0))


def copied(state: State) -> State:
    return unpack(pack(state), state.rules)


def with_memory(
    state: State, examples: Records, postings: Records, data: Bytes, points: Singles, needed: tuple[int, int]
) -> State:
    """The state with these packed examples as its memory, and room for more than `needed` postings and bytes."""
    # Room to spare makes compacting rare. A memory that is still filling gets what it is likely to need.
    count = len(examples)
    filling = count >= _FIRST_SLOTS and not state.head["evicted"]
    spare = np.clip(state.rules["capacity"] / count, 0.5, 64) if filling else 0.5
    spare = min(spare, max(0.5, state.rules["memory_bytes"] / (points.nbytes + postings.nbytes + data.nbytes + 1)))
    slots = count + int(spare * count) + _FIRST_SLOTS
    room = int(spare * len(postings)) + 2 * needed[0] + 32768, int(spare * len(data)) + 2 * needed[1] + 65536
    memory = new_memory(examples, postings, data, slots, room)
    memory.head["salt"], memory.head["vector_bytes"] = state.vocabulary.head["salt"], 4 * points.shape[1]
    state.labels["remembered"] = 0
    link_all(pin(memory), state.labels)
    old = state.space
    space = new_space(resized(points, slots), old.centre, old.scale, old.factor, old.sums)
    if points.shape[1]:
        derive(pin(space), count, state.labels)
    index = new_index(state.vocabulary.head["size"], len(state.counts.features), memory)
    return state._replace(memory=memory, inverted=index, space=space)
