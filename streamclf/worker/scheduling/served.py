"""One model as a worker serves it: its turns in each lane, and its sleep.

A model is awake while the worker holds a replica. Asleep, it is its snapshot and its log in Redis, and a copy in
the reserve. Each turn returns the seconds until the next is needed, or None to wait for a change in Redis.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

from streamclf.common.turns import give_way
from streamclf.models import Model
from streamclf.results import Report
from streamclf.store import catalog, status
from streamclf.store.connection.link import ThreadedLink
from streamclf.store.errors import LostError
from streamclf.store.lease import Lease
from streamclf.store.registry import Member
from streamclf.store.serving import request_index
from streamclf.worker.capacity import Capacity
from streamclf.worker.edits import jobs
from streamclf.worker.housekeeping import Housekeeper
from streamclf.worker.learning.prefetch import Prefetcher
from streamclf.worker.learning.replica import Replica
from streamclf.worker.options import Options
from streamclf.worker.scheduling.lanes import Lane
from streamclf.worker.scheduling.reserve import Reserve
from streamclf.worker.serving import notices
from streamclf.worker.serving.request_loop import RequestLoop
from streamclf.worker.serving.traffic import Allowance

logger = logging.getLogger("streamclf")

_REPORT_SECONDS, _RECORD_SECONDS = 0.1, 0.9
_JOB_SECONDS = 0.1  # Until the next look at jobs that another worker has, or that must be tried again.
_WAKING_STEPS = 3  # One loads the snapshot, and two apply a short log.
_MOST_WAITING = 2  # Threads that may wait on one model's streams, which saves its next request a detour.


class Lanes(NamedTuple):
    log: Lane
    requests: Lane
    slow: Lane
    upkeep: Lane
    jobs: Lane


class Shared(NamedTuple):
    """What all of a worker's models use."""

    options: Options
    lanes: Lanes
    capacity: Capacity
    reserve: Reserve
    pool: Executor
    stopping: threading.Event
    member: Callable[[], Member]


class Awake(NamedTuple):
    replica: Replica
    loop: RequestLoop


