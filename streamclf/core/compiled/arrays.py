"""The arrays that kernels work on, and how their owners grow and repack them."""

import mmap
import sys
from ctypes import CDLL, c_size_t, c_ssize_t, c_void_p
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

MISSING = -1  # In place of an index: no label, no slot, no feature.

_CACHE_LINE, _LARGE, _HUGE_PAGE, _LEAP = 64, 1 << 20, 1 << 21, 1 << 24  # Bytes.
_POPULATE_WRITE = 23  # Linux has had this advice since 5.14. An older one refuses it, which does no harm.
_madvise = CDLL(None).madvise if sys.platform == "linux" else None


def record(dtype: np.dtype[Any]) -> Record:
    """A zeroed record that kernels and Python can both change."""
    return np.zeros(1, dtype)[0]


def address_of(array: NDArray[Any]) -> int:
    """Of its data, from where numpy's C interface has it. `array.ctypes.data` takes ten times as long."""
    return c_ssize_t.from_address(id(array) + object.__basicsize__).value


def _allocate(length: int, dtype: np.dtype[Any]) -> Any:
    """Like `np.empty`, but it begins with a cache line, and a large array lies wholly on huge pages.

    Those are far cheaper to touch for the first time.
    numpy asks for them only for blocks of two or more, and gets them only from one boundary to the next.
    """
    size = length * dtype.itemsize
    boundary = _CACHE_LINE if size < _LARGE else _HUGE_PAGE
    block = np.empty(size + 2 * boundary, np.uint8)
    return block[-address_of(block) % boundary :][:size].view(dtype)


def zeroed(length: int, dtype: np.dtype[Any]) -> Any:
    result = _allocate(length, dtype)
    result.view(np.uint8).fill(0)
    return result


def untouched(length: int, dtype: Any) -> Any:
    """Zeros for scratch space, of which little is usually needed. Its pages are small, and cost nothing until used."""
    return np.frombuffer(mmap.mmap(-1, length * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY), dtype)


def extended(array: NDArray[Any], length: int, used: int | None = None) -> Any:
    """A copy of the first `used` rows. The rows after them hold anything, and must be written before they are read."""
    used = len(array) if used is None else used
    result = _allocate(length, array.dtype)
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

    Pages cost nothing until they are written, and moving them is dear, so a large array leaps ahead.
    """
    if used + extra <= len(array):
        return array
    size = (5 * used // 4 + extra + 1) * array.itemsize
    return extended(array, (size if size < _LARGE else 2 * size + _LEAP) // array.itemsize, used)


def prefault(array: NDArray[Any], used: int) -> None:
    """Has the system clear the huge page after the one that is being filled, to spare the writer that wait."""
    start = (address_of(array) + used * array.itemsize) // _HUGE_PAGE * _HUGE_PAGE + _HUGE_PAGE
    if _madvise and start + _HUGE_PAGE <= address_of(array) + array.nbytes:
        _madvise(c_void_p(start), c_size_t(mmap.PAGESIZE), _POPULATE_WRITE)


def used_bytes(parts: Any) -> int:
    """The size of an array or of a nested tuple of them, without the room that `with_room` leaves untouched."""
    if isinstance(parts, tuple):
        return sum(map(used_bytes, parts))
    return int(parts.nbytes if parts.nbytes < _LEAP else max(parts.nbytes - _LEAP, parts.nbytes // 4))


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
