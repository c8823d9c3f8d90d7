"""Reading texts on another core, ahead of the loop that learns them.

Neither thread waits for the other: the loop reads a text itself if it is not ready, and the other skips those that it
would be late with. Reading depends only on the boilerplate, and all that was read is dropped when that changes, so it
makes no difference which of them does.

The other thread also looks up the terms that the vocabulary has by then. A feature keeps its number until the next
pruning, so the loop has only the rest to look up.
"""

import threading
from bisect import bisect_right
from contextlib import ExitStack
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from streamclf.common.threads import helped_by, thread_count
from streamclf.core.compiled import (
    Records,
    copy_record,
    current,
    entry,
    fetch_add,
    macro,
    pin,
    prefault,
    signed,
    unsigned,
    untouched,
    zeroed,
)
from streamclf.core.text.reader import Reader
from streamclf.core.text.reading import read
from streamclf.core.text.terms import TERM
from streamclf.core.text.vocabulary import look_up
from streamclf.engine.head import AnyState
from streamclf.engine.loops.items import NO_STRINGS, WORTH_A_THREAD, Strings, string_at, thread_reader

_ROWS, _BYTES, _TERMS = 2048, 1 << 19, 1 << 19  # Of one stretch, at most. Signals wait for a stretch to end.

_thread = threading.local()


class Readings(NamedTuple):
    """The terms of rows from `first` on. Those of row `first + at` end at `ends[at + 1]`. A skipped one has none."""

    first: NDArray[np.int64]
    ready: NDArray[np.int64]  # A shared counter of those rows,
    begun: NDArray[np.int64]  # and how far the loop had come when it last read one itself.
    ends: NDArray[np.int64]
    terms: Records


def _new_readings(rows: int, terms: int) -> Readings:
    first, ready, begun = (zeroed(1, np.dtype(np.int64)) for _ in range(3))  # A cache line each.
    return Readings(first, ready, begun, np.zeros(rows + 1, np.int64), untouched(terms, TERM))


_NO_READINGS = pin(_new_readings(0, 1))


@macro
def terms_of(readings: Readings, reader: Reader, texts: Strings, row: int, state: AnyState) -> Records:
    at = row - readings.first[0]
    if 0 <= at < current(readings.ready) and readings.ends[at] < readings.ends[at + 1]:
        return readings.terms[readings.ends[at] : readings.ends[at + 1]]
    if len(readings.ends) > 1:  # All threads share the readings that have no rows.
        readings.begun[0] = at + 1
    return reader.terms[: read(reader, state.vocabulary.boilerplate, string_at(texts, row), state.rules.stems)]


@entry
def _read_rows(state: AnyState, readings: Readings, reader: Reader, texts: Strings, stop: int) -> None:
    vocabulary, stems = state.vocabulary, state.rules.stems
    for at in range(stop - readings.first[0]):
        is_late, start = at <= current(readings.begun), readings.ends[at]
        size = 0 if is_late else read(reader, vocabulary.boilerplate, string_at(texts, readings.first[0] + at), stems)
        if start + size > len(readings.terms):
            return
        look_up(vocabulary, None, reader.terms[:size], reader.owners)
        for term in range(size):
            copy_record(readings.terms[unsigned(start + term)], reader.terms[term])
        readings.ends[at + 1] = start + size
        fetch_add(readings.ready, signed(1))


def _prefault(state: AnyState) -> None:
    """Of the arrays that grow fastest. Clearing new pages can take a fifth of the loop's time."""
    (header, features, rows), memory = state.head.counts, state.memory
    prefault(features, int(state.vocabulary.header["size"]))
    prefault(rows, int(header["end"]))
    prefault(memory.postings, int(memory.header["postings"]))


def warm_up_reading(state: AnyState) -> None:
    """Only a large batch needs this kernel, and then it should not have to wait for it."""
    _read_rows(state.pinned, _NO_READINGS, thread_reader()[1], NO_STRINGS, 0)


class ReadAhead(ExitStack):
    """Has another thread read a batch, a stretch of rows at a time, where that is worth it."""

    def __init__(self, texts: Strings) -> None:
        super().__init__()
        self._texts, self._stop, self._pinned = texts, 0, _NO_READINGS

    def at(self, row: int, state: AnyState) -> tuple[Readings, int]:
        """The pin of the readings for a row, and where their stretch ends."""
        if row >= self._stop:
            self.close()
            offsets = self._texts.offsets
            self._stop = min(max(bisect_right(offsets, offsets[row] + _BYTES) - 1, row + 1), row + _ROWS)
            is_worth_it = offsets[self._stop] - offsets[row + 1] >= WORTH_A_THREAD and thread_count() > 1
            self._pinned = self._start(row, self._stop, state) if is_worth_it else _NO_READINGS
        return self._pinned, self._stop

    def discard(self) -> None:
        """Stops looking up, and drops what was read. The features are to get new numbers, or the boilerplate is new."""
        self.close()
        self._stop = 0

    def _start(self, first: int, stop: int, state: AnyState) -> Readings:
        if not hasattr(_thread, "readings"):
            _thread.readings = (new := _new_readings(_ROWS, _TERMS)), pin(new)
        (readings, pinned), pinned_state = _thread.readings, state.pinned
        readings.first[0], readings.ready[0], readings.begun[0] = first, 0, 0

        def read_rows() -> None:
            _read_rows(pinned_state, pinned, thread_reader()[1], self._texts, stop)
            _prefault(state)

        self.enter_context(helped_by([read_rows]))
        return cast(Readings, pinned)
