"""The right to change a model's snapshots, which one holder has at a time."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from streamclf.store.connection.link import BlockingLink
from streamclf.store.errors import UnavailableError
from streamclf.store.scripts import Script

LEASE_SECONDS = 10

_LEASE = Script("lease", "meta", "lease")


class Lease:
    """It saves duplicate work. Nothing is harmed if two hold it, as after an eviction or a failover."""

    def __init__(self, link: BlockingLink, worker: str) -> None:
        self._link, self._holder = link, f"{worker}:{secrets.token_hex(2)}"
        self._user, self._changing = threading.Lock(), threading.Lock()
        self._held = False

    @contextmanager
    def taken(self) -> Iterator[bool]:
        """Hold the lease for the block if it is free, and say whether it was."""
        if not self._user.acquire(blocking=False):
            yield False
            return
        try:
            self._held = self._set(LEASE_SECONDS)
            yield self._held
        finally:
            with self._changing, suppress(UnavailableError):
                held, self._held = self._held, False
                self._user.release()
                if held:
                    self._set(0)

    def renew(self) -> bool:
        """For any thread. Returns whether it is still held."""
        with self._changing:
            return self._held and self._set(LEASE_SECONDS)

    def _set(self, seconds: int) -> bool:
        return bool(self._link.call(*_LEASE.command(self._link.keys, self._holder, seconds)))
