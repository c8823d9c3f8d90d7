"""Vectors: the remembered points with their search, and a running linear discriminant of the labels.

Both see a vector through the centre, scale and covariance that `refit` last estimated from the memory.

An encoder may add further views of a text after its vector, each of the same length. Each view has a discriminant of
its own, which needs far fewer examples than one over them all. A point that lacks them has zeros there.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import (
    Floats,
    Ints,
    Records,
    Singles,
    entry,
    inlined,
    kernel,
    macro,
    optional,
    pin,
    prefetch,
    resized,
    signed,
    unsigned,
    vectorised,
)
from streamclf.core.memory.examples import Memory, in_use, present_slots
from streamclf.core.memory.knn import offer
from streamclf.core.memory.vector_index import (
    Sketches,
    VectorIndex,
    file_all,
    file_point,
    fit_pivots,
    is_searchable,
    new_vector_index,
    shortlist,
    with_new_room,
)
from streamclf.core.scorers.algebra import POINTS_AT_A_TIME, add_scatter, dot, dot_and_square, factorise, solve_lower
from streamclf.core.scorers.stacker import NO_FLOOR

# The rows of the second table. Each view has a row of alignment.
WORDS, DISCRIMINANT, ALIGNMENT, VOTE, NEAREST, PRIOR, STEPS, NAME, INNER_ALIGNMENT = range(9)
MOST_VIEWS = 3
ROWS = INNER_ALIGNMENT + MOST_VIEWS - 1

NAME_ALONE = 1.4  # The weight at which names, with no examples, are about as often right as they are sure.
FIRST_WEIGHTS = (0.0, 0.5, 0.3, 2.0, 1.0, 0.3, 0.0, NAME_ALONE, 0.0, 0.0)
FIRST_WEIGHTS_BESIDE_WORDS = (0.6, 0.0, 0.5, 0.0, 0.0, 0.3, 0.05, NAME_ALONE, 0.1, 0.1)
# Those weights suit most data, so a few dozen rows should move only those that say how good the vectors are.
FIRST_CURVATURE = (30.0, 30.0, 3.0, 30.0, 30.0, 30.0, 150.0, 5.0, 10.0, 10.0)
FIRST_VOTING_WEIGHTS_BESIDE_WORDS = (0.6, 0.0, 0.0, 2.0, 1.0, 0.0, 0.0, NAME_ALONE, 0.0, 0.0)
FLOORS = (0.0, 0.0, 0.0, 0.0, 0.0, NO_FLOOR, 0.0, 0.0, 0.0, 0.0)

STANDARDISED, EUCLIDEAN, COSINE = range(3)
MOST_AXES = 512  # The discriminant folds longer vectors to this, since it costs their length squared.
_SHORTLIST_A_NEIGHBOUR, _LEAST_SHORTLIST = 3, 60  # Points whose true distance is measured.
_AXES_A_LINE = 16  # Of the processor's cache.
_OUTLYING = 10  # A point this many times as far out as nine in ten would set the scale by itself.
_REACH = 5  # Typical distances from the centre. A point beyond that counts for its label as if it lay there.
_SAMPLE, _SAMPLE_FOR_MEDIAN = 4096, 128
_SHRINKAGE = 1.5  # Imagined examples, for each axis, that say the axes are independent.
_DOUBT = 3  # Imagined examples at the centre, for each label.
_NAME_GAIN, _NAME_HALVED = 10, 20  # A name counts for half once its label has so many examples.
_CENTRE_DOUBT = 50  # Imagined vectors at zero. The centre of a few would count against the names of their own labels.
_FARTHEST = 20.0
_MOST_SQUARES = 1e12


class Space(NamedTuple):
    points: Singles  # By slot: all views, end to end, as in the centre, the scale and the sums.
    centre: Singles
    scale: Singles
    factor: Floats  # By view: Cholesky's, of the covariance within labels.
    sums: Floats  # By label.
    whitened: Floats  # By label and view: the same sums, centred and seen through the factor.
    names: Singles  # By label: the encoder's vector for its first name, or for its name and description, or zeros.
    query: Floats
    vector_index: VectorIndex  # Of the first view.

    @property
    def dimensions(self) -> int:
        return len(self.centre) // len(self.factor)

    def with_labels(self, count: int) -> "Space":
        return self._replace(**{part: resized(getattr(self, part), count) for part in ("sums", "whitened", "names")})

    def with_new_room(self) -> "Space":
        """The same space, for another thread to score in."""
        return self._replace(query=self.query.copy(), vector_index=with_new_room(self.vector_index))


def new_space(
    points: Singles, centre: Singles, scale: Singles, factor: Floats, sums: Floats, names: Singles, pivots: Sketches
) -> Space:
    """`derive` makes it ready."""
    views, axes, _ = factor.shape
    index = new_vector_index(pivots, len(centre) // views, len(points))
    whitened = np.zeros((len(sums), views, axes))
    return Space(points, centre, scale, factor, sums, whitened, names, np.zeros(axes), index)


class Lessons(NamedTuple):
    """The points that are taught, by slot, each with a class that it teaches. One may teach several."""

    slots: Ints
    columns: Ints


def pull_in_outliers(space: Space, lessons: Lessons) -> None:
    """For sums that hold every point in full, as they did in version 0.1."""
    _add_points(pin(space._replace(scale=np.zeros_like(space.scale))), lessons, -1)
    _add_points(pin(space), lessons, 1)


def refit(space: Space, lessons: Lessons) -> None:
    if not len(lessons.slots):
        return
    _add_points(pin(space), lessons, -1)  # How much an outlier counts for depends on the centre and scale.
    (sample, taught), size = (each[:: len(each) // _SAMPLE + 1] for each in lessons), space.dimensions
    for view, factor in enumerate(space.factor):
        part = slice(view * size, (view + 1) * size)
        points, columns = space.points[sample, part], taught
        if view:
            present = points.any(axis=1)
            points, columns = points[present], columns[present]
        if len(points):
            _fit_view(points, columns, space.centre[part], space.scale[part], factor)
    fit_pivots(space.vector_index, space.points[sample[::2], :size], space.centre[:size], space.scale[:size])
    _add_points(pin(space), lessons, 1)


def _fit_view(points: Singles, columns: Ints, centre: Singles, scale: Singles, factor: Floats) -> None:
    """It uses up the `points`."""
    median = np.median(points[:: len(points) // _SAMPLE_FOR_MEDIAN + 1], axis=0)
    points -= median
    distances = np.sqrt(np.einsum("ij,ij->i", points, points, dtype=np.float64))
    usual = distances <= _OUTLYING * (np.quantile(distances, 0.9) or np.inf)
    points, columns = points[usual], columns[usual]
    mean = points.mean(axis=0, dtype=np.float64).astype(np.float32)
    points -= mean
    centre[:] = median + mean
    spread = np.sqrt(np.einsum("ij,ij->j", points, points, dtype=np.float64) / len(points))
    # A few points say little of one axis' spread, so it starts at what is typical of the axes that have varied.
    varied = spread > 1e-12
    typical = np.log(spread[varied]).mean() if varied.any() else 0.0
    trust = varied * len(points) / (len(points) + _SHRINKAGE * np.sqrt(len(spread)))
    scale[:] = np.exp(-typical - trust * (np.log(np.maximum(spread, 1e-12)) - typical))
    for column in np.unique(columns):
        points[columns == column] -= points[columns == column].mean(axis=0)
    points = np.pad(points, [(0, -len(points) % POINTS_AT_A_TIME), (0, 0)])
    _factorise_covariance(points, len(columns), scale, np.zeros((POINTS_AT_A_TIME, len(factor))), factor)


@entry
def _factorise_covariance(residuals: Singles, count: int, scale: Singles, folded: Floats, factor: Floats) -> None:
    """The `residuals` are padded with zeros after `count`. `folded` is room to work in."""
    axes, imagined = len(factor), _SHRINKAGE * len(factor)
    for row in range(axes):
        for column in range(axes):
            factor[row, column] = imagined * len(scale) / axes * (row == column)
    for first in range(0, len(residuals), POINTS_AT_A_TIME):
        for at in range(POINTS_AT_A_TIME):
            _fold(residuals[first + at], scale, 0.0, scale, folded[at])
        add_scatter(folded, factor)
    for row in range(axes):
        for column in range(row + 1):
            factor[row, column] /= count + imagined
    factorise(factor, axes)


def derive(space: Space, memory: Memory, labels: Records) -> None:
    """Works out what is not saved."""
    slots, size = present_slots(memory, in_use(memory)["has_vector"] > 0), space.dimensions
    file_all(pin(space.vector_index), space.points, slots, space.centre[:size], space.scale[:size])
    whiten_labels(pin(space), labels["vectors"].copy())


@entry
def whiten_labels(space: Space, points: NDArray[np.int64]) -> None:
    """`points` counts those of each label."""
    for label in range(len(points)):
        _whiten_label(space, label, points[label])


@macro
def _view(space: Space, values: Any, view: int) -> Any:
    size = len(space.centre) // len(space.factor)
    return values[view * size : (view + 1) * size]


@kernel
def _fold(total: Floats | Singles, centre: Singles, count: float, scale: Singles, result: Floats) -> None:
    """The sum of `count` points in standard scores, with any axes past the result's added to the first."""
    for axis in range(len(result)):
        result[axis] = 0.0
    for first in range(0, len(scale), MOST_AXES):
        for axis in range(min(len(scale) - first, MOST_AXES)):
            at = unsigned(first + axis)
            result[axis] += (total[at] - count * centre[at]) * scale[at]


