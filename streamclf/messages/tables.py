"""Reading the usual entries a column at a time, with no object and no Python step for each item.

Most traffic is texts whose other fields are all alike. Anything else, and anything unsound, is left to `decoding`,
which alone says what an entry means: a table holds only what that would accept, with the same values. The
fields' types, defaults and limits come from `kinds`.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, pairwise
from operator import attrgetter, itemgetter, or_
from types import GenericAlias, UnionType
from typing import Annotated, Any, Self, Union, get_args, get_origin, overload

import msgspec
from msgspec import inspect

from streamclf.common.limits import SHORT_TEXT
from streamclf.messages.checking import NAMES, check
from streamclf.messages.decoding import MAX_BATCH_ITEMS, MAX_ENTRY_BYTES, Entry, Envelope, Form, Rejected, decode
from streamclf.messages.kinds import KINDS, Inbound

_FEW_ENTRIES = 8
_LARGE_BATCH = 200  # Items. Smaller batches gain more by sharing a chunk with whatever surrounds them.

# What the readers of a table take as columns, and from its first item. An entry with any other field is no table.
_VARYING: dict[Inbound, tuple[str, ...]] = {"train": ("text", "id", "label", "source"), "predict": ("text", "id")}
_COMMON: dict[Inbound, tuple[str, ...]] = {
    "train": ("reply", "via", "machine"),
    "predict": ("reply", "top", "review", "counted"),
}


def _unconstrained(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return _unconstrained(get_args(annotation)[0])
    is_union = get_origin(annotation) in (Union, UnionType)
    return reduce(or_, map(_unconstrained, get_args(annotation))) if is_union else annotation


def _longest(kind: inspect.Type) -> int:
    """The most characters of a string that passes as this type with no further look."""
    if isinstance(kind, inspect.Metadata):
        return _longest(kind.type)
    if isinstance(kind, inspect.UnionType):
        return max(map(_longest, kind.types))
    return (kind.max_length or SHORT_TEXT) if isinstance(kind, inspect.StrType) else 0


def _batch_decoder(stream: Inbound) -> "msgspec.msgpack.Decoder[Any]":
    """It checks types alone. Constraints are checked once for the common fields, and once for each column."""
    others = {*_VARYING[stream], *_COMMON[stream]} - {"text"}
    fields: list[Any] = [
        (field.name, _unconstrained(field.type), field.default)
        for field in msgspec.structs.fields(KINDS[stream])
        if field.name in others
    ]
    row = msgspec.defstruct("Row", [("text", str), *fields], forbid_unknown_fields=True, gc=False)
    return msgspec.msgpack.Decoder(GenericAlias(list, row))


_LONGEST = {
    (stream, field.name): _longest(inspect.type_info(field.type))
    for stream in _VARYING
    for field in msgspec.structs.fields(KINDS[stream])
}
_BATCHES = {stream: _batch_decoder(stream) for stream in _VARYING}


class Table:
    """Sound entries whose items differ from the `first` only in their `columns`.

    The items of an entry end at its place in `ends`. Whoever needs the envelopes after all can read it as their list.
    """

    def __init__(
        self, stream: Inbound, entries: list[Entry], ends: Sequence[int], first: Envelope[Any], columns: dict[str, Any]
    ) -> None:
        self.stream, self.entries, self.ends, self.first = stream, entries, ends, first
        self.columns: dict[str, list[str]] = columns
        self.form = first.form
        self.common: Any = first.items[0]

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Envelope[Any]]:
        return (decode(self.stream, entry) for entry in self.entries)

    @overload
    def __getitem__(self, at: int) -> Envelope[Any]: ...
    @overload
    def __getitem__(self, at: slice) -> Self: ...
    def __getitem__(self, at: int | slice) -> Envelope[Any] | Self:
        if isinstance(at, int):
            return decode(self.stream, self.entries[at])
        first, last, _ = at.indices(len(self))
        start, stop = (self.ends[each - 1] if each else 0 for each in (first, last))
        ends = range(1, stop - start + 1) if self.form is Form.PLAIN else [end - start for end in self.ends[at]]
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return type(self)(self.stream, self.entries[at], ends, self.first, columns)

    def spans(self) -> Iterator[tuple[str, slice]]:
        """Each entry's id, and its rows."""
        return zip(entry_ids(self), (slice(*bounds) for bounds in pairwise([0, *self.ends])), strict=True)

    def names(self) -> list[str]:
        """What predictions and feedback call the items."""
        if self.form is Form.PLAIN:
            return entry_ids(self)
        return [f"{entry}-{index}" for entry, rows in self.spans() for index in range(rows.stop - rows.start)]

    def take_in(self, other: "Table") -> bool:
        """Appends the batches of another table, if its items are like these."""
        common = attrgetter(*_COMMON[self.stream])
        if self.columns.keys() != other.columns.keys() or common(self.common) != common(other.common):
            return False
        self.entries, self.ends = (
            self.entries + other.entries,
            [*self.ends, *(self.ends[-1] + end for end in other.ends)],
        )
        for name, column in self.columns.items():
            column += other.columns[name]
        return True


