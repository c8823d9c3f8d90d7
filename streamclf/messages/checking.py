"""Any map of fields to a message, and a decoder's errors to reasons that a sender can act on."""

import re
from collections.abc import Mapping, Sequence
from types import GenericAlias
from typing import get_args

import msgspec

from streamclf.common.limits import MAX_DIMENSIONS
from streamclf.errors import InputError
from streamclf.messages.kinds import KINDS, Inbound, Message
from streamclf.messages.operations import Op
from streamclf.results import Via

NAMES = {stream: frozenset(kind.__struct_encode_fields__) for stream, kind in KINDS.items()}  # As on the wire.
_LISTS = {stream: GenericAlias(list, kind) for stream, kind in KINDS.items()}

_EXPECTED = {  # Where the decoder's own words would not help.
    "request": "give it as it stands in the prediction, such as 1767261600000-0",
    "reply": "a name has 1 to 128 letters, digits or _ . : @ -",
    "fields": "it maps names to texts, numbers, booleans or nulls",
    "vector": f"it is a flat list of 1 to {MAX_DIMENSIONS:,} numbers",
    "via": "it is one of " + ", ".join(get_args(Via)),
    "op": "it is one of " + ", ".join(get_args(Op)),
}


def check(stream: Inbound, fields: object) -> Message:
    """The message that `fields` spell, or an InputError. A field that is unknown or None is left out."""
    try:
        try:
            return msgspec.convert(fields, KINDS[stream], strict=False, builtin_types=(bytes,))
        except msgspec.ValidationError:
            if not isinstance(fields, Mapping):
                raise
        known = {name: value for name, value in fields.items() if name in NAMES[stream] and value is not None}
        return msgspec.convert(known, KINDS[stream], strict=False, builtin_types=(bytes,))
    except ValueError as error:
        raise explained(error) from None


def check_all(stream: Inbound, items: Sequence[object]) -> list[Message]:
    """Like `check`, and quicker. It raises ValueError unless every item is sound just as it stands."""
    messages: list[Message] = msgspec.convert(items, _LISTS[stream], strict=False, builtin_types=(bytes,))
    return messages


def explained(error: Exception) -> InputError:
    """A decoder's error as a reason with a stable code. It is new, since a traceback would keep the input alive."""
    for ours in error, error.__cause__:
        if isinstance(ours, InputError):
            return InputError(str(ours), ours.code)
    if isinstance(error, UnicodeError) or "utf-8" in str(error).lower():
        return InputError("The message is not valid UTF-8.", "bad_encoding")
    if found := re.fullmatch(r"(.*) - at (?:`key` in )?`\$\.(\w+).*`", str(error), re.DOTALL):
        return InputError(f"Bad {found[2]}: {_EXPECTED.get(found[2], found[1][:200])}.", f"bad_{found[2]}")
    return InputError(f"Bad message: {str(error)[:200] or 'it is not valid msgpack'}.", "bad_message")