class ServedModel:
    def __init__(self, link: ThreadedLink, shared: Shared, *, pinned: bool) -> None:
        """A `pinned` model was asked for by its name. It is made if it does not exist, and never sleeps."""
        self.name, self.link, self.pinned = link.keys.model, link, pinned
        self.awake: Awake | None = None
        self.assigned = True  # Whether it is this worker's to serve.
        self.exists = False  # Until it is known to.
        self.used = 0.0  # When it last had work.
        self.nbytes = 0  # Of its replica.
        self.seconds_behind = 0.0  # Spent on full pages of requests since the last that was not.
        self._shared, self._lanes, self._lock = shared, shared.lanes, threading.Lock()
        self._housekeeper = Housekeeper(link, shared.options, shared.capacity)
        self._job_lease = Lease(link, shared.options.name)
        self._just_answered, self._allowance = False, Allowance()
        self._logged: tuple[str, int, Report] | None = None  # The last report whose news is in some worker's log.
        self._recorded: tuple[object, float] = (None, 0.0)  # What the last report described, and when.

    def open(self) -> Model | None:
        """Take a first turn in each lane, so that whatever keeps the model from being served shows at the start."""
        if not (self.awake or self._wake_for("entries")):
            return None
        replica = self._caught_up()
        self.keep_house()
        self.answer()
        self._publish(replica, at_once=True)
        return replica.model

    def close(self, *, save: bool) -> None:
        if self.awake and save:
            self._save(self.awake.replica)
        status.leave(self.link, self._shared.options.name)

    def follow(self) -> float | None:
        """Apply a page of the log, and publish the result."""
        if not self.assigned or not (awake := self.awake or self._wake_for("entries")):
            return None
        replica = awake.replica
        before = replica.epoch, replica.position
        for _ in range(_WAKING_STEPS):  # Or a crowd of waking models would all be held in memory, none of them ready.
            replica.step()
            if replica.settled:
                break
        if moved := before != (replica.epoch, replica.position):
            self._note_work(replica, hurried=replica.behind)
        if replica.settled and self._housekeeper.at_risk(replica.extent):
            self._lanes.upkeep.add(self.name)
        unpublished = self._publish(replica)
        if not replica.settled or (moved and replica.behind):
            return 0
        return _REPORT_SECONDS if unpublished else None

    def answer(self) -> float | None:
        """Deal with a page of requests and feedback."""
        if not self.assigned or not (awake := self.awake or self._wake_for("requests")):
            return None
        (replica, loop), lane, started = awake, self._lanes.requests, time.monotonic()
        if not replica.settled:
            replica.catch_up(self._shared.stopping)
        try:
            served = loop.serve(self._may_stay, expectant=self._just_answered or lane.latest == self.name)
        except LostError:
            replica.step()  # The whole model may have been lost or deleted.
            raise
        self.seconds_behind = self.seconds_behind + time.monotonic() - started if loop.behind else 0
        if loop.slow:
            self._lanes.slow.add(self.name)
        self._just_answered = served
        if served:
            lane.latest = self.name
            self._note_work(replica, hurried=loop.behind)
        if served or (lane.latest == self.name and self._may_stay()):
            return 0
        # Whoever holds pending entries may die, and that changes no key.
        return min(1, self._shared.options.claim_after / 2) if loop.requests.pending else None

    def answer_slow(self) -> float | None:
        if not (awake := self.awake):
            return None
        awake.loop.serve_slow()
        self._note_work(awake.replica, hurried=True)
        return 0 if awake.loop.slow else None

    def keep_house(self) -> float | None:
        if self.assigned:
            request_index.refresh(self.link)
            return self._housekeeper.run(awake.replica if (awake := self.awake) else None, self._caught_up)
        if self.awake and not self.sleep():
            return 1
        self._shared.reserve.discard(self.name)
        self.exists = catalog.probe(self.link).exists
        self._shared.capacity.note(self.link, None)
        return None

    def do_jobs(self) -> float | None:
        """All in one turn. A turn's beginning is not paid for, so a series of short ones would never give way."""
        while self.assigned and not self._shared.stopping.is_set() and catalog.probe(self.link).jobs:
            with self._job_lease.taken() as held:
                is_done = held and jobs.run(self.link)
            if held:
                self._lanes.upkeep.add(self.name)
            if not is_done:
                return _JOB_SECONDS
            give_way()
        return None

    def renew(self, older_than: float) -> None:
        """Keep the claims and the lease of turns that take long."""
        if awake := self.awake:
            awake.loop.renew_claims(older_than)
        self._housekeeper.lease.renew()
        self._job_lease.renew()

    def wake(self) -> Awake:
        with self._lock:
            if not self.awake:
                options, pool = self._shared.options, self._shared.pool
                replica = Replica(self.link, options.settings, Prefetcher(self.link, pool), serves=True)
                self._shared.reserve.resume(self.name, replica)
                loop = RequestLoop(self.link, replica, options, pool, self._shared.stopping, self._allowance)
                self.awake = Awake(replica, loop)
                self.used, self.exists = time.monotonic(), True
            return self.awake

    def sleep(self) -> bool:
        """Save the model and let its replica go, unless it is in use."""
        awake, used = self.awake, self.used
        if not awake or awake.loop.holds_entries:
            return not awake
        if awake.loop.observer.unexamined:  # Or a model that sleeps between its requests would observe none.
            awake.loop.observer.look()
            awake.replica.step()
        if not self._save(awake.replica):
            return False
        if self.assigned:
            self._shared.reserve.keep(self.name, awake.replica)
        if self.used != used or awake.loop.holds_entries:
            return False
        recorded, _ = self._recorded
        self.drop()
        self._recorded = recorded, 0.0  # It will wake as it is now, and need no new report.
        status.leave(self.link, self._shared.options.name)
        return True

    def drop(self) -> None:
        """Let the replica go. A turn that still uses it is then like that of another worker, and does no harm."""
        self.awake, self.nbytes, self._logged, self._recorded = None, 0, None, (None, 0.0)

    def _may_stay(self) -> bool:
        """Whether a turn at requests can go on, and wait for more, without keeping anything else waiting."""
        lane = self._lanes.requests
        return not len(lane) and len(lane.running) <= _MOST_WAITING and not self._shared.stopping.is_set()

    def _save(self, replica: Replica) -> bool:
        if not replica.epoch:
            return True
        replica.step()  # If Redis has just lost the model, this is the last chance to put it back.
        self._publish(replica, at_once=True)
        return self._housekeeper.save(replica)

    def _wake_for(self, wanted: str) -> Awake | None:
        work = catalog.probe(self.link)
        if self._shared.reserve.is_needed(self.link):
            self._lanes.log.add(self.name)
            self._lanes.requests.add(self.name)
            return self.wake()
        if self.exists and not (work.exists or work.deleted or self.pinned):
            logger.error("Redis has lost model %r, and this worker has no copy to put back.", self.name)
        self.exists = work.exists or self.pinned
        self._shared.capacity.note(self.link, work.bytes if work.exists else None)
        if work.requests and wanted != "requests":
            self._lanes.requests.add(self.name)
        if work.jobs:
            self._lanes.jobs.add(self.name)
        if getattr(work, wanted) or (self.pinned and (work.exists or not work.deleted)):
            return self.wake()
        return None

    def _caught_up(self) -> Replica:
        replica = self.wake().replica
        replica.catch_up(self._shared.stopping)
        self.nbytes = replica.nbytes
        return replica

    def _note_work(self, replica: Replica, *, hurried: bool) -> None:
        self.used, self.nbytes = time.monotonic(), replica.nbytes
        # Many models with a trickle each would otherwise spend the worker's time on housekeeping.
        upkeep = self._lanes.upkeep
        upkeep.add(self.name, self._housekeeper.pause + (0 if hurried else min(30, upkeep.scheduled / 20)))

    def _publish(self, replica: Replica, *, at_once: bool = False) -> bool:
        """Publish the report and this worker's progress. Returns whether they are still out of date."""
        (recorded, then), now = self._recorded, time.monotonic()
        changed = recorded != (replica.epoch, replica.position)
        # A report takes milliseconds, for which requests or a backlog of labels would have to wait.
        asked_at = awake.loop.taken_at if (awake := self.awake) else 0
        is_prompt = changed and now - asked_at > _REPORT_SECONDS / 2 and not replica.behind
        if not (changed and at_once) and now - then < (_REPORT_SECONDS if is_prompt else _RECORD_SECONDS):
            return changed
        with replica.lock:
            epoch, position = replica.epoch, replica.position
            if not epoch:
                return True
            self._shared.reserve.discard_if_behind(self.name, replica)
            report = replica.model.report() if changed and replica.saveable else None
        if report:
            self._log_changes(epoch, position.count, report)
        member = self._shared.member()
        said = status.Beat(member.state, position.count, member.uptime, member.memory)
        current = status.beat(self.link, member.name, said, epoch, report)
        self._recorded = (epoch, position) if current else None, now
        return not current

    def _log_changes(self, epoch: str, count: int, report: Report) -> None:
        """A replay up to the published report brings no news."""
        logged = self._logged if self._logged and self._logged[0] == epoch else None
        self._logged = logged = logged or (epoch, *status.published(self.link, epoch))
        if count > logged[1]:
            notices.log_changes(self.name, logged[2], report)
            self._logged = epoch, count, report
