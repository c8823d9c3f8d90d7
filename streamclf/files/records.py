"""JSON: a row a line, an array of rows, or an object that holds such an array. A row is an object or an array."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec

from streamclf.errors import InputError
from streamclf.files.cells import as_text
from streamclf.files.grid import grid_table
from streamclf.files.input_file import InputFile
from streamclf.files.json_reader import JsonReader, without_surrogates
from streamclf.files.names import fold_name
from streamclf.files.table import SAMPLE_ROWS, Layout, Row, Table, excerpt, listing, row_error

SUFFIXES = (".json", ".jsonl", ".ndjson")


def read_records(file: InputFile, head: str, layout: Layout) -> Table:
    unit, notes = "record", []
    values: Iterator[Row]
    if _is_json_lines(file, head):
        unit, values = "line", _lines(file)
    elif (key := _wrapping_key(file, layout)) is not None:
        notes.append(f"Read the records under {key!r}.")
        values = enumerate(_wrapped(JsonReader(file), key), 1)
    else:
        values = enumerate(_top_level(JsonReader(file)), 1)

    first = list(islice(values, 1))
    are_arrays = bool(first) and isinstance(first[0][1], list)

    def records() -> Iterator[Row]:
        for place, value in chain(first, values):
            if not isinstance(value, list if are_arrays else dict | str):
                problem = f"{excerpt(value)} is not a JSON {'array, as the first row is' if are_arrays else 'object'}"
                raise row_error(
                    file.name, f"{unit} {place}", f'{problem}. Write each as {{"text": ..., "label": ...}}.'
                )
            yield place, {"text": value} if isinstance(value, str) else value

    if are_arrays:
        return grid_table(
            file.name, (row for row in records() if any(map(as_text, row[1]))), layout, file.progress, notes, unit=unit
        )
    rows = records()
    sample = list(islice(rows, SAMPLE_ROWS))
    if len(sample) == 1 and len(only := sample[0][1]) > 1 and all(isinstance(v, dict | list) for v in only.values()):
        cure = 'Write one object for each row; in pandas, to_json(orient="records").'
        raise InputError(f"{file.name} holds columns, not rows. {cure}", "bad_file")
    keys = list(dict.fromkeys(key for _, record in sample for key in record))
    return Table(file.name, keys, chain(sample, rows), file.progress, unit, keyed=True, notes=notes)


def _is_json_lines(file: InputFile, head: str) -> bool:
    first, _, rest = head.strip().partition("\n")
    try:
        value = json.loads(first)
    except ValueError:
        return False
    if isinstance(value, list):  # A row of cells, or a whole array of rows on one line.
        return (
            bool(rest)
            and not any(isinstance(cell, dict) for cell in value)
            and not all(isinstance(cell, list) for cell in value)
        )
    return bool(rest) or file.suffix in (".jsonl", ".ndjson")


def _lines(file: InputFile) -> Iterator[Row]:
    decode = msgspec.json.Decoder().decode
    for number, line in enumerate(file.lines(), 1):
        try:
            yield number, decode(line)
        except (msgspec.DecodeError, RecursionError):
            if not line.isspace():
                yield number, _decode_leniently(file, number, line)


def _decode_leniently(file: InputFile, number: int, line: str) -> Any:
    """For what Python writes and the fast decoder refuses."""
    try:
        return without_surrogates(json.loads(line))
    except (ValueError, RecursionError) as error:
        reason = f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        raise row_error(file.name, f"line {number}", f"not valid JSON ({reason}): {excerpt(line.strip())}.") from None


def _top_level(reader: JsonReader) -> Iterator[Any]:
    while start := reader.peek():
        yield from reader.items() if start == "[" else [reader.value()]


def _wrapped(reader: JsonReader, wanted: str) -> Iterator[Any]:
    for key in reader.members():
        if key == wanted and reader.peek() == "[":
            yield from reader.items()
        else:
            _skip(reader)


def _skip(reader: JsonReader) -> bool:
    """Move past a value. Return whether it lists any rows."""
    if reader.peek() == "[":
        return sum(isinstance(item, dict | list) for item in reader.items()) > 0
    reader.value()
    return False


def _wrapping_key(file: InputFile, layout: Layout) -> str | None:
    """The key under which one enclosing object lists its records. None if there is no such object."""
    reader = JsonReader(file)
    if reader.peek() != "{":
        return None
    keys = [str(key) for key in reader.members() if _skip(reader)]
    if reader.peek():
        return None
    chosen = [key for key in keys if layout.sheet is None or fold_name(key) == fold_name(layout.sheet)]
    if keys and len(chosen) != 1:
        found = listing([repr(key) for key in keys], 20)
        raise InputError(f"{file.name} lists records under {found}. Name one with --sheet.", "bad_file")
    return chosen[0] if chosen else None
