"""CSV and its kin: which character separates the cells, and whether quotes mean anything."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from streamclf.files.cells import is_number
from streamclf.files.grid import find_header, grid_table, usual_width
from streamclf.files.source import Source
from streamclf.files.table import SAMPLE_ROWS, Layout, Row, Table, row_error
from streamclf.limits import MAX_TEXT_BYTES

SUFFIXES = (".csv", ".tsv")
_SEPARATORS = "\t;|,"  # The less usual in prose wins a tie.
_ONE_COLUMN = "\x1f"  # A separator that no text holds.
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

csv.field_size_limit(16 * MAX_TEXT_BYTES)


def find_separator(source: Source, head: str, layout: Layout) -> str | None:
    """The separator that gives a known header and rows of one width. None if the file is plain lines."""
    if layout.separator:
        return layout.separator
    lines = list(islice(io.StringIO(head, newline=""), SAMPLE_ROWS))
    declared = layout.format == "csv" or source.suffix in SUFFIXES
    expected = declared or layout.labelled or bool(layout.named_columns)
    scores: dict[str, float] = {}
    for separator in filter(head.__contains__, _SEPARATORS):
        sample = _sample(lines, separator, layout)
        header = find_header(sample, layout)
        body = sample[header.row :] if header else sample
        width = len(body[0][1]) if header else usual_width(body)
        if width < 2:
            continue
        known = min(header.known, 2) if header else 0
        even = sum(len(cells) == width for _, cells in body) / len(body)
        # Sentences have commas too, so a file of unlabelled lines needs more than that to be a table.
        evident = len(body) > 1 and even > 0.9 and (header or separator == "\t" or all(map(is_number, body[0][1])))
        if known == 2 or evident or (expected and even > 0.5):
            scores[separator] = even + known / 2
    return max(scores, key=scores.__getitem__, default=_ONE_COLUMN if declared else None)


def read_delimited(source: Source, separator: str, layout: Layout) -> Table:
    # A stray quote would swallow the lines after it. Where each line is a whole row, that cannot have been meant.
    whole_lines = layout.quotes is None and _are_even(source.lines(), separator)
    joined: list[int] = []
    if layout.quotes is False or (whole_lines and separator == "\t"):
        rows = _split_rows(source.lines(), separator)
    else:
        rows = _quoted_rows(source, separator, joined)

    def noting_joins() -> Iterator[Row]:
        yield from rows
        if joined and (whole_lines or separator == "\t"):
            cure = "If every line is a row, pass --no-quotes."
            notes.append(f"A quote on line {joined[0]} joins the next line to the same row. {cure}")

    notes: list[str] = []
    return grid_table(
        source.name,
        noting_joins(),
        layout,
        source.progress,
        notes,
        separator="," if separator == _ONE_COLUMN else separator,
        from_spreadsheet=source.has_bom or layout.encoding != Layout.encoding,
    )


def _sample(lines: list[str], separator: str, layout: Layout) -> list[Row]:
    if layout.quotes is False or (separator == "\t" and _are_even(lines[:-1], separator)):
        return list(_split_rows(lines, separator))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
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


def _split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.replace(separator, "").strip():
            cells = line.rstrip("\r\n").split(separator)
            yield number, [_unquoted(cell) for cell in cells] if '"' in line else cells


def _unquoted(cell: str) -> str:
    match = _QUOTED.fullmatch(cell.strip())
    return match[1].replace('""', '"') if match else cell


def _quoted_rows(source: Source, separator: str, joined: list[int]) -> Iterator[Row]:
    """The rows by the rules of CSV. `joined` receives the first line of the first row that spans several."""
    reader = csv.reader(source.lines(), delimiter=separator, strict=True, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield line, cells
            if reader.line_num > line and not joined:
                joined.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        cure = "Double the quotes inside a quoted text, or pass --no-quotes if every line is a row."
        raise row_error(source.name, f"line {line}", f"a quote is not closed properly ({error}). {cure}") from None
