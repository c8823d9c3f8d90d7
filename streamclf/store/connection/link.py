"""Commands about one model, sent to the node that holds it, blocking or asynchronous.

A link never repeats a command that may have run: only its caller knows whether that is safe. That is why it routes
commands itself, over redis-py's plain connections. `RedisCluster` sends a pipeline again when its reply is lost, even
with retries off (as of 8.2), which would teach a label twice. It also takes three times as much CPU for each command.
"""

import asyncio
import copy
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import hiredis

from streamclf.errors import not_text
from streamclf.store.keys import Keys
from streamclf.store.scripts import SOURCES

if TYPE_CHECKING:
    from streamclf.store.connection.server import Node, Server

Command = tuple[Any, ...]
T = TypeVar("T")

_IDLE_SECONDS = 0.1
_SLOTS = ("CLUSTER", "SLOTS")


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine over a BlockingLink. It never suspends, so it needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("A coroutine that was meant to block has suspended.")


class Link(ABC):
    """The logic of both kinds of link. It keeps a connection to each node that it has used."""

    def __init__(self, server: "Server") -> None:
        self.server = server
        self.keys = server.keys
        self._fixed_node: Node = None
        self._opened: dict[object, Any] = {}

    @property
    def node(self) -> "Node":
        return self._fixed_node or self.server.node(self.keys)

    def to(self, keys: Keys) -> Self:
        """A link to other keys, over the same connections."""
        link = copy.copy(self)
        link.keys, link._fixed_node = keys, None
        return link

    def to_node(self, node: "Node") -> Self:
        """A link to one node, for commands that name no key."""
        link = copy.copy(self)
        link._fixed_node = node
        return link

    async def to_each_node(self) -> list[Self]:
        """A link to every master, as a Cluster has them now."""
        await self.ask(("PING",))
        if self.node:
            [slots] = await self.ask(_SLOTS)
            self.server.learn_slots(slots, self.node)
        return [self.to_node(node) for node in self.server.nodes()]

    async def ask(self, *commands: Command) -> list[Any]:
        """Send commands together and return their replies. The first error among them is raised."""
        try:
            try:
                return await self._ask(commands)
            except self.server.Moved:  # All keys share a slot, so nothing has run.
                return await self._ask(commands)
        except self.server.FAILURES as error:
            raise self.server.explain(error) from None
        except UnicodeEncodeError as error:
            raise not_text(error) from None

    async def _ask(self, commands: tuple[Command, ...]) -> list[Any]:
        if not self.server.surveyed:
            [slots] = await self._exchange(None, (_SLOTS,), check=False)
            if isinstance(slots, list):  # A server that is no Cluster replies with an error.
                self.server.learn_slots(slots, None)
                await self._drop(None)
            self.server.reached = self.server.surveyed = True
        if (node := self.node) and self.server.needs_search(node):
            await self._block(self.server.refresh)
            node = self.node
        replies = await self._exchange(node, commands)
        for index, reply in enumerate(replies):
            if type(reply) is self.server.NoScript:  # What follows a script has run, and never depends on it.
                [replies[index]] = await self._ask((("EVAL", SOURCES[commands[index][1]], *commands[index][2:]),))
        return replies

    async def _exchange(self, node: "Node", commands: tuple[Command, ...], *, check: bool = True) -> list[Any]:
        try:
            connection = self._opened.get(self._place(node))
            if connection is None or connection.demotions != self.server.demotions or self._was_closed(connection):
                await self._drop(node)
                connection = self._opened[self._place(node)] = await self._open(node)
            replies = await self._transmit(connection, commands)
            # No frame may hold an error whose traceback holds that frame. Such a cycle would keep every caller's
            # variables, a whole model among them, until the next full collection.
            for at in range(len(replies) if check else 0):
                if isinstance(replies[at], self.server.ErrorReply) and type(replies[at]) is not self.server.NoScript:
                    raise replies.pop(at)
        except BaseException as error:
            await self._drop(node)  # A reply may still be on its way, or the server may no longer be the master.
            if isinstance(error, self.server.FAILURES):
                self.server.doubt(node, error)
            raise
        return replies

    async def _open(self, node: "Node") -> Any:
        demotions, locate = self.server.demotions, partial(self.server.locate, node)
        connection = self._connect(await self._block(locate) if self.server.needs_search(node) else locate())
        connection.demotions = demotions
        return connection

    def _was_closed(self, connection: Any) -> bool:
        return False

    def _place(self, node: "Node") -> object:
        """What the connection to a node is kept under."""
        return node

    async def _drop(self, node: "Node") -> None:
        if connection := self._opened.pop(self._place(node), None):
            await self._disconnect(connection)

    async def close(self) -> None:
        while self._opened:
            await self._disconnect(self._opened.popitem()[1])

    @abstractmethod
    def _connect(self, options: dict[str, Any]) -> Any: ...

    @abstractmethod
    async def _disconnect(self, connection: Any) -> None: ...

    @abstractmethod
    async def _block(self, function: Callable[[], T]) -> T: ...

    @abstractmethod
    async def _transmit(self, connection: Any, commands: tuple[Command, ...]) -> list[Any]: ...

    @abstractmethod
    async def pause(self, seconds: float) -> None: ...


class BlockingLink(Link):
    """For one thread at a time."""

    def call(self, *command: Any) -> Any:
        return finish(self.ask(command))[0]

    def calls(self, *commands: Command) -> list[Any]:
        return finish(self.ask(*commands))

    def _connect(self, options: dict[str, Any]) -> Any:
        return self.server.connection(options)

    def _was_closed(self, connection: Any) -> bool:
        """Whether the server has closed an idle connection, by a restart or a timeout. That need fail no command."""
        now = time.monotonic()
        idle, connection.used_at = now - getattr(connection, "used_at", 0), now
        try:
            return idle > _IDLE_SECONDS and bool(connection.can_read())
        except self.server.FAILURES:
            return True

    async def _disconnect(self, connection: Any) -> None:
        connection.disconnect()

    async def _block(self, function: Callable[[], T]) -> T:
        return function()

    async def _transmit(self, connection: Any, commands: tuple[Command, ...]) -> list[Any]:
        connection.send_packed_command([b"".join(map(hiredis.pack_command, commands))], False)
        replies = []
        for _ in commands:
            try:
                replies.append(connection.read_response())
            except self.server.ErrorReply as error:
                replies.append(error.with_traceback(None))
        return replies

    async def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        finish(self.close())


class ThreadedLink(BlockingLink):
    """For any number of long-lived threads. Each gets connections of its own."""

    def _place(self, node: "Node") -> object:
        return threading.get_ident(), node


class AsyncLink(Link):
    """For one task at a time."""

    def _connect(self, options: dict[str, Any]) -> Any:
        return self.server.async_transport(**options)

    async def _disconnect(self, connection: Any) -> None:
        await connection.disconnect(nowait=True)

    async def _block(self, function: Callable[[], T]) -> T:
        return await asyncio.to_thread(function)

    async def _transmit(self, connection: Any, commands: tuple[Command, ...]) -> list[Any]:
        await connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)), False)
        replies = []
        for _ in commands:
            try:
                replies.append(await connection.read_response())
            except self.server.ErrorReply as error:
                replies.append(error.with_traceback(None))
        return replies

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
