"""One connection to a model's server, blocking or asynchronous.

Replies come back as Redis sent them, which is several times faster than redis-py's parsed forms. A link never repeats
a command that may have run: only its caller knows whether that is safe.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import hiredis

from streamclf.store.scripts import SOURCES

if TYPE_CHECKING:
    from streamclf.store.server import Server

Command = tuple[Any, ...]
T = TypeVar("T")

_IS_CLUSTER = ("CLUSTER", "SLOTS")  # Any other server replies with an error.


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine over a BlockingLink. It never suspends, so it needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("A coroutine that was meant to block has suspended.")


class Link(ABC):
    """The logic of both kinds of link."""

    def __init__(self, server: "Server") -> None:
        self.server = server
        self.keys = server.keys
        self._connection: Any = None

    async def ask(self, *commands: Command) -> list[Any]:
        """Send commands together and return their replies. The first error among them is raised."""
        try:
            try:
                return await self._ask(commands)
            except self.server.Moved as moved:  # All keys share a slot, so nothing has run.
                self.server.redirect(moved)
                await self.close()
                return await self._ask(commands)
        except BaseException as error:
            await self.close()  # A reply may still be on its way, or the server may no longer be the master.
            if isinstance(error, self.server.FAILURES):
                raise self.server.explain(error) from None
            raise

    async def _ask(self, commands: tuple[Command, ...]) -> list[Any]:
        if self._connection is None:
            await self._open()
            [slots] = await self._transmit((_IS_CLUSTER,))
            self.server.reached = True
            if isinstance(slots, list) and not self.server.needs_search:
                await self._block(self.server.join_cluster)
        replies = await self._transmit(commands)
        for index, reply in enumerate(replies):
            if isinstance(reply, self.server.NoScript):  # Repeat from here: only reads ever follow a script.
                script = ("EVAL", SOURCES[commands[index][1]], *commands[index][2:])
                return replies[:index] + await self._ask((script, *commands[index + 1 :]))
            if isinstance(reply, self.server.ErrorReply):
                raise reply
        return replies

    @abstractmethod
    async def _open(self) -> None: ...

    @abstractmethod
    async def _block(self, function: Callable[[], T]) -> T: ...

    @abstractmethod
    async def _transmit(self, commands: tuple[Command, ...]) -> list[Any]: ...

    @abstractmethod
    async def pause(self, seconds: float) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...


class BlockingLink(Link):
    """For one thread at a time."""

    def call(self, *command: Any) -> Any:
        return finish(self.ask(command))[0]

    def calls(self, *commands: Command) -> list[Any]:
        return finish(self.ask(*commands))

    async def _open(self) -> None:
        self._connection = self.server.transport(**self.server.locate())

    async def _block(self, function: Callable[[], T]) -> T:
        return function()

    async def _transmit(self, commands: tuple[Command, ...]) -> list[Any]:
        self._connection.send_packed_command([b"".join(map(hiredis.pack_command, commands))], False)
        replies = []
        for _ in commands:
            try:
                replies.append(self._connection.read_response())
            except self.server.ErrorReply as error:
                replies.append(error)
        return replies

    async def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.disconnect()

    def __enter__(self) -> "BlockingLink":
        return self

    def __exit__(self, *error: object) -> None:
        finish(self.close())


class AsyncLink(Link):
    """For one task at a time."""

    async def _open(self) -> None:
        options = await self._block(self.server.locate) if self.server.needs_search else self.server.locate()
        self._connection = self.server.async_transport(**options)

    async def _block(self, function: Callable[[], T]) -> T:
        return await asyncio.to_thread(function)

    async def _transmit(self, commands: tuple[Command, ...]) -> list[Any]:
        await self._connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)), False)
        replies = []
        for _ in commands:
            try:
                replies.append(await self._connection.read_response())
            except self.server.ErrorReply as error:
                replies.append(error)
        return replies

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.disconnect(nowait=True)
