"""A table's rows again, with the model's answers added. No cell becomes a formula in a spreadsheet."""

import csv
import datetime
import errno
import gzip
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import msgspec

from streamclf.common.atomic import replacing
from streamclf.errors import InputError
from streamclf.files import records
from streamclf.files.cells import TAG_SEPARATORS, as_text, is_number
from streamclf.files.input_file import BOM
from streamclf.files.names import fold_name
from streamclf.files.table import Answered, Table, counted, excerpt, listing

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx", ".parquet", ".txt")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_EXCEL_DIGITS = 15
_DATE_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def check_path(path: Path) -> None:
    if suffix_of(path) not in SUFFIXES:
        raise InputError(f"Cannot tell a format from the name {path}. End it in {listing(SUFFIXES, 9)}.")
    if suffix_of(path) in (".xlsx", ".parquet") and path.suffix.lower() == ".gz":
        raise InputError(f"That format is compressed already. Name it {path.with_suffix('')}.")
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))


def is_json(path: Path) -> bool:
    return suffix_of(path) in records.SUFFIXES


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def write_file(table: Table, answered: Answered, path: Path) -> None:
    """Write in the format that `path` names. It is replaced only once every row is written."""
    check_path(path)
    suffix, gzipped = suffix_of(path), path.suffix.lower() == ".gz"
    with replacing(path) as file:
        if table.original and table.original.suffix == suffix:
            added = dict(zip(_unused_names(answered.columns, table.columns), answered.columns.values(), strict=True))
            answered = answered._replace(columns=added)
            table.original.copy(table, _with_joined_tags(answered) if suffix == ".xlsx" else answered, file)
        elif suffix == ".xlsx":
            _write_workbook(table, answered, file)
        elif suffix == ".parquet":
            from streamclf.files.parquet import write_parquet

            rows = _grid(table, answered)
            write_parquet(_distinct(next(rows)), rows, list(answered.columns.values()), file)
        else:
            with gzip.GzipFile(path.stem, "wb", 6, file) if gzipped else nullcontext(file) as output:
                lines = _lines(table, answered, suffix)
                while chunk := "".join(islice(lines, 100)):
                    output.write(chunk.encode())


def _lines(table: Table, answered: Answered, suffix: str) -> Iterator[str]:
    if suffix == ".json":
        yield "[\n"
        yield from (("," if number else "") + line for number, line in enumerate(json_lines(table, answered)))
        yield "]\n"
    elif suffix in (".jsonl", ".ndjson"):
        yield from json_lines(table, answered)
    else:
        yield BOM if table.from_spreadsheet else ""  # Without it, Excel does not take CSV for UTF-8.
        yield from csv_lines(table, answered, "\t" if suffix != ".csv" else table.separator.replace("\t", ","))


def json_lines(table: Table, answered: Answered) -> Iterator[str]:
    keys = _distinct(table.columns)
    added = _unused_names(answered.columns, keys)
    encode = msgspec.json.Encoder(enc_hook=str).encode
    for (_, cells), values in answered.rows:
        record = dict(cells) if table.keyed else dict(zip(keys, cells, strict=False))
        names = added if record.keys().isdisjoint(added) else _unused_names(answered.columns, list(record))
        record.update(zip(names, values, strict=True))
        yield encode(record).decode() + "\n"


def csv_lines(table: Table, answered: Answered, separator: str) -> Iterator[str]:
    class Echo:
        write = staticmethod(str)  # So that `writerow` returns the line.

    line = csv.writer(Echo(), delimiter=separator).writerow  # Ending rows in CRLF has it quote a lone CR too.
    guarded, example = 0, ""

    def written(cell: Any) -> str:
        """A leading apostrophe is how a spreadsheet is told that a cell is text."""
        nonlocal guarded, example
        if type(cell) is float:
            return repr(cell) if cell == cell else ""
        text = cell if isinstance(cell, str) else as_text(cell)
        if not _FORMULA.match(text) or is_number(text.strip(" ").replace(",", ".")):
            return text
        guarded, example = guarded + 1, example or text
        return f"'{text}"

    for cells in _grid(table, _with_joined_tags(answered)):
        yield line([cell if type(cell) is str and cell[:1].isalnum() else written(cell) for cell in cells])[:-2] + "\n"
    if guarded:
        cells_like = f"{counted(guarded, 'cell')} like {excerpt(example)}"
        table.notes.append(f"Put an apostrophe before {cells_like}, which a spreadsheet would take for a formula.")


