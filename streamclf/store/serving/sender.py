"""A client's connection: it appends each entry once, and reads the outcomes that workers send back."""

import secrets
from contextlib import suppress
from typing import Any

import msgspec

from streamclf.messages import Entry, Inbound
from streamclf.store.connection.link import Command, Link
from streamclf.store.errors import UnavailableError
from streamclf.store.scripts import Script
from streamclf.store.training import layout

_APPEND = Script("append", "meta", "expiring")
_EXPIRE = Script("expire", "meta", "expiring")
_JOIN = Script("join", "meta", "predictions")
_REMEMBERED_SECONDS = 3600  # How long a write can be repeated without being doubled.
_BLOCK_MILLISECONDS = 500


class Sender:
    """For one call at a time. Any method can be called again after an error."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.name = secrets.token_hex(8)
        self._replies = link.keys[f"reply:{self.name}"]
        self._appended, self._stream = 0, ""
        self._layout_known = False
        self._read: list[bytes] = []  # Replies to delete along with the next command.

    async def append(self, stream: Inbound, packed: bytes) -> str:
        self._layout_known = self._layout_known or await layout.prepare(self.link, stream, packed)
        arguments = (self._appended + 1, _REMEMBERED_SECONDS, packed)
        reply = await self._ask(_APPEND.command(self.link.keys, *arguments, more_keys=[stream, f"sent:{self.name}"]))
        self._appended, self._stream = self._appended + 1, stream
        entry: str = reply.decode()
        return entry

    async def receive(self) -> list[dict[str, Any]]:
        """The outcomes that have come, after a short wait for some."""
        reply = await self._ask(("XREAD", "BLOCK", _BLOCK_MILLISECONDS, "STREAMS", self._replies, "0"))
        entries = reply[0][1] if reply else []
        self._read = [name for name, _ in entries]
        return [outcome for _, flat in entries for outcome in msgspec.msgpack.decode(flat[1])]

    async def awaits_job(self) -> bool:
        """Whether the last write may be waiting for a job, such as an erasure, which can take any time."""
        return self._stream == "train" and bool(await self._ask(("XLEN", self.link.keys["jobs"])))

    async def clear(self) -> None:
        """Delete the replies read so far now, and not with the next call."""
        await self._ask(("PING",))

    async def close(self) -> None:
        """Delete the replies. The record of the last write stays a little, in case a delayed copy is on its way."""
        with suppress(UnavailableError):
            if self._appended:
                shorten = _EXPIRE.command(self.link.keys, 120, more_keys=[f"sent:{self.name}"])
                await self.link.ask(("DEL", self._replies), shorten)
        await self.link.close()

    async def _ask(self, command: Command) -> Any:
        deletion = [("XDEL", self._replies, *self._read)] if self._read else []
        replies = await self.link.ask(*deletion, command)
        self._read = []
        return replies[-1]


class Subscription:
    """One consumer of a group on the `predictions` stream."""

    def __init__(self, link: Link, group: str, consumer: str, claim_after: float) -> None:
        self._link, self._group, self._consumer, self._claim_after = link, group, consumer, claim_after
        self._stream = link.keys["predictions"]
        self._unsure = True  # Whether the group may be missing, or hold entries for this consumer that it never saw.

    async def take(self, count: int) -> list[Entry]:
        """What this consumer holds, else what another has abandoned, else what is new. Acknowledge before the next."""
        unsure, self._unsure = self._unsure, True
        read = ("XREADGROUP", "GROUP", self._group, self._consumer, "COUNT", count)
        if unsure:
            await self._link.ask(_JOIN.command(self._link.keys, self._group))
            [held] = await self._link.ask((*read, "STREAMS", self._stream, "0"))
            if held and held[0][1]:
                return [(name, flat or []) for name, flat in held[0][1]]
        idle = int(1000 * self._claim_after)
        claim = ("XAUTOCLAIM", self._stream, self._group, self._consumer, idle, "0-0", "COUNT", count)
        entries: list[Entry] = (await self._link.ask(claim))[0][1]
        if not entries:
            [new] = await self._link.ask((*read, "BLOCK", _BLOCK_MILLISECONDS, "STREAMS", self._stream, ">"))
            entries = new[0][1] if new else []
        self._unsure = False
        return entries

    async def acknowledge(self, entries: list[bytes]) -> None:
        if entries:
            await self._link.ask(("XACK", self._stream, self._group, *entries))

    async def release(self, entries: list[bytes]) -> None:
        """Let any consumer claim these at once."""
        if entries:
            idle = ("IDLE", int(1000 * self._claim_after) + 1, "JUSTID")
            await self._link.ask(("XCLAIM", self._stream, self._group, self._consumer, 0, *entries, *idle))
