"""Finding the bad items of a batch without giving up the speed of batches."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from streamclf.turns import give_way

Result = TypeVar("Result")
Failure = TypeVar("Failure")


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
