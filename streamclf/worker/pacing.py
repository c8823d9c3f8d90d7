"""How much to read at once, and how soon to try again."""

import logging
import threading
import time
from collections.abc import Callable

from streamclf.store.errors import LostError, RefusedError, UnavailableError

logger = logging.getLogger("streamclf")

_PAGE_SECONDS = 0.04
_MOST_ENTRIES = 2000
_LONGEST_WAIT = 2.0


class PageSize:
    """Redis reads by count, and an entry may be a word or a batch of books. This keeps a page's work short."""

    def __init__(self) -> None:
        self.count = 16

    def note(self, entries: int, seconds: float) -> None:
        if entries:
            self.count = max(1, min(_MOST_ENTRIES, int(entries * _PAGE_SECONDS / max(seconds, 1e-6))))


class Outages:
    """Retries with back-off. An outage is logged when it begins and when it ends, however many threads meet it."""

    def __init__(self, stopping: threading.Event, serving: threading.Event) -> None:
        self._stopping, self._serving = stopping, serving
        self._lock = threading.Lock()
        self._failing: set[int] = set()
        self._since = 0.0

    def repeat(self, work: Callable[[], object], until: Callable[[], bool] = lambda: False) -> None:
        """Call `work` again and again, until the condition holds or the worker stops."""
        wait = 0.0
        while not (self._stopping.is_set() or until()):
            try:
                work()
            except UnavailableError as error:
                if isinstance(error, RefusedError) and not self._serving.is_set():  # It is set up wrongly.
                    raise
                if isinstance(error, LostError) and not wait:  # Mended by the next attempt.
                    logger.warning("%s Making it again.", error)
                elif not self._stopping.is_set():
                    self._begin(error)
                wait = min(_LONGEST_WAIT, 2 * wait or 0.05)
                self._stopping.wait(wait)
            else:
                if wait:
                    wait = 0.0
                    self._end()

    def _begin(self, error: UnavailableError) -> None:
        with self._lock:
            if not self._failing:
                self._since = time.monotonic()
                logger.warning("%s Retrying until it works.", error)
            self._failing.add(threading.get_ident())

    def _end(self) -> None:
        with self._lock:
            if self._failing == {threading.get_ident()}:
                logger.warning("Redis is back after %.1f s.", time.monotonic() - self._since)
            self._failing.discard(threading.get_ident())
