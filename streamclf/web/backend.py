"""What the server keeps between requests: a client for each model in use, and its recent throughput."""

import asyncio
import contextlib
import logging
import time
from collections import OrderedDict, deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from msgspec import Struct

from streamclf.client import AsyncClient, Status, UnavailableError
from streamclf.errors import StreamclfError

STEP_SECONDS = 2.0
STEPS = 900
IDLE_CLIENTS = 64
LISTING_SECONDS = 15.0

logger = logging.getLogger("streamclf")


class Throughput(Struct, frozen=True):
    """Items a second, over the step that ended at `time`."""

    time: float
    answered: float
    trained: float


@dataclass
class _Link:
    client: AsyncClient
    users: int = 0
    sampled: tuple[float, dict[str, int]] | None = None
    throughput: deque[Throughput] = field(default_factory=lambda: deque(maxlen=STEPS))

    def sample(self, status: Status) -> None:
        if self.sampled:
            then, counters = self.sampled
            if 0 <= status.time - then < STEP_SECONDS * 0.9:
                return
            if status.time > then:  # After a failover, Redis' clock may have gone back; its counters too.
                gains = (max(0, status.counters[name] - counters[name]) for name in ("answered", "trained"))
                self.throughput.append(Throughput(status.time, *(round(n / (status.time - then), 2) for n in gains)))
        self.sampled = status.time, status.counters


class Backend:
    """`model` is the one that the dashboard opens on."""

    def __init__(self, redis_url: str, model: str) -> None:
        self.model = model
        self._url = redis_url
        self._links = OrderedDict({model: _Link(AsyncClient(redis_url, model))})
        self._listed: tuple[float, list[str]] = (-LISTING_SECONDS, [])

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watcher.cancel()
            await asyncio.wait([watcher])
            for link in self._links.values():
                await link.client.close()

    @contextlib.asynccontextmanager
    async def client(self, model: str) -> AsyncIterator[AsyncClient]:
        if model not in self._links:
            self._links[model] = _Link(AsyncClient(self._url, model))
        self._links.move_to_end(model)
        link = self._links[model]
        link.users += 1
        try:
            yield link.client
        finally:
            link.users -= 1
            idle = [name for name, other in self._links.items() if not other.users]
            if len(idle) > IDLE_CLIENTS:
                await self._links.pop(idle[0]).client.close()

    async def status(self, model: str) -> Status:
        async with self.client(model) as client:
            status = await client.status()
            self._links[model].sample(status)
            return status

    async def statuses(self) -> list[Status]:
        """Of every model that can be read. One that a newer version wrote must not hide the others."""
        found = []
        for model in await self.models():
            try:
                found.append(await self.status(model))
            except UnavailableError:
                raise
            except StreamclfError:
                continue
        return found

    async def throughput(self, model: str) -> list[Throughput]:
        async with self.client(model):
            return list(self._links[model].throughput)

    async def models(self) -> list[str]:
        """Ours first, then the others. Finding those scans all of Redis, so the list is kept for a while."""
        if time.monotonic() - self._listed[0] >= LISTING_SECONDS:
            async with self.client(self.model) as client:
                self._listed = time.monotonic(), await client.models()
        return list(dict.fromkeys([self.model, *self._listed[1]]))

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
