"""One softmax over several scores of each label, fitted online by Newton steps.

All labels share the weights, so a new label needs none. Fitting them to predictions made before learning is also
what calibrates the confidence. Evidence has a floor of zero: under a negative weight, learning an example would deepen
the mistake made on it, and drift would be masked.
"""

from typing import Any, NamedTuple

import numpy as np

from streamclf.core.compiled import Floats, Records, Singles, exp, kernel, padded
from streamclf.core.scorers.algebra import dot, factorise, solve_lower, solve_upper

NO_FLOOR = -np.inf
ROWS_A_STEP = 8
_FADE = 0.9984  # A step. The weights follow the last few thousand rows.
_LONGEST_STEP = 0.5
_MATURE, _SAMPLED = 512, 4  # Rows.
_STIFFNESS = 0.5
_NEGLIGIBLE = 0.005


def stacker_fields(width: int) -> list[tuple[Any, ...]]:
    """Of the record of a stacker for up to so many scores."""
    return [
        ("rows", "<i8"),
        ("weights", "<f8", (width,)),
        ("slope", "<f8", (width,)),
        ("curvature", "<f8", (width, width)),
    ]


class ScoreTable(NamedTuple):
    """The scores of one item, a row a kind and a column a label, and what a stacker makes of them."""

    scores: Singles  # Its rows are `padded`.
    floors: Floats  # Of each row's weight.
    logits: Floats
    probabilities: Floats
    mean: Floats
    deviation: Floats
    factor: Floats


def new_score_table(floors: tuple[float, ...], width: int, labels: int) -> ScoreTable:
    kinds = len(floors)
    scores, scratch = np.zeros((kinds, padded(labels)), np.float32), (np.zeros(kinds), np.zeros(width))
    return ScoreTable(scores, np.array(floors), np.zeros(labels), np.zeros(labels), *scratch, np.zeros((kinds, kinds)))


@kernel
def clear(table: ScoreTable) -> None:
    scores = table.scores.flat
    for at in range(table.scores.size):
        scores[at] = 0.0


@kernel
def softmax(logits: Floats, labels: Records, probabilities: Floats) -> int:
    """Over the labels that have examples. Returns the likeliest, in a tie the one that came first."""
    best, top = 0, -np.inf
    for label in range(len(labels)):
        if labels[label].count > 0 and logits[label] > top:
            best, top = label, logits[label]
    for label in range(len(labels)):
        probabilities[label] = logits[label] - top if labels[label].count > 0 else -np.inf
    for label in range(len(labels)):
        probabilities[label] = exp(probabilities[label])
    total = 0.0
    for label in range(len(labels)):
        total += probabilities[label]
    scale = 1 / total if total > 0 else 0.0
    for label in range(len(labels)):
        probabilities[label] *= scale
    return best


@kernel
def stack(stackers: Records, which: int, table: ScoreTable, labels: Records) -> int:
    logits = table.logits
    for label in range(len(logits)):
        logits[label] = -labels[label].handicap
    for kind in range(len(table.scores)):
        weight, scores = stackers[which].weights[kind], table.scores[kind]
        for label in range(len(logits)):
            logits[label] += weight * scores[label]
    return softmax(logits, labels, table.probabilities)


@kernel
def fit(stackers: Records, which: int, table: ScoreTable, truth: int) -> None:
    """Learns from what `stack` just left on the table."""
    stacker, scores, mean, deviation = stackers[which], table.scores, table.mean, table.deviation
    for kind in range(len(scores)):
        mean[kind] = dot(table.probabilities, scores[kind])
        stacker.slope[kind] += scores[kind, truth] - mean[kind]
    # The curvature is a long average and the dearest part, so after a while one row stands for several.
    rows = _SAMPLED if stacker.rows >= _MATURE else 1
    for label in range(len(table.probabilities) if stacker.rows % _SAMPLED < _SAMPLED // rows else 0):
        probability = table.probabilities[label]
        if probability > _NEGLIGIBLE or label == truth:
            for kind in range(len(scores)):
                deviation[kind] = scores[kind, label] - mean[kind]
            for kind in range(stacker.slope.shape[0]):  # Loops of a fixed length are unrolled.
                spread = rows * max(probability, _NEGLIGIBLE) * deviation[kind]
                for other in range(kind + 1):
                    stacker.curvature[kind, other] += spread * deviation[other]
    stacker.rows += 1
    if stacker.rows % ROWS_A_STEP == 0:
        newton_step(stackers, which, table.floors, table.factor, mean)


@kernel
def newton_step(stackers: Records, which: int, floors: Floats, factor: Floats, scratch: Floats) -> None:
    """Moves the weights by the slope and the curvature that have been summed, and keeps them above their floors."""
    _step(stackers, which, factor, scratch)
    _lift_to_floors(stackers[which].weights, floors, factor, scratch)


@kernel
def _step(stackers: Records, which: int, factor: Floats, step: Floats) -> None:
    stacker = stackers[which]
    for kind in range(len(step)):
        step[kind], stacker.slope[kind] = stacker.slope[kind], 0.0
        for other in range(kind + 1):
            factor[kind, other] = stacker.curvature[kind, other]
            stacker.curvature[kind, other] *= _FADE
        factor[kind, kind] += _STIFFNESS
    factorise(factor, len(step))
    solve_lower(factor, step)
    solve_upper(factor, step)
    length = np.sqrt(dot(step, step))
    for kind in range(len(step)):
        stacker.weights[kind] += step[kind] * _LONGEST_STEP / max(length, _LONGEST_STEP)


@kernel
def _lift_to_floors(weights: Floats, floors: Floats, factor: Floats, direction: Floats) -> None:
    """Raises each weight that is below its floor, and moves the others so that the fit suffers least."""
    for low in range(len(direction)):
        if weights[low] < floors[low]:
            for kind in range(len(direction)):
                direction[kind] = kind == low
            solve_lower(factor, direction)
            solve_upper(factor, direction)
            distance = (floors[low] - weights[low]) / direction[low]
            for kind in range(len(direction)):
                weights[kind] += distance * direction[kind]
    for kind in range(len(direction)):
        weights[kind] = max(weights[kind], floors[kind])
