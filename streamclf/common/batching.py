"""Cutting batches to size, and finding the bad items of one without giving up the speed of batches."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TypeVar

from streamclf.common.turns import give_way

Result = TypeVar("Result")
Failure = TypeVar("Failure")


def stretches(sizes: Iterable[int], *, size: int, rows: int) -> Iterator[slice]:
    """Consecutive stretches of at most so many `rows`. Each ends with the row that brings it to `size`.

    >>> [(part.start, part.stop) for part in stretches([9, 2, 3, 1, 1, 1, 1], size=5, rows=3)]
    [(0, 1), (1, 3), (3, 6), (6, 7)]
    """
    before, start = [0, *accumulate(sizes)], 0
    while start < len(before) - 1:
        stop = min(bisect_left(before, before[start] + size), start + rows, len(before) - 1)
        yield slice(start, start := stop)


def isolate_failures(
    rows: int, attempt: Callable[[slice], Sequence[Result]], failed: Callable[[int, Exception], Failure]
) -> list[Result | Failure]:
    """A result for each row, in order. A stretch on which `attempt` raises is tried again in halves.

    `attempt` must change nothing when it raises. `failed` gives the result of a row that fails alone, or raises.
    """
    # A loop, since a recursive closure is a reference cycle. It would keep `attempt`'s model alive until a collection.
    results: list[Result | Failure] = []
    untried = [(0, rows)] if rows else []
    while untried:
        start, stop = untried.pop()
        try:
            results += list(attempt(slice(start, stop)))
        except Exception as error:
            give_way()
            if stop - start == 1:
                results.append(failed(start, error))
                error.__traceback__ = None  # The result may be the error, and would then keep these frames alive.
            else:
                middle = (start + stop) // 2
                untried += (middle, stop), (start, middle)
    return results