def joined_tags(value: Any) -> Any:
    """Tags in one cell, as the reader takes them. They stay a JSON list if one holds a separator."""
    return "; ".join(value) if type(value) is list and not any(map(TAG_SEPARATORS.search, value)) else value


def _with_joined_tags(answered: Answered) -> Answered:
    if list not in answered.columns.values():
        return answered
    return answered._replace(rows=((row, list(map(joined_tags, values))) for row, values in answered.rows))


def _distinct(columns: list[Any]) -> list[str]:
    keys = [as_text(name) or str(number) for number, name in enumerate(columns, 1)]
    return [key if key not in keys[:column] else f"{key} ({column + 1})" for column, key in enumerate(keys)]


def _unused_names(wanted: Iterable[str], columns: list[str]) -> list[str]:
    taken, names = set(map(fold_name, columns)), []
    for name in wanted:
        while fold_name(name) in taken:
            name = f"predicted_{name}"
        names.append(name)
    return names


def _grid(table: Table, answered: Answered) -> Iterator[list[Any]]:
    """The header, and then the rows."""
    columns = list(dict.fromkeys(key for _, row in table.sample for key in row)) if table.keyed else table.columns
    rows = iter(answered.rows)
    first = list(islice(rows, 1))  # If no answer can be had, not even the header is written.
    yield [*(table.heading or columns), *_unused_names(answered.columns, columns)]
    known = set(columns)
    for (place, cells), values in chain(first, rows):
        if table.keyed:
            if not known.issuperset(cells):
                new = listing([repr(key) for key in cells if key not in known])
                raise table.error(place, f"the first records have no key {new}. Write to a .jsonl file to keep it.")
            cells = [cells.get(key) for key in columns]
        yield [*cells, *[None] * (len(columns) - len(cells)), *values]


class _AllDigits(float):
    """A number that XlsxWriter writes in full. It would round a plain one to 16 digits."""

    def __init__(self, number: float) -> None:
        self._digits = repr(number)

    def __format__(self, specification: str) -> str:
        return self._digits


def _write_workbook(table: Table, answered: Answered, file: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    with Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        formats = {kind: book.add_format({"num_format": code}) for kind, code in _DATE_FORMATS.items()}
        for row, cells in enumerate(_grid(table, _with_joined_tags(answered))):
            for column, cell in enumerate(cells):
                if row == 0:
                    sheet.set_column(column, column, _width(table, column, cell))
                date_kind = datetime.datetime if isinstance(cell, datetime.datetime) else type(cell)
                if date_kind in formats and _fits_as_date(cell):
                    refused = sheet.write_datetime(row, column, cell, formats[date_kind])
                elif type(cell) is bool:
                    refused = sheet.write_boolean(row, column, cell)
                elif _fits_as_number(cell, table):
                    refused = sheet.write_number(row, column, _AllDigits(cell))
                else:
                    text = cell if isinstance(cell, str) else as_text(cell)
                    refused = text and sheet.write_string(row, column, text)
                if refused:
                    limits = "A sheet holds 1,048,576 rows, and 32,767 characters in a cell."
                    raise InputError(f"Row {row:,} of {table.name} does not fit. {limits} Write to a .csv file.")


def _fits_as_date(cell: Any) -> bool:
    return getattr(cell, "tzinfo", None) is None and getattr(cell, "year", 1900) >= 1900


def _fits_as_number(cell: Any, table: Table) -> bool:
    """Excel rounds a long integer, such as an id. So it is written as text, unless a workbook had it as a number."""
    if type(cell) is int:
        return table.from_spreadsheet or abs(cell) < 10**_EXCEL_DIGITS
    return type(cell) is float and abs(cell) < float("inf")


def _width(table: Table, column: int, heading: str) -> int:
    cells = [] if table.keyed else [cells[column] for _, cells in table.sample[:100] if len(cells) > column]
    return min(80, 2 + max(len(as_text(cell)) for cell in [heading, *(cells or ["x" * 20])]))
