"""An item as the bytes that kernels read and the memory stores, and back. It needs no numpy.

A text is its UTF-8. The other items are marked out by bytes that UTF-8 never holds:

    ready tokens   (READY token)...
    named fields   (FIELD name [NUMBER bits] (TEXT text | LITERAL json))...

The field "text" comes first, and the others in the order of their names.
`bits` are the 16 hexadecimal digits of a float64.
"""

import json
import math
import re
import struct
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

from streamclf.common.limits import MAX_TEXT_BYTES
from streamclf.errors import InputError

READY, FIELD, NUMBER, TEXT, LITERAL = 0xFF, 0xFE, 0xFD, 0xFC, 0xFB
MAIN_FIELD = "text"  # It is read as a text without fields is.
NUMBER_DIGITS = 16
MAX_FIELDS = 256
MAX_FIELD_NAME_LENGTH = 256

Value = str | int | float | bool
Fields = Mapping[str, Value | None]

_READY, _FIELD, _NUMBER, _TEXT, _LITERAL = (bytes([mark]) for mark in (READY, FIELD, NUMBER, TEXT, LITERAL))
_STORED_FIELD = re.compile(rb"\xfe([^\xfb-\xff]*)(\xfd[0-9a-f]{16})?([\xfb\xfc])([^\xfb-\xff]*)")
_STORED_TOKEN = re.compile(rb"\xff([^\xfb-\xff]*)")
_NUMERAL = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,17})?")  # With a leading zero it is a code.


class Part(NamedTuple):
    """Where a text, a ready token or a field's value lies in an item's bytes."""

    start: int
    end: int
    field: str | None = None
    is_number: bool = False
    is_ready: bool = False


def encode_item(item: str | Sequence[str] | Fields) -> bytes:
    """The bytes of a text, of ready tokens or of named fields. They are empty if there is nothing to read."""
    if isinstance(item, str):
        encoded = _utf8(item)
    elif type(item) is dict or isinstance(item, Mapping):
        encoded = _encode_fields(item)
    elif all(isinstance(token, str) for token in item):
        encoded = b"".join([_READY + _utf8(token) for token in item])
    else:
        raise InputError("A list of tokens holds something that is not a string.", "bad_text")
    if len(encoded) > MAX_TEXT_BYTES:
        raise InputError(f"A text is over the limit of {MAX_TEXT_BYTES:,} bytes.", "too_large")
    return encoded


def decode_item(encoded: bytes) -> str | list[str] | dict[str, Value] | None:
    """The item, without the fields that were missing."""
    if encoded.startswith(_READY):
        return [token.decode(errors="replace") for token in encoded.split(_READY)[1:]]
    if encoded.startswith(_FIELD):
        return {
            name.decode(errors="replace"): json.loads(value) if mark == _LITERAL else value.decode(errors="replace")
            for name, _, mark, value in _STORED_FIELD.findall(encoded)
        }
    return encoded.decode(errors="replace") or None


def parts_of(encoded: bytes) -> list[Part]:
    if encoded.startswith(_READY):
        return [Part(*token.span(1), is_ready=True) for token in _STORED_TOKEN.finditer(encoded)]
    if encoded.startswith(_FIELD):
        fields = _STORED_FIELD.finditer(encoded)
        return [Part(*field.span(4), field[1].decode(errors="replace"), bool(field[2])) for field in fields]
    return [Part(0, len(encoded))]


def readable(encoded: bytes) -> str:
    """The item as one text, for people and for sentence encoders."""
    item = decode_item(encoded) or ""
    if isinstance(item, dict):
        return "\n".join(
            as_written(value) if name == MAIN_FIELD else f"{name}: {as_written(value)}" for name, value in item.items()
        )
    return item if isinstance(item, str) else " ".join(item)


def as_written(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def _encode_fields(fields: Mapping[Any, Any]) -> bytes:
    if len(fields) > MAX_FIELDS:
        raise InputError(f"An item has {len(fields):,} fields, over the limit of {MAX_FIELDS}.", "too_large")
    parts: list[bytes] = []
    for name, heading in _headings(tuple(fields)):
        if value := _encode_value(name, fields[name]):
            parts += heading, value
    return b"".join(parts)


@lru_cache(64)
def _headings(names: tuple[Any, ...]) -> list[tuple[str, bytes]]:
    """The names in their order, each with its bytes. Items mostly share theirs."""
    for name in names:
        if not isinstance(name, str) or not 0 < len(name) <= MAX_FIELD_NAME_LENGTH:
            raise InputError(
                f"A field's name is a string of 1 to {MAX_FIELD_NAME_LENGTH} characters, not {name!r:.40}.", "bad_text"
            )
    return [(name, _FIELD + _utf8(name)) for name in sorted(names, key=_rank)]


def _rank(name: str) -> tuple[bool, str]:
    return name != MAIN_FIELD, name


def _encode_value(name: str, value: Any) -> bytes:
    """Nothing for None, NaN or a blank. A numeral is a number too, so that CSV and JSON teach the same."""
    if isinstance(value, str):
        if value[:1] <= "9" and name != MAIN_FIELD and _NUMERAL.fullmatch(value):
            return _bits(float(value)) + _TEXT + value.encode()
        return _TEXT + value.encode("utf-8", "replace") if value.strip() else b""
    if value is None:
        return b""
    if type(value) in (int, float):
        return _encode_number(name, value)
    if isinstance(value, bool) or (getattr(value, "shape", None) == () and value.dtype.kind == "b"):
        return _LITERAL + (b"true" if value else b"false")
    if not isinstance(value, Real | Decimal):
        raise InputError(
            f"The field {name!r} holds a {type(value).__name__}. A field is a text, a number, a boolean or None.",
            "bad_text",
        )
    return _encode_number(name, int(value) if isinstance(value, Integral) else float(value))


def _encode_number(name: str, amount: float) -> bytes:
    if abs(amount) > sys.float_info.max:
        raise InputError(f"The field {name!r} holds a number that is infinite or too large.", "bad_text")
    return b"" if math.isnan(amount) else _bits(amount) + _LITERAL + repr(amount).encode()


def _bits(number: float) -> bytes:
    return _NUMBER + struct.pack(">d", number + 0.0).hex().encode()  # Adding zero makes -0.0 into 0.0.
