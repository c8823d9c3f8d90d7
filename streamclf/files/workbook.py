"""Spreadsheets: xlsx, xls and ods."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_rowcol_to_cell

from streamclf.errors import InputError
from streamclf.files import markup_sheets
from streamclf.files.cells import as_text
from streamclf.files.grid import find_header, grid_table
from streamclf.files.input_file import InputFile, explaining_errors
from streamclf.files.names import fold_name
from streamclf.files.table import SAMPLE_ROWS, Layout, Original, Row, Table, listing
from streamclf.files.xlsx_copy import copy_xlsx, is_xlsx

MAX_UNPACKED_BYTES = 1 << 30  # A workbook is loaded whole, and a small one can unpack to any size.
_LONG_INTEGER = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]+\d+)"[^<>]*>\s*<(?:\w+:)?v>(-?\d{16,21})<')


class _Sheet(NamedTuple):
    name: str
    height: int
    rows: Callable[[], Iterator[tuple[int, list[Any]]]]  # Those that are not blank, each with its number.


def read_workbook(file: InputFile, layout: Layout) -> Table:
    with explaining_errors(file.name, file.encoding):
        _check_size(file)
        loaded = _load_markup(file, layout) if markup_sheets.is_markup(file) else _load(file, layout)
    sheets = [sheet for sheet in loaded if sheet.height]
    sheet = _choose(file, sheets, layout)
    others = [repr(other.name) for other in sheets if other is not sheet]
    notes = [f"Read the sheet {sheet.name!r}, not {listing(others)}. Name another with --sheet."] if others else []
    original = Original(".xlsx", partial(copy_xlsx, file, sheet.name)) if is_xlsx(file) else None
    reached = 0
    long_integers = cache(lambda: _long_integers(file))

    def as_typed(cell: object, row: int, column: int) -> object:
        """calamine gives every number as a float, which cannot hold all the digits of a long integer."""
        if isinstance(cell, CellError):
            return cell.value
        if not isinstance(cell, float) or not cell.is_integer() or abs(cell) >= 1e21:
            return cell
        if abs(cell) < 2**53:
            return int(cell)
        return long_integers().get((xl_rowcol_to_cell(row - 1, column), cell), int(Decimal(repr(cell))))

    def rows() -> Iterator[Row]:
        nonlocal reached
        for reached, cells in sheet.rows():
            yield (
                reached,
                [cell if type(cell) is str else as_typed(cell, reached, column) for column, cell in enumerate(cells)],
            )

    def progress() -> float:
        return reached / sheet.height

    return grid_table(file.name, rows(), layout, progress, notes, unit="row", from_spreadsheet=True, original=original)


def _load(file: InputFile, layout: Layout) -> list[_Sheet]:
    try:
        book = CalamineWorkbook.from_filelike(file.binary())
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and (layout.sheet or sheet.visible == SheetVisibleEnum.Visible)
        ]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in _named(file, names, layout)]
    except CalamineError as error:
        cure = "Save it as xlsx without a password, or as CSV."
        if "limit" in str(error):
            cure = "Delete any stray cells far from the table, or save it as CSV."
        raise InputError(f"{file.name} cannot be read as a workbook ({error}). {cure}", "bad_file") from None
    return [_Sheet(sheet.name, sheet.height and sheet.total_height + 1, partial(_rows, sheet)) for sheet in sheets]


def _load_markup(file: InputFile, layout: Layout) -> list[_Sheet]:
    def sheet(name: str) -> _Sheet:
        rows = [row for row in sheets[name] if any(map(as_text, row[1]))]
        return _Sheet(name, rows[-1][0] if rows else 0, partial(_padded, rows))

    sheets = markup_sheets.read_sheets(file, hidden=bool(layout.sheet))
    return list(map(sheet, _named(file, list(sheets), layout)))


def _padded(rows: list[tuple[int, list[Any]]]) -> Iterator[tuple[int, list[Any]]]:
    width = max(len(cells) for _, cells in rows)
    return ((number, cells + [""] * (width - len(cells))) for number, cells in rows)


def _check_size(file: InputFile) -> None:
    if file.unpacks_past(MAX_UNPACKED_BYTES) or _size_of_parts(file) > MAX_UNPACKED_BYTES:
        reason = f"unpacks to more than a workbook's limit of {MAX_UNPACKED_BYTES:,} bytes"
        raise InputError(f"{file.name} {reason}. Save it as CSV, which may have any size.", "bad_file")


def _size_of_parts(file: InputFile) -> int:
    with suppress(BadZipFile, NotImplementedError, ValueError), ZipFile(file.binary()) as archive:
        return sum(part.file_size for part in archive.infolist())
    return 0  # An xls file is no archive, and the reader explains a damaged one.


def _long_integers(file: InputFile) -> dict[tuple[str, float], int]:
    """Those of an xlsx file, each by its cell's name and its nearest float."""
    with suppress(BadZipFile), ZipFile(file.binary()) as archive:
        sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name and name.endswith(".xml"))
        found = (match for sheet in sheets for match in _LONG_INTEGER.findall(sheet))
        return {(name.decode(), float(digits)): int(digits) for name, digits in found}
    return {}


def _named(file: InputFile, names: list[str], layout: Layout) -> list[str]:
    if layout.sheet is None:
        return names
    if found := [name for name in names if fold_name(name) == fold_name(layout.sheet)]:
        return found
    has = listing(list(map(repr, names)), 20)
    raise InputError(f"{file.name} has no sheet {layout.sheet!r} (it has {has}).", "bad_file")


def _choose(file: InputFile, sheets: list[_Sheet], layout: Layout) -> _Sheet:
    """The one sheet whose header is most like that of a table of texts."""
    if not sheets:
        raise InputError(f"{file.name} has no rows.", "bad_file")
    headers = [find_header(list(islice(sheet.rows(), SAMPLE_ROWS)), layout) for sheet in sheets]
    known = [min(header.known, 2) if header else 0 for header in headers]
    best = [sheet for sheet, count in zip(sheets, known, strict=True) if count == max(known)]
    if len(best) > 1:
        names = listing([repr(sheet.name) for sheet in best], 20)
        raise InputError(f"{file.name} has several sheets of rows ({names}). Name one with --sheet.", "bad_file")
    return best[0]


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[object]]]:
    margin: list[object] = [""] * (sheet.start[1] if sheet.start else 0)  # So that column A is column 1.
    rows: Iterator[Any] = sheet.iter_rows(preserve_errors=True)
    for number, cells in enumerate(rows, 1):
        if cells.count("") < len(cells) and any(map(as_text, cells)):  # A stray cell can add a million blank rows.
            yield number, [*margin, *cells]
