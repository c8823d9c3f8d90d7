"""The version of what is stored in Redis, and the way from layout 1 to this one.

An upgrade rewrites nothing. It marks the place in the log, and what lies before is translated as it is read: snapshots
by the model file's own migration, settings and entries here.
"""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from streamclf.errors import StreamclfError
from streamclf.messages import Entry, Inbound
from streamclf.settings import ALGORITHM, Settings
from streamclf.store.link import BlockingLink, Link, finish
from streamclf.store.scripts import Script

LAYOUT = 2

_UPGRADE = Script("upgrade", "meta", "train", "report", "lease")

# What workers of layout 1 knew. They ignored any other field, and rejected any other `op` or setting.
_FIELDS = {
    "train": {"text", "tokens", "vector", "id", "label", "reply", "op", "via", "_feedback"},
    "feedback": {"request", "label", "via", "reply"},
}
_OPS = ("learn", "forget")
_SETTINGS = {"method", "encoder", "encoder_digest", "algorithm", "min_confidence"}
_SETTINGS |= {"capacity", "memory_bytes", "max_features", "max_labels"}
_MASK = "ignored:"  # Put before a name that has gained a meaning since.
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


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
    """Take over a model of layout 1, if that is what Redis holds. Its workers stop before they read anything more."""
    return finish(_upgrade(link))


async def _upgrade(link: Link) -> bool:
    return bool((await link.ask(_UPGRADE.command(link.keys, LAYOUT)))[0])


async def prepare(link: Link, stream: Inbound, packed: bytes) -> bool:
    """Upgrade if workers of layout 1 would misread this batch. Returns whether later batches need no check."""
    if stream not in _FIELDS:
        return False
    [layout] = await link.ask(("HGET", link.keys["meta"], "format"))
    if layout != b"1":
        return True
    return _translate_packed(stream, packed) is not packed and await _upgrade(link)


def translate(entry: Entry) -> Entry:
    """An entry that means now what this entry of the log meant in layout 1."""
    name, flat = entry
    if flat[:2] == [b"op", b"switch"]:
        return entry
    if flat[:2] == [b"op", b"config"]:
        return name, [*flat[:-1], _translate_settings(flat[-1])]
    translated: list[bytes] = []
    for field, value in zip(flat[::2], flat[1::2], strict=True):
        if field == b"msgpack":
            value = _translate_packed("train", value)
        elif field.decode(errors="replace") not in _FIELDS["train"]:
            field = _MASK.encode() + field
        elif field == b"op" and value.decode(errors="replace") not in _OPS:
            value = _MASK.encode() + value
        translated += field, value
    return name, translated


def _translate_settings(content: bytes) -> bytes:
    with suppress(*_UNREADABLE):
        changes = msgspec.json.decode(content, type=dict[str, Raw])
        if changes.keys() - _SETTINGS:
            return msgspec.json.encode(_masked(changes, _SETTINGS))
    return content


def _translate_packed(stream: Inbound, packed: bytes) -> bytes:
    """Returns the same object if nothing needs to change."""
    try:
        items = [bytes(item) for item in msgspec.msgpack.decode(packed, type=list[Raw])]
    except _UNREADABLE:
        return _translate_item(stream, packed)
    translated = [_translate_item(stream, item) for item in items]
    return packed if translated == items else msgspec.msgpack.encode(list(map(Raw, translated)))


def _translate_item(stream: Inbound, packed: bytes) -> bytes:
    with suppress(*_UNREADABLE):
        fields = msgspec.msgpack.decode(packed, type=dict[str, Raw])
        translated: dict[str, Any] = _masked(fields, _FIELDS[stream])
        if "op" in translated and (op := msgspec.msgpack.decode(fields["op"], type=str)) not in _OPS:
            translated["op"] = _MASK + op
        if translated != fields:
            return msgspec.msgpack.encode(translated)
    return packed


def _masked(fields: dict[str, Raw], known: set[str]) -> dict[str, Raw]:
    return {name if name in known else _MASK + name: value for name, value in fields.items()}
