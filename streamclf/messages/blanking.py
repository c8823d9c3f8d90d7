"""What an erasure leaves of an entry. Its other items keep their places, by which edits and late labels name them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from streamclf.messages.decoding import Entry, Form, Rejected
from streamclf.messages.kinds import Update

_MARK = b"_blanked"


class Blank(Struct, omit_defaults=True):
    """An example without its content, which is therefore rejected. Later items may refer to its id or its labels."""

    erased_at: tuple[int, int, int] = field(name="_erased")  # The erasure's place in the log.
    labels: list[str]
    id: str | None = None


def without_content(update: Update, erased_at: tuple[int, int, int]) -> Any:
    if update.op == "learn":
        return Blank(erased_at, update.given_labels(), None if update.id is None else str(update.id))
    return {name: value for name, value in msgspec.to_builtins(update).items() if name not in update.content()}


def blank_in(item: Rejected) -> Blank | None:
    with suppress(ValueError, msgspec.DecodeError):
        return msgspec.json.decode(item.message, type=Blank)
    return None


def blanked(entry: Entry, form: Form, remains: Mapping[int, Any]) -> list[bytes]:
    """The entry's fields, with what `remains` of some items in their place."""
    if form is not Form.BATCH:
        return [_MARK, b"", b"msgpack", msgspec.msgpack.encode(remains[0])]
    names = entry[1][::2]
    items = msgspec.msgpack.decode(entry[1][2 * names.index(b"msgpack") + 1], type=list[Raw])
    return [_MARK, b"", b"msgpack", msgspec.msgpack.encode([remains.get(at, item) for at, item in enumerate(items)])]


def is_blanked(entry: Entry) -> bool:
    return entry[1][0] == _MARK
