"""Snapshots in Redis: uploaded in chunks, checksummed, and visible in one step."""

import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import BinaryIO, Literal

import msgspec
from isal import isal_zlib
from msgspec import Struct

from streamclf.errors import ModelFileError
from streamclf.settings import Settings
from streamclf.store.connection.link import BlockingLink
from streamclf.store.connection.scan import key_names
from streamclf.store.errors import UnavailableError
from streamclf.store.keys import order
from streamclf.store.scripts import Script
from streamclf.store.training import layout, vectors
from streamclf.store.training.edits import Edit, Place
from streamclf.store.training.log import Position

CHUNK_BYTES = 1 << 19

_UNPUBLISHED_SECONDS = 30
_CHUNK = Script("chunk", "meta", "expiring")
_PUBLISH = Script("publish", "meta", "train", "snapshots", "edits", "expiring", "deleted", *vectors.KEYS)
_DISCARD = Script("discard", "meta", "train", "snapshots", "edits")

# new: the empty model. base: the model that a new log began from. before: what a switch replaced.
# rescued: a worker's copy that the log no longer leads to; only a rollback uses it.
Kind = Literal[
    "new", "base", "periodic", "before", "import", "rollback", "drop", "forget", "erase", "rebuild", "rescued"
]


class DamagedError(ModelFileError):
    """A snapshot's chunks are not what was stored."""


class Snapshot(Struct, frozen=True, kw_only=True):
    """A model's state, to be followed by the log after `position`.

    One with a `switch` replaces the model: replicas load it when they reach that entry, and then apply the entries
    between `position` and there again.
    """

    kind: Kind
    position: Position
    settings: Settings
    learned: int
    dropped: tuple[str, str] | None = None  # Only in earlier layouts.
    erased_labels: dict[str, Place] = {}  # Those that erasures have left without an example in it.
    parent: str = ""  # The epoch that a base came from.
    job: str = ""  # The job that made it, if one did.
    compressed: bool = False  # Each chunk by itself, with zlib.
    name: str = ""
    size: int = 0
    chunks: int = 0
    checksum: int = 0
    switch: str | None = None
    time: float = 0.0

    @property
    def place(self) -> tuple[int, int]:
        """The entry of the log at which the model had this state, as a sort key."""
        return order(self.switch or self.position.entry)


def parse_listing(records: list[bytes]) -> list[Snapshot]:
    """Oldest first."""
    found = []
    for record in records:
        time, switch, description = record.decode().split(" ", 2)
        fields = msgspec.json.decode(description) | {"time": float(time), "switch": switch or None}
        found.append(msgspec.convert(fields | {"settings": layout.stored_settings(fields["settings"])}, Snapshot))
    return sorted(found, key=lambda snapshot: (snapshot.place, snapshot.time))


def listing(link: BlockingLink) -> list[Snapshot]:
    return parse_listing(link.call("HVALS", link.keys["snapshots"]))


def edits(link: BlockingLink, listed: list[Snapshot]) -> list[Edit]:
    """Those that made the switches since the oldest snapshot, oldest first. Some outlast their own snapshots."""
    flat = link.call("HGETALL", link.keys["edits"])
    found = {
        switch.decode(): msgspec.structs.replace(msgspec.msgpack.decode(packed, type=Edit), switch=switch.decode())
        for switch, packed in zip(flat[::2], flat[1::2], strict=True)
    }
    for snapshot in listed:
        if snapshot.switch and snapshot.switch not in found:
            found[snapshot.switch] = layout.unrecorded_edit(link, snapshot, list(found.values()))
    return [found[switch] for switch in sorted(found, key=order)]


def timeline(snapshots: list[Snapshot]) -> list[Snapshot]:
    """The snapshots that the log continues from."""
    return [snapshot for snapshot in snapshots if snapshot.kind != "rescued"]


def compress(chunk: bytes) -> bytes:
    """In zlib's format. The standard library takes five times as long, and holds up a worker with many models."""
    return isal_zlib.compress(chunk, 1)


def decompress(chunk: bytes) -> bytes:
    """Nothing, if it is damaged. A checksum of the whole then tells."""
    try:
        return isal_zlib.decompress(chunk, bufsize=CHUNK_BYTES)
    except isal_zlib.error:  # type: ignore[misc]  # Its stub declares an instance.
        return b""


