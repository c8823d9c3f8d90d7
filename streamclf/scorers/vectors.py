"""Vectors: the remembered points with their search, and a running linear discriminant of the labels.

Both see a vector through the centre, scale and covariance that `refit` last estimated from the memory.
"""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import (
    MISSING,
    Floats,
    Ints,
    Records,
    Singles,
    entry,
    kernel,
    pin,
    prefetch,
    signed,
    vectorised,
)
from streamclf.memory.examples import Memory
from streamclf.memory.knn import offer
from streamclf.memory.vector_index import (
    Sketches,
    VectorIndex,
    file_all,
    file_point,
    fit_pivots,
    is_searchable,
    new_vector_index,
    shortlist,
)
from streamclf.scorers.algebra import dot, factorise, solve_lower
from streamclf.scorers.stacker import NO_FLOOR

# The rows of the second table.
WORDS, DISCRIMINANT, ALIGNMENT, VOTE, NEAREST, PRIOR = range(6)
ROWS = PRIOR + 1

FIRST_WEIGHTS = (0.0, 0.5, 0.3, 2.0, 1.0, 0.3)
FIRST_WEIGHTS_BESIDE_WORDS = (0.6, 0.0, 0.5, 0.0, 0.0, 0.3)
# Those weights suit most data, so a few dozen rows should move only the one that says how good the vectors are.
FIRST_CURVATURE = (30.0, 30.0, 3.0, 30.0, 30.0, 30.0)
FIRST_VOTING_WEIGHTS_BESIDE_WORDS = (0.6, 0.0, 0.0, 2.0, 1.0, 0.0)
FLOORS = (0.0, 0.0, 0.0, 0.0, 0.0, NO_FLOOR)

STANDARDISED, EUCLIDEAN, COSINE = range(3)
MOST_AXES = 512  # The discriminant folds longer vectors to this, since it costs their length squared.
_SHORTLIST_A_NEIGHBOUR, _LEAST_SHORTLIST = 3, 60  # Points whose true distance is measured.
_AXES_A_LINE = 16  # Of the processor's cache.
_OUTLYING = 10  # A point this many times as far out as nine in ten would set the scale by itself.
_SAMPLE = 4096
_SHRINKAGE = 1.5  # Imagined examples, for each axis, that say the axes are independent.
_DOUBT = 3  # Imagined examples at the centre, for each label.
_FARTHEST = 20.0
_MOST_SQUARES = 1e12


class Space(NamedTuple):
    points: Singles  # By slot.
    centre: Singles
    scale: Singles
    factor: Floats  # Cholesky's, of the covariance within labels.
    sums: Floats  # By label.
    whitened: Floats  # The same sums, centred and seen through the factor.
    query: Floats
    vector_index: VectorIndex


def new_space(
    points: Singles, centre: Singles, scale: Singles, factor: Floats, sums: Floats, pivots: Sketches
) -> Space:
    """`derive` makes it ready."""
    whitened, index = np.zeros((len(sums), len(factor))), new_vector_index(pivots, len(centre), len(points))
    return Space(points, centre, scale, factor, sums, whitened, np.zeros(len(factor)), index)


