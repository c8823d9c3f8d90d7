"""JSON: one record a line, an array of records, or an object that holds such an array."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec

from streamclf.errors import InputError
from streamclf.files.cursor import Cursor, mended
from streamclf.files.names import fold_name
from streamclf.files.source import Source
from streamclf.files.table import SAMPLE_ROWS, Layout, Row, Table, excerpt, listing, row_error

SUFFIXES = (".json", ".jsonl", ".ndjson")


def read_records(source: Source, head: str, layout: Layout) -> Table:
    unit, notes = "record", []
    values: Iterator[Row]
    if _is_json_lines(source, head):
        unit, values = "line", _lines(source)
    elif (key := _wrapping_key(source, layout)) is not None:
        notes.append(f"Read the records under {key!r}.")
        values = enumerate(_wrapped(Cursor(source), key), 1)
    else:
        values = enumerate(_top_level(Cursor(source)), 1)

    def records() -> Iterator[Row]:
        for place, value in values:
            if not isinstance(value, dict | str):
                cure = 'Write each as {"text": ..., "label": ...}.'
                raise row_error(source.name, f"{unit} {place}", f"{excerpt(value)} is not a JSON object. {cure}")
            yield place, {"text": value} if isinstance(value, str) else value

    rows = records()
    sample = list(islice(rows, SAMPLE_ROWS))
    if len(sample) == 1 and len(only := sample[0][1]) > 1 and all(isinstance(v, dict | list) for v in only.values()):
        cure = 'Write one object for each row; in pandas, to_json(orient="records").'
        raise InputError(f"{source.name} holds columns, not rows. {cure}", "bad_file")
    keys = list(dict.fromkeys(key for _, record in sample for key in record))
    return Table(source.name, keys, chain(sample, rows), source.progress, unit, keyed=True, notes=notes)


def _is_json_lines(source: Source, head: str) -> bool:
    first, _, rest = head.strip().replace("\r", "\n").partition("\n")
    try:
        return not isinstance(json.loads(first), list) and (bool(rest) or source.suffix in (".jsonl", ".ndjson"))
    except ValueError:
        return False


def _lines(source: Source) -> Iterator[Row]:
    decode = msgspec.json.Decoder().decode
    for number, line in enumerate(source.lines(), 1):
        try:
            yield number, decode(line)
        except (msgspec.DecodeError, RecursionError):
            if not line.isspace():
                yield number, _decode_leniently(source, number, line)


def _decode_leniently(source: Source, number: int, line: str) -> Any:
    """For what Python writes and the fast decoder refuses."""
    try:
        return mended(json.loads(line))
    except (ValueError, RecursionError) as error:
        reason = f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        raise row_error(source.name, f"line {number}", f"not valid JSON ({reason}): {excerpt(line.strip())}.") from None


def _top_level(cursor: Cursor) -> Iterator[Any]:
    while start := cursor.peek():
        yield from cursor.items() if start == "[" else [cursor.value()]


def _wrapped(cursor: Cursor, wanted: str) -> Iterator[Any]:
    for key in cursor.members():
        if key == wanted and cursor.peek() == "[":
            yield from cursor.items()
        else:
            _skip(cursor)


def _skip(cursor: Cursor) -> bool:
    """Move past a value. Return whether it lists any objects."""
    if cursor.peek() == "[":
        return sum(isinstance(item, dict) for item in cursor.items()) > 0
    cursor.value()
    return False


def _wrapping_key(source: Source, layout: Layout) -> str | None:
    """The key under which one enclosing object lists its records. None if there is no such object."""
    cursor = Cursor(source)
    if cursor.peek() != "{":
        return None
    keys = [str(key) for key in cursor.members() if _skip(cursor)]
    if cursor.peek():
        return None
    chosen = [key for key in keys if layout.sheet is None or fold_name(key) == fold_name(layout.sheet)]
    if keys and len(chosen) != 1:
        found = listing([repr(key) for key in keys], 20)
        raise InputError(f"{source.name} lists records under {found}. Name one with --sheet.", "bad_file")
    return chosen[0] if chosen else None
