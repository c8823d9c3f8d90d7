"""What has been learnt about each feature: one cell for each label that it has come with.

A feature's cells lie side by side in a block whose length is a power of two. A full block moves
to the end of the array. Where a block lies shows in no result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import (
    Flags,
    Ints,
    Record,
    Records,
    choose,
    entry,
    inlined,
    pin,
    record,
    signed,
    spans,
    unsigned,
    with_room,
)
from streamclf.models.labels import NONE

FEW = 4  # Cells. The array always has this many to spare.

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
    """From packed cells, `sizes` of them a feature."""
    counts = Counts(record(_HEAD), np.zeros(2 * len(sizes) + 1, FEATURE), cells)
    counts.head["cells"], counts.features["size"][: len(sizes)] = len(cells), sizes
    counts.features["start"][: len(sizes)] = np.cumsum(sizes, dtype=np.uint32) - sizes
    return sifted(counts, np.ones(len(sizes), np.bool_), np.arange(len(labels), dtype=np.int32), labels)


def sifted(counts: Counts, keep: Flags, meaning: Ints, labels: Records) -> Counts:
    """Only the features to `keep`, renumbered, with each label's cells given to its `meaning` or dropped.

    It uses up `counts`, and sets the labels' mass.
    """
    result = counts._replace(cells=np.zeros(3 * counts.head["cells"] + FEW, CELL))
    counts.head["end"] = counts.head["cells"] = counts.head["known"] = labels["mass"] = 0
    _sift(pin(result), counts.cells, keep, meaning, np.full(len(labels), NONE, np.int64), labels)
    return result


def packed_cells(counts: Counts, features: Records) -> Records:
    return counts.cells.take(spans(features["start"], features["size"]))


def reserve(counts: Counts, size: int, features: int, cells: int) -> Counts:
    return counts._replace(
        features=with_room(counts.features, size, features), cells=with_room(counts.cells, counts.head["end"], cells)
    )


@entry
def _sift(counts: Counts, old: Records, keep: Flags, meaning: Ints, places: NDArray[np.int64], labels: Records) -> None:
    head, kept = counts.head, 0
    for number in range(len(keep)):
        feature = counts.features[number]
        cells = old[feature.start : feature.start + feature.size]
        feature.squares = feature.total = feature.start = feature.size = 0
        if not keep[number]:
            continue
        feature, kept = counts.features[kept], kept + 1
        feature.start = head.end
        for cell in cells:
            label = meaning[cell.label]
            if label == NONE:
                continue
            if places[label] < feature.start:
                places[label] = feature.start + feature.size
                feature.size += 1
            merged = counts.cells[places[label]]
            merged.label, merged.weight = label, merged.weight + cell.weight
            add_count(counts, feature, merged, signed(cell.count))
            labels[label].mass += cell.count
        block = min(signed(feature.size), 1)
        while block < feature.size:
            block *= 2
        head.end += block
        head.cells += feature.size


@inlined
def find_cell(counts: Counts, feature: Record, label: int) -> int:
    # Most features have a few cells. Those are all read, which is cheaper than guessing where a loop ends.
    start, size, found = signed(feature.start), signed(feature.size), signed(NONE)
    for at in range(FEW):
        found = choose((at < size) & (counts.cells[unsigned(start + at)].label == label), start + at, found)
    if size > FEW and found == NONE:
        for place in range(start + FEW, start + size):
            if counts.cells[unsigned(place)].label == label:
                return place
    return found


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
