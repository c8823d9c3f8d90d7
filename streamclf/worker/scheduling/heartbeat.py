"""Telling Redis that a worker lives, and learning which others do."""

import sys
import threading
import time

from streamclf.store import registry
from streamclf.store.connection.link import BlockingLink
from streamclf.store.keys import Pattern
from streamclf.store.registry import ALIVE_SECONDS, Member, WorkerState
from streamclf.worker.options import Options


class Heartbeat:
    def __init__(self, link: BlockingLink, pattern: Pattern, options: Options) -> None:
        self.state: WorkerState = "starting"
        self.compiling = True
        self.interval = max(0.02, min(1, options.claim_after / 4))
        self._link, self._pattern, self._name = link, pattern, options.name
        self._silence = max(2, min(ALIVE_SECONDS, options.claim_after))  # After this, a worker's models go to others.
        self._started, self._lock = time.monotonic(), threading.Lock()

    def member(self, models: int = 0, busy: tuple[str, ...] = ()) -> Member:
        uptime = round(time.monotonic() - self._started, 1)
        return Member(
            name=self._name,
            pattern=self._pattern.text,
            state=self.state,
            uptime=uptime,
            memory=_peak_memory(),
            models=models,
            busy=busy,
            compiling=self.compiling,
        )

    def beat(self, models: int, busy: tuple[str, ...]) -> list[Member]:
        """Returns the workers that are alive."""
        with self._lock:
            return registry.register(self._link, self.member(models, busy), self._silence)

    def leave(self) -> None:
        registry.leave(self._link, self._name)


def _peak_memory() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
