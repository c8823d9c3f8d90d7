"""A table's rows again, with a label and a confidence added. No cell becomes a formula in a spreadsheet."""

import csv
import datetime
import gzip
import io
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import msgspec

from streamclf.errors import InputError
from streamclf.files.cells import as_text, is_number
from streamclf.files.names import fold_name
from streamclf.files.source import BOM
from streamclf.files.table import Row, Table, listing

Answered = Iterable[tuple[Row, str | None, float]]  # A row, its label unless the model abstained, and the confidence.

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx", ".txt")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_DATE_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def write_file(table: Table, answered: Answered, path: Path) -> None:
    """Write in the format that `path` names. It is replaced only once every row is written."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _SUFFIXES:
        raise InputError(f"Cannot tell a format from the name {path}. End it in {listing(_SUFFIXES, 9)}.")
    if suffix == ".xlsx" and path.suffix.lower() == ".gz":
        raise InputError(f"A workbook is packed already. Name it {path.with_suffix('')}.")
    with _replacing(path) as file:
        if suffix == ".xlsx":
            _write_workbook(table, answered, file)
            return
        with io.TextIOWrapper(file, "utf-8", newline="") as text:
            if suffix == ".json":
                lines = (("," if number else "") + line for number, line in enumerate(json_lines(table, answered)))
                text.writelines(["[\n"])
                text.writelines(lines)
                text.writelines(["]\n"])
            elif suffix in (".jsonl", ".ndjson"):
                text.writelines(json_lines(table, answered))
            else:
                text.write(BOM if table.from_spreadsheet else "")  # Without it, Excel does not take CSV for UTF-8.
                separator = "\t" if suffix != ".csv" else table.separator.replace("\t", ",")
                text.writelines(csv_lines(table, answered, separator))


def json_lines(table: Table, answered: Answered) -> Iterator[str]:
    keys = [name or str(number) for number, name in enumerate(table.columns, 1)]
    keys = [key if key not in keys[:column] else f"{key} ({column + 1})" for column, key in enumerate(keys)]
    added = _added(keys)
    encode = msgspec.json.Encoder().encode
    for (_, cells), label, confidence in answered:
        record = dict(cells) if table.keyed else dict(zip(keys, cells, strict=False))
        names = _added(list(record)) if added[0] in record or added[1] in record else added
        record[names[0]], record[names[1]] = label, round(confidence, 4)
        yield encode(record).decode() + "\n"


def csv_lines(table: Table, answered: Answered, separator: str) -> Iterator[str]:
    class Echo:
        write = staticmethod(str)

    line = csv.writer(Echo(), delimiter=separator).writerow  # Ending rows in CRLF has it quote a lone CR too.
    for cells in _grid(table, answered):
        yield line([cell if type(cell) is str and cell[:1].isalnum() else _inert(cell) for cell in cells])[:-2] + "\n"


def _inert(cell: Any) -> str:
    """A leading apostrophe is how a spreadsheet is told that a cell is text."""
    if type(cell) is float:
        return as_text(cell)
    text = cell if isinstance(cell, str) else as_text(cell)
    return f"'{text}" if _FORMULA.match(text) and not is_number(text.replace(",", ".")) else text


def _added(columns: list[str]) -> list[str]:
    """Names for the two new columns that no column has yet."""
    taken, added = set(map(fold_name, columns)), ["label", "confidence"]
    for position, name in enumerate(added):
        while fold_name(name) in taken:
            name = f"predicted_{name}"
        added[position] = name
    return added


def _grid(table: Table, answered: Answered) -> Iterator[list[Any]]:
    columns = list(dict.fromkeys(key for _, row in table.sample for key in row)) if table.keyed else table.columns
    rows = iter(answered)
    first = list(islice(rows, 1))  # If no answer can be had, not even the header is written.
    yield [*columns, *_added(columns)]
    known = set(columns)
    for (place, cells), label, confidence in chain(first, rows):
        if table.keyed:
            if not known.issuperset(cells):
                new = listing([repr(key) for key in cells if key not in known])
                raise table.error(place, f"the first records have no key {new}. Write to a .jsonl file to keep it.")
            cells = [cells.get(key) for key in columns]
        yield [*cells, *[""] * (len(columns) - len(cells)), label or "", round(confidence, 4)]


def _write_workbook(table: Table, answered: Answered, file: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    with Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        formats = {kind: book.add_format({"num_format": code}) for kind, code in _DATE_FORMATS.items()}
        writers: dict[type, Callable[..., int]] = {float: sheet.write_number, bool: sheet.write_boolean}
        for row, cells in enumerate(_grid(table, answered)):
            for column, cell in enumerate(cells):
                if row == 0:
                    sheet.set_column(column, column, _width(table, column, cell))
                if type(cell) in formats:
                    refused = sheet.write_datetime(row, column, cell, formats[type(cell)])
                elif type(cell) in writers:
                    refused = writers[type(cell)](row, column, cell)
                else:
                    text = cell if isinstance(cell, str) else as_text(cell)
                    refused = text and sheet.write_string(row, column, text)
                if refused:
                    limits = "A sheet holds 1,048,576 rows, and 32,767 characters in a cell."
                    raise InputError(f"Row {row:,} of {table.name} does not fit. {limits} Write to a .csv file.")


def _width(table: Table, column: int, heading: str) -> int:
    cells = [] if table.keyed else [cells[column] for _, cells in table.sample[:100] if len(cells) > column]
    return min(80, 2 + max(len(as_text(cell)) for cell in [heading, *(cells or ["x" * 20])]))


@contextmanager
def _replacing(path: Path) -> Iterator[Any]:
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            if path.suffix.lower() == ".gz":
                with gzip.GzipFile(path.stem, "wb", 6, file) as packed:
                    yield packed
            else:
                yield file
        draft.replace(target)
    except OSError as error:
        error.filename = error.filename and str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
