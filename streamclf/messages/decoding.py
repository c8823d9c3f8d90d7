"""Stream entries to messages.

Decoding never raises: what cannot be used becomes a `Rejected` item. The result depends on the entry alone, because
every replica must accept and reject the same items.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum
from itertools import chain, filterfalse, islice, pairwise
from types import GenericAlias, UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin

import msgpack
import msgspec
from msgspec import Raw, Struct
from msgspec.msgpack import Ext

from streamclf.common.limits import MAX_TEXT_BYTES
from streamclf.errors import InputError
from streamclf.messages.checking import NAMES, check, explained
from streamclf.messages.kinds import KINDS, Id, Inbound, Message, ReplyName

MAX_ENTRY_BYTES = 64 << 20
MAX_BATCH_ITEMS = 50_000
MAX_NESTING = 32
MAX_UNKNOWN_NAMES = 20  # Reported for one item.

Entry = tuple[bytes, list[bytes]]  # An id, then names and values in turn, as Redis sends them.
M = TypeVar("M", bound=Message)

_UNREADABLE = (ValueError, msgspec.DecodeError, msgpack.UnpackException)
_NAMES = {stream: {name.encode(): name for name in names} for stream, names in NAMES.items()}
_ONE = {stream: msgspec.msgpack.Decoder(kind, strict=False) for stream, kind in KINDS.items()}
_MANY = {stream: msgspec.msgpack.Decoder(GenericAlias(list, kind), strict=False) for stream, kind in KINDS.items()}
# A message's known fields, unread. Encoding one again leaves out the unknown fields.
_KNOWN = {
    stream: msgspec.defstruct("Known", [(name, Raw, Raw()) for name in sorted(names)], omit_defaults=True, gc=False)
    for stream, names in NAMES.items()
}
_ONE_KNOWN = {stream: msgspec.msgpack.Decoder(kind) for stream, kind in _KNOWN.items()}
_MANY_KNOWN = {stream: msgspec.msgpack.Decoder(GenericAlias(list, kind)) for stream, kind in _KNOWN.items()}
_MAPS = msgspec.msgpack.Decoder(list[dict[str, Raw]])
_NAMED_BYTES = 4 << 20  # In a larger entry, listing the unknown fields could take too much memory.
# JavaScript's msgpackr writes `undefined` as extension type 0.
_VALUE = msgspec.msgpack.Decoder(ext_hook=lambda code, data: None if code == 0 else Ext(code, bytes(data)))
_ARRAY_MARKS = frozenset(bytes([mark]) for mark in (*range(0x90, 0xA0), 0xDC, 0xDD))
# msgpack refuses more than 1,024 levels, so this many enclosing lists leave room for MAX_NESTING.
_ENCLOSURE = b"\x91" * (1024 - MAX_NESTING)
_CUT_BYTES = 4096


def _containers(annotation: Any) -> list[Any]:
    """The lists, dicts and structs among the types that an annotation allows."""
    origin = get_origin(annotation) or annotation
    if origin in (Annotated, Union, UnionType):
        return [found for part in get_args(annotation) for found in _containers(part)]
    return [annotation] if isinstance(origin, type) and issubclass(origin, list | dict | Struct) else []


# In an entry of plain fields, a value that is not a scalar is written as JSON.
JSON_FIELDS = {
    field.encode_name: msgspec.json.Decoder(container)
    for kind in KINDS.values()
    for field in msgspec.structs.fields(kind)
    for container in _containers(field.type)
}


class Form(Enum):
    """How an entry was written, and so how it is answered."""

    PLAIN = "plain fields"
    MAP = "one msgpack map"
    BATCH = "a msgpack list of maps"


class Rejected(Struct, gc=False):
    """An item that cannot be used. `message` is its content, for a person to read and resend."""

    code: str
    reason: str
    message: str
    id: str | int | None = None
    reply: str | None = None

    @classmethod
    def of(cls, message: Message, error: InputError) -> "Rejected":
        content = "" if error.code == "erased" else msgspec.json.encode(message).decode()
        return cls(error.code, str(error), content, message.id, message.reply)


class Envelope(Struct, Generic[M], gc=False):
    """The items of one entry, and the name of each field in it that means nothing to streamclf."""

    entry: str
    form: Form
    items: list[M | Rejected]
    unknown: Sequence[str] = ()

    def names(self) -> list[str]:
        """What predictions and feedback call the items."""
        if self.form is not Form.BATCH:
            return [self.entry]
        return [f"{self.entry}-{index}" for index in range(len(self.items))]


def decode(stream: Inbound, entry: Entry) -> Envelope[Any]:
    """Read one entry of `stream`."""
    name, flat = entry[0].decode(), entry[1]
    if b"msgpack" in flat and b"msgpack" in flat[::2]:
        return _decode_packed(stream, name, flat[2 * flat[::2].index(b"msgpack") + 1])
    known, values = _NAMES[stream], iter(flat)
    try:
        fields: dict[str, Any] = {}
        for field in values:
            value = next(values)
            if key := known.get(field):
                fields[key] = json_value(key, value) if key in JSON_FIELDS else value.decode()
        unknown = _unknown(stream, flat[::2]) if 2 * len(fields) < len(flat) else ()
        return Envelope(name, Form.PLAIN, [check(stream, fields)], unknown)
    except ValueError as error:
        readable = [part.decode(errors="backslashreplace") for part in flat]
        rejected = _reject(dict(zip(readable[::2], readable[1::2], strict=True)), error)
        return Envelope(name, Form.PLAIN, [rejected], _unknown(stream, flat[::2]))


def may_mention(entry: Entry, name: str) -> bool:
    """False only if no item of the entry has this value, such as an id. It is far quicker than decoding."""
    if b"msgpack" not in entry[1]:
        return name.encode() in entry[1]
    return name.lstrip("-").isdecimal() or any(name.encode() in part for part in entry[1])


def _unknown(stream: Inbound, names: Iterable[bytes]) -> tuple[str, ...]:
    unknown = (name for name in dict.fromkeys(names) if name not in _NAMES[stream])
    return tuple(name.decode(errors="replace") for name in islice(unknown, MAX_UNKNOWN_NAMES))


def json_value(field: str, value: bytes) -> object:
    _check_entry_size(value)
    try:
        return JSON_FIELDS[field].decode(value)
    except msgspec.DecodeError as error:
        raise InputError(f"Bad {field}: it is not the JSON that is needed ({error}).", f"bad_{field}") from None


def _decode_packed(stream: Inbound, name: str, packed: bytes) -> Envelope[Any]:
    unknown: list[str] = []
    try:
        _check_entry_size(packed)
        if packed[:1] not in _ARRAY_MARKS:
            return Envelope(name, Form.MAP, [_decode_map(stream, packed, unknown)], unknown)
        if (count := _unpacker(packed[:5]).read_array_header()) > MAX_BATCH_ITEMS:
            raise InputError(f"The batch has {count:,} items. The limit is {MAX_BATCH_ITEMS:,}.", "too_large")
        try:
            _check_nesting(packed, _ENCLOSURE[1:])
            return Envelope(name, Form.BATCH, _decode_batch(stream, packed, unknown), unknown)
        except _UNREADABLE:  # One bad item must not cost the rest.
            return Envelope(name, Form.BATCH, [_decode_map(stream, item, unknown) for item in _split(packed)], unknown)
    except _UNREADABLE as error:
        return Envelope(name, Form.MAP, [_reject_packed(packed, error)])


def _decode_batch(stream: Inbound, packed: bytes, unknown: list[str]) -> list[Any]:
    """Adds the names of unknown fields to `unknown`, as `_decode_map` does."""
    try:
        items: list[Any] = _MANY[stream].decode(packed)
    except msgspec.ValidationError:
        items = _MANY[stream].decode(msgspec.msgpack.encode(_MANY_KNOWN[stream].decode(packed)))
        if len(packed) <= _NAMED_BYTES:
            unknown += filterfalse(NAMES[stream].__contains__, chain.from_iterable(_MAPS.decode(packed)))
    return items


def _decode_map(stream: Inbound, packed: bytes, unknown: list[str]) -> Message | Rejected:
    try:
        _check_nesting(packed, _ENCLOSURE)
        try:
            return _ONE[stream].decode(packed)
        except msgspec.ValidationError:  # Perhaps only an unknown field, a nil, or JavaScript's `undefined`.
            known = msgspec.msgpack.encode(_ONE_KNOWN[stream].decode(packed))
        if len(known) < len(packed) <= _NAMED_BYTES:
            unknown += filterfalse(NAMES[stream].__contains__, _MAPS.decode(b"\x91" + packed)[0])
        return check(stream, _VALUE.decode(known))
    except _UNREADABLE as error:
        return _reject_packed(packed, error)


def _split(packed: bytes) -> Iterator[bytes]:
    reader = _unpacker(packed)
    count = reader.read_array_header()
    bounds = [reader.tell()]
    for _ in range(count):
        reader.skip()
        bounds.append(reader.tell())
    if bounds[-1] != len(packed):
        raise ValueError("bytes follow the batch")
    return (packed[start:stop] for start, stop in pairwise(bounds))


def _unpacker(packed: bytes) -> Any:
    reader = msgpack.Unpacker(max_buffer_size=2 * MAX_ENTRY_BYTES, read_size=len(packed) + 1)
    reader.feed(packed)
    return reader


def _check_entry_size(value: bytes) -> None:
    if len(value) > MAX_ENTRY_BYTES:
        raise InputError(f"The entry has {len(value):,} bytes. The limit is {MAX_ENTRY_BYTES:,}.", "too_large")


def _check_nesting(packed: bytes, enclosure: bytes) -> None:
    # msgspec's own limit is what remains of Python's stack, which differs from caller to caller.
    _unpacker(enclosure + packed).skip()


class _Address(Struct):
    id: Raw = Raw(b"\xc0")
    reply: Raw = Raw(b"\xc0")


def _reject_packed(packed: bytes, error: Exception) -> Rejected:
    if isinstance(error, msgpack.StackError):
        error = InputError(f"The message is nested too deeply. The limit is {MAX_NESTING} levels.", "too_deep")
    content: object = packed[: 2 * MAX_TEXT_BYTES].decode(errors="backslashreplace")
    address = {}
    with suppress(*_UNREADABLE, TypeError, RecursionError):
        found = msgspec.msgpack.decode(packed, type=_Address)
        for field in found.__struct_fields__:
            with suppress(*_UNREADABLE):
                address[field] = msgspec.msgpack.decode(getattr(found, field), type=str | int | None)
        if len(packed) <= 2 * MAX_TEXT_BYTES:
            _check_nesting(packed, _ENCLOSURE)
            content = msgspec.to_builtins(msgpack.unpackb(packed, unicode_errors="backslashreplace"))
    return _reject(address, error, content)


def _reject(fields: dict[str, Any], error: Exception, content: object = None) -> Rejected:
    """Keep whatever of the sender's `id` and `reply` is sound, so that the rejection can reach them."""
    reason = explained(error)
    message = json.dumps(content or fields, ensure_ascii=False)
    if reason.code == "too_large" or len(message) > 2 * MAX_TEXT_BYTES:
        message = message[:_CUT_BYTES]
    rejected = Rejected(reason.code, str(reason), message)
    for field, kind in ("id", Id), ("reply", ReplyName):
        with suppress(msgspec.ValidationError):
            setattr(rejected, field, str(msgspec.convert(fields.get(field), kind)) or None)
    return rejected