def refit(space: Space, examples: Records, slots: Ints) -> None:
    slots = slots[(examples["has_vector"][slots] > 0) & (examples["teaches"][slots] != MISSING)]
    slots = slots[:: len(slots) // _SAMPLE + 1]
    if len(slots):
        distances = np.linalg.norm(
            space.points[slots] - np.median(space.points[slots], axis=0).astype(np.float64), axis=1
        )
        slots = slots[distances <= _OUTLYING * (np.quantile(distances, 0.9) or np.inf)]
        points = space.points[slots].astype(np.float64)
        spread = points.std(axis=0)
        space.centre[:] = points.mean(axis=0)
        # A few points say little of one axis' spread, so it starts at what is typical of the axes that have varied.
        varied = spread > 1e-12
        typical = np.log(spread[varied]).mean() if varied.any() else 0.0
        trust = varied * len(points) / (len(points) + _SHRINKAGE * np.sqrt(len(spread)))
        space.scale[:] = np.exp(-typical - trust * (np.log(np.maximum(spread, 1e-12)) - typical))
        fit_pivots(space.vector_index, space.points[slots[::2]], space.centre, space.scale)
        columns = examples["teaches"][slots]
        sums = np.zeros_like(space.sums)  # Those of the space may hold an outlier.
        np.add.at(sums, columns, points)
        points -= sums[columns] / np.bincount(columns)[columns, None]
        points = np.pad(points * space.scale, [(0, 0), (0, -len(space.centre) % len(space.factor))])
        folded = points.reshape(len(points), -1, len(space.factor)).sum(axis=1)
        _factorise_covariance(np.ascontiguousarray(folded.T), len(space.centre) / len(space.factor), space.factor)


@entry
def _factorise_covariance(residuals: Floats, variance: float, factor: Floats) -> None:
    imagined = _SHRINKAGE * len(factor)
    for row in range(len(factor)):
        for column in range(row + 1):
            scatter = dot(residuals[row], residuals[column]) + (imagined * variance if row == column else 0.0)
            factor[row, column] = scatter / (residuals.shape[1] + imagined)
    factorise(factor, len(factor))


def derive(space: Space, slots: int, labels: Records) -> None:
    """Works out what is not saved, for a memory of this many slots."""
    file_all(pin(space.vector_index), space.points, slots, space.centre, space.scale)
    whiten_labels(pin(space), labels)


@entry
def whiten_labels(space: Space, labels: Records) -> None:
    for label in range(len(labels)):
        _whiten(space, space.sums[label], labels[label].vectors, space.whitened[label])


@kernel
def _whiten(space: Space, total: Floats | Singles, count: int, result: Floats) -> None:
    for axis in range(len(result)):
        result[axis] = 0.0
    for axis in range(len(total)):
        result[axis % MOST_AXES] += (total[axis] - count * np.float64(space.centre[axis])) * space.scale[axis]
    solve_lower(space.factor, result)


@kernel
def store(space: Space, slot: int, vector: Singles) -> None:
    for axis in range(len(vector)):
        space.points[slot, axis] = vector[axis]
    file_point(space.vector_index, slot, vector, space.centre, space.scale)


@kernel
def add_point(space: Space, slot: int, labels: Records, label: int, sign: int) -> None:
    labels[label].vectors += sign
    for axis in range(space.points.shape[1]):
        space.sums[label, axis] += sign * np.float64(space.points[slot, axis])
    _whiten(space, space.sums[label], labels[label].vectors, space.whitened[label])


@kernel
def discriminate(space: Space, vector: Singles, labels: Records, scores: Singles) -> None:
    _whiten(space, vector, 1, space.query)
    size = np.sqrt(len(space.query))
    # An outlier is pulled in, so that it neither gets a certain answer nor upsets the stacker.
    pull = min(1.0, 3 * size / (np.sqrt(dot(space.query, space.query)) + 1e-30))
    points = 0
    for label in labels:
        points += label.vectors
    trust = points / (points + _SHRINKAGE * size)  # A few points always look further apart than they prove to be.
    for label in range(len(labels)):
        if labels[label].vectors > 0:
            along = pull * dot(space.whitened[label], space.query)
            squared = dot(space.whitened[label], space.whitened[label])
            count = labels[label].vectors + _DOUBT
            scores[DISCRIMINANT, label] = trust * max(
                (along / count - squared / count**2 / 2) / np.sqrt(size), -_FARTHEST
            )
            scores[ALIGNMENT, label] = trust * along / (np.sqrt(squared) + 1e-9)


@vectorised
def _closeness(point: Singles, query: Singles, scale: Singles, metric: int) -> float:
    if metric == STANDARDISED:  # Standard deviations fit in single precision, which is several times as fast.
        squares = np.float32(0)
        for axis in range(len(point)):
            step = (point[axis] - query[axis]) * scale[axis]
            squares += step * step
        return -min(float(squares), _MOST_SQUARES)
    total = left = right = 0.0
    if metric == COSINE:
        for axis in range(len(point)):
            total += np.float64(point[axis]) * query[axis]
            left += np.float64(point[axis]) ** 2
            right += np.float64(query[axis]) ** 2
        return float(total / np.sqrt(left * right)) if total else 0.0
    for axis in range(len(point)):
        total += (np.float64(point[axis]) - query[axis]) ** 2
    return -total


@kernel
def nearest_points(space: Space, memory: Memory, vector: Singles, metric: int, effort: int, nearest: Records) -> int:
    """Fills `nearest`, and returns how many were found. It is exact up to a memory of `effort` coordinates."""
    index, examples, found = space.vector_index, memory.examples, signed(0)
    is_exact = memory.head.size * len(vector) <= effort
    most = max(_SHORTLIST_A_NEIGHBOUR * len(nearest), _LEAST_SHORTLIST)
    count = memory.head.slots if is_exact else shortlist(index, examples, vector, space.centre, space.scale, most)
    for at in range(0 if is_exact else count):
        for axis in range(0, len(vector), _AXES_A_LINE):
            prefetch(space.points, signed(index.candidates[at]) * len(vector) + axis)
    for at in range(count):
        slot = at if is_exact else signed(index.candidates[at])
        if is_searchable(examples[slot]):
            closeness = _closeness(space.points[slot], vector, space.scale, metric)
            found = offer(nearest, found, closeness, slot, examples[slot].teaches)
    return found
