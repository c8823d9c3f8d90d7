"""Spreadsheets: xlsx, xls and ods."""

from collections.abc import Iterator
from itertools import islice
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamclf.errors import InputError
from streamclf.files.cells import as_text
from streamclf.files.grid import find_header, grid_table
from streamclf.files.names import fold_name
from streamclf.files.source import Source, reading
from streamclf.files.table import SAMPLE_ROWS, Layout, Row, Table, listing

MAX_UNPACKED_BYTES = 1 << 30  # A workbook is loaded whole, and a small one can unpack to any size.


def read_workbook(source: Source, layout: Layout) -> Table:
    try:
        with reading(source.name, source.encoding):
            _check_size(source)
            book = CalamineWorkbook.from_filelike(source.binary())
        loaded = [book.get_sheet_by_name(name, load_merged_cells=False) for name in _sheet_names(source, book, layout)]
    except CalamineError as error:
        cure = "Save it as xlsx without a password, or as CSV."
        if "limit" in str(error):
            cure = "Delete any stray cells far from the table, or save it as CSV."
        raise InputError(f"{source.name} cannot be read as a workbook ({error}). {cure}", "bad_file") from None
    sheets = [sheet for sheet in loaded if sheet.height]
    sheet = _choose(source, sheets, layout)
    others = [repr(other.name) for other in sheets if other is not sheet]
    notes = [f"Read the sheet {sheet.name!r}, not {listing(others)}. Name another with --sheet."] if others else []
    reached = 0

    def rows() -> Iterator[Row]:
        nonlocal reached
        for row in _rows(sheet):
            reached = row[0]
            yield row

    def progress() -> float:
        return reached / (sheet.total_height + 1)

    return grid_table(source.name, rows(), layout, progress, notes, unit="row", from_spreadsheet=True)


def _check_size(source: Source) -> None:
    try:
        with ZipFile(source.binary()) as archive:
            size = sum(part.file_size for part in archive.infolist() if part.filename.endswith((".xml", ".bin")))
    except (BadZipFile, NotImplementedError, ValueError):
        return  # An xls file is not packed, and the reader explains a damaged one.
    if size > MAX_UNPACKED_BYTES:
        reason = f"unpacks to {size:,} bytes, and a workbook's limit is {MAX_UNPACKED_BYTES:,}"
        raise InputError(f"{source.name} {reason}. Save it as CSV, which may have any size.", "bad_file")


def _sheet_names(source: Source, book: CalamineWorkbook, layout: Layout) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if layout.sheet is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if fold_name(sheet.name) == fold_name(layout.sheet)]:
        return names
    has = listing([repr(sheet.name) for sheet in sheets], 20)
    raise InputError(f"{source.name} has no sheet {layout.sheet!r} (it has {has}).", "bad_file")


def _choose(source: Source, sheets: list[CalamineSheet], layout: Layout) -> CalamineSheet:
    """The one sheet whose header is most like that of a table of texts."""
    if not sheets:
        raise InputError(f"{source.name} has no rows.", "bad_file")
    headers = [find_header(list(islice(_rows(sheet), SAMPLE_ROWS)), layout) for sheet in sheets]
    known = [min(header.known, 2) if header else 0 for header in headers]
    best = [sheet for sheet, count in zip(sheets, known, strict=True) if count == max(known)]
    if len(best) > 1:
        names = listing([repr(sheet.name) for sheet in best], 20)
        raise InputError(f"{source.name} has several sheets of rows ({names}). Name one with --sheet.", "bad_file")
    return best[0]


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[object]]]:
    margin: list[object] = [""] * (sheet.start[1] if sheet.start else 0)  # So that column A is column 1.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if cells.count("") < len(cells) and any(map(as_text, cells)):  # A stray cell can add a million blank rows.
            yield number, [*margin, *cells]