Chunk = Table | list[Envelope[Any]]


def entry_ids(chunk: Chunk) -> list[str]:
    if isinstance(chunk, Table):
        return list(map(bytes.decode, map(itemgetter(0), chunk.entries)))
    return [envelope.entry for envelope in chunk]


def item_count(chunk: Chunk) -> int:
    if isinstance(chunk, Table):
        return chunk.ends[-1] if chunk.ends else 0
    return sum(len(envelope.items) for envelope in chunk)


def decode_in_chunks(stream: Inbound, entries: list[Entry], items: int) -> Iterator[Chunk]:
    """Read entries, a chunk for every `items` items or so, so that large batches are not all unpacked at once."""
    if len(entries) > _FEW_ENTRIES and (table := _plain_table(stream, entries)):
        yield from (table[start : start + items] for start in range(0, len(table), items))
        return
    chunk: Chunk = []
    count = 0
    for entry in entries:
        part: Chunk = _batch_table(stream, entry) or [decode(stream, entry)]
        if isinstance(chunk, list) and isinstance(part, list):
            chunk += part
        elif not (isinstance(chunk, Table) and isinstance(part, Table) and chunk.take_in(part)):
            if chunk:
                yield chunk
            chunk, count = part, 0
        if (count := count + item_count(part)) >= items:
            yield chunk
            chunk, count = [], 0
    if chunk:
        yield chunk


def _plain_table(stream: Inbound, entries: list[Entry]) -> Table | None:
    flats = list(map(itemgetter(1), entries))
    names, width = flats[0][::2], len(flats[0])
    if stream not in _VARYING or b"text" not in names or {b"msgpack", b"reply"} & set(names):
        return None
    if len(set(names)) < len(names) or set(map(len, flats)) != {width}:
        return None
    cells, columns = list(chain.from_iterable(flats)), {}
    for at, written in enumerate(names):
        name, values = written.decode(errors="replace"), cells[2 * at + 1 :: width]
        if not _are_alike(cells[2 * at :: width]):
            return None
        if name in _VARYING[stream]:
            try:
                columns[name] = list(map(bytes.decode, values))
            except UnicodeDecodeError:
                return None
        elif name in NAMES[stream] and not (name in _COMMON[stream] and _are_alike(values)):
            return None
    first = decode(stream, entries[0])
    if isinstance(first.items[0], Rejected) or not _are_sound(stream, columns):
        return None
    return Table(stream, entries, range(1, len(entries) + 1), first, columns)


def _batch_table(stream: Inbound, entry: Entry) -> Table | None:
    name, flat = entry
    if stream not in _VARYING or len(flat) != 2 or flat[0] != b"msgpack" or len(packed := flat[1]) > MAX_ENTRY_BYTES:
        return None
    # msgpack's mark for an array with a 16-bit length.
    if packed[:1] != b"\xdc" or not _LARGE_BATCH <= int.from_bytes(packed[1:3]) <= MAX_BATCH_ITEMS:
        return None
    try:
        rows = _BATCHES[stream].decode(packed)
        first = check(stream, msgspec.structs.asdict(rows[0]))
    except (ValueError, msgspec.DecodeError):
        return None
    if not _are_alike(list(map(attrgetter(*_COMMON[stream]), rows))):
        return None
    columns = {}
    for field in _VARYING[stream]:
        values = list(map(attrgetter(field), rows))
        if (kinds := {str} if field == "text" else set(map(type, values))) <= {str, int}:
            columns[field] = list(map(str, values)) if int in kinds else values
        elif len(kinds) > 1:  # Some have it and some do not.
            return None
    if not _are_sound(stream, columns):
        return None
    return Table(stream, [entry], [len(rows)], Envelope(name.decode(), Form.BATCH, [first]), columns)


def _are_alike(values: list[Any]) -> bool:
    return values.count(values[0]) == len(values)


def _are_sound(stream: Inbound, columns: dict[str, list[str]]) -> bool:
    """Whether every value passes its check unchanged. Only the text of a request may be blank."""
    for name, column in columns.items():
        values = set(column) if name == "label" else column
        if max(map(len, values)) > _LONGEST[stream, name]:
            return False
        if (stream, name) != ("predict", "text") and (not all(values) or any(map(str.isspace, values))):
            return False
    return True
