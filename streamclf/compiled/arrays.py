"""The arrays that kernels work on, and how their owners grow and repack them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
# Structured arrays and their rows. Kernels read fields as attributes, which numpy's own types do not describe.
Records = Any
Record = Any
Key = Any  # A uint64 hash. Mixed with a signed integer it would become a float.

_SMALL, _LEAP = 1 << 17, 1 << 24  # Bytes.


def record(dtype: np.dtype[Any]) -> Record:
    """A zeroed record that kernels and Python can both change."""
    return np.zeros(1, dtype)[0]


def extended(array: NDArray[Any], length: int, used: int | None = None) -> Any:
    """A copy of the first `used` rows. The rows after them hold anything, and must be written before they are read."""
    used = len(array) if used is None else used
    result = np.empty(length, array.dtype)
    # As bytes, because numpy copies records a field at a time.
    result[:used].view(np.uint8)[:] = array[:used].view(np.uint8)
    return result


def resized(array: NDArray[Any], length: int) -> Any:
    """A copy, padded with zeros."""
    result = np.zeros((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result


def with_room(array: NDArray[Any], used: int, extra: int) -> Any:
    """The array itself if `extra` more rows fit, else an `extended` copy.

    Pages cost nothing until they are written, and moving them is dear, so an array that is not small leaps ahead.
    """
    if used + extra <= len(array):
        return array
    size = 2 * (used + extra) * array.itemsize
    return extended(array, (_SMALL if size < _SMALL else size + _LEAP) // array.itemsize, used)


def recast(rows: Records, dtype: np.dtype[Any]) -> Records:
    """A copy as another kind of record. Fields that both kinds have are kept, and the others are zero."""
    result = np.zeros(len(rows), dtype)
    for name in set(rows.dtype.names) & set(dtype.names or ()):
        result[name] = rows[name]
    return result


def spans(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """The indices of all the ranges that begin at `starts`, end to end."""
    ends = np.cumsum(lengths, dtype=np.int64)
    indices = np.repeat(starts - (ends - lengths), lengths)
    indices += np.arange(len(indices))
    return indices
