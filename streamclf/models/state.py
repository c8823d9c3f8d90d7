"""Everything that kernels read and change, and its packed form.

The packed form holds only what cannot be derived, with no gaps and no hash tables. Saving, copying, compacting,
pruning and relabelling all pack, change plain arrays, and unpack.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import Bytes, Floats, Record, Records, Singles, recast, record, resized
from streamclf.models import vectors, words
from streamclf.models.counts import CELL, Counts, new_counts, packed_cells
from streamclf.models.labels import LABEL, NONE, STORED_LABEL
from streamclf.models.memory import STORED_EXAMPLE, STORED_POSTING, Memory, index, new_memory, packed, present_slots
from streamclf.models.neighbours import NEIGHBOUR
from streamclf.models.stacker import STACKER, Sheet, new_sheet
from streamclf.models.vectors import Space, derive, new_space
from streamclf.models.watch import WATCH
from streamclf.text.features import TERM, Reader, new_reader
from streamclf.text.vocabulary import Vocabulary, new_vocabulary

TEXT_ONLY, VECTOR_ONLY, BOTH = range(3)  # Each has its own stacker.

HEAD = np.dtype(
    [
        ("serial", "<i8"),  # Of the next example.
        ("evicted", "<i8"),  # Every example from this serial on is still remembered, or was forgotten on request.
        ("dimensions", "<i8"),
        ("vectors_seen", "<i8"),
        ("next_refit", "<i8"),
    ]
)
_NEEDS = np.dtype([("terms", "i8"), ("cells", "i8"), ("bytes", "i8")])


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


PACKED_TYPES = [
    np.dtype(kind)
    for kind in (
        *(HEAD, WATCH, STACKER, STORED_LABEL, "<u8", "<u2", CELL, STORED_EXAMPLE, STORED_POSTING),
        *("u1", "<f4", "<f4", "<f4", "<f8", "<f8"),
    )
]


class Desk(NamedTuple):
    """Scratch space for scoring one item."""

    words: Sheet
    vectors: Sheet
    lifts: Floats
    nearest: Records
    recalled: Records  # The terms of a remembered example.
    needs: Record  # The room that the row being learnt may take.


class State(NamedTuple):
    rules: Record
    head: Record
    watch: Record
    stackers: Records
    labels: Records
    vocabulary: Vocabulary
    counts: Counts
    memory: Memory
    space: Space
    reader: Reader
    desk: Desk


def new_desk(labels: int, k: int, terms: int) -> Desk:
    sheets = new_sheet(words.ROWS, labels), new_sheet(vectors.ROWS, labels)
    return Desk(*sheets, np.zeros(labels), np.zeros(k, NEIGHBOUR), np.zeros(terms, TERM), record(_NEEDS))


W0 = [[0.7, 0.4, 0.4, 0.5, 0, 0, 0, 1, 0.7, 0.5, 1, 0], [0, 0.5, 0.3, 2, 1, 0.3], [0.7, 0.5, 0.3, 0.5, 0.5, 0]]


def new_state(rules: Record) -> State:
    blank = Packed(*(np.zeros(0, kind) for kind in PACKED_TYPES))
    blank = blank._replace(head=np.zeros(1, HEAD), watch=np.zeros(1, WATCH), stackers=np.zeros(3, STACKER))
    blank.watch["run_label"] = blank.watch["alarm"] = NONE
    for stacker, weights in zip(blank.stackers, W0, strict=True):
        stacker["weights"][: len(weights)] = weights
    if not rules["bayes"]:
        blank.stackers["weights"][0, words.VOTE] = 4
    return unpack(blank, rules)


def pack(state: State) -> Packed:
    """Runs no kernel, so it is safe in a forked child."""
    size, slots, space = state.vocabulary.head["size"], present_slots(state.memory), state.space
    features = state.counts.features[:size]
    return Packed(
        np.array([state.head]),
        np.array([state.watch]),
        state.stackers.copy(),
        recast(state.labels, STORED_LABEL),
        state.vocabulary.keys[:size].copy(),
        features["size"].astype(np.uint16),
        packed_cells(state.counts, features),
        *packed(state.memory, slots),
        space.points[slots].ravel(),
        *(array.flatten() for array in (space.centre, space.scale, space.factor, space.sums)),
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
        new_memory(source.examples[:0], source.postings[:0], source.data[:0], 0, (0, 0)),
        new_space(np.zeros((0, dimensions), np.float32), source.centre, source.scale, factor, sums),
        new_reader(1000),
        new_desk(len(labels), rules["k"], 0),
    )
    points = source.points.reshape(len(source.examples), dimensions)
    return with_memory(state, source.examples, source.postings, source.data, points, (0, 0))


def with_memory(
    state: State, examples: Records, postings: Records, data: Bytes, points: Singles, needed: tuple[int, int]
) -> State:
    """The state with these packed examples as its memory, and room for more than `needed` postings and bytes."""
    # Room to spare is what makes compacting rare. A memory that is still filling gets more of it.
    spare = 0.5 if state.head["evicted"] else 3
    slots = len(examples) + int(spare * len(examples)) + 256
    room = int(spare * len(postings)) + 2 * needed[0] + 16384, int(spare * len(data)) + 2 * needed[1] + 32768
    memory = new_memory(examples, postings, data, slots, room)
    memory.head["salt"], memory.head["vector_bytes"] = state.vocabulary.head["salt"], 4 * points.shape[1]
    state.counts.features["remembered"][: state.vocabulary.head["size"]] = 0
    state.labels["remembered"] = 0
    index(memory, state.counts.features, state.labels)
    old = state.space
    space = new_space(resized(points, slots), old.centre, old.scale, old.factor, old.sums)
    derive(space, len(examples), state.labels)
    return state._replace(memory=memory, space=space)
