"""JSON: one record a line, an array of records, or an object that holds such an array."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import ijson
import msgspec

from streamclf.errors import InputError
from streamclf.files.names import fold_name
from streamclf.files.source import Source, reading
from streamclf.files.table import SAMPLE_ROWS, Layout, Row, Table, excerpt, listing, row_error

SUFFIXES = (".json", ".jsonl", ".ndjson")


def read_records(source: Source, head: str, layout: Layout) -> Table:
    unit, notes = "record", []
    if head.lstrip().startswith("["):
        values = _items(source, "item")
    elif _is_json_lines(source, head):
        unit, values = "line", _lines(source)
    elif key := _wrapping_key(source, layout):
        notes.append(f"Read the records under {key!r}.")
        values = _items(source, f"{key}.item")
    else:
        values = _items(source, "")

    def records() -> Iterator[Row]:
        for place, value in values:
            if not isinstance(value, dict | str):
                cure = 'Write each as {"text": ..., "label": ...}.'
                raise row_error(source.name, f"{unit} {place}", f"{excerpt(value)} is not a JSON object. {cure}")
            yield place, {"text": value} if isinstance(value, str) else value

    rows = records()
    sample = list(islice(rows, SAMPLE_ROWS))
    keys = list(dict.fromkeys(key for _, record in sample for key in record))
    return Table(source.name, keys, chain(sample, rows), source.progress, unit, keyed=True, notes=notes)


def _is_json_lines(source: Source, head: str) -> bool:
    first, _, rest = head.strip().replace("\r", "\n").partition("\n")
    if source.suffix in (".jsonl", ".ndjson") and first.strip() != "{":
        return True
    return bool(rest) and first.rstrip().endswith(("}", "},", '"'))


def _lines(source: Source) -> Iterator[Row]:
    decode = msgspec.json.Decoder().decode
    for number, line in enumerate(source.lines(), 1):
        try:
            yield number, decode(line)
        except (msgspec.DecodeError, RecursionError):
            if not line.isspace():
                yield number, _decode_leniently(source, number, line)


def _decode_leniently(source: Source, number: int, line: str) -> Any:
    """Python itself writes NaN, and half an emoji where a text was cut short. Neither is strictly JSON."""
    try:
        return json.loads(json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError) as error:
        reason = f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        raise row_error(source.name, f"line {number}", f"not valid JSON ({reason}): {excerpt(line.strip())}.") from None


class _Utf8:
    """A source's text as the bytes that ijson reads."""

    def __init__(self, source: Source) -> None:
        self._text = source.text()

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()


def _parsed(source: Source, values: Iterator[Any], unit: str) -> Iterator[Row]:
    number = 0
    try:
        with reading(source.name, source.encoding):
            for number, value in enumerate(values, 1):
                yield number, value
    except ijson.JSONError as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        where = f" after {unit} {number}" if unit and number else ""
        reason = " ".join(cause.replace("(right here) ------^", "").split())
        raise InputError(f"{source.name} is not valid JSON{where} ({reason}).", "bad_file") from None


def _items(source: Source, prefix: str) -> Iterator[Row]:
    return _parsed(source, ijson.items(_Utf8(source), prefix, multiple_values=True, use_float=True), "record")


def _wrapping_key(source: Source, layout: Layout) -> str | None:
    """The key under which one enclosing object lists its records. None if the objects are the records."""
    keys: dict[str, None] = {}
    objects = 0
    for _, (path, event, _) in _parsed(source, ijson.parse(_Utf8(source), multiple_values=True), ""):
        if event != "start_map":
            continue
        if path.endswith(".item") and ".item." not in path:
            keys[path.removesuffix(".item")] = None
        elif not path and (objects := objects + 1) > 1:
            return None
    chosen = [key for key in keys if layout.sheet is None or fold_name(key) == fold_name(layout.sheet)]
    if keys and len(chosen) != 1:
        found = listing([repr(key) for key in keys], 20)
        raise InputError(f"{source.name} lists records under {found}. Name one with --sheet.", "bad_file")
    return chosen[0] if chosen else None
