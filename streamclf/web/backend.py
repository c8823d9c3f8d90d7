"""What the server keeps between requests: a client for each model in use, and its recent throughput."""

import asyncio
import contextlib
import logging
import time
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from streamclf.client import AsyncClient, Status, UnavailableError
from streamclf.client.session import Session
from streamclf.errors import StreamclfError
from streamclf.store import api_keys, catalog, space, status
from streamclf.store.api_keys import ApiKey
from streamclf.store.connection.link import Link
from streamclf.store.keys import Keys
from streamclf.web.access import Caller
from streamclf.web.bodies import HttpError

STEP_SECONDS = 2.0
STEPS = 900
_LONGEST_STEP_SECONDS = 10.0
IDLE_CLIENTS = 64
LISTING_SECONDS = 1.0
CROWDING_SECONDS = 0.2
RESERVED_SECONDS = 60.0  # By then, a model that a key was about to make has appeared or never will.

T = TypeVar("T")

logger = logging.getLogger("streamclf")


class Throughput(Struct, frozen=True):
    """Items a second, over the step that ended at `time`."""

    time: float
    answered: float
    trained: float


@dataclass
class _Model:
    client: AsyncClient
    users: int = 0
    must_wait: bool = False
    crowding_checked: float = -CROWDING_SECONDS
    sampled: tuple[float, dict[str, int]] | None = None
    throughput: deque[Throughput] = field(default_factory=lambda: deque(maxlen=STEPS))

    def sample(self, found: Status) -> None:
        if self.sampled:
            then, counters = self.sampled
            if 0 <= found.time - then < STEP_SECONDS * 0.9:
                return
            # After a failover, Redis' clock may have gone back, and its counters too. Of a long gap, nothing is known.
            if 0 < found.time - then < _LONGEST_STEP_SECONDS:
                gains = (max(0, found.counters[name] - counters[name]) for name in ("answered", "trained"))
                self.throughput.append(Throughput(found.time, *(round(n / (found.time - then), 2) for n in gains)))
        self.sampled = found.time, found.counters


def unknown_model(model: str) -> HttpError:
    return HttpError(404, "unknown_model", f"There is no model {model!r}.")


def _as_seen_by(caller: Caller | None, found: Status) -> Status:
    if caller is None or caller.administrator:
        return found
    # A worker's memory tells of the other models that it serves.
    workers = [msgspec.structs.replace(worker, memory=0) for worker in found.workers]
    traffic = found.traffic
    if "review" not in caller.can:  # These come from other people's requests.
        traffic = msgspec.structs.replace(traffic, words=[], examples=[])
    return msgspec.structs.replace(found, workers=workers, traffic=traffic)


class Backend:
    """`model` is the one that the dashboard opens on."""

    def __init__(self, redis_url: str, model: str) -> None:
        self.model = model
        self.url = redis_url
        parts = urlsplit(redis_url)
        self.public_url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._reads = Session(redis_url, model, None, blocking=False)  # Shared by all models.
        self._models = OrderedDict({model: _Model(AsyncClient(redis_url, model))})
        self._listed: tuple[float, list[str]] = (-LISTING_SECONDS, [])

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watcher.cancel()
            await asyncio.wait([watcher])
            await self._reads.close()
            for used in self._models.values():
                await used.client.close()

    @contextlib.asynccontextmanager
    async def client(self, model: str) -> AsyncIterator[AsyncClient]:
        if model not in self._models:
            self._models[model] = _Model(AsyncClient(self.url, model))
        self._models.move_to_end(model)
        used = self._models[model]
        used.users += 1
        try:
            yield used.client
        finally:
            used.users -= 1
            idle = [name for name, other in self._models.items() if not other.users]
            if len(idle) > IDLE_CLIENTS:
                await self._models.pop(idle[0]).client.close()

    async def read(self, model: str, call: Callable[[Link], Awaitable[T]]) -> T:
        """Run a function of the store on a link to the model."""
        keys = Keys(model)
        return await self._reads.read(lambda link: call(link.to(keys)))

    async def read_keys(self, call: Callable[[Link], Awaitable[T]]) -> T:
        return await self._reads.read(call)

    async def require(self, model: str) -> None:
        """For routes whose message would otherwise make a model of a mistyped name."""
        if not await self.read(model, status.exists):
            raise unknown_model(model)

    async def admit(self, key: ApiKey, model: str) -> None:
        """Let a key write to a model: one that exists, or a new one within the key's limit."""
        if await self.read(model, status.exists):
            return
        if not {"learn", "admin"} & set(key.can):
            raise unknown_model(model)
        if await self.read_keys(lambda link: api_keys.reserve_model(link, key, model)):
            return
        for name in await self.read_keys(lambda link: api_keys.reserved_models(link, key, RESERVED_SECONDS)):
            if not await self.read(name, status.exists):
                await self.read_keys(partial(api_keys.release_model, key=key, model=name))
        if not await self.read_keys(lambda link: api_keys.reserve_model(link, key, model)):
            reason = f"This key may make {key.max_models:,} models. Delete one, or ask for a key that may make more."
            raise HttpError(403, "too_many_models", reason)

    async def require_room(self, model: str) -> None:
        """Keep a key from filling Redis, which would stop every model, with messages that no worker has got to."""
        async with self.client(model):
            used = self._models[model]
            if time.monotonic() - used.crowding_checked >= CROWDING_SECONDS:
                used.crowding_checked = time.monotonic()
                used.must_wait = await self.read(model, space.must_wait)
        if used.must_wait:
            reason = "Redis is nearly full, and the workers are behind with this model. Send it again later."
            raise HttpError(429, "backlog", reason)

    async def status(self, model: str, caller: Caller | None = None) -> Status:
        async with self.client(model):
            self._models[model].sample(found := await self.read(model, status.read))
        return _as_seen_by(caller, found)

    async def statuses(self, caller: Caller) -> list[Status]:
        """Of every model that can be read. One that a newer version wrote must not hide the others."""
        found = []
        for model in await self.models(caller, made=False):
            try:
                found.append(_as_seen_by(caller, await self.read(model, status.read)))
            except UnavailableError:
                raise
            except StreamclfError:
                continue
        return found

    async def throughput(self, model: str) -> list[Throughput]:
        async with self.client(model):
            return list(self._models[model].throughput)

    async def models(self, caller: Caller, *, made: bool = True) -> list[str]:
        """Ours first, if it has been `made` or that is not asked for, then the others.

        Finding those scans all of Redis, so the list is kept for a moment.
        """
        if time.monotonic() - self._listed[0] >= LISTING_SECONDS:
            names = await self._reads.read(catalog.names)
            self._listed = time.monotonic(), names
        ours = [self.model] if not made or await self.read(self.model, status.exists) else []
        others = [name for name in self._listed[1] if name != self.model]
        return [name for name in ours + others if caller.sees(name)]

    def forget(self, model: str) -> None:
        """Drop what is kept about a model that was deleted."""
        self._listed = (-LISTING_SECONDS, [])
        if used := self._models.get(model):
            used.sampled = None
            used.throughput.clear()

    async def _watch(self) -> None:
        """Sample our model while nobody looks, so that the dashboard opens with a past. Log an outage once."""
        failing = False
        while True:
            try:
                await self.status(self.model)
                if failing:
                    logger.warning("Redis answers again.")
                failing = False
            except StreamclfError as error:
                if not failing:
                    logger.warning("%s", error)
                failing = True
            await asyncio.sleep(STEP_SECONDS)
