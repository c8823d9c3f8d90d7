"""What has been learnt about each feature: one cell for each label that it has come with.

A feature's cells lie side by side in a block whose length is a power of two. A full block moves
to the end of the array. Where a block lies shows in no result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import Record, Records, entry, inlined, pin, record, signed, spans, unsigned, with_room
from streamclf.models.labels import NONE

CELL = np.dtype([("label", "<u2"), ("count", "<u4"), ("weight", "<f4")])  # Naive Bayes' count, the linear weight.
FEATURE = np.dtype(
    [
        ("squares", "i8"),  # Of its counts.
        ("total", "i8"),
        ("start", "u4"),
        ("size", "u4"),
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
    counts = Counts(record(_HEAD), np.zeros(2 * len(sizes) + 1, FEATURE), np.zeros(3 * len(cells) + 1, CELL))
    _lay_out(pin(counts), sizes, cells, labels)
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
            feature.squares += signed(cell.count) ** 2
            labels[cell.label].mass += cell.count
        block = min(signed(sizes[number]), 1)
        while block < sizes[number]:
            block *= 2
        head.end += block
        head.cells += sizes[number]
        head.known += feature.total > 0


@inlined
def find_cell(counts: Counts, feature: Record, label: int) -> int:
    for place in range(feature.start, feature.start + feature.size):
        if counts.cells[place].label == label:
            return signed(place)
    return NONE


@inlined
def add_cell(counts: Counts, feature: Record, label: int) -> int:
    head, cells, start, size = counts.head, counts.cells, signed(feature.start), signed(feature.size)
    if size & (size - 1) == 0:
        for at in range(size):
            cells[unsigned(head.end + at)] = cells[unsigned(start + at)]
        feature.start = start = head.end
        head.end += max(2 * size, 1)
    cell = cells[unsigned(start + size)]
    cell.label, cell.count, cell.weight = label, 0, 0.0
    feature.size += 1
    head.cells += 1
    return int(start + size)


@inlined
def add_count(counts: Counts, feature: Record, cell: Record, amount: int) -> None:
    before = signed(cell.count)
    cell.count = after = max(before + amount, 0)
    counts.head.known += (feature.total + after - before > 0) - (feature.total > 0)
    feature.total += after - before
    feature.squares += after * after - before * before
