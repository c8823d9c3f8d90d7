"""Housekeeping, done by one worker at a time: trim the streams, take snapshots, thin them out."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack

from streamclf.store import log, snapshots, space
from streamclf.store.errors import UnavailableError
from streamclf.store.keys import order
from streamclf.store.link import BlockingLink
from streamclf.store.snapshots import Snapshot
from streamclf.worker import recovery, retention
from streamclf.worker.capture import capture
from streamclf.worker.replica import Replica

logger = logging.getLogger("streamclf")

_LONGEST_REPLAY = 20  # Seconds of learning that a restart should have to repeat.
_CHUNK_PAUSE = 0.01  # Holds an upload to about 50 MB a second, which leaves Redis time for answers.


class Housekeeper:
    def __init__(self, link: BlockingLink, replica: Replica, name: str, snapshot_every: float, budget: int) -> None:
        self._link, self._replica, self._name = link, replica, name
        self._snapshot_every, self._wanted_budget = snapshot_every, budget
        self._next_turn = 0.0
        self._newest = ("", 0.0)  # The newest snapshot, and how long the replica had been learning when it appeared.

    def run_once(self) -> None:
        if not self._replica.epoch or time.monotonic() < self._next_turn or not snapshots.lease(self._link, self._name):
            return
        extent, listed = log.extent(self._link), snapshots.listing(self._link)
        memory, now = space.memory(self._link), space.clock(self._link)
        sizes = space.sizes(self._link)
        # Measuring a long log holds Redis up for milliseconds, so that is done less often.
        self._next_turn = time.monotonic() + min(5, sizes["train"].entries / 500_000)
        used = sum(size.bytes for size in sizes.values()) + sum(snapshot.size for snapshot in listed)
        budget = retention.budget(self._wanted_budget, used, memory)
        traffic = retention.TRAFFIC.items()
        space.trim(self._link, {name: retention.excess(sizes[name], limit, budget) for name, limit in traffic})
        space.note_usage(self._link, used)
        line = snapshots.timeline(listed)
        if not line or extent.replaced or extent.epoch != self._replica.epoch:
            return

        over = retention.over_budget(listed, sizes["train"], budget)
        unwanted = retention.thinned(listed, now)
        if over and not unwanted and (victim := retention.next_to_evict(listed, sizes["train"], memory)):
            unwanted = [victim]
        if unwanted:
            snapshots.discard(self._link, extent.epoch, listed, unwanted)

        newest = line[-1]
        if self._newest[0] != newest.name:
            self._newest = (newest.name, self._replica.seconds_learning)
        uncovered = (
            sizes["train"].bytes * (self._replica.position.count - newest.position.count) / max(1, extent.length)
        )
        if (
            now - newest.time >= self._snapshot_every
            or self._replica.seconds_learning - self._newest[1] > _LONGEST_REPLAY
            or uncovered > budget / 8  # Only what a snapshot covers can be trimmed.
            or order(extent.last_deleted) > newest.place  # Someone has deleted an entry that a replay would need.
        ):
            self._save(newest, _CHUNK_PAUSE)

    def leave(self) -> None:
        """Save what has been learnt since the last snapshot, so that the next start is quick."""
        if self._replica.epoch and snapshots.lease(self._link, self._name):
            if line := snapshots.timeline(snapshots.listing(self._link)):
                self._save(line[-1])
            snapshots.lease(self._link, self._name, 0)

    def _save(self, newest: Snapshot, pause: float = 0) -> None:
        started, replica = time.monotonic(), self._replica
        with ExitStack() as stack:
            with replica.lock:
                if not replica.saveable or order(replica.position.entry) <= newest.place:
                    return
                epoch, description = replica.epoch, recovery.describe(replica.model, "periodic", replica.position)
                chunks = stack.enter_context(capture(replica.model))
            snapshot = snapshots.upload(self._link, description, self._under_lease(chunks, pause))
        rewound = log.read(self._link, snapshot.position, 0).broken == "rewound"  # A failover may have come between.
        if not rewound and snapshots.keep(self._link, snapshot, epoch):
            figures = (snapshot.name, snapshot.learned, snapshot.size / 1e6, time.monotonic() - started)
            logger.info("Snapshot %s: %d learnt, %.1f MB, %.1f s.", *figures)

    def _under_lease(self, chunks: Iterator[bytes], pause: float) -> Iterator[bytes]:
        for chunk in chunks:
            if not snapshots.lease(self._link, self._name):
                raise UnavailableError("Another worker took over while this one was writing a snapshot.")
            yield chunk
            time.sleep(pause)
