"""All the models of one worker: which are its to serve, whose turn it is, and which stay in memory."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from streamclf.common import turns
from streamclf.errors import StreamclfError
from streamclf.store import registry, space
from streamclf.store.changes import Changes
from streamclf.store.connection.link import ThreadedLink
from streamclf.store.errors import RefusedError, UnavailableError
from streamclf.store.keys import Keys, Pattern
from streamclf.store.registry import Member
from streamclf.worker.capacity import Capacity
from streamclf.worker.learning.replica import DeletedError
from streamclf.worker.options import Options
from streamclf.worker.pacing import Outages
from streamclf.worker.scheduling.lanes import Lane
from streamclf.worker.scheduling.reserve import Reserve
from streamclf.worker.scheduling.served import Lanes, ServedModel, Shared

logger = logging.getLogger("streamclf")

Turn = Callable[[ServedModel], float | None]

_SWEEP_SECONDS = 1.0
_BUSY_AFTER, _BUSY_SECONDS, _MOST_BUSY = 1.0, 30.0, 8
_IDLE_SECONDS_PER_BYTE = 1 / (5 << 20)  # A model that takes longer to wake must be idle for longer before it sleeps.
_LONGEST_RETRY = 60.0


class _Failure(NamedTuple):
    reason: str = ""
    retry_at: float = 0.0
    wait: float = 0.5  # Seconds, before that retry.


class Scheduler:
    """`fail` is given the error that stops a model that was asked for by name. Others stop only their own model."""

    def __init__(
        self,
        link: ThreadedLink,
        pattern: Pattern,
        options: Options,
        *,
        outages: Outages,
        stopping: threading.Event,
        member: Callable[[], Member],
        fail: Callable[[BaseException], None],
    ) -> None:
        self._link, self._pattern, self._outages, self._fail = link, pattern, outages, fail
        self._lanes = Lanes(
            log=Lane(partial(self._turn, ServedModel.follow), width=2, most=8),
            requests=Lane(partial(self._turn, ServedModel.answer), width=3, most=16),
            slow=Lane(partial(self._turn, ServedModel.answer_slow), width=1, most=2),
            upkeep=Lane(partial(self._turn, ServedModel.keep_house), width=1, most=4),
            # Most jobs are long, so in a narrow lane a small one would wait for each before it to prove so.
            jobs=Lane(partial(self._turn, ServedModel.do_jobs), width=4, most=16),
        )
        self._lane_for = {"predict": self._lanes.requests, "feedback": self._lanes.requests, "jobs": self._lanes.jobs}
        capacity = Capacity(options.budget)
        pool = ThreadPoolExecutor(1000)  # The lanes limit its work. A limit of its own could be filled by slow models.
        self._shared = Shared(options, self._lanes, capacity, Reserve(), pool, stopping, member)
        self._lock = threading.RLock()
        self._models: dict[str, ServedModel] = {}
        self._awake: dict[str, int] = {}  # Their bytes.
        self._excess = -options.memory  # Bytes past the budget.
        self._falling_asleep: set[str] = set()
        self._broken: dict[str, _Failure] = {}
        self._busy: dict[str, float] = {}  # Until when.
        self._team: list[Member] = []
        self._unswept, self._next_sweep = deque[str](), 0.0

    def __len__(self) -> int:
        return len(self._models)

    def model(self, name: str) -> ServedModel:
        with self._lock:
            if name not in self._models:
                self._models[name] = ServedModel(self._link.to(Keys(name)), self._shared, pinned=self._pattern.exact)
                self._models[name].assigned = self._is_mine(name)
            return self._models[name]

    def notify(self, changes: Changes) -> bool:
        """Returns whether any of it was news, about a model that was idle."""
        news = False
        for name, key in changes:
            if self._pattern.matches(name):
                model = self.model(name)
                if key == "snapshots" and (failure := self._broken.get(name)):  # A rollback may have mended it.
                    self._broken[name] = _Failure(failure.reason, time.monotonic())
                if model.assigned:
                    news |= self._lane_for.get(key, self._lanes.log).add(name)
        return news

    def check(self, names: Iterable[str] | None = None) -> None:
        """Look at these models, or all, for changes that were not notified."""
        for name in list(self._models) if names is None else names:
            if (model := self.model(name)).assigned:
                self._lanes.log.add(name)
                if model.awake:  # For one that sleeps, that turn looks for all kinds of work.
                    self._lanes.requests.add(name)
                    self._lanes.jobs.add(name)

    def tick(self) -> None:
        if time.monotonic() >= self._next_sweep:  # One model at a time, however many there are.
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            self._unswept = self._unswept or deque(list(self._models))
            swept = [self._unswept.popleft()] if self._unswept else []
            self.check(swept)
            for name in swept + self._shared.capacity.crowding(20):
                self._lanes.upkeep.add(name)
            for name in list(self._awake)[:1]:
                if self._excess > 0:  # Models that were too recently used to sleep may have become idle.
                    self._lanes.log.add(name)
        for lane in self._lanes:
            lane.tick()

    def busy(self) -> tuple[str, ...]:
        """The models whose requests this worker wants help with."""
        now = time.monotonic()
        self._busy = {name: until for name, until in self._busy.items() if until > now}
        for name in list(self._awake):
            if self.model(name).seconds_behind > _BUSY_AFTER and (name in self._busy or len(self._busy) < _MOST_BUSY):
                self._busy[name] = now + _BUSY_SECONDS
        return tuple(sorted(self._busy))

    def divide(self, members: list[Member]) -> None:
        """Take up and hand over models, now that these workers are alive."""
        team = [member for member in members if member.pattern == self._pattern.text]
        if _division(team) == _division(self._team):
            return
        with self._lock:
            self._team = team
        for name, model in list(self._models.items()):
            was_mine, model.assigned = model.assigned, self._is_mine(name)
            if model.assigned and not was_mine:
                self.check([name])
            elif was_mine and not model.assigned:
                self._lanes.upkeep.add(name)

    def renew(self, older_than: float) -> None:
        for name in {name for lane in self._lanes for name in lane.running} | self._awake.keys():
            with suppress(UnavailableError):  # The model's own turns meet that too, and report it.
                self.model(name).renew(older_than)

    def close(self, *, sound: bool) -> None:
        """End all turns. Then, if the worker is `sound`, save what has been learnt so that the next start is quick."""
        for lane in self._lanes:
            lane.close()
        unreachable = set()
        for model in self._models.values():
            if model.awake and model.link.node not in unreachable:
                try:
                    with suppress(turns.Stopped), turns.turn(model.name, self._shared.stopping):
                        model.close(save=sound)
                except StreamclfError as error:
                    if isinstance(error, UnavailableError) and not isinstance(error, RefusedError):
                        unreachable.add(model.link.node)
                    elif not isinstance(error, DeletedError):
                        logger.error("Model %r was not saved. %s", model.name, error)
        self._shared.pool.shutdown()
        self._shared.reserve.close()

    def _is_mine(self, name: str) -> bool:
        serving = registry.serving(self._team, name)
        return not serving or self._shared.options.name in (member.name for member in serving)

    def _turn(self, turn: Turn, name: str) -> float | None:
        try:
            delay = self._attempt(turn, model := self.model(name))
            self._account(model)
            if turn in (ServedModel.follow, ServedModel.keep_house):
                self._make_room()
            elif self._excess > 0 and len(self._awake) > 1 and not len(self._lanes.log):  # Answers do not wait for it.
                self._lanes.log.add(name)
        except BaseException as error:
            self._fail(error)
            return None
        return delay

    def _attempt(self, turn: Turn, model: ServedModel) -> float | None:
        task, name = (turn, model.name), model.name
        if (failure := self._broken.get(name)) and (wait := failure.retry_at - time.monotonic()) > 0:
            return wait
        awake = model.awake
        try:
            with turns.turn(name, self._shared.stopping):
                delay = turn(model)
        except turns.Stopped:  # Redis still holds all that it had not finished.
            return None
        except DeletedError:
            if model.awake is awake or not awake:
                model.drop()
            self._lanes.log.add(name)  # It may have been sent a message since.
            delay = None
        except UnavailableError as error:
            return self._outages.failed(task, error)
        except Exception as error:
            if model.pinned:
                raise
            delay = self._set_aside(model, error)
        else:
            # One good turn proves little: the next may meet the same fault.
            if failure and self._broken.get(name) is failure and time.monotonic() > failure.retry_at + _LONGEST_RETRY:
                self._broken.pop(name, None)
        self._outages.worked(task)
        return delay

    def _set_aside(self, model: ServedModel, error: Exception) -> float:
        """Leave a model that cannot be served, and try it again later."""
        expected = isinstance(error, StreamclfError)
        reason = str(error) if expected else f"The worker failed on it ({type(error).__name__}). See the worker's log."
        model.drop()
        with self._lock:  # Two of its turns may fail at once.
            before = self._broken.get(model.name, _Failure())
            wait = min(_LONGEST_RETRY, 2 * before.wait)
            self._broken[model.name] = _Failure(reason, time.monotonic() + wait, wait)
        if reason != before.reason:
            logger.error("Model %r is not served. %s", model.name, reason, exc_info=None if expected else error)
        with suppress(UnavailableError):
            space.note(model.link, failure=reason)
        return wait

    def _account(self, model: ServedModel) -> None:
        """Note what a turn has left in memory, and forget a model that does not exist."""
        with self._lock:
            model = self._models.setdefault(model.name, model)
            self._excess -= self._awake.pop(model.name, 0)
            if model.awake:
                self._awake[model.name] = nbytes = model.nbytes
                self._excess += nbytes
            elif not model.exists:
                del self._models[model.name]

    def _make_room(self) -> None:
        """Put the models that have been idle longest to sleep. The turns that wake others wait for this."""
        tried: set[str] = set()
        while not self._shared.stopping.is_set() and (model := self._next_to_sleep(tried)):
            tried.add(model.name)
            try:
                self._attempt(_sleep, model)
                self._account(model)
            finally:
                self._falling_asleep.discard(model.name)

    def _next_to_sleep(self, tried: set[str]) -> ServedModel | None:
        with self._lock:
            leaving = sum(self._awake.get(name, 0) for name in list(self._falling_asleep))
            if self._pattern.exact or self._excess <= leaving:
                return None
            now, passed = time.monotonic(), tried | self._falling_asleep
            idle = [
                model
                for model in map(self.model, self._awake.keys() - passed)
                if now - model.used > 0.1 + model.nbytes * _IDLE_SECONDS_PER_BYTE
            ]
            if model := min(idle, key=lambda model: model.used, default=None):
                self._falling_asleep.add(model.name)
            return model


def _sleep(model: ServedModel) -> None:
    with suppress(UnavailableError):  # It stays awake, and is tried again while memory is short.
        model.sleep()


def _division(team: list[Member]) -> object:
    """All that decides which worker serves which model."""
    return [(member.name, member.state, member.busy, min(member.models, len(team))) for member in team]
