"""What unlabelled vectors add to a few examples.

The model guesses a label for each unlabelled vector, together with a Gaussian process on the examples and the labels'
names. A kernel ridge regression then learns from the examples and the guesses. It averages out the guesses' mistakes,
and puts the borders between labels where the traffic is thin.
"""

from typing import NamedTuple

import numpy as np

from streamclf.core.compiled import Floats, Ints, Singles, vectorised

MOST_EXAMPLES = 800  # By then the examples say all that it could.
_LANDMARK_STRIDE = 4  # The regression rests on every example, and on one unlabelled vector in so many (Nyström).
_WEIGHING_EXAMPLES, _WEIGHING_STEPS = 200, 20  # To find how far each view is to be trusted. A step's cost is cubic.
_VIEW_WEIGHTS = (0.6, 0.3, 0.1)  # In the regression.
_LEAST_NOISE = 0.05  # Of the variance.
_NAME_WEIGHT = 0.1
_ROUNDS = 3
_MODEL, _PROCESS, _REGRESSION = 4.0, 20.0, 30.0  # What each one's scores count for in a guess, as log-odds.
# Labels with hardly an example would be swallowed by the others, so the guesses' shares are evened out. That harms
# traffic which is truly uneven, so it ends once there are so many examples a label.
_LEVELLING, _LEVELLED_UNTIL, _LEVELLING_STEPS = 0.4, 8, 10
_SUREST, _DOUBT = 5.0, 20  # The log-odds of a label that gets all. Few examples are trusted with less.
_SAME = 0.9999  # A similarity.


class Regression(NamedTuple):
    centre: Singles  # By view.
    landmarks: Singles  # By landmark and view. Each view is centred, and as long as its weight.
    coefficients: Singles  # By landmark and label, and then the intercepts.
    labels: Ints  # Those that it scores.
    examples: Ints  # One number: how many of the landmarks, from the first, are examples.


NO_REGRESSION = Regression(
    np.zeros((0, 0), np.float32),
    np.zeros((0, 0, 0), np.float32),
    np.zeros((1, 0), np.float32),
    np.zeros(0, np.int32),
    np.zeros(1, np.int32),
)


def fit_regression(
    examples: Singles, given: Ints, unlabelled: Singles, probabilities: Floats, names: Singles, labels: Ints
) -> Regression:
    """`given` has each example's label.

    For each of the `labels`, the model has `probabilities` for the unlabelled vectors, and `names` a vector or zeros.
    """
    count, size = len(examples), names.shape[1]
    centre = unlabelled.mean(axis=0).reshape(-1, size)
    points = _unit(np.vstack([examples, unlabelled]).reshape(-1, *centre.shape) - centre)
    targets = (given[:, None] == labels).astype(np.float64)
    process = _guess(points, targets, _likeness_to_names(points[:, 0], names))
    first = scores = _MODEL * np.log(probabilities + 1e-9) + _PROCESS * process[count:]

    weights = np.array(_VIEW_WEIGHTS[: len(centre)], np.float32)
    chosen = np.r_[:count, count : len(points) : _LANDMARK_STRIDE]
    landmarks = points[chosen] * (weights / weights.sum())[:, None]
    similarities = np.exp(points.reshape(len(points), -1) @ landmarks.reshape(len(chosen), -1).T - 1, dtype=np.float64)
    normal = similarities.T @ similarities + similarities[chosen] + 1e-4 * np.eye(len(chosen))
    levelling = _LEVELLING * max(1 - count / (_LEVELLED_UNTIL * len(labels)), 0)
    for _ in range(_ROUNDS):
        shares = np.vstack([targets, _levelled(scores, levelling)])
        intercepts = shares.mean(axis=0)
        coefficients = np.linalg.solve(normal, similarities.T @ (shares - intercepts))
        scores = (first + _REGRESSION * (similarities[count:] @ coefficients + intercepts)) / 2
    scale = np.log(len(labels)) + _SUREST * (count + _DOUBT / 4) / (count + _DOUBT)
    fitted = (scale * np.vstack([coefficients, intercepts])).astype(np.float32)
    return Regression(centre, landmarks, fitted, labels, np.array([count], np.int32))


