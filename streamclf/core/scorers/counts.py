"""What has been learnt about each feature: for each label, Naive Bayes' count and the linear weight.

Labels go in groups of four, and a feature has a tile for each group that it has come with. Its tiles lie in order, in
a block whose length is a power of two. A full block moves to the end of the array. Where it lies shows in no result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import (
    APPEND_AHEAD,
    LANES,
    MISSING,
    Flags,
    Ints,
    Key,
    Record,
    Records,
    copy_record,
    count_ones,
    entry,
    extended,
    inlined,
    padded,
    pin,
    prefetch,
    record,
    signed,
    spans,
    trailing_zeros,
    unsigned,
    with_room,
)

_MOST = (1 << 31) - 1  # A count stops here.
_MAPPED = 63  # Groups.
_AT_A_TIME = 1 << 14  # Features. Packing needs several times their size in passing.

CELL = np.dtype([("label", "<u2"), ("count", "<i4"), ("weight", "<f4")])  # One label of a tile, as it is saved.
TILE = np.dtype([("counts", "i4", (LANES,)), ("weights", "f4", (LANES,)), ("group", "u4")])
FEATURE = np.dtype(
    [
        ("squares", "i8"),  # Of its counts.
        ("total", "i8"),
        ("groups", "u8"),  # A bit for each of the first groups: whether it has a tile.
        ("start", "u4"),
        ("size", "u4"),
    ]
)
_HEADER = np.dtype([("end", "i8"), ("used", "i8"), ("known", "i8")])


class Counts(NamedTuple):
    """`header.used` of the first `header.end` tiles are in use, and `header.known` features have been counted.

    There is always a tile to spare. A feature's row is cleared when the vocabulary admits it.
    """

    header: Record
    features: Records
    tiles: Records


def new_counts(sizes: NDArray[np.uint16], cells: Records, labels: Records) -> Counts:
    """From packed cells, `sizes` of them a feature. It sets the labels' mass."""
    counts = Counts(record(_HEADER), np.zeros(5 * len(sizes) // 4 + 1, FEATURE), np.empty(2 * len(cells) + 1, TILE))
    _fill(pin(counts), sizes, cells, np.arange(len(labels), dtype=np.int32), labels)
    return counts


def with_labels_moved(counts: Counts, size: int, meaning: Ints, labels: Records) -> Counts:
    """The counts of `size` features, with each label's cells given to its `meaning` or dropped.

    It uses up `counts`, and sets the labels' mass.
    """
    sizes, cells = packed_cells(counts, counts.features[:size])
    counts.features[:size].view(np.uint8).fill(0)
    counts = Counts(record(_HEADER), counts.features, with_room(counts.tiles, 0, 2 * len(cells) + 1))
    _fill(pin(counts), sizes, cells, meaning, labels)
    return counts


def retained(counts: Counts, keep: Flags, labels: Records) -> Counts:
    """Only the features to `keep`, renumbered. It uses up `counts`, and sets the labels' mass."""
    kept = Counts(record(_HEADER), counts.features, extended(counts.tiles, len(counts.tiles), 0))
    masses = np.zeros(padded(len(labels)), np.int64)
    _retain(pin(kept), counts.tiles, keep, masses)
    labels["mass"] = masses[: len(labels)]
    return kept


@entry
def _retain(counts: Counts, old: Records, keep: Flags, masses: NDArray[np.int64]) -> None:
    header, features, number = counts.header, counts.features, 0
    for at in range(len(keep)):
        prefetch(old, signed(features[min(at + APPEND_AHEAD, len(keep) - 1)].start))
        if keep[at]:
            copy_record(features[number], features[at])
            feature, size, block = features[number], signed(features[at].size), 1
            for place in range(size):
                tile = old[unsigned(feature.start + place)]
                copy_record(counts.tiles[unsigned(header.end + place)], tile)
                for lane in range(LANES):
                    masses[LANES * tile.group + lane] += tile.counts[lane]
                block += block * (place == block)
            feature.start, number = header.end, number + 1
            header.end, header.used = header.end + block * (size > 0), header.used + size
            header.known += feature.total > 0


def packed_cells(counts: Counts, features: Records) -> tuple[NDArray[np.uint16], Records]:
    """How many cells each feature has, and the cells end to end."""
    parts = np.array_split(features, len(features) // _AT_A_TIME + 1)
    sizes, cells = zip(*(_packed_part(counts, part) for part in parts), strict=True)
    return np.concatenate(sizes), np.concatenate([part.view(np.uint8) for part in cells]).view(CELL)


def _packed_part(counts: Counts, features: Records) -> tuple[NDArray[np.uint16], Records]:
    tiles = counts.tiles.take(spans(features["start"], features["size"]))
    used = (tiles["counts"] != 0) | (tiles["weights"] != 0)
    used[:, 0] |= used.view(np.uint32).ravel() == 0  # An empty tile too counts towards the limit, so it must last.
    places, lanes = np.nonzero(used)
    cells = np.empty(len(places), CELL)
    cells["label"] = tiles["group"][places] * LANES + lanes
    cells["count"], cells["weight"] = tiles["counts"][places, lanes], tiles["weights"][places, lanes]
    return np.diff(places.searchsorted(np.cumsum(features["size"], dtype=np.intp)), prepend=0).astype(np.uint16), cells


def reserve(counts: Counts, size: int, features: int, tiles: int) -> Counts:
    return counts._replace(
        features=with_room(counts.features, size, features), tiles=with_room(counts.tiles, counts.header["end"], tiles)
    )


@entry
def _fill(counts: Counts, sizes: NDArray[np.uint16], cells: Records, meaning: Ints, labels: Records) -> None:
    for each in labels:
        each.mass = 0
    start = 0
    for number in range(len(sizes)):
        feature = counts.features[number]
        for cell in cells[start : start + sizes[number]]:
            label = signed(meaning[cell.label])
            if label != MISSING:
                tile = tile_for(counts, feature, label // LANES)
                tile.weights[label % LANES] += cell.weight
                counts.header.known += add_count(feature, tile, label % LANES, signed(cell.count))
                labels[label].mass += cell.count
        start += sizes[number]


@inlined
def find_tile(counts: Counts, feature: Record, group: int) -> tuple[int, bool]:
    """How many of the feature's tiles come before a group's, and whether it has that one."""
    bit = unsigned(1) << unsigned(min(group, _MAPPED))
    rank = count_ones(feature.groups & (bit - unsigned(1)))
    if group < _MAPPED:
        return rank, feature.groups & bit != 0
    while rank < feature.size and counts.tiles[feature.start + rank].group < group:
        rank += 1
    return rank, rank < feature.size and counts.tiles[feature.start + rank].group == group


@inlined
def group_of(tile: Record, groups: Key) -> int:
    """`groups` are its feature's, less those of the tiles before it. So there is no need to wait for the tile."""
    group = trailing_zeros(groups)
    while group >= _MAPPED:
        return signed(tile.group)
    return group


@inlined
def tile_for(counts: Counts, feature: Record, group: int) -> Record:
    """The feature's tile for a group, which is added if need be."""
    rank, found = find_tile(counts, feature, group)
    if not found:
        _add_tile(counts, feature, group, rank)
    return counts.tiles[unsigned(feature.start + rank)]


@inlined
def _add_tile(counts: Counts, feature: Record, group: int, rank: int) -> None:
    header, tiles, old, size = counts.header, counts.tiles, signed(feature.start), signed(feature.size)
    start = old
    if size & (size - 1) == 0:
        start = old if size and old + size == header.end else header.end  # The last block grows where it is.
        header.end = start + max(2 * size, 1)
        for at in range(rank):
            tiles[unsigned(start + at)] = tiles[unsigned(old + at)]
    for at in range(size, rank, -1):
        tiles[unsigned(start + at)] = tiles[unsigned(old + at - 1)]
    tile = tiles[unsigned(start + rank)]
    for lane in range(LANES):
        tile.counts[lane], tile.weights[lane] = 0, 0.0
    tile.group, feature.start, feature.size = group, start, size + 1
    feature.groups |= unsigned(1) << unsigned(min(group, _MAPPED))
    header.used += 1
    prefetch(tiles, header.end + APPEND_AHEAD)


@inlined
def add_count(feature: Record, tile: Record, lane: int, amount: int) -> int:
    """Returns 1 if that makes the feature known, and -1 if it makes it unknown."""
    before, total = signed(tile.counts[lane]), feature.total
    tile.counts[lane] = after = min(max(before + amount, 0), _MOST)
    feature.total = total + after - before
    feature.squares += after * after - before * before
    return int(signed(total == 0) - (total + after == before))
