"""A batch of items as kernels take it, and each thread's room to read a text."""

import threading
from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from streamclf.common.threads import thread_count
from streamclf.core.compiled import Bytes, Singles, inlined, macro, pin
from streamclf.core.text.reader import Reader, new_reader

PENDING = np.inf  # First in the row of a text that has yet to be encoded.

WORTH_A_THREAD = 8192  # Bytes of text. Waking a thread costs as much as reading a few thousand.
ROWS_AT_A_TIME = 16  # That a thread takes, so that two seldom write to one cache line.
_WORTH_NUMPY = 64  # Rows.

_thread = threading.local()


class Strings(NamedTuple):
    """Byte strings end to end. Rows past the last are empty."""

    data: Bytes
    offsets: "array[int]"


class Items(NamedTuple):
    texts: Strings
    vectors: Singles  # No rows if no item has one, else NaN in the rows of those that have none.


class Texts(tuple[bytes, ...]):
    """The bytes of a batch's items. They are packed once, for the checks and the kernels alike."""

    packed: Strings
    are_plain = False  # Whether every item is known to be a text, and none tokens, fields or a vector.

    def __init__(self, parts: Iterable[bytes]) -> None:
        self.packed = _packed(self)

    def exceed(self, size: int) -> bool:
        return len(self.packed.data) > size and bool(np.diff(np.frombuffer(self.packed.offsets, np.int64)).max() > size)

    def blank_rows(self) -> list[int]:
        rows: Iterable[int] = range(len(self))
        if len(self) >= _WORTH_NUMPY and len(self.packed.data):
            bounds = np.frombuffer(self.packed.offsets, np.int64)
            first_bytes = self.packed.data.take(bounds[:-1], mode="clip")
            rows = ((first_bytes <= ord(" ")) | (bounds[1:] == bounds[:-1])).nonzero()[0].tolist()
        return [row for row in rows if not self[row].strip()]


def strings(parts: Sequence[bytes]) -> Strings:
    return parts.packed if isinstance(parts, Texts) else _packed(parts)


def _packed(parts: Sequence[bytes]) -> Strings:
    offsets = array("q", [0])
    if len(parts) < _WORTH_NUMPY:
        offsets.extend(accumulate(map(len, parts)))
    else:
        offsets.frombytes(np.fromiter(map(len, parts), np.int64, len(parts)).cumsum().tobytes())
    return Strings(np.frombuffer(b"".join(parts), np.uint8), offsets)


NO_STRINGS = strings([])
NO_VECTORS: Singles = np.zeros((0, 0), np.float32)


def vector_in(matrix: Singles, row: int) -> Singles | None:
    return matrix[row] if len(matrix) and np.isfinite(matrix[row, 0]) else None


def helpers_for(texts: Strings, vectors: Singles) -> int:
    """How many other threads are worth waking to share these texts, with their vectors."""
    shares = min((len(texts.data) + vectors.nbytes) // WORTH_A_THREAD, len(texts.offsets) // ROWS_AT_A_TIME)
    return min(shares, thread_count()) - 1 if shares > 1 else 0


def thread_reader() -> tuple[Reader, Reader]:
    """This thread's reader, and its pin."""
    if not hasattr(_thread, "readers"):
        _thread.readers = (reader := new_reader()), pin(reader)
    readers: tuple[Reader, Reader] = _thread.readers
    return readers


@macro
def string_at(strings: Strings, row: int) -> Bytes:
    last = len(strings.offsets) - 1
    return strings.data[strings.offsets[min(row, last)] : strings.offsets[min(row + 1, last)]]


@macro
def vector_at(items: Items, row: int, nothing: Singles) -> Singles:
    return items.vectors[row] if row < len(items.vectors) and np.isfinite(items.vectors[row, 0]) else nothing[:0]


@inlined
def is_pending(items: Items, row: int) -> bool:
    return bool(row < len(items.vectors) and items.vectors[row, 0] == PENDING)