def _levelled(scores: Floats, levelling: float) -> Floats:
    """A softmax of each row, with each label's total moved towards the others' (Sinkhorn)."""
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    wanted = shares.mean(axis=0) ** (1 - levelling) + 1e-3 / shares.shape[1]
    for _ in range(_LEVELLING_STEPS):
        shares *= wanted / wanted.sum() / (shares.mean(axis=0) + 1e-9)
        shares /= shares.sum(axis=1, keepdims=True)
    return np.asarray(shares)


def _unit(vectors: Singles) -> Singles:
    units: Singles = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-20))
    return units


def _likeness_to_names(points: Singles, names: Singles) -> Floats:
    """In standard scores. A name is seen through the points' covariance, which brings out the topic that it names."""
    is_named, likeness = names.any(axis=1), np.zeros((len(points), len(names)))
    if is_named.any():
        names = names[is_named] - names[is_named].mean(axis=0)
        cosines = points @ _unit(names @ points.T @ points).T
        likeness[:, is_named] = cosines - cosines.mean(axis=1, keepdims=True)
    return np.asarray(likeness / (likeness.std() + 1e-20))


def _guess(points: Singles, targets: Floats, likeness: Floats) -> Floats:
    """Each point's score for each label. The first points have the `targets`."""
    count, labels = targets.shape
    targets, views = targets - 1 / labels, points.transpose(1, 0, 2)
    kernels = np.exp(views @ views[:, :count].transpose(0, 2, 1) - 1, dtype=np.float64)
    few = slice(max(count - _WEIGHING_EXAMPLES, 0), count)
    variances, name_weight = _weigh(kernels[:, few, few], targets[few], likeness[few])
    covariances = np.tensordot(variances[:-1], kernels, 1) + 1  # The constant gives each label an intercept.
    residuals = targets - name_weight * likeness[:count]
    duals = np.linalg.solve(covariances[:count] + variances[-1] * np.eye(count), residuals)
    return np.asarray(covariances @ duals + name_weight * likeness)


def _weigh(kernels: Floats, targets: Floats, likeness: Floats) -> tuple[Floats, float]:
    """The variance of each view and of the noise, and the names' weight, that make the targets likeliest."""
    count, labels = targets.shape
    parts, usual = np.concatenate([kernels, np.eye(count)[None]]), _NAME_WEIGHT / np.sqrt(labels)
    variances, name_weight = np.full(len(parts), 1 / (3 * labels)), usual
    for _ in range(_WEIGHING_STEPS if count > 1 else 0):
        inverse = np.linalg.inv(np.tensordot(variances, parts, 1) + 1)
        seen = inverse @ likeness
        name_weight = max(((seen * targets).sum() + 1 / usual) / ((seen * likeness).sum() + 1 / usual**2), 0.0)
        duals = inverse @ (targets - name_weight * likeness)
        variances *= (duals * (parts @ duals)).sum(axis=(1, 2)) / ((labels - 1) * (inverse * parts).sum(axis=(1, 2)))
        variances = np.maximum(variances, 1e-6)
        variances[-1] = max(variances[-1], _LEAST_NOISE * variances.sum())
    return variances, float(name_weight)


@vectorised
def regress(regression: Regression, vector: Singles, lengths: Floats, scores: Floats) -> bool:
    """Fills in `scores`, in the order of its labels. `lengths` is room to work in.

    Returns False for one of its own examples, of which it would be too sure.
    """
    views, size = regression.centre.shape
    for view in range(views):
        part, centre, squares = vector[view * size : (view + 1) * size], regression.centre[view], 1e-20
        for axis in range(size):
            squares += (part[axis] - centre[axis]) ** 2
        lengths[view] = np.sqrt(squares)
    for at in range(len(regression.labels)):
        scores[at] = regression.coefficients[len(regression.landmarks), at]
    for landmark in range(len(regression.landmarks)):
        cosine = 0.0
        for view in range(views):
            part, centre, along = vector[view * size : (view + 1) * size], regression.centre[view], np.float32(0)
            direction = regression.landmarks[landmark, view]
            for axis in range(size):
                along += (part[axis] - centre[axis]) * direction[axis]
            cosine += along / lengths[view]
        if landmark < regression.examples[0] and cosine > _SAME:
            return False
        similarity = np.exp(cosine - 1)
        for at in range(len(regression.labels)):
            scores[at] += similarity * regression.coefficients[landmark, at]
    return True
