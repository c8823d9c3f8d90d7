"""The `predict` and `feedback` streams, which workers share through a consumer group."""

import time
from typing import Any

from streamclf.messages import Entry, Inbound
from streamclf.store.errors import LostError
from streamclf.store.keys import GROUP
from streamclf.store.link import BlockingLink, Command
from streamclf.store.log import Position
from streamclf.store.scripts import Script

SHARED: tuple[Inbound, ...] = ("feedback", "predict")

_JOIN = Script("join", "meta", *SHARED)
_BLOCK_MILLISECONDS = 250

Taken = dict[Inbound, list[Entry]]


class Requests:
    """One worker's share. What it already holds comes first, then what others have abandoned, then what is new."""

    def __init__(self, link: BlockingLink, name: str, claim_after: float) -> None:
        self._link, self._name, self._claim_after = link, name, claim_after
        self._streams = {link.keys[stream].encode(): stream for stream in SHARED}
        self._cursors = dict.fromkeys(self._streams, b"0-0")
        self._next_claim = 0.0
        self._joined = False
        self.unsure = True  # Whether it may hold entries that it has not seen, or not finished.

    def take(self, count: int, position: Position, *, block: bool) -> tuple[Taken, bool]:
        """Up to `count` entries of each stream, and whether the training log may have moved past `position`."""
        interrupted = self.unsure
        try:
            if not self._joined:
                self._link.call(*_JOIN.command(self._link.keys, GROUP))
                self._joined = True
            if taken := self._held(count) or self._abandoned(count):
                return taken, True
            # Redis runs the second command when the first returns, so it sees every label sent before the requests.
            reply, later = self._link.calls(
                self._read(">", count, *(("BLOCK", _BLOCK_MILLISECONDS) if block else ())),
                ("XRANGE", self._link.keys["train"], "(" + position.entry, "+", "COUNT", 1),
            )
        except BaseException as error:
            self.unsure = True
            self._joined = self._joined and not isinstance(error, LostError)
            raise
        return self._by_stream(reply), interrupted or bool(later)

    def _read(self, after: str, count: int, *options: object) -> Command:
        return (
            "XREADGROUP",
            "GROUP",
            GROUP,
            self._name,
            "COUNT",
            count,
            *options,
            "STREAMS",
            *self._streams,
            after,
            after,
        )

    def _by_stream(self, reply: Any) -> Taken:
        return {self._streams[key]: entries for key, entries in reply or () if entries}

    def _held(self, count: int) -> Taken:
        if not self.unsure:
            return {}
        taken = self._by_stream(self._link.call(*self._read("0", count)))
        self.unsure = bool(taken)
        # An entry that someone deleted while it was pending comes back without fields.
        return {stream: [(name, flat or []) for name, flat in entries] for stream, entries in taken.items()}

    def _abandoned(self, count: int) -> Taken:
        if time.monotonic() < self._next_claim:
            return {}
        idle, found = int(1000 * self._claim_after), []
        for key, cursor in self._cursors.items():
            reply = self._link.call("XAUTOCLAIM", key, GROUP, self._name, idle, cursor, "COUNT", count)
            self._cursors[key] = reply[0]
            found.append((key, reply[1]))
        if set(self._cursors.values()) == {b"0-0"}:
            self._next_claim = time.monotonic() + min(1, self._claim_after / 2)
        return self._by_stream(found)


def look_up(link: BlockingLink, entries: list[str]) -> list[Entry]:
    """Those of the `predict` stream's entries that it still holds."""
    replies = link.calls(*(("XRANGE", link.keys["predict"], entry, entry) for entry in entries)) if entries else []
    return [reply[0] for reply in replies if reply]
