"""Spreadsheets: xlsx, xls and ods."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_rowcol_to_cell

from streamclf.errors import InputError
from streamclf.files.cells import as_text
from streamclf.files.grid import find_header, grid_table
from streamclf.files.input_file import InputFile, explaining_errors
from streamclf.files.names import fold_name
from streamclf.files.table import SAMPLE_ROWS, Layout, Row, Table, listing

MAX_UNPACKED_BYTES = 1 << 30  # A workbook is loaded whole, and a small one can unpack to any size.
_LONG_INTEGER = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]+\d+)"[^<>]*>\s*<(?:\w+:)?v>(-?\d{16,21})<')


def read_workbook(file: InputFile, layout: Layout) -> Table:
    try:
        with explaining_errors(file.name, file.encoding):
            _check_size(file)
            book = CalamineWorkbook.from_filelike(file.binary())
        loaded = [book.get_sheet_by_name(name, load_merged_cells=False) for name in _sheet_names(file, book, layout)]
    except CalamineError as error:
        cure = "Save it as xlsx without a password, or as CSV."
        if "limit" in str(error):
            cure = "Delete any stray cells far from the table, or save it as CSV."
        raise InputError(f"{file.name} cannot be read as a workbook ({error}). {cure}", "bad_file") from None
    sheets = [sheet for sheet in loaded if sheet.height]
    sheet = _choose(file, sheets, layout)
    others = [repr(other.name) for other in sheets if other is not sheet]
    notes = [f"Read the sheet {sheet.name!r}, not {listing(others)}. Name another with --sheet."] if others else []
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
        for reached, cells in _rows(sheet):
            yield (
                reached,
                [cell if type(cell) is str else as_typed(cell, reached, column) for column, cell in enumerate(cells)],
            )

    def progress() -> float:
        return reached / (sheet.total_height + 1)

    return grid_table(file.name, rows(), layout, progress, notes, unit="row", from_spreadsheet=True)


def _check_size(file: InputFile) -> None:
    try:
        with ZipFile(file.binary()) as archive:
            size = sum(part.file_size for part in archive.infolist() if part.filename.endswith((".xml", ".bin")))
    except (BadZipFile, NotImplementedError, ValueError):
        return  # An xls file is not packed, and the reader explains a damaged one.
    if size > MAX_UNPACKED_BYTES:
        reason = f"unpacks to {size:,} bytes, and a workbook's limit is {MAX_UNPACKED_BYTES:,}"
        raise InputError(f"{file.name} {reason}. Save it as CSV, which may have any size.", "bad_file")


def _long_integers(file: InputFile) -> dict[tuple[str, float], int]:
    """Those of an xlsx file, each by its cell's name and its nearest float."""
    with suppress(BadZipFile), ZipFile(file.binary()) as archive:
        sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name and name.endswith(".xml"))
        found = (match for sheet in sheets for match in _LONG_INTEGER.findall(sheet))
        return {(name.decode(), float(digits)): int(digits) for name, digits in found}
    return {}


def _sheet_names(file: InputFile, book: CalamineWorkbook, layout: Layout) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if layout.sheet is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if fold_name(sheet.name) == fold_name(layout.sheet)]:
        return names
    has = listing([repr(sheet.name) for sheet in sheets], 20)
    raise InputError(f"{file.name} has no sheet {layout.sheet!r} (it has {has}).", "bad_file")


def _choose(file: InputFile, sheets: list[CalamineSheet], layout: Layout) -> CalamineSheet:
    """The one sheet whose header is most like that of a table of texts."""
    if not sheets:
        raise InputError(f"{file.name} has no rows.", "bad_file")
    headers = [find_header(list(islice(_rows(sheet), SAMPLE_ROWS)), layout) for sheet in sheets]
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
