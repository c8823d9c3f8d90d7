"""What has been learnt about each feature: one cell for each label that it concerns.

A feature's cells lie side by side, sorted by label, in a block whose length is a power of two. A full block moves
to the end of the array. Where a block lies shows in no result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import Record, Records, entry, inlined, kernel, record, spans, with_room

CELL = np.dtype([("label", "<u2"), ("count", "<u4"), ("weight", "<f4")])  # Naive Bayes' count, the linear weight.
FEATURE = np.dtype(
    [
        ("squares", "i8"),  # Of its counts.
        ("total", "i8"),
        ("start", "u4"),
        ("size", "u4"),
        ("remembered", "u4"),  # How many examples in memory have it,
        ("newest", "i4"),  # and the posting of the last.
    ]
)
_HEAD = np.dtype([("end", "i8"), ("cells", "i8"), ("known", "i8")])


class Counts(NamedTuple):
    """`head.cells` of the first `head.end` cells are in use, and `head.known` features have been counted."""

    head: Record
    features: Records
    cells: Records


def new_counts(sizes: NDArray[np.uint16], cells: Records, labels: Records) -> Counts:
    """Lays out packed cells, `sizes` of them a feature, and adds them to the labels' mass."""
    counts = Counts(record(_HEAD), np.zeros(len(sizes), FEATURE), np.zeros(2 * len(cells), CELL))
    _lay_out(counts, sizes, cells, labels)
    return counts


def packed_cells(counts: Counts, features: Records) -> Records:
    return counts.cells.take(spans(features["start"], features["size"]))


def reserve(counts: Counts, size: int, features: int, cells: int) -> Counts:
    return counts._replace(
        features=with_room(counts.features, size, features), cells=with_room(counts.cells, counts.head["end"], cells)
    )


@entry
def _lay_out(counts: Counts, sizes: NDArray[np.uint16], cells: Records, labels: Records) -> None:
    head = counts.head
    for number in range(len(sizes)):
        feature = counts.features[number]
        feature.start, feature.size = head.end, sizes[number]
        for at in range(sizes[number]):
            cell = cells[head.cells + at]
            counts.cells[head.end + at] = cell
            feature.total += cell.count
            feature.squares += np.int64(cell.count) ** 2
            labels[cell.label].mass += cell.count
        block = min(np.int64(sizes[number]), 1)
        while block < sizes[number]:
            block *= 2
        head.end += block
        head.cells += sizes[number]
        head.known += feature.total > 0


@inlined
def _position(cells: Records, feature: Record, label: int) -> int:
    """Where the label's cell is, or would go."""
    at, left = np.int64(feature.start), min(np.int64(feature.size), label + 1)
    while left > 1:
        half = left >> 1
        at += half if cells[np.uint64(at + half - 1)].label < label else 0
        left -= half
    return int(at + (left > 0 and cells[np.uint64(at)].label < label))


@kernel
def _insert(head: Record, cells: Records, feature: Record, at: int, label: int) -> int:
    start, size = np.int64(feature.start), np.int64(feature.size)
    shift = 0
    if size & (size - 1) == 0:
        shift = head.end - start
        feature.start = head.end
        head.end += max(2 * size, 1)
        for before in range(start, at):
            cells[before + shift] = cells[before]
    for after in range(start + size - 1, at - 1, -1):
        cells[after + shift + 1] = cells[after]
    cell = cells[at + shift]
    cell.label, cell.count, cell.weight = label, 0, 0.0
    feature.size += 1
    head.cells += 1
    return at + shift


@inlined
def adjust(counts: Counts, feature: Record, label: int, amount: int, weight: float, may_add: bool) -> None:
    """Adds to one cell's count, which stops at zero, and to its weight."""
    cells = counts.cells
    at = _position(cells, feature, label)
    if at == feature.start + feature.size or cells[np.uint64(at)].label != label:
        if not may_add:
            return
        at = _insert(counts.head, cells, feature, at, label)
    cell = cells[np.uint64(at)]
    cell.weight += weight
    if amount:
        before = np.int64(cell.count)
        after = max(before + amount, 0)
        counts.head.known += (feature.total + after - before > 0) - (feature.total > 0)
        cell.count = after
        feature.total += after - before
        feature.squares += after * after - before * before