@kernel
def _whiten(space: Space, view: int, total: Floats | Singles, count: float, result: Floats) -> None:
    _fold(_view(space, total, view), _view(space, space.centre, view), count, _view(space, space.scale, view), result)
    solve_lower(space.factor[view], result)


@kernel
def _whiten_label(space: Space, label: int, points: int) -> None:
    for view in range(len(space.factor)):
        _whiten(space, view, space.sums[label], float(points), space.whitened[label, view])


@optional
def store(space: Space, slot: int, vector: Singles) -> None:
    for axis in range(len(vector)):
        space.points[slot, axis] = vector[axis]
    file_point(space.vector_index, slot, vector, _view(space, space.centre, 0), _view(space, space.scale, 0))


@inlined
def _lacks(point: Singles, view: int) -> bool:
    zeros = 0
    while view and zeros < len(point) and not point[zeros]:
        zeros += 1
    return zeros == len(point)


@vectorised
def _pull(point: Singles, centre: Singles, scale: Singles) -> float:
    """How much of its way from the centre is within reach."""
    squares = 0.0
    for axis in range(len(point)):
        squares += ((np.float64(point[axis]) - centre[axis]) * scale[axis]) ** 2
    return float(min(1.0, _REACH * np.sqrt(len(point) / squares)))


