"""Telling Redis that a worker lives, and what its model has become."""

import sys
import threading
import time

from streamclf.store import status
from streamclf.store.link import BlockingLink
from streamclf.worker.replica import Replica

_QUIET_SECONDS = 1.0


class Heartbeat:
    def __init__(self, link: BlockingLink, replica: Replica, name: str) -> None:
        self.state: status.WorkerState = "starting"
        self._link, self._replica, self._name = link, replica, name
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._last_beat = -_QUIET_SECONDS
        self._published: object = None  # What the last beat that came with a report described.

    def beat(self) -> None:
        """Does nothing if the last beat is recent and still true."""
        with self._lock:
            replica, report, now = self._replica, None, time.monotonic()
            subject = (self.state, replica.epoch, replica.position)
            unchanged = subject == self._published
            if unchanged and now - self._last_beat < _QUIET_SECONDS:
                return
            if not unchanged and replica.lock.acquire(timeout=_QUIET_SECONDS):  # A recovery may hold it.
                try:
                    subject = (self.state, replica.epoch, replica.position)
                    report = replica.model.report() if replica.saveable else None
                finally:
                    replica.lock.release()
            state, epoch, position = subject
            said = status.Beat(state, position.count, round(now - self._started, 1), _peak_memory())
            current = status.beat(self._link, self._name, said, epoch, report)
            self._last_beat, self._published = now, subject if current else None

    def leave(self) -> None:
        self.beat()
        status.leave(self._link, self._name)


def _peak_memory() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
