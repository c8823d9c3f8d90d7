"""How many threads one call may use, and the pool that they come from. No result depends on either."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

VARIABLE = "STREAMCLF_THREADS"
_MOST_BY_DEFAULT = 8  # Beyond this, Python's share of a call leaves little to gain.
_MOST = 64


def thread_count() -> int:
    """STREAMCLF_THREADS if it is set, and otherwise the cores that this process may keep busy."""
    return _count(os.environ.get(VARIABLE, "").strip())


@cache
def _count(given: str) -> int:
    """A bad value raises no error, since that would stop a model in the middle of a change."""
    if not given:
        return min(_usable_cores(), _MOST_BY_DEFAULT)
    if not (given.isdecimal() and len(given) < 9 and int(given) > 0):
        logging.getLogger("streamclf").warning("%s is %r, not a whole number from 1 up. Using 1.", VARIABLE, given)
        return 1
    return min(int(given), _MOST)


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cores, cpu_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")))))


def cpu_quota(memberships: Path, root: Path) -> float:
    """In cores: the least that Linux allows the process's control group, or any group above it."""
    quota = float("inf")
    with suppress(OSError):
        for line in memberships.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # Version 1, or 2.
            own = Path(group.lstrip("/"))
            for folder in [own, *own.parents]:
                with suppress(OSError, ValueError):  # The group has no limit.
                    texts = [(root / controllers / folder / name).read_text() for name in names]
                    allowed, period = map(int, " ".join(texts).split())
                    quota = min(quota, allowed / period) if allowed > 0 else quota
    return quota


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST, thread_name_prefix="streamclf")  # It starts a thread only when none is idle.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its parent's threads.


@contextmanager
def helped_by(tasks: Sequence[Callable[[], object]]) -> Iterator[None]:
    """Runs tasks beside the block, which must be able to do without them. Those not yet begun at its end never are."""
    futures: list[Future[object]] = []
    try:
        with suppress(RuntimeError):  # Python is shutting down, or cannot start a thread.
            for task in tasks:
                futures.append(_pool().submit(task))
        yield
    finally:
        for future in futures:
            if not future.cancel():
                future.result()
