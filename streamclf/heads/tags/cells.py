"""What has been learnt about each feature: for each label that it came with, a count and a linear weight.

A feature keeps at most `WIDEST` labels, its most frequent ones, so the cost of a text does not grow with the labels
that exist. A word that comes with more says little about any of them. The rule is that of Misra and Gries: a label
that finds no room takes a count from the weakest, and its place once that has none.

A feature's cells lie in a block whose length is a power of two. A full block moves to the end of the array. Where it
lies shows in no result.
"""

from typing import NamedTuple

import numpy as np

from streamclf.core.compiled import (
    MISSING,
    Flags,
    Ints,
    Record,
    Records,
    inlined,
    macro,
    recast,
    record,
    resized,
    signed,
    spans,
    unsigned,
    with_room,
)

WIDEST = 32
_MOST = (1 << 28) - 1  # A count stops here, so that the squares of a feature's counts fit their sum.
_NO_CELL, _SIZE_BITS = (1 << 63) - 1, (1 << 31) - 1

CELL = np.dtype([("label", "<i4"), ("count", "<i4"), ("weight", "<f4")])
STORED_FEATURE = np.dtype([("total", "<i4"), ("size", "<u2")])  # How many texts had it, and its cells.
FEATURE = np.dtype([("squares", "i8"), ("start", "i8"), *STORED_FEATURE.descr, ("room", "u2")], align=True)
_HEADER = np.dtype([("end", "i8"), ("used", "i8"), ("known", "i8")])


class Cells(NamedTuple):
    """`header.used` of the first `header.end` rows are in use, and `header.known` features came with some text."""

    header: Record
    features: Records  # FEATURE
    rows: Records  # CELL


class PackedCells(NamedTuple):
    """Each feature's cells, end to end."""

    features: Records  # STORED_FEATURE
    rows: Records  # CELL


def blank_cells(features: int) -> PackedCells:
    return PackedCells(np.zeros(features, STORED_FEATURE), np.zeros(0, CELL))


def new_cells(source: PackedCells) -> Cells:
    """It takes over the rows of `source`."""
    header, features, sizes = record(_HEADER), recast(source.features, FEATURE), source.features["size"]
    header["end"] = header["used"] = len(source.rows)
    header["known"] = np.count_nonzero(features["total"])
    ends = np.cumsum(sizes, dtype=np.int64)
    features["start"], features["room"] = ends - sizes, sizes
    squares = np.r_[0, np.cumsum(source.rows["count"].astype(np.int64) ** 2)]
    features["squares"] = squares[ends] - squares[features["start"]]
    return Cells(header, features, source.rows)


def packed_cells(cells: Cells, size: int) -> PackedCells:
    features = cells.features[:size]
    return PackedCells(recast(features, STORED_FEATURE), cells.rows.take(spans(features["start"], features["size"])))


def padded_cells(source: PackedCells, size: int) -> PackedCells:
    """With blank features up to `size`."""
    return source._replace(features=resized(source.features, size))


def kept_features(source: PackedCells, keep: Flags) -> PackedCells:
    keep = keep[: len(source.features)]
    return PackedCells(source.features[keep], source.rows[np.repeat(keep, source.features["size"])])


def moved_labels(source: PackedCells, target: Ints) -> PackedCells:
    """Each label's cells are added to those of `target[label]`, or dropped if that is MISSING."""
    features, labels = source.features.copy(), target[source.rows["label"]]
    owners, kept = np.repeat(np.arange(len(features)), features["size"]), labels != MISSING
    pairs, which = np.unique((owners * len(target) + labels)[kept], return_inverse=True)
    rows = np.zeros(len(pairs), CELL)
    owners, rows["label"] = np.divmod(pairs, len(target))
    rows["weight"] = np.bincount(which, source.rows["weight"][kept])
    # A text that had two of the merged labels is still one text.
    rows["count"] = np.minimum(np.bincount(which, source.rows["count"][kept]), np.maximum(features["total"][owners], 1))
    features["size"] = np.bincount(owners, minlength=len(features))
    return PackedCells(features, rows)