@kernel
def _add_to_sums(space: Space, slot: int, label: int, sign: int) -> None:
    for view in range(len(space.factor)):
        point, centre = _view(space, space.points[slot], view), _view(space, space.centre, view)
        pull = 0.0 if _lacks(point, view) else _pull(point, centre, _view(space, space.scale, view))
        sums, own, rest = _view(space, space.sums[label], view), sign * pull, sign * (1 - pull)
        for axis in range(len(point)):
            sums[axis] += own * point[axis] + rest * centre[axis]


@entry
def _add_points(space: Space, lessons: Lessons, sign: int) -> None:
    for at in range(len(lessons.slots)):
        _add_to_sums(space, signed(lessons.slots[at]), signed(lessons.columns[at]), sign)


@optional
def add_point(space: Space, slot: int, labels: Records, label: int, sign: int) -> None:
    labels[label].vectors += sign
    _add_to_sums(space, slot, label, sign)
    _whiten_label(space, label, labels[label].vectors)


@optional
def discriminate(space: Space, vector: Singles, labels: Records, scores: Singles) -> None:
    size, points = np.sqrt(len(space.query)), 0
    for label in labels:
        points += label.vectors
    trust = points / (points + _SHRINKAGE * size)  # A few points always look further apart than they prove to be.
    for view in range(len(space.factor)):
        if _lacks(_view(space, vector, view), view):
            continue
        _whiten(space, view, vector, 1.0, space.query)
        # An outlier is pulled in, so that it neither gets a certain answer nor upsets the stacker.
        pull = min(1.0, 3 * size / (np.sqrt(dot(space.query, space.query)) + 1e-30))
        alignment = scores[INNER_ALIGNMENT + view - 1 if view else ALIGNMENT]
        for label in range(len(labels)):
            if labels[label].vectors > 0:
                whitened, count = space.whitened[label, view], labels[label].vectors + _DOUBT
                along, squared = dot_and_square(whitened, space.query)
                alignment[label] = trust * pull * along / (np.sqrt(squared) + 1e-3)
                if not view:
                    gain = (pull * along / count - squared / count**2 / 2) / np.sqrt(size)
                    scores[DISCRIMINANT, label] = trust * max(gain, -_FARTHEST)


