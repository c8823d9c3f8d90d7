"""Rates, and the batches they are taken in."""

import gc
import time
from collections.abc import Callable, Iterator
from typing import Any


def rate(items: int, work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """Items a second: by default a second of this process's CPU time, which a busy neighbour disturbs least."""
    gc.collect()
    start = clock()
    work()
    return items / max(clock() - start, 1e-9)


def batches(items: Any, size: int) -> Iterator[Any]:
    """Consecutive slices of a list, an array or a corpus."""
    return (items[start : start + size] for start in range(0, len(items), size))
