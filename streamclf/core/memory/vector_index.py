"""Finding the remembered points that are likely to be near a vector, without looking at them all.

A point's sketch has bits that say how far along each axis it lies, so near points differ in few bits. Each point is
filed in the cell of the pivot whose sketch is nearest. A search reads the cells nearest to the query, newest point
first, until it has met enough points. Gaps in the memory do not count, so its result is the same after compacting.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import (
    MISSING,
    Ints,
    Records,
    Singles,
    count_ones,
    entry,
    inlined,
    kernel,
    pin,
    signed,
    unsigned,
)

Sketches = NDArray[np.uint64]

_CELLS = 256
_LEAST_BITS = 256  # A short vector gets several for each axis.
_CANDIDATES_AN_AXIS, _LEAST_CANDIDATES, _MOST_CANDIDATES = 8, 1024, 4096  # Points whose sketches a search compares.
_ROUNDS = 2
_READ = 1 << 30  # The distance of a cell that the search has been through.


class VectorIndex(NamedTuple):
    pivots: Sketches  # By cell. Only these are saved.
    newest: Ints  # By cell: a slot, or MISSING.
    sketches: Sketches  # By slot.
    cells: Ints  # By slot.
    older: Ints  # By slot: the one before it in its cell, or MISSING.
    # Room for one search:
    query: Sketches
    distances: Ints  # By cell.
    candidates: Ints
    differences: Ints  # By candidate.
    tally: Ints  # How many candidates differ in each number of bits.


def _words(dimensions: int) -> int:
    return -(-max(dimensions, _LEAST_BITS) // 64)


def pivot_words(dimensions: int) -> int:
    return _CELLS * _words(dimensions) if dimensions else 0


def new_vector_index(pivots: Sketches, dimensions: int, slots: int) -> VectorIndex:
    """An empty index. With no `pivots`, all points share one cell until `fit_pivots`."""
    words = _words(dimensions)
    candidates = min(max(_CANDIDATES_AN_AXIS * dimensions, _LEAST_CANDIDATES), _MOST_CANDIDATES)
    cells, slots, candidates = (_CELLS, slots, candidates) if dimensions else (0, 0, 0)

    def ints(length: int) -> Ints:
        return np.zeros(length, np.int32)

    return VectorIndex(
        pivots.reshape(cells, words) if pivots.size else np.zeros((cells, words), np.uint64),
        ints(cells) + MISSING,
        np.zeros((slots, words), np.uint64),
        ints(slots),
        ints(slots),
        np.zeros(words, np.uint64),
        ints(cells),
        ints(candidates),
        ints(candidates),
        ints(64 * words + 1),
    )


def with_new_room(index: VectorIndex) -> VectorIndex:
    """The same index, for another thread to search."""
    room = index._fields[index._fields.index("query") :]
    return index._replace(**{name: getattr(index, name).copy() for name in room})


def fit_pivots(index: VectorIndex, sample: Singles, centre: Singles, scale: Singles) -> None:
    """Clusters the sample's sketches by k-means, with the majority for the mean. The points must be filed anew."""
    trial, slots = new_vector_index(index.pivots, len(centre), len(sample)), np.arange(len(sample), dtype=np.int32)
    file_all(pin(trial), sample, slots, centre, scale)
    index.pivots[:] = trial.sketches[np.arange(_CELLS) * len(sample) // _CELLS]
    bits = np.unpackbits(trial.sketches.view(np.uint8), axis=1)
    for _ in range(_ROUNDS if len(sample) > _CELLS else 0):
        file_all(pin(trial), sample, slots, centre, scale)
        order = np.argsort(trial.cells, kind="stable")
        cells, starts, sizes = np.unique(trial.cells[order], return_index=True, return_counts=True)
        ones = np.add.reduceat(bits[order], starts, dtype=np.int32)
        index.pivots[cells] = np.packbits(2 * ones > sizes[:, None], axis=1).view(np.uint64)


@kernel
def _sketch(point: Singles, centre: Singles, scale: Singles, sketch: Sketches) -> None:
    """Each axis has marks at even steps, out to at most two standard deviations, and a bit for each that it passes."""
    marks = max(_LEAST_BITS // len(centre), 1)
    for word in range(len(sketch)):
        sketch[word] = 0
    for mark in range(marks):
        place, first = np.float32((mark - (marks - 1) / 2) * 4 / (marks + 2)), mark * len(centre)
        for axis in range(len(centre)):
            passed, bit = (point[axis] - centre[axis]) * scale[axis] > place, unsigned(first + axis)
            sketch[bit >> unsigned(6)] |= unsigned(passed) << (bit & unsigned(63))


@inlined
def _difference(sketches: Sketches, row: int, sketch: Sketches) -> int:
    bits = 0
    for word in range(_LEAST_BITS // 64):  # A loop of a fixed length is unrolled.
        bits += count_ones(sketches[unsigned(row), word] ^ sketch[word])
    for word in range(_LEAST_BITS // 64, len(sketch)):
        bits += count_ones(sketches[unsigned(row), unsigned(word)] ^ sketch[unsigned(word)])
    return bits


@kernel
def _measure_cells(index: VectorIndex, sketch: Sketches) -> None:
    for cell in range(_CELLS):
        index.distances[cell] = _difference(index.pivots, cell, sketch) * _CELLS + cell


@inlined
def _nearest_cell(index: VectorIndex) -> int:
    least = np.int32(_READ)
    for cell in range(_CELLS):
        least = min(least, index.distances[cell])
    return signed(least) % _CELLS


@kernel
def file_point(index: VectorIndex, slot: int, point: Singles, centre: Singles, scale: Singles) -> None:
    _sketch(point, centre, scale, index.sketches[slot])
    _measure_cells(index, index.sketches[slot])
    index.cells[slot] = cell = _nearest_cell(index)
    index.older[slot], index.newest[cell] = index.newest[cell], slot


@entry
def file_all(index: VectorIndex, points: Singles, slots: Ints, centre: Singles, scale: Singles) -> None:
    for cell in range(_CELLS):
        index.newest[cell] = MISSING
    for slot in slots:
        file_point(index, signed(slot), points[slot], centre, scale)


@inlined
def is_searchable(example: Records) -> bool:
    return bool((example.present > 0) & (example.has_vector > 0) & (example.teaches != MISSING))


@kernel
def shortlist(
    index: VectorIndex,
    examples: Records,
    vector: Singles,
    centre: Singles,
    scale: Singles,
    most: int,
) -> int:
    """Puts the `most` slots whose sketches differ least first in `index.candidates`, and returns how many there are."""
    candidates, differences, tally, met = index.candidates, index.differences, index.tally, signed(0)
    _sketch(vector, centre, scale, index.query)
    _measure_cells(index, index.query)
    for _ in range(_CELLS):
        cell = _nearest_cell(index)
        index.distances[cell], slot = _READ, signed(index.newest[cell])
        while met < len(candidates) and slot != MISSING:
            candidates[unsigned(met)] = slot
            met += is_searchable(examples[unsigned(slot)])
            slot = signed(index.older[unsigned(slot)])
        if met == len(candidates):
            break
    for bits in range(len(tally)):
        tally[bits] = 0
    for at in range(met):
        differences[at] = bits = _difference(index.sketches, candidates[at], index.query)
        tally[unsigned(bits)] += 1
    limit = listed = signed(0)
    while limit < len(tally) - 1 and tally[limit] < most:
        most -= tally[limit]
        limit += 1
    for at in range(met):
        is_last = (differences[at] == limit) & (most > 0)
        candidates[unsigned(listed)] = candidates[at]
        listed += (differences[at] < limit) | is_last
        most -= is_last
    return listed
