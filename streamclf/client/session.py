"""A client's connections, and getting items to the workers and their outcomes back through outages."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

from streamclf.client import items
from streamclf.client.items import Outcome
from streamclf.common.suggestions import aimed_at
from streamclf.common.turns import requeue
from streamclf.errors import InputError
from streamclf.messages import Inbound
from streamclf.store import registry, status
from streamclf.store.connection.link import AsyncLink, BlockingLink, Link
from streamclf.store.errors import NoWorkerError, RefusedError, UnavailableError
from streamclf.store.serving.sender import Sender

T = TypeVar("T")

DEFAULT_TIMEOUT = 60.0

_BATCHES_IN_FLIGHT = 8
_MOST_TASKS = 64  # That wait for a worker, and as many that do not. Each has a connection.
_PIECE_ITEMS = 200
_READ_SECONDS = 1.0
_ABSENT_SECONDS = 5.0  # Long enough for a worker to restart.
_LOADING_SECONDS = 3.0  # Long enough for a worker to load kernels that are compiled already.

logger = logging.getLogger("streamclf")


class Session:
    """The connections of one client."""

    def __init__(self, url: str, model: str, timeout: float | None, *, blocking: bool) -> None:
        from streamclf.store.connection.server import Server  # Slow, so not at import.

        self.server, self._blocking = Server(url, model), blocking
        self.timeout = DEFAULT_TIMEOUT if timeout is None else timeout
        self.outwaits_compiling = timeout is None  # Whoever sets a timeout relies on it.
        self._idle: list[Sender] = []
        self._owner: object = None
        self._turns: list[AbstractAsyncContextManager[Any]] = []

    def connect(self) -> Link:
        return BlockingLink(self.server) if self._blocking else AsyncLink(self.server)

    @asynccontextmanager
    async def sender(self, *, waits: bool) -> AsyncIterator[Sender]:
        """Calls that wait for a worker take turns apart from the others, so that they cannot hold those up."""
        owner = (os.getpid(), None if self._blocking else asyncio.get_running_loop())
        if owner != self._owner:  # Connections survive neither a fork nor their event loop.
            self._turns = [nullcontext() if self._blocking else asyncio.Semaphore(_MOST_TASKS) for _ in range(2)]
            self._owner, self._idle = owner, []
        async with self._turns[waits]:
            try:
                sender = self._idle.pop()
            except IndexError:
                sender = Sender(self.connect())
            try:
                yield sender
            except BaseException:
                await sender.link.close()  # It may have a write or a reply outstanding, so it is not used again.
                raise
            self._idle.append(sender)

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        for sender in idle:
            await sender.close()

    async def retry(self, link: Link, call: Callable[[], Awaitable[T]], seconds: float | None = None) -> T:
        """Repeat a call that is safe to repeat, until it works or the time is up."""
        deadline, pause = time.monotonic() + (self.timeout if seconds is None else seconds), 0.0
        while True:
            try:
                return await call()
            except UnavailableError as error:
                if (
                    isinstance(error, RefusedError)
                    or not self.server.reached
                    or (pause and time.monotonic() > deadline)
                ):
                    raise
            await link.pause(pause)
            pause = min(0.5, 2 * pause or 0.02)

    async def read(self, call: Callable[[Link], Awaitable[T]]) -> T:
        """A call that loses nothing by failing, and so does not wait out an outage."""
        async with self.sender(waits=False) as sender:
            return await self.retry(sender.link, partial(call, sender.link), min(self.timeout, _READ_SECONDS))

    async def run(self, call: Callable[[BlockingLink], T]) -> T:
        """A blocking function of the store, on a connection of its own."""

        def connected() -> T:
            with BlockingLink(self.server) as link:
                return call(link)

        return connected() if self._blocking else await asyncio.to_thread(connected)

    async def send(self, stream: Inbound, given: Sequence[object], *, wait: bool, strict: bool) -> list[Outcome]:
        """One outcome for each item. If `strict`, a bad item raises, and a malformed one before any is sent."""
        async with self.sender(waits=wait) as sender:
            checked = await _pack(stream, given, sender.name if wait else None)
            sound = [item for item in checked if isinstance(item, bytes)]
            outcomes = [] if strict and len(sound) < len(checked) else await self._deliver(sender, stream, sound, wait)
        if len(sound) < len(checked):
            delivered = iter(outcomes)
            outcomes = [
                items.rejection(fields, item) if isinstance(item, InputError) else next(delivered, {})
                for fields, item in zip(given, checked, strict=True)
            ]
        if strict:
            items.raise_rejection(outcomes)
        return outcomes

    async def _deliver(self, sender: Sender, stream: Inbound, packed: list[bytes], wait: bool) -> list[Outcome]:
        outcomes: list[Outcome] = []
        awaited: dict[str, int] = {}  # Items' names, and their places in `outcomes`.
        for count, batch in (batches := items.batches(packed)):
            entry = await self.retry(sender.link, partial(sender.append, stream, batch))
            names = [f"{entry}-{index}" for index in range(count)]
            if not wait:
                outcomes += [{"status": "queued", "request": name} for name in names]
                continue
            awaited.update(zip(names, range(len(outcomes), len(outcomes) + count), strict=True))
            outcomes += [{}] * count
            try:
                await self._collect(sender, outcomes, awaited, leaving=(_BATCHES_IN_FLIGHT - 1) * count)
            except NoWorkerError:
                for _, rest in batches if stream != "predict" else ():  # Nobody could tell which labels were unsent.
                    await self.retry(sender.link, partial(sender.append, stream, rest))
                raise
        await self._collect(sender, outcomes, awaited, leaving=0)
        if wait and len(packed) > 100:
            await self.retry(sender.link, sender.clear)
        return outcomes

    async def _collect(self, sender: Sender, outcomes: list[Outcome], awaited: dict[str, int], leaving: int) -> None:
        patience = Patience(self)
        while len(awaited) > leaving:
            received = await self.retry(sender.link, sender.receive)
            for outcome in received:
                place = awaited.pop(outcome.get("request") or f"{outcome['entry']}-{outcome['item']}", None)
                if place is not None:
                    outcomes[place] = outcome
            if not received:
                has_workers = await self.retry(sender.link, partial(status.has_workers, sender.link))
                if not (has_workers and await self.retry(sender.link, sender.awaits_job)):
                    await patience.check(sender.link, has_workers)
                    continue
            patience = Patience(self)


async def _pack(stream: Inbound, given: Sequence[object], reply: str | None) -> list[bytes | InputError]:
    """In pieces, between which a server's other callers get their turns."""
    packed = list[bytes | InputError]()
    for start in range(0, len(given), _PIECE_ITEMS):
        started = time.monotonic()
        packed += items.pack(stream, given[start : start + _PIECE_ITEMS], reply)
        if len(given) > _PIECE_ITEMS:
            await requeue(started)
    return packed


