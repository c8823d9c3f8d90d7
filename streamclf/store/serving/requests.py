"""The `predict` and `feedback` streams, which workers share through a consumer group."""

import logging
import time
from typing import Any

from streamclf.messages import Entry, Inbound
from streamclf.messages.outgoing import Outbox
from streamclf.store.connection.link import BlockingLink, Command
from streamclf.store.errors import LostError
from streamclf.store.keys import GROUP
from streamclf.store.scripts import Script
from streamclf.store.serving import commit
from streamclf.store.training.log import Position, are_small

logger = logging.getLogger("streamclf")

SHARED: tuple[Inbound, ...] = ("feedback", "predict")

_JOIN = Script("join", "meta", *SHARED)
_TAKE = Script("take", "meta", "train", *SHARED)
_BLOCK_MILLISECONDS = 250
_FEW, _MANY = 4, 500  # Entries. For fewer than many, the script costs less than measuring the streams.

Taken = dict[Inbound, list[Entry]]


class Requests:
    """One worker's share. What it already holds comes first, with what others have abandoned, then what is new."""

    def __init__(self, link: BlockingLink, name: str, claim_after: float) -> None:
        self._link, self._name, self._claim_after = link, name, claim_after
        self._streams = {link.keys[stream].encode(): stream for stream in SHARED}
        self._claim_cursors = dict.fromkeys(SHARED, b"0-0")
        self._held_cursors: dict[Inbound, bytes] | None = None
        self._next_claim = 0.0
        self._joined = False
        self.pending = False  # Whether any worker held entries at the last look.
        self._last_page = _FEW  # Its length.
        self._must_reread = True
        self._unsent: Command | None = None

    @property
    def rereading(self) -> bool:
        return self._must_reread or self._held_cursors is not None

    def reread(self) -> None:
        """It may hold entries that it has not seen, or not finished, so take those again. For any thread."""
        self._must_reread = True

    def acknowledge(self, source: Inbound, entries: list[str], outbox: Outbox) -> None:
        """Write what the entries caused. For any thread."""
        if not commit.acknowledge(self._link, source, entries, outbox):
            self.reread()  # Another worker has answered some.

    def acknowledge_soon(self, source: Inbound, entries: list[str], outbox: Outbox) -> None:
        """Like `acknowledge`, in one round trip with the next `take`. Either that or `flush` must come next."""
        self._unsent = commit.acknowledgement(self._link.keys, source, entries, outbox)

    def flush(self) -> None:
        if self._unsent:
            self._calls()

    def take(self, count: int, epoch: str, position: Position, *, block: bool = False) -> tuple[Taken, bool]:
        """A page of each stream, and whether the training log may have moved past `position`.

        With `block` it may wait a little for a request, which then comes sooner than by a notification.
        """
        try:
            if not self._joined:
                self._calls(_JOIN.command(self._link.keys, GROUP, "if the model exists"))
                self._joined = True
            self._claim(count)
            if self._must_reread:
                self._must_reread, self._held_cursors = False, dict.fromkeys(SHARED, b"0-0")
            interrupted = self._held_cursors is not None
            if interrupted and (taken := self._read(count, epoch, position)[0]):
                return taken, True
            taken, behind = ({}, False) if interrupted else self._read_directly(count, epoch, position, block)
            if not taken:
                taken, behind = self._read(count, epoch, position)
            self._last_page = max(map(len, taken.values()), default=0)
        except BaseException as error:
            self.reread()
            self._joined = self._joined and not isinstance(error, LostError)
            raise
        return taken, behind or interrupted

    def renew(self, stream: Inbound, entries: list[str]) -> None:
        """Keep others from claiming entries that this worker is still working on."""
        self._link.call("XCLAIM", self._link.keys[stream], GROUP, self._name, 0, *entries, "JUSTID")

    def _calls(self, *commands: Command) -> list[Any]:
        unsent, self._unsent = self._unsent, None
        if not unsent:
            return self._link.calls(*commands)
        written, *replies = self._link.calls(unsent, *commands)
        if written is None:
            self.reread()
        return replies

    def _read(self, count: int, epoch: str, position: Position) -> tuple[Taken, bool]:
        cursors = self._held_cursors
        starts = cursors.values() if cursors else [">"] * len(SHARED)
        command = _TAKE.command(self._link.keys, self._name, count, position.entry, *starts)
        [(stored_epoch, later, *pages)] = self._calls(command)
        taken = {stream: entries for stream, (entries, _, _) in zip(SHARED, pages, strict=True) if entries}
        self.pending = any(pending for _, _, pending in pages)
        if cursors:
            self._held_cursors = cursors | {stream: page[-1][0] for stream, page in taken.items()} if taken else None
            # An entry that someone deleted while it was pending comes back without fields, and is rejected.
            taken = {stream: [(name, flat or []) for name, flat in entries] for stream, entries in taken.items()}
            for stream, entries in taken.items():
                self.report_lost(stream, [name for name, flat in entries if not flat])
        elif any(cut for _, cut, _ in pages):
            self._held_cursors = {stream: taken[stream][-1][0] if stream in taken else b"0-0" for stream in SHARED}
        return taken, bool(later) or stored_epoch.decode() != epoch

    def _read_directly(self, count: int, epoch: str, position: Position, block: bool) -> tuple[Taken, bool]:
        """Read without the script, which cannot block and is slower, where that cannot bring in too many bytes."""
        if block and self._last_page < min(count, _FEW):
            options: Command = ("COUNT", _FEW, "BLOCK", _BLOCK_MILLISECONDS)
        elif self._last_page >= _MANY and are_small(self._link, *SHARED):
            options = ("COUNT", count)
        else:
            return {}, False
        # Redis runs the later commands when the first returns, so they see every label sent before the requests.
        reply, later, stored_epoch = self._calls(
            ("XREADGROUP", "GROUP", GROUP, self._name, *options, "STREAMS", *self._streams, ">", ">"),
            ("XRANGE", self._link.keys["train"], "(" + position.entry, "+", "COUNT", 1),
            ("HGET", self._link.keys["meta"], "epoch"),
        )
        taken = {self._streams[key]: entries for key, entries in reply or () if entries}
        return taken, bool(later) or stored_epoch != epoch.encode()

    def _claim(self, count: int) -> None:
        if time.monotonic() < self._next_claim:
            return
        idle = int(1000 * self._claim_after)
        replies = self._calls(
            *(
                ("XAUTOCLAIM", self._link.keys[stream], GROUP, self._name, idle, cursor, "COUNT", count, "JUSTID")
                for stream, cursor in self._claim_cursors.items()
            )
        )
        for stream, (cursor, claimed, lost) in zip(SHARED, replies, strict=True):
            self._claim_cursors[stream] = cursor
            self.report_lost(stream, lost)
            if claimed:
                self.reread()
        if set(self._claim_cursors.values()) == {b"0-0"}:
            self._next_claim = time.monotonic() + min(1, self._claim_after / 2)

    def report_lost(self, stream: Inbound, entries: list[bytes]) -> None:
        if entries:
            logger.warning(
                "%d entries of %s, from %s on, were trimmed or deleted before a worker had dealt with them. "
                "Leave the trimming to the workers: use no MAXLEN or XTRIM.",
                *(len(entries), self._link.keys[stream], entries[0].decode()),
            )


def look_up(link: BlockingLink, entries: list[str]) -> list[Entry]:
    """Those of the `predict` stream's entries that it still holds."""
    replies = link.calls(*(("XRANGE", link.keys["predict"], entry, entry) for entry in entries)) if entries else []
    return [reply[0] for reply in replies if reply]