@inlined
def name_share(examples: int) -> float:
    """What is left of the weight of a name or a description."""
    return _NAME_HALVED / (_NAME_HALVED + examples)


@vectorised
def match_names(space: Space, vector: Singles, labels: Records, scores: Singles) -> None:
    """How much more like each label's name the vector is than like the others. It helps until examples say more."""
    centre, length, total, named = _view(space, space.centre, 0), 1e-30, 0.0, 0
    points = 0
    for each in labels:
        points += each.vectors
    trust = np.float32(points / (points + _CENTRE_DOUBT))
    for axis in range(len(centre)):
        length += (np.float64(vector[axis]) - trust * centre[axis]) ** 2
    for label in range(len(labels)):
        if labels[label].count > 0:
            name, along, squares = space.names[labels[label].meaning], np.float32(0), np.float32(0)
            for axis in range(len(centre)):
                along += (vector[axis] - trust * centre[axis]) * name[axis]
                squares += name[axis] * name[axis]
            if squares > 0:  # A score of 0 is kept for labels that have no name.
                scores[label] = along / np.sqrt(length) + 2
                total, named = total + scores[label], named + 1
    for label in range(len(labels)):
        if scores[label]:
            scores[label] = _NAME_GAIN * name_share(labels[label].count) * (scores[label] - total / named)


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


@optional
def nearest_points(space: Space, memory: Memory, vector: Singles, metric: int, effort: int, nearest: Records) -> int:
    """Fills `nearest`, and returns how many were found. It is exact up to a memory of `effort` coordinates."""
    index, examples, found, width = space.vector_index, memory.examples, signed(0), len(vector)
    vector, centre, scale = _view(space, vector, 0), _view(space, space.centre, 0), _view(space, space.scale, 0)
    is_exact = memory.header.size * len(vector) <= effort
    most = max(_SHORTLIST_A_NEIGHBOUR * len(nearest), _LEAST_SHORTLIST)
    count = memory.header.slots if is_exact else shortlist(index, examples, vector, centre, scale, most)
    for at in range(0 if is_exact else count):
        for axis in range(0, len(vector), _AXES_A_LINE):
            prefetch(space.points, signed(index.candidates[at]) * width + axis)
    for at in range(count):
        slot = at if is_exact else signed(index.candidates[at])
        if is_searchable(examples[slot]):
            closeness = _closeness(space.points[slot][: len(vector)], vector, scale, metric)
            found = offer(nearest, found, closeness, slot, examples[slot].teaches)
    return found


ENTRIES = store, add_point, discriminate, nearest_points  # That a model with vectors requires.
