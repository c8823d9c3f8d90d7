"""CSV and its kin: which character separates the cells, and whether quotes mean anything."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from streamclf.common.limits import MAX_TEXT_BYTES
from streamclf.files.cells import is_number
from streamclf.files.grid import find_header, grid_table, usual_width
from streamclf.files.input_file import InputFile
from streamclf.files.table import SAMPLE_ROWS, Layout, Row, Table, row_error

SUFFIXES = (".csv", ".tsv")
_SEPARATORS = "\t;|,"  # The less usual in prose wins a tie.
_ONE_COLUMN = "\x1f"  # A separator that no text holds.

csv.field_size_limit(16 * MAX_TEXT_BYTES)


class Dialect(NamedTuple):
    separator: str
    quote: str


def find_dialect(file: InputFile, head: str, layout: Layout) -> Dialect | None:
    """The dialect that gives a known header and rows of one width. None if the file is plain lines."""
    lines = list(islice(io.StringIO(head, newline=""), SAMPLE_ROWS))
    declared = layout.format == "csv" or file.suffix in SUFFIXES
    expected = declared or layout.needs_label_column or bool(layout.named_columns)
    scores: dict[Dialect, float] = {}
    for separator in layout.separator or filter(head.__contains__, _SEPARATORS):
        for quote in layout.quote or ("\"'" if _has_single_quoted_cell(lines, separator) else '"'):
            sample = _sample(lines, Dialect(separator, quote), layout)
            header = find_header(sample, layout)
            body = sample[header.row :] if header else sample
            width = len(body[0][1]) if header else usual_width(body)
            if width < 2:
                continue
            known = min(header.known, 2) if header else 0
            even = sum(len(cells) == width for _, cells in body) / len(body)
            # Sentences have commas too, so a file of unlabelled lines needs more than that to be a table.
            numeric = all(map(is_number, body[0][1]))
            evident = len(body) > 1 and even > 0.9 and (header or separator == "\t" or numeric)
            if known == 2 or evident or (expected and even > 0.5):
                scores[Dialect(separator, quote)] = even + known / 2
    default = Dialect(layout.separator or _ONE_COLUMN, layout.quote or '"') if declared or layout.separator else None
    return max(scores, key=scores.__getitem__, default=default)


def read_delimited(file: InputFile, dialect: Dialect, layout: Layout) -> Table:
    # A stray quote would swallow the lines after it. Where each line is a whole row, that cannot have been meant.
    separator = dialect.separator
    whole_lines = layout.quotes is None and _are_even(file.lines(), separator)
    joined: list[int] = []
    if layout.quotes is False or (whole_lines and separator == "\t"):
        rows = _split_rows(file.lines(), dialect)
    else:
        rows = _quoted_rows(file, dialect, joined)

    def noting_joins() -> Iterator[Row]:
        yield from rows
        if joined and (whole_lines or separator == "\t"):
            cure = "If every line is a row, pass --no-quotes."
            notes.append(f"A quote on line {joined[0]} joins the next line to the same row. {cure}")

    notes = (
        ["Took ' for the quotation mark. Name another with --quote."] if dialect.quote == "'" != layout.quote else []
    )
    return grid_table(
        file.name,
        noting_joins(),
        layout,
        file.progress,
        notes,
        separator="," if separator == _ONE_COLUMN else separator,
        from_spreadsheet=file.has_bom or layout.encoding != Layout.encoding,
    )


def _has_single_quoted_cell(lines: list[str], separator: str) -> bool:
    """Whether apostrophes enclose a separator, from the start of a cell to the end of one."""
    mark = re.escape(separator)
    cell = re.compile(rf"(?:^|{mark})'[^'{mark}]*+{mark}(?:[^']|'')*+'(?:{mark}|\s*$)")
    return any("'" in line and cell.search(line) for line in lines)


def _sample(lines: list[str], dialect: Dialect, layout: Layout) -> list[Row]:
    if layout.quotes is False or (dialect.separator == "\t" and _are_even(lines[:-1], "\t")):
        return list(_split_rows(lines, dialect))
    reader = csv.reader(lines, delimiter=dialect.separator, quotechar=dialect.quote, skipinitialspace=True)
    return [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]


def _are_even(lines: Iterable[str], separator: str) -> bool:
    """Whether all lines, after any title, have equally many separators."""
    usual = 0
    for line in lines:
        count = line.count(separator)
        if usual and count != usual and not line.isspace():
            return False
        usual = usual or count
    return usual > 0


def _split_rows(lines: Iterable[str], dialect: Dialect) -> Iterator[Row]:
    separator, quote = dialect
    for number, line in enumerate(lines, 1):
        if line.replace(separator, "").strip():
            cells = line.rstrip("\r\n").split(separator)
            yield number, [_unquoted(cell, quote) for cell in cells] if quote in line else cells


def _unquoted(cell: str, quote: str) -> str:
    text = cell.strip()
    quoted = len(text) > 1 and text[0] == text[-1] == quote and quote not in text[1:-1].replace(2 * quote, "")
    return text[1:-1].replace(2 * quote, quote) if quoted else cell


def _quoted_rows(file: InputFile, dialect: Dialect, joined: list[int]) -> Iterator[Row]:
    """The rows by the rules of CSV. `joined` receives the first line of the first row that spans several."""
    row_lines: list[str] = []

    def recorded() -> Iterator[str]:
        for line in file.lines():
            row_lines.append(line)
            yield line

    lines, spaced_quote, number = recorded(), f" {dialect.quote}", 1
    reader = partial(csv.reader, delimiter=dialect.separator, quotechar=dialect.quote, strict=True)
    exact = reader(lines)
    while True:
        # Spaces at the start of a cell are kept. Only a row like `a, "b"` is read again, skipping them.
        try:
            cells = next(exact, None)
            if cells is None:
                return
            again = spaced_quote in row_lines[0] or len(row_lines) > 1
            again = again and any(cell[:1] == " " and cell.lstrip(" ")[:1] == dialect.quote for cell in cells)
        except csv.Error:
            again = True
        try:
            cells = next(reader(chain(row_lines.copy(), lines), skipinitialspace=True)) if again else cells
        except csv.Error as error:
            cure = "Double the quotes inside a quoted text, or pass --no-quotes if every line is a row."
            raise row_error(file.name, f"line {number}", f"a quote is not closed properly ({error}). {cure}") from None
        if cells and (cells[0].strip() or "".join(cells).strip()):
            yield number, cells
        if len(row_lines) > 1 and not joined:
            joined.append(number)
        number += len(row_lines)
        row_lines.clear()
