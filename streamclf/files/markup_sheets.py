"""What some programs export under the name xls: a workbook in the XML of Excel 2003, or a page of HTML tables."""

import datetime
import re
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element, ParseError, iterparse

import turbohtml

from streamclf.errors import InputError
from streamclf.files.input_file import InputFile

Sheets = dict[str, list[tuple[int, list[Any]]]]  # Each sheet's rows, with their numbers.

_NAMESPACE = "urn:schemas-microsoft-com:office:spreadsheet"
_SS = f"{{{_NAMESPACE}}}"
_XML = re.compile(rf"\s*<[^<]*(<[?!][^<]*)*(<(\w+:)?Workbook\b[^<]*)?{_NAMESPACE}".encode())
_HTML = re.compile(rb"\s*(<\?xml[^<]*)?<(!doctype|html|head|meta|body|style|div|table)\b", re.IGNORECASE)
_MOST_COLUMNS = 16_384
MOST_CELLS = 50_000_000  # Blank ones included, of which a few bytes can stand for thousands.


def is_markup(file: InputFile) -> bool:
    start = _start(file)
    return bool(_XML.match(start) or (file.suffix == ".xls" and _HTML.match(start)))


def read_sheets(file: InputFile, *, hidden: bool) -> Sheets:
    try:
        return _html_tables(file) if _HTML.match(_start(file)) else _xml_sheets(file, hidden)
    except InputError:
        raise
    except (ParseError, ValueError, LookupError) as error:
        cure = "Open it in a spreadsheet, and save it as xlsx or CSV."
        raise InputError(f"{file.name} cannot be read as a workbook ({error}). {cure}", "bad_file") from None


def _xml_sheets(file: InputFile, hidden: bool) -> Sheets:
    sheets: Sheets = {}
    rows: list[tuple[int, list[Any]]] = []
    height = width = 0
    for _, element in iterparse(file.binary()):
        if element.tag == f"{_SS}Row":
            cells = _cells(element)
            rows.append((int(element.get(f"{_SS}Index", rows[-1][0] + 1 if rows else 1)), cells))
            element.clear()
            height, width = height + 1, max(width, len(cells))
            if height * width > MOST_CELLS:
                raise ValueError(f"it spans more than {MOST_CELLS:,} cells")
        elif element.tag == f"{_SS}Worksheet":
            if hidden or "Hidden" not in element.findtext("{*}WorksheetOptions/{*}Visible", ""):
                sheets[element.get(f"{_SS}Name", "")] = rows
            rows = []
    return sheets


def _start(file: InputFile) -> bytes:
    return file.first_bytes(2000).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")  # Also of UTF-16.


def _cells(row: Element) -> list[Any]:
    cells: list[Any] = []
    column = 1
    for cell in row.findall(f"{_SS}Cell"):
        column = int(cell.get(f"{_SS}Index", column))
        if not len(cells) < column <= _MOST_COLUMNS:
            raise ValueError(f"a cell is in column {column}")
        if (data := cell.find(f"{_SS}Data")) is not None:
            cells += [""] * (column - 1 - len(cells)) + [_value(data)]
        column += 1 + int(cell.get(f"{_SS}MergeAcross", 0))
    return cells


def _value(data: Element) -> Any:
    text, kind = "".join(data.itertext()), data.get(f"{_SS}Type")
    with suppress(ValueError):
        if kind == "Number":
            return int(text) if text.lstrip("-").isdecimal() else float(text)
        if kind == "DateTime":
            return datetime.datetime.fromisoformat(text)
    return text == "1" if kind == "Boolean" else text


def _html_tables(file: InputFile) -> Sheets:
    document = turbohtml.parse(file.head(-1), positions=False)
    for gap in document.select("br, td p, td div, td li"):
        gap.insert_before(turbohtml.Text("\n"))

    return {f"Table {number}": list(enumerate(rows, 1)) for number, rows in enumerate(document.tables(), 1)}
