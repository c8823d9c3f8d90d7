"""Finding the bad items of a batch without giving up the speed of batches."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Result = TypeVar("Result")
Failure = TypeVar("Failure")


def isolate_failures(
    rows: int, attempt: Callable[[slice], Sequence[Result]], failed: Callable[[int, Exception], Failure]
) -> list[Result | Failure]:
    """A result for each row, in order. A stretch on which `attempt` raises is tried again in halves.

    `attempt` must change nothing when it raises. `failed` gives the result of a row that fails alone, or raises.
    """

    def results(start: int, stop: int) -> list[Result | Failure]:
        try:
            return list(attempt(slice(start, stop)))
        except Exception as error:
            if stop - start == 1:
                return [failed(start, error)]
        middle = (start + stop) // 2
        return results(start, middle) + results(middle, stop)

    return results(0, rows) if rows else []
