"""How much to read at once, and how soon to try again."""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Sequence

from streamclf.messages import Entry
from streamclf.store.errors import LostError, RefusedError, UnavailableError

logger = logging.getLogger("streamclf")

_MOST_ENTRIES = 2000
_PAGE_SECONDS = 0.04
_QUICK_BYTES = 1 << 17  # A page of no more is learnt in about that time or less.
_LONGEST_WAIT = 2.0


class PageSize:
    """An entry may be a word or a batch of books. This keeps the work of a page short."""

    def __init__(self) -> None:
        self.count = 16

    def note(self, entries: int, seconds: float) -> None:
        if entries:
            self.count = max(1, min(_MOST_ENTRIES, int(entries * _PAGE_SECONDS / max(seconds, 1e-6))))

    def note_sizes(self, entries: Sequence[Entry]) -> None:
        """For work that goes by the bytes. A young model's first pages are too slow to tell how fast the next are."""
        if entries and self.count < _MOST_ENTRIES // 2:
            size = sum(len(part) for _, flat in entries for part in flat)
            self.count = max(self.count, min(_MOST_ENTRIES, len(entries) * _QUICK_BYTES // max(size, 1)))


class Outages:
    """Retries with back-off. An outage is logged when it begins and when it ends, however many tasks meet it."""

    def __init__(self, stopping: threading.Event, serving: threading.Event) -> None:
        self._stopping, self._serving = stopping, serving
        self._lock = threading.Lock()
        self._waits: dict[Hashable, float] = {}  # By failing task.
        self._outages: dict[str, tuple[float, set[Hashable]]] = {}  # By cause: since when, and which tasks meet it.

    def repeat(self, work: Callable[[], object], until: Callable[[], bool] = lambda: False) -> None:
        """Call `work` again and again, until the condition holds or the worker stops."""
        task = threading.get_ident()
        while not (self._stopping.is_set() or until()):
            try:
                work()
            except UnavailableError as error:
                self._stopping.wait(self.failed(task, error))
            else:
                self.worked(task)
        self.worked(task)

    def failed(self, task: Hashable, error: UnavailableError) -> float:
        """Returns how long the task should wait."""
        refused = isinstance(error, RefusedError)
        if refused and not self._serving.is_set():  # The worker is set up wrongly.
            raise error
        with self._lock:
            first = task not in self._waits
            wait = self._waits[task] = 0.05 if first else min(_LONGEST_WAIT, 2 * self._waits[task])
            if isinstance(error, LostError) and first:  # Mended by the next attempt.
                logger.warning("%s Making it again.", error)
            elif not self._stopping.is_set():
                cause = str(error) if refused else ""  # A lasting refusal must not hide an outage.
                if cause not in self._outages:
                    logger.warning("%s Retrying until it works.", error)
                self._outages.setdefault(cause, (time.monotonic(), set()))[1].add(task)
        return wait

    def worked(self, task: Hashable) -> None:
        if task not in self._waits:
            return
        with self._lock:
            del self._waits[task]
            for cause, (since, tasks) in list(self._outages.items()):
                tasks.discard(task)
                if not tasks:
                    del self._outages[cause]
                    if not self._stopping.is_set():
                        logger.warning("Redis is back after %.1f s.", time.monotonic() - since)


class TokenBucket:
    """An allowance that grows by `rate` a second, up to `burst`. What is overspent must grow back first."""

    def __init__(self, rate: float, burst: int) -> None:
        self._rate, self._burst = rate, burst
        self._level, self._updated = float(burst), time.monotonic()

    def tokens(self) -> int:
        now = time.monotonic()
        self._level, self._updated = min(self._burst, self._level + self._rate * (now - self._updated)), now
        return max(0, int(self._level))

    def spend(self, tokens: float) -> None:
        self._level -= tokens
