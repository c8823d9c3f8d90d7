"""Threads that models share, in turns."""

import heapq
import threading
import time
from collections.abc import Callable

from streamclf.common.turns import LONG_SECONDS, slow_owners


class Lane:
    """Gives each model that is added a turn at one kind of work, first come first served, one turn at a time.

    A turn does a bounded step, and returns the seconds until the model needs another, or None. `width` turns run at
    once. One that takes long stops counting, so that it holds nobody up, until `most` are running. The turns of a
    model that is giving way do not count even then: they mostly sleep, and any number of models may be slow.
    """

    def __init__(self, turn: Callable[[str], float | None], width: int, most: int) -> None:
        self._turn, self._width, self._most = turn, width, most
        self.latest = ""  # The model that last had work here, as its turns say. It is the likeliest to get more.
        self._changed = threading.Condition()
        self._ready: dict[str, None] = {}  # In order.
        self._running: dict[str, float] = {}  # Since when.
        self._again: set[str] = set()  # Added while running.
        self._due: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []  # A heap of `_due`, and of times that it no longer holds.
        self._threads: list[threading.Thread] = []
        self._started = self._closed = False

    def __len__(self) -> int:
        """How many models wait for a turn now."""
        return len(self._ready)

    @property
    def running(self) -> list[str]:
        return list(self._running)

    @property
    def scheduled(self) -> int:
        """How many models wait for a turn later."""
        return len(self._due)

    def add(self, model: str, delay: float = 0) -> bool:
        """Give the model a turn that begins after this call, within about `delay` seconds if the lane is free.

        Returns whether it was idle in this lane.
        """
        with self._changed:
            idle = model not in self._running and model not in self._ready
            self._queue(model, delay)
            if not delay:
                self._staff()
        return idle

    def tick(self) -> None:
        """Start what is due. Someone calls this often; no turn starts before the first call."""
        with self._changed:
            self._started = True
            while self._timers and self._timers[0][0] <= time.monotonic():
                due, model = heapq.heappop(self._timers)
                if self._due.get(model) == due:
                    del self._due[model]
                    self._queue(model, 0)
            self._staff()

    def close(self) -> None:
        """Start no more turns, and wait for those that run."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            threads = list(self._threads)
        for thread in threads:
            thread.join()

    def _queue(self, model: str, delay: float) -> None:
        if delay:
            if (due := time.monotonic() + delay) < self._due.get(model, due + 1):
                self._due[model] = due
                heapq.heappush(self._timers, (due, model))
        elif model in self._running:
            self._again.add(model)
        else:
            self._ready[model] = None

    def _can_start(self) -> bool:
        recent = time.monotonic() - LONG_SECONDS
        if not self._ready or sum(since > recent for since in self._running.values()) >= self._width:
            return False
        return len(self._running) < self._most or len(self._running.keys() - slow_owners()) < self._most

    def _staff(self) -> None:
        if self._closed or not self._started or not self._can_start():
            return
        if len(self._running) == len(self._threads):
            self._threads.append(threading.Thread(target=self._work, daemon=True))
            self._threads[-1].start()
        self._changed.notify()

    def _work(self) -> None:
        with self._changed:
            while True:
                self._changed.wait_for(lambda: self._closed or self._can_start())
                if self._closed:
                    return
                del self._ready[model := next(iter(self._ready))]
                self._running[model] = time.monotonic()
                self._staff()
                self._changed.release()
                try:
                    delay = self._turn(model)
                finally:
                    self._changed.acquire()
                    del self._running[model]
                if model in self._again:
                    self._again.remove(model)
                    self._queue(model, 0)
                if delay is not None:
                    self._queue(model, delay)
                if len(self._threads) - len(self._running) > self._most:  # It was started for a slow model.
                    self._threads.remove(threading.current_thread())
                    self._staff()
                    return
