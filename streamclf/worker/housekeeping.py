"""One model's housekeeping: trim the streams, take snapshots, thin them out."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack

from streamclf.store import space
from streamclf.store.connection.link import BlockingLink
from streamclf.store.errors import UnavailableError
from streamclf.store.keys import order
from streamclf.store.lease import Lease
from streamclf.store.space import Memory, Size
from streamclf.store.training import log, snapshots
from streamclf.store.training.layout import LAYOUT
from streamclf.store.training.log import Extent
from streamclf.store.training.snapshots import Snapshot
from streamclf.worker import retention
from streamclf.worker.capacity import Capacity
from streamclf.worker.learning import recovery
from streamclf.worker.learning.capture import capture
from streamclf.worker.learning.replica import Replica
from streamclf.worker.options import Options

logger = logging.getLogger("streamclf")

_LONGEST_REPLAY = 20  # Seconds of learning that a restart should have to repeat.
_MOST_SUMMARIES = 1000  # Of requests, which a restart repeats in a moment. They alone are no reason for a snapshot.
_CHUNK_PAUSE = 0.01  # Holds an upload to about 50 MB a second, which leaves Redis time for answers.
_SOON, _LATER = 0.2, 10


class Housekeeper:
    def __init__(self, link: BlockingLink, options: Options, capacity: Capacity) -> None:
        self.lease = Lease(link, options.name)
        self.pause = min(1, options.snapshot_every)  # Between turns, while the model is in use.
        self._link, self._options, self._capacity = link, options, capacity
        self._covered = range(0)  # The counts of entries at the oldest snapshot and at the newest.
        self._newest = ("", 0.0)  # The newest snapshot, and how long the replica had been learning when it appeared.
        self._room: float = float("inf")  # For a snapshot.
        self._too_large = (0, 0.0)  # The size of the last snapshot if it did not fit, and when to measure it again.
        self._warned, self._reported = False, ""

    def run(self, replica: Replica | None, wake: Callable[[], Replica]) -> float | None:
        """Returns the seconds until more will be due, even if nothing is sent meanwhile."""
        link, extent = self._link, log.extent(self._link)
        if extent.layout != LAYOUT:
            return None
        more_are_old = space.drop_old(link, self._options.keep_requests)
        listed, sizes, now = snapshots.listing(link), space.sizes(link), space.clock(link)
        # Measuring long streams holds Redis up for milliseconds, so that is done less often.
        entries = sizes["train"].entries + sizes["predict"].entries
        self.pause = max(min(1, self._options.snapshot_every), min(5, entries / 500_000))
        used = _bytes_used(listed, sizes)
        budget, memory = self._capacity.budget(link, used)
        self._room = retention.snapshot_room(listed, sizes["train"], used, memory)
        waits = [space.purge(link), self._trim(listed, sizes, budget), 0 if more_are_old else None]
        if (line := snapshots.timeline(listed)) and not extent.replaced:
            self._covered = range(line[0].position.count, line[-1].position.count)
            waits.append(self._thin(extent, listed, sizes["train"], budget, memory, now))
            due = self._snapshot_due(replica, extent, line[-1], sizes["train"].bytes / budget, now)
            waits.append(self._save_periodic(replica or wake()) if due == 0 else due)
            if due == 0 and memory.limit:  # The snapshot, and the labels that came meanwhile, have taken room.
                used = _bytes_used(snapshots.listing(link), space.sizes(link))
                memory = self._capacity.budget(link, used)[1]
        room = retention.label_room(used, memory, outgrown=bool(self._too_large[0]))
        waits.append(1 if room is not None and room <= 0 else None)  # Senders are waiting for a new figure.
        noted = "" if room is None else room
        space.note(link, bytes=used, room=noted, policy=memory.policy, problem=self._problem(memory))
        return min((wait for wait in waits if wait is not None), default=None)

    def at_risk(self, extent: Extent) -> bool:
        """Whether someone else trims the log, and has reached or is nearing entries that no snapshot covers."""
        removed, uncovered = extent.added - extent.length, extent.added - self._covered.stop
        return removed > self._covered.start and uncovered > extent.length // 2

    def save(self, replica: Replica, pause: float = 0) -> bool:
        """Save what has been learnt since the last snapshot. Returns whether the replica can now be let go."""
        line = snapshots.timeline(snapshots.listing(self._link))
        if not line or not replica.saveable:
            return False
        if _covers(line[-1], replica.position.entry, replica.extent):
            return True
        if self._too_large[0] <= self._room or time.monotonic() > self._too_large[1]:
            with self.lease.taken() as held:
                if not held or self._save(replica, line[-1], pause):
                    return held
        return bool(self._too_large[0]) and not log.read(self._link, line[-1].position, 0).broken

    def _trim(self, listed: list[Snapshot], sizes: dict[str, Size], budget: int) -> float | None:
        allowances = retention.allowances(listed, sizes["train"], budget).items()
        excess = {stream: retention.excess(sizes[stream], allowance, budget) for stream, allowance in allowances}
        held_back = sum(excess.values()) - space.trim(self._link, excess)  # Redis trims 100 entries at a time.
        return _LATER if held_back > 100 * len(excess) else None

    def _thin(
        self, extent: Extent, listed: list[Snapshot], train: Size, budget: int, memory: Memory, now: float
    ) -> float | None:
        unwanted = retention.thinned(listed, now, extent.added - extent.length)
        if not unwanted and retention.over_budget(listed, train, budget):
            unwanted = [victim] if (victim := retention.next_to_evict(listed, train, memory)) else []
        if not unwanted:
            return None
        with self.lease.taken() as held:
            return 0 if held and snapshots.discard(self._link, extent.epoch, listed, unwanted) else _SOON

    def _snapshot_due(
        self, replica: Replica | None, extent: Extent, newest: Snapshot, log_share: float, now: float
    ) -> float | None:
        """In how many seconds, or None if the newest covers all that has been applied."""
        learning = replica.seconds_learning if replica else 0
        if self._newest[0] != newest.name or learning < self._newest[1]:
            self._newest = (newest.name, learning)
        if _covers(newest, extent.mark, extent):
            self._too_large = 0, 0
            return None
        if (trimmed := self.at_risk(extent)) and not self._warned:
            self._warned = True
            advice = "Snapshots are taken at once, but labels that it drops before they are learnt are lost."
            logger.warning("Something else trims %s (MAXLEN or XTRIM?). %s", self._link.keys["train"], advice)
        uncovered = (extent.mark_count - newest.position.count) / max(1, extent.length)
        urgent = (
            trimmed
            or self._too_large[0]  # Redis may have been given more memory.
            or order(extent.last_deleted) > newest.place  # Someone has deleted an entry that a replay would need.
            or learning - self._newest[1] > _LONGEST_REPLAY
            or log_share * uncovered > 1 / 8  # Only what a snapshot covers can be trimmed.
        )
        return 0 if urgent else max(0, newest.time + self._options.snapshot_every - now)

    def _save_periodic(self, replica: Replica) -> float:
        """Returns when to look again: an older snapshot may now be needless."""
        self.save(replica, _CHUNK_PAUSE)
        return min(_SOON, self.pause) if not self._too_large[0] else 1

    def _save(self, replica: Replica, newest: Snapshot, pause: float) -> bool:
        started = time.monotonic()
        with ExitStack() as stack:
            with replica.lock:
                if not replica.saveable or _covers(newest, replica.position.entry, replica.extent):
                    return False
                epoch, tight = replica.epoch, 2 * replica.nbytes > self._room
                more = {"compressed": True} if tight else {}
                description = recovery.describe(replica.model, "periodic", replica.position, **more)
                chunks: Iterable[bytes] = stack.enter_context(capture(replica.model))
            if tight:  # Measure it first: once written, it could jam Redis.
                chunks = list(chunks)
                if (size := sum(map(len, map(snapshots.compress, chunks)))) > self._room:
                    self._too_large = size, time.monotonic() + 60
                    return False
            self._too_large = 0, 0
            snapshot = snapshots.upload(self._link, description, self._under_lease(chunks, pause))
        rewound = log.read(self._link, snapshot.position, 0).broken == "rewound"  # A failover may have come between.
        if rewound or not snapshots.keep(self._link, snapshot, epoch):
            return False
        self._covered = range(self._covered.start, snapshot.position.count)
        figures = (snapshot.name, self._link.keys.model, snapshot.learned, snapshot.size / 1e6)
        logger.info("Snapshot %s of %r: %d learnt, %.1f MB, %.1f s.", *figures, time.monotonic() - started)
        return True

    def _under_lease(self, chunks: Iterable[bytes], pause: float) -> Iterator[bytes]:
        for index, chunk in enumerate(chunks):
            if index:
                time.sleep(pause)
                if not self.lease.renew():
                    raise UnavailableError("Another worker took over while this one was writing a snapshot.")
            yield chunk

    def _problem(self, memory: Memory) -> str:
        problem = retention.outgrown(self._too_large[0], memory) if self._too_large[0] else ""
        if problem and problem != self._reported:
            logger.error("Model %r: %s.", self._link.keys.model, problem)
        self._reported = problem
        return problem


def _covers(snapshot: Snapshot, entry: str, extent: Extent) -> bool:
    """Whether the snapshot makes another at `entry` needless."""
    if extent.added - extent.length > snapshot.position.count:
        return False  # A switch needs the entries that came while it was made, and someone else has trimmed those.
    lacks_only_summaries = max(order(extent.taught), order(extent.last_deleted)) <= snapshot.place
    if lacks_only_summaries and extent.mark_count - snapshot.position.count <= _MOST_SUMMARIES:
        return order(entry) <= max(order(extent.mark), snapshot.place)
    return order(entry) <= snapshot.place


def _bytes_used(listed: list[Snapshot], sizes: dict[str, Size]) -> int:
    return sum(size.bytes for size in sizes.values()) + sum(snapshot.size for snapshot in listed)
