"""The version of what is stored in Redis, and the way to it from each released one.

An upgrade rewrites nothing. It marks the place in the log, and what lies before is translated as it is read: snapshots
by the model file's own migration; settings, entries and edits here.

Layout 1 (0.1.0) knew fewer fields and operations. Layout 2 (0.2.0) recorded no edits, only the snapshots they made.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import msgspec
from msgspec import Raw

from streamclf.errors import StreamclfError
from streamclf.messages import Entry, Inbound, Update, decode
from streamclf.messages.blanking import is_blanked
from streamclf.results import Via
from streamclf.settings import ALGORITHM, DERIVED, Settings
from streamclf.store.connection.link import BlockingLink, Link, finish
from streamclf.store.scripts import Script
from streamclf.store.training.edits import Edit, after, end_of, place_of

if TYPE_CHECKING:
    from streamclf.store.training.snapshots import Snapshot

LAYOUT = 3

_UPGRADE = Script("upgrade", "meta", "train", "report", "lease")
_MASK = "ignored:"  # Put before a name that has gained a meaning since.
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Known(NamedTuple):
    """What the workers of a layout knew. They ignored any other field, and rejected any other value or setting."""

    train: set[str]
    feedback: set[str]
    ops: set[str]
    settings: set[str]

    def lacks(self, field: str, value: str) -> bool:
        if field == "via":
            return value in get_args(Via) and value not in ("sample", "correction", "review")
        return field == "op" and value not in self.ops


_ONE = _Known(
    train={"text", "tokens", "vector", "id", "label", "reply", "op", "via", "_feedback"},
    feedback={"request", "label", "via", "reply"},
    ops={"learn", "forget"},
    settings={"method", "encoder", "encoder_digest", "algorithm", "min_confidence"}
    | {"capacity", "memory_bytes", "max_features", "max_labels"},
)
_TWO = _Known(
    train=_ONE.train | {"fields", "labels", "source", "to", "settings", "switch", "snapshot", "drop", "_review"},
    feedback=_ONE.feedback | {"id", "prefer", "labels", "source"},
    ops=_ONE.ops | {"relabel", "erase", "rename", "retire", "undo_drift", "teach_held", "rebuild", "rollback"},
    settings=_ONE.settings | {"precision", "thresholds", "allowed_labels", "drift", "encoder_revision"},
)
_KNOWN = {1: _ONE, 2: _TWO}


def check(layout: int) -> None:
    if layout > LAYOUT:
        raise StreamclfError(
            f"A later version of streamclf stored this model (layout {layout}, not {LAYOUT}). Upgrade this one."
        )


def stored_settings(fields: dict[str, Any]) -> Settings:
    """Settings from Redis. The version comes first, since a later one has settings that this one cannot decode."""
    if (algorithm := fields.get("algorithm", 1)) > ALGORITHM:
        raise StreamclfError(
            f"The model learns by algorithm {algorithm}, and this version of streamclf by {ALGORITHM}. Upgrade it."
        )
    return msgspec.convert(fields | {"algorithm": ALGORITHM}, Settings)


def upgrade(link: BlockingLink) -> bool:
    """Take over a model of an earlier layout, if Redis holds one. Its workers stop before they read anything more."""
    return finish(_upgrade(link))


async def _upgrade(link: Link) -> bool:
    return bool((await link.ask(_UPGRADE.command(link.keys, LAYOUT)))[0])


async def prepare(link: Link, stream: Inbound, packed: bytes) -> bool:
    """Upgrade if workers of an earlier layout would misread this batch. Returns whether later ones need no check."""
    if stream == "predict":
        return False
    [layout] = await link.ask(("HGET", link.keys["meta"], "format"))
    if not (known := _KNOWN.get(int(layout or 0))):
        return True
    return _translate_packed(known, getattr(known, stream), packed) is not packed and await _upgrade(link)


def translate(entry: Entry, layout: int) -> Entry:
    """An entry that means now what this entry of the log meant in the layout that it was written in."""
    name, flat = entry
    if not (known := _KNOWN.get(layout)) or flat[:2] == [b"op", b"switch"] or is_blanked(entry):
        return entry
    if flat[:2] == [b"op", b"config"]:
        return name, [*flat[:-1], _translate_settings(known, flat[-1])]
    translated: list[bytes] = []
    for field, value in zip(flat[::2], flat[1::2], strict=True):
        if field == b"msgpack":
            value = _translate_packed(known, known.train, value)
        elif field.decode(errors="replace") not in known.train:
            field = _MASK.encode() + field
        elif field in (b"op", b"via") and known.lacks(field.decode(), value.decode(errors="replace")):
            value = _MASK.encode() + value
        translated += field, value
    return name, translated


def _translate_settings(known: _Known, content: bytes) -> bytes:
    with suppress(*_UNREADABLE):
        changes = msgspec.json.decode(content, type=dict[str, Raw])
        names = {name for name in changes if name.partition(".")[0] in known.settings}
        if changes.keys() - names:
            return msgspec.json.encode(_masked(changes, names))
    return content


def _translate_packed(known: _Known, names: set[str], packed: bytes) -> bytes:
    """Returns the same object if nothing needs to change."""
    try:
        items = [bytes(item) for item in msgspec.msgpack.decode(packed, type=list[Raw])]
    except _UNREADABLE:
        return _translate_item(known, names, packed)
    translated = [_translate_item(known, names, item) for item in items]
    return packed if translated == items else msgspec.msgpack.encode(list(map(Raw, translated)))


def _translate_item(known: _Known, names: set[str], packed: bytes) -> bytes:
    with suppress(*_UNREADABLE):
        fields = msgspec.msgpack.decode(packed, type=dict[str, Raw])
        translated: dict[str, Any] = _masked(fields, names)
        for field in translated.keys() & {"op", "via"}:
            if isinstance(value := msgspec.msgpack.decode(fields[field]), str) and known.lacks(field, value):
                translated[field] = _MASK + value
        if translated != fields:
            return msgspec.msgpack.encode(translated)
    return packed


def _masked(fields: dict[str, Raw], known: set[str]) -> dict[str, Raw]:
    return {name if name in known else _MASK + name: value for name, value in fields.items()}


def unrecorded_edit(link: BlockingLink, snapshot: "Snapshot", earlier: list[Edit]) -> Edit:
    """The edit that made a switch of layout 1 or 2. Where that cannot be told, history begins anew there."""
    edit = Edit.replacing(end := after(snapshot.position.entry))
    if snapshot.kind == "rebuild":
        settings = {
            name: value for name, value in msgspec.to_builtins(snapshot.settings).items() if name not in DERIVED
        }
        edit = Edit("rebuild", end, end, settings=settings)
    elif snapshot.kind == "drop" and snapshot.dropped:
        first, last = max(place_of(snapshot.dropped[0]), after("0-0")), min(end_of(snapshot.dropped[1]), end)
        undone = frozenset(each.switch for each in earlier if first <= each.named_at <= last)
        edit = Edit("drop", first, end, last, undone)
    elif snapshot.kind == "forget" and snapshot.dropped:
        since, entry = snapshot.dropped
        if len(found := _forgotten_sources(link, entry)) == 1:
            edit = Edit("forget", place_of(since), place_of(entry, found[0][0]), source=found[0][1])
    return msgspec.structs.replace(edit, job=snapshot.job if edit.action == "forget" else "", switch=snapshot.switch)


def _forgotten_sources(link: BlockingLink, entry: str) -> list[tuple[int, str]]:
    items = [
        item for found in link.call("XRANGE", link.keys["train"], entry, entry) for item in decode("train", found).items
    ]
    updates = ((index, item) for index, item in enumerate(items) if isinstance(item, Update))
    return [(index, str(item.source)) for index, item in updates if item.op == "forget" and item.id is None]


def unfinished_erasure(stored: bytes) -> tuple[str, list[bytes]] | None:
    """The entry and the digests of an erasure that a worker of layout 2 left half done, if that is what is stored."""
    with suppress(msgspec.ValidationError):
        return msgspec.msgpack.decode(stored, type=tuple[str, list[bytes]])
    return None