def reserve(cells: Cells, size: int, features: int, rows: int) -> Cells:
    """The cells of `size` features, with room for that many more features and rows."""
    return Cells(
        cells.header, with_room(cells.features, size, features), with_room(cells.rows, cells.header["end"], rows)
    )


@inlined
def rows_needed(cells: Cells, features: int, labels: int) -> int:
    """The most that giving each of so many features so many labels can take, if all their blocks have to move."""
    return int(min(3 * WIDEST * features, 4 * (cells.header.used + features * labels)))


@macro
def cells_of(cells: Cells, feature: Record) -> Records:
    return cells.rows[feature.start : feature.start + feature.size]


@inlined
def find_cell(cells: Cells, feature: Record, label: int) -> int:
    for place in range(feature.start, feature.start + feature.size):
        if cells.rows[unsigned(place)].label == label:
            return place
    return MISSING


@inlined
def count_text(cells: Cells, feature: Record, sign: int) -> None:
    before = signed(feature.total)
    feature.total = min(max(before + sign, 0), _MOST)
    cells.header.known += signed(feature.total > 0) - (before > 0)


@inlined
def add_label(cells: Cells, feature: Record, label: int, step: float) -> None:
    """Counts the label once more, and moves its weight."""
    place = find_cell(cells, feature, label)
    if place == MISSING:
        if feature.size == WIDEST:
            _lower(cells, feature, _weakest(cells, feature))
        if feature.size == WIDEST:
            return
        place = _append(cells, feature, label)
    cell = cells.rows[unsigned(place)]
    cell.weight += np.float32(step)
    if cell.count < _MOST:
        feature.squares += 2 * signed(cell.count) + 1
        cell.count += 1


@inlined
def remove_label(cells: Cells, feature: Record, label: int, step: float) -> None:
    """Takes back `add_label`."""
    place = find_cell(cells, feature, label)
    if place != MISSING:
        cells.rows[unsigned(place)].weight -= np.float32(step)
        _lower(cells, feature, place)


@inlined
def _weakest(cells: Cells, feature: Record) -> int:
    """By count, and then by weight. Both are in one number with the place, whose least is found without a branch."""
    least = _NO_CELL
    for at in range(WIDEST):
        cell = cells.rows[unsigned(feature.start + at)]
        bits = signed(np.float32(cell.weight).view(np.int32))
        order = (bits ^ (bits >> 31 & _SIZE_BITS)) >> 2  # Of a float's bits, only a negative one's run backwards.
        least = min(least, ((signed(cell.count) << 30) + order) * WIDEST + at)
    return signed(feature.start) + (least & (WIDEST - 1))


@inlined
def _lower(cells: Cells, feature: Record, place: int) -> None:
    """Takes one from a cell's count. With the last, the cell goes."""
    cell = cells.rows[unsigned(place)]
    cell.count -= 1
    feature.squares -= 2 * signed(cell.count) + 1
    if cell.count == 0:
        feature.size -= 1
        cells.header.used -= 1
        cells.rows[unsigned(place)] = cells.rows[unsigned(feature.start + feature.size)]


@inlined
def _append(cells: Cells, feature: Record, label: int) -> int:
    header, size = cells.header, signed(feature.size)
    if size == feature.room:
        for at in range(size):
            cells.rows[unsigned(header.end + at)] = cells.rows[unsigned(feature.start + at)]
        feature.start, feature.room = header.end, min(max(2 * size, 1), WIDEST)
        header.end += feature.room
    cell = cells.rows[unsigned(feature.start + size)]
    cell.label, cell.count, cell.weight = label, 0, 0.0
    feature.size += 1
    header.used += 1
    return int(feature.start + size)
