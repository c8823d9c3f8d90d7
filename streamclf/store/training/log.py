"""The training log, and the check that it still continues from what a replica has applied."""

import zlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from streamclf.messages import Entry
from streamclf.messages.blanking import is_blanked
from streamclf.messages.summaries import Summary
from streamclf.settings import Settings
from streamclf.store.connection.link import BlockingLink
from streamclf.store.keys import order
from streamclf.store.scripts import Script
from streamclf.store.training import layout

EXTENT = Script("extent", "meta", "train", "deleted")
_SMALL = Script("small")
_OBSERVE = Script("observe", "meta", "train", "counters")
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

    layout: int  # 0 if there is no model.
    upgraded: str  # For each earlier layout, the last entry that was written in it.
    deletion: str  # A token that changes whenever a model of this name is deleted.
    epoch: str
    mark: str
    mark_count: int
    taught: str  # After this entry, all those up to the mark are summaries of requests.
    added: int
    length: int
    first: str
    last: str
    last_deleted: str

    @classmethod
    def parse(cls, reply: list[bytes | int]) -> "Extent":
        values: list[Any] = [value.decode() if isinstance(value, bytes) else value for value in reply]
        layout.check(values[0])
        return cls(*values)

    def translated(self, entries: list[Entry]) -> list[Entry]:
        """The entries, with those of earlier layouts made to mean what they meant then."""
        if not entries or self._layout_of(min(entries[0], entries[-1], key=_order)) in (0, layout.LAYOUT):
            return entries
        return [layout.translate(entry, self._layout_of(entry)) for entry in entries]

    def _layout_of(self, entry: Entry) -> int:
        ends = enumerate(map(order, self.upgraded.split()), 1)
        return next((version for version, last in ends if _order(entry) <= last), self.layout)

    @property
    def outdated(self) -> bool:
        return 0 < self.layout < layout.LAYOUT

    @property
    def replaced(self) -> bool:
        """Whether this is another stream than the one that the workers were following."""
        holds_mark = self.length and order(self.first) <= order(self.mark)
        return not self.epoch or (self.added if holds_mark else self.added - self.length) < self.mark_count


def _order(entry: Entry) -> tuple[int, int]:
    return order(entry[0].decode())


class Page(Struct, frozen=True):
    """The entries after a position. If the log does not continue from there, `broken` says how.

    gap: entries that follow were trimmed or deleted. rewound: the log has lost entries that were applied.
    replaced: the stream or the whole model was deleted.
    """

    entries: list[Entry]
    extent: Extent
    broken: Break | None
    anchored: bool  # Whether the entry at the position is there, unchanged.


def are_small(link: BlockingLink, *streams: str) -> bool:
    """Whether a page can be read directly. A script that counts its bytes costs Redis 3 to 5 µs more an entry."""
    return bool(link.call(*_SMALL.command(link.keys, more_keys=streams)))


def read(link: BlockingLink, position: Position, count: int, *, backlog: bool = False) -> Page:
    """Up to `count` entries, and fewer if they are large. `backlog` is a hint that there are many."""
    if backlog and are_small(link, "train"):
        # The extent is taken last: trimming only advances, so a gap before the read shows in it.
        later = ("XRANGE", link.keys["train"], "(" + position.entry, "+", "COUNT", count)
        entries, (reply, found, _) = link.calls(later, EXTENT.command(link.keys, position.entry, 0))
    else:
        reply, found, entries = link.call(*EXTENT.command(link.keys, position.entry, count))
    extent = Extent.parse(reply)
    # The checksum is that of the entry as it was written, or of its translation. An erasure leaves none to compare.
    anchors = found + extent.translated(found)
    anchored = any(is_blanked(anchor) or Position.at(anchor, position.count) == position for anchor in anchors)
    return Page(extent.translated(entries), extent, _diagnose(position, bool(found), anchored, extent), anchored)


def confirm(link: BlockingLink, position: Position, page: Page) -> Page | None:
    """A page that was read earlier from `position`, with the extent as it is now, if the log still holds it."""
    if page.broken or not page.entries:
        return None
    end = read(link, Position.at(page.entries[-1], position.count + len(page.entries)), 0)
    unchanged = (end.extent.epoch, end.extent.last_deleted) == (page.extent.epoch, page.extent.last_deleted)
    return (
        Page(page.entries, end.extent, None, page.anchored) if unchanged and end.anchored and not end.broken else None
    )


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


def extent(link: BlockingLink) -> Extent:
    return Extent.parse(link.call(*EXTENT.command(link.keys)))


def tail(link: BlockingLink) -> Position:
    """The position of a replica that has applied everything."""
    while True:
        before = extent(link)
        found = link.call("XRANGE", link.keys["train"], before.last, before.last)
        if found or extent(link) == before:
            return Position.at(found[0], before.added) if found else Position(before.last, before.added)


def parse_settings(stored_layout: bytes | None, settings: bytes | None) -> Settings | None:
    if stored_layout is None or settings is None:
        return None
    layout.check(int(stored_layout))
    return layout.stored_settings(msgspec.json.decode(settings))


def settings(link: BlockingLink) -> Settings | None:
    """The model's latest settings, or None if there is no model."""
    return parse_settings(*link.call("HMGET", link.keys["meta"], "format", "settings"))


def configure(link: BlockingLink, changes: dict[str, object], result: Settings) -> None:
    layout.upgrade(link)
    link.call(*_CONFIGURE.command(link.keys, msgspec.json.encode(changes), msgspec.json.encode(result)))


def observe(link: BlockingLink, epoch: str, summary: Summary) -> None:
    """Nothing is written if Redis is short of room."""
    link.call(*_OBSERVE.command(link.keys, epoch, *summary.fields()))


def first_between(link: BlockingLink, first: str, last: str) -> str | None:
    found = link.call("XRANGE", link.keys["train"], first, last, "COUNT", 1)
    return found[0][0].decode() if found else None