class Patience:
    """How long to wait for workers: the session's timeout while there are any, and not long when there are none."""

    def __init__(self, session: Session) -> None:
        self._session, self._started = session, time.monotonic()
        self._absent_since: float | None = None
        self._has_told = False

    async def check(self, link: Link, has_workers: bool) -> None:
        now, server, timeout = time.monotonic(), self._session.server, self._session.timeout
        if has_workers and now - self._started > min(_LOADING_SECONDS, timeout):
            await self._allow_for_compiling(link)
        self._absent_since = None if has_workers else self._absent_since or now
        late = now - self._started > timeout
        if self._absent_since and (late or now - self._absent_since > _ABSENT_SECONDS):
            raise NoWorkerError(
                f"No worker is serving model {server.keys.model!r} at {server.name}. What was sent stays queued. "
                + aimed_at("Start one: streamclf worker", server.keys.model)
            )
        if late:
            cure = aimed_at("See their lag: streamclf status", server.keys.model)
            raise NoWorkerError(f"The workers did not answer within {timeout:g} s. {cure}")

    async def _allow_for_compiling(self, link: Link) -> None:
        session = self._session
        if not await session.retry(link, partial(registry.are_compiling, link)):
            return
        news = "The worker is still compiling its kernels, which happens only once."
        if session.outwaits_compiling:
            if not self._has_told:
                logger.warning("%s Waiting for it.", news)
            self._started, self._has_told = time.monotonic(), True
        elif time.monotonic() - self._started > session.timeout:
            raise NoWorkerError(f"No answer came within {session.timeout:g} s. {news} What was sent stays queued.")