def upload(link: BlockingLink, snapshot: Snapshot, chunks: Iterable[bytes]) -> Snapshot:
    """Store the content under a new name. It expires unless it is published soon."""
    name, size, count, checksum = secrets.token_hex(4), 0, 0, 0
    try:
        for chunk in map(compress, chunks) if snapshot.compressed else chunks:
            link.call(*_CHUNK.command(link.keys, count, chunk, _UNPUBLISHED_SECONDS, more_keys=[f"snapshot:{name}"]))
            size, count, checksum = size + len(chunk), count + 1, isal_zlib.crc32(chunk, checksum)
    except Exception:
        with suppress(UnavailableError):
            _abandon(link, name)
        raise
    return msgspec.structs.replace(snapshot, name=name, size=size, chunks=count, checksum=checksum)


def _abandon(link: BlockingLink, name: str) -> None:
    chunks = link.keys[f"snapshot:{name}"]
    link.calls(("UNLINK", chunks), ("ZREM", link.keys["expiring"], chunks))


def download(link: BlockingLink, snapshot: Snapshot, file: BinaryIO) -> None:
    checksum = 0
    for index in range(snapshot.chunks):
        chunk = link.call("HGET", link.keys[f"snapshot:{snapshot.name}"], index) or b""
        checksum = isal_zlib.crc32(chunk, checksum)
        file.write(decompress(chunk) if snapshot.compressed else chunk)
    if checksum != snapshot.checksum:
        raise DamagedError(f"Snapshot {snapshot.name} is damaged: its checksum is wrong.")


def keep(link: BlockingLink, snapshot: Snapshot, epoch: str) -> bool:
    return _publish(link, "keep", snapshot, epoch)


def switch(link: BlockingLink, snapshot: Snapshot, edit: Edit, epoch: str, last_switch: str) -> bool:
    """Replace the model, unless someone else has since `last_switch`."""
    return _publish(link, "switch", snapshot, epoch, last_switch, edit=edit)


def overwrite(link: BlockingLink, old: Snapshot, new: Snapshot, epoch: str) -> None:
    """Give a listed snapshot the content of one that was just uploaded. It keeps its name and its time."""
    if not _publish(link, "replace", new, epoch, old.name, [old]) and old in listing(link):
        raise UnavailableError(f"Snapshot {old.name} could not be overwritten.")


def last_switch(link: BlockingLink) -> str:
    return (link.call("HGET", link.keys["meta"], "switch") or b"").decode()


def begin_epoch(
    link: BlockingLink, snapshot: Snapshot, epoch: str, *, new_log: bool, deletion: str | None = None
) -> bool:
    """Replace `epoch` (empty if there is none) by a new one, which starts from this snapshot and takes its name.

    If `deletion` is given, the model must not have been deleted since the log's extent had that token.
    """
    count = str(snapshot.position.count) if new_log else ""
    return _publish(link, "begin", snapshot, epoch, count, listing(link), deletion)


def _publish(
    link: BlockingLink,
    way: str,
    snapshot: Snapshot,
    epoch: str,
    extra: str = "",
    replaced: Sequence[Snapshot] = (),
    deletion: str | None = None,
    edit: Edit | None = None,
) -> bool:
    entry = "0-0" if snapshot.kind == "rescued" else snapshot.position.entry
    described = msgspec.structs.replace(snapshot, name=extra) if way == "replace" else snapshot
    description, settings = msgspec.json.encode(described), msgspec.json.encode(snapshot.settings)
    arguments = [way, snapshot.name, description, snapshot.chunks, epoch, entry, settings, extra, layout.LAYOUT]
    arguments += [msgspec.msgpack.encode(edit)] + ([] if deletion is None else [deletion])
    if not (published := link.call(*_PUBLISH.command(link.keys, *arguments, more_keys=_keys([snapshot, *replaced])))):
        _abandon(link, snapshot.name)
    return bool(published)


def discard(link: BlockingLink, epoch: str, listed: list[Snapshot], unwanted: list[Snapshot]) -> bool:
    """Delete snapshots and the log that only they needed, if `listed` is still all there is."""
    floor = min((kept.position.entry for kept in timeline(listed) if kept not in unwanted), key=order)
    names = [snapshot.name for snapshot in unwanted]
    return bool(link.call(*_DISCARD.command(link.keys, epoch, len(listed), floor, *names, more_keys=_keys(unwanted))))


def delete_chunks(link: BlockingLink, names: Iterable[str]) -> None:
    for name in names:
        link.call("UNLINK", link.keys[f"snapshot:{name}"])


def delete_unlisted(link: BlockingLink) -> None:
    """Delete the uploads that have not been published."""
    uploaded = {name.removeprefix("snapshot:") for name in key_names(link, "snapshot:*")}
    delete_chunks(link, uploaded - {snapshot.name for snapshot in listing(link)})


def _keys(snapshots: Sequence[Snapshot]) -> list[str]:
    return [f"snapshot:{snapshot.name}" for snapshot in snapshots]
