"""The training log, and the check that it still continues from what a replica has applied."""

import zlib
from typing import Literal

import msgspec
from msgspec import Struct

from streamclf.errors import StreamclfError
from streamclf.messages import Entry
from streamclf.settings import ALGORITHM, Settings
from streamclf.store.keys import FORMAT, order
from streamclf.store.link import BlockingLink, Command
from streamclf.store.scripts import Script

EXTENT = Script("extent", "meta", "train")
_CONFIGURE = Script("configure", "meta", "train")

Break = Literal["gap", "rewound", "replaced"]


class Position(Struct, frozen=True):
    """The last entry applied: its id, how many entries the log had had by then, and a checksum of its content."""

    entry: str = "0-0"
    count: int = 0
    checksum: int = 0

    @classmethod
    def at(cls, entry: Entry, count: int) -> "Position":
        return cls(entry[0].decode(), count, zlib.crc32(b"".join(entry[1])))


class Extent(Struct, frozen=True):
    """Where the log stands. The epoch names the model's base. The mark is the last entry that any worker applied."""

    epoch: str
    mark: str
    mark_count: int
    added: int
    length: int
    first: str
    last: str
    last_deleted: str

    @classmethod
    def parse(cls, reply: list[bytes | int]) -> "Extent":
        return cls(*(value.decode() if isinstance(value, bytes) else value for value in reply))  # type: ignore[arg-type]

    @property
    def replaced(self) -> bool:
        """Whether this is another stream than the one that the workers were following."""
        holds_mark = self.length and order(self.first) <= order(self.mark)
        return not self.epoch or (self.added if holds_mark else self.added - self.length) < self.mark_count


class Page(Struct, frozen=True):
    """The entries after a position. If the log does not continue from there, `broken` says how.

    gap: entries that follow were trimmed or deleted. rewound: the log has lost entries that were applied.
    replaced: the stream or the whole model was deleted.
    """

    entries: list[Entry]
    extent: Extent
    broken: Break | None
    anchored: bool  # Whether the entry at the position is there, unchanged.


def reading(link: BlockingLink, start: str, count: int) -> Command:
    """Asks for the entry `start`, and `count` after it."""
    return "XRANGE", link.keys["train"], start, "+", "COUNT", count + 1


def read(link: BlockingLink, position: Position, count: int) -> Page:
    # The extent is taken second: trimming only advances, so a gap before the read shows in it.
    entries, reply = link.calls(reading(link, position.entry, count), EXTENT.command(link.keys))
    return _page(position, entries, Extent.parse(reply))


def confirm(link: BlockingLink, position: Position, entries: list[Entry]) -> Page | None:
    """The page of entries that were read earlier, if they go on from the position and the log still holds them."""
    if len(entries) < 2 or Position.at(entries[0], position.count) != position:
        return None
    last, reply = link.calls(reading(link, entries[-1][0].decode(), 0), EXTENT.command(link.keys))
    return _page(position, entries, Extent.parse(reply)) if last == entries[-1:] else None


def _page(position: Position, entries: list[Entry], extent: Extent) -> Page:
    anchor = entries.pop(0) if entries and entries[0][0].decode() == position.entry else None
    anchored = anchor is not None and Position.at(anchor, position.count) == position
    return Page(entries, extent, _diagnose(position, anchor is not None, anchored, extent), anchored)


def _diagnose(position: Position, found: bool, anchored: bool, extent: Extent) -> Break | None:
    here, deleted = order(position.entry), order(extent.last_deleted)
    if extent.replaced:
        return "replaced"
    if deleted > here:
        return "gap"
    if found:
        return None if anchored else "rewound"
    if extent.length and order(extent.first) < here:
        return None if deleted == here else "rewound"
    removed = extent.added - extent.length
    return None if removed == position.count else "gap" if removed > position.count else "rewound"


def wait(link: BlockingLink, position: Position, milliseconds: int) -> bool:
    """Whether the log has an entry after `position`, or gets one in this time."""
    return bool(link.call("XREAD", "COUNT", 1, "BLOCK", milliseconds, "STREAMS", link.keys["train"], position.entry))


def extent(link: BlockingLink) -> Extent:
    return Extent.parse(link.call(*EXTENT.command(link.keys)))


def tail(link: BlockingLink) -> Position:
    """The position of a replica that has applied everything."""
    while True:
        before = extent(link)
        found = link.call("XRANGE", link.keys["train"], before.last, before.last)
        if found or extent(link) == before:
            return Position.at(found[0], before.added) if found else Position(before.last, before.added)


def parse_settings(stored_format: bytes | None, settings: bytes | None) -> Settings | None:
    if stored_format is None or settings is None:
        return None
    if stored_format != b"%d" % FORMAT:
        raise StreamclfError("A later version of streamclf stored this model. Upgrade this one.")
    return msgspec.json.decode(settings, type=Settings)


def settings(link: BlockingLink) -> Settings | None:
    """The model's latest settings, or None if there is no model."""
    stored = parse_settings(*link.call("HMGET", link.keys["meta"], "format", "settings"))
    if stored and stored.algorithm != ALGORITHM:
        raise StreamclfError(
            f"The model learns by algorithm {stored.algorithm}, and this version of streamclf by {ALGORITHM}. "
            "Upgrade this worker."
        )
    return stored


def configure(link: BlockingLink, changes: dict[str, object], result: Settings) -> None:
    link.call(*_CONFIGURE.command(link.keys, msgspec.json.encode(changes), msgspec.json.encode(result)))


def holds(link: BlockingLink, first: str, last: str) -> bool:
    return bool(link.call("XRANGE", link.keys["train"], first, last, "COUNT", 1))
