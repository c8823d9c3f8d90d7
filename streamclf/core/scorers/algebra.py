"""The little linear algebra that learning needs. BLAS would give other last bits on another number of cores."""

import numpy as np

from streamclf.core.compiled import Floats, kernel, vectorised

POINTS_AT_A_TIME = 4


@vectorised
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@vectorised
def dot_and_square(left: Floats, right: Floats) -> tuple[float, float]:
    """The products of `left` with `right` and with itself."""
    total = square = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
        square += left[at] * left[at]
    return total, square


@vectorised
def add_scatter(points: Floats, scatter: Floats) -> None:
    """Adds the outer products of POINTS_AT_A_TIME points to a lower triangle, which is so read less often."""
    one, two, three, four = points[0], points[1], points[2], points[3]
    for row in range(len(scatter)):
        a, b, c, d, line = one[row], two[row], three[row], four[row], scatter[row]
        for column in range(row + 1):
            line[column] += a * one[column] + b * two[column] + c * three[column] + d * four[column]


@kernel
def factorise(matrix: Floats, size: int) -> None:
    """Replaces the lower triangle of a positive definite matrix by its Cholesky factor."""
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column] - dot(matrix[row][:column], matrix[column][:column])
            matrix[row, column] = np.sqrt(max(rest, 1e-12)) if row == column else rest / matrix[column, column]


@kernel
def solve_lower(factor: Floats, values: Floats) -> None:
    for row in range(len(values)):
        values[row] = (values[row] - dot(factor[row][:row], values[:row])) / factor[row, row]


@kernel
def solve_upper(factor: Floats, values: Floats) -> None:
    """Solves against the factor's transpose."""
    for row in range(len(values) - 1, -1, -1):
        values[row] /= factor[row, row]
        for column in range(row):
            values[column] -= factor[row, column] * values[row]
