"""An xlsx file again, with columns added to one sheet.

The new cells are spliced into the sheet's XML and all else is copied. A library that loads and saves a workbook would
lose what it does not know, such as charts and the values of formulas.
"""

import posixpath
import re
import shutil
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile
from zlib import error as ZlibError

from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

from streamclf.errors import InputError
from streamclf.files.cells import as_text
from streamclf.files.input_file import InputFile
from streamclf.files.table import Answered, Table

_MOST_COLUMNS = 16_384
_DIMENSION = re.compile(rb"""dimension\s+ref=["']\w+:([A-Z]+)""")
_BEFORE_RANGE = r"""<(?:\w+:)?(?:autoFilter|sortState|table)\s[^<>]*?\bref=["']"""
_UNWRITABLE = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")  # Excel writes these as _x0000_.


def is_xlsx(file: InputFile) -> bool:
    """Not xls or ods, nor a workbook with macros, which Excel refuses under the name xlsx."""
    try:
        with ZipFile(file.binary()) as archive:
            return b"spreadsheetml.sheet.main+xml" in archive.read("[Content_Types].xml")
    except (BadZipFile, KeyError, ZlibError, NotImplementedError, ValueError):
        return False


def copy_xlsx(file: InputFile, sheet_name: str, table: Table, answered: Answered, output: IO[bytes]) -> None:
    try:
        with ZipFile(file.binary()) as old, ZipFile(output, "w", ZIP_DEFLATED) as new:
            changed = dict(_changed_parts(old, sheet_name, table, answered))
            for name in dict.fromkeys(old.namelist()):
                if name in changed:
                    new.writestr(name, changed[name])
                else:
                    with old.open(name) as source, new.open(name, "w") as target:
                        shutil.copyfileobj(source, target)
    except (BadZipFile, ZlibError, KeyError, expat.ExpatError, ElementTree.ParseError) as error:
        cure = "Save it again from a spreadsheet, or write to a .csv file."
        raise InputError(f"{file.name} is damaged, and cannot be copied ({error}). {cure}", "bad_file") from None


def _changed_parts(archive: ZipFile, name: str, table: Table, answered: Answered) -> Iterator[tuple[str, bytes]]:
    [book_path] = _related(archive, "", "officeDocument").values()
    book, paths = archive.read(book_path), _related(archive, book_path, "worksheet")
    entries = ElementTree.fromstring(book).findall("{*}sheets/{*}sheet")
    number, entry = {entry.get("name"): (number, entry) for number, entry in enumerate(entries)}[name]
    path = paths[next(value for key, value in entry.items() if key.endswith("}id"))]
    sheet, names = _Sheet(archive.read(path)), list(answered.columns)
    if sheet.width + len(names) > _MOST_COLUMNS:
        raise InputError(f"The sheet {name!r} has no room for more columns. Write to a .csv file.", "bad_file")

    header = [] if table.header_place is None else [(table.header_place, names)]
    rows = chain(header, ((place, values) for (place, _), values in answered.rows))
    xml = b"".join(sheet.with_cells(rows, table.header_place))

    last, new_last = xl_col_to_name(sheet.width - 1), xl_col_to_name(sheet.width + len(names) - 1)

    # Sorting by a filter or in a table moves only the columns within its range, which would part rows from labels.
    def widened(part: bytes, before_range: str = _BEFORE_RANGE) -> bytes:
        pattern = rf"({before_range}[$A-Z]+\$?\d+:\$?){last}(?=\$?\d)"
        return re.sub(pattern.encode(), rb"\g<1>" + new_last.encode(), part)

    yield path, _with_dimension(widened(xml), new_last.encode())
    filter_name = rf'<(?:\w+:)?definedName\s(?=[^<>]*_FilterDatabase)(?=[^<>]*localSheetId="{number}")[^<]*!'
    yield book_path, widened(book, filter_name)
    for table_path in _related(archive, path, "table").values():
        part = archive.read(table_path)
        definition = ElementTree.fromstring(part)
        starts_at_header = xl_cell_to_rowcol(definition.get("ref", ""))[0] + 1 == table.header_place
        is_query = "tableType" in definition.attrib  # Its columns come from elsewhere.
        if starts_at_header and not is_query and (wider := widened(part)) != part:
            yield table_path, _with_table_columns(wider, definition, names)


def _with_dimension(xml: bytes, column: bytes) -> bytes:
    """Some readers stop at the last column that a sheet declares."""
    found = _DIMENSION.search(xml, 0, 10_000)
    if not found or (len(found[1]), found[1]) >= (len(column), column):
        return xml
    return xml[: found.start(1)] + column + xml[found.end(1) :]


def _related(archive: ZipFile, path: str, kind: str) -> dict[str, str]:
    """The paths of the parts of one kind that a part refers to, by their ids."""
    folder, name = posixpath.split(path)
    if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) not in archive.namelist():
        return {}
    return {
        link.attrib["Id"]: posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
        for link in ElementTree.fromstring(archive.read(listing))
        if link.attrib["Type"].endswith(f"/{kind}")
    }


def _with_table_columns(part: bytes, definition: ElementTree.Element, names: list[str]) -> bytes:
    ids = [int(column.attrib["id"]) for column in definition.iterfind("{*}tableColumns/{*}tableColumn")]
    added = "".join(rf'<\1tableColumn id="{id}" name="{name}"/>' for id, name in enumerate(names, max(ids) + 1))
    part = re.sub(rb"</((?:\w+:)?)tableColumns>", added.encode() + rb"\g<0>", part)
    return re.sub(rb'(tableColumns\s+count=")\d+', rb"\g<1>%d" % (len(ids) + len(names)), part)


class _Row(NamedTuple):
    style: str | None  # That of its last cell with content.
    places: list[tuple[int, int]]  # The column and the offset of each blank cell after that one, and of the row's end.


class _Sheet:
    """A sheet's XML, and where in it each row can take more cells."""

    def __init__(self, xml: bytes) -> None:
        self.width = 0  # Up to the last column with a value or a formula.
        self._xml, self._prefix = xml, ""
        self._rows: dict[int, _Row] = {}
        self._row = self._column = 0
        self._style: str | None = None
        self._filled_style: str | None = None
        self._blanks: list[tuple[int, int]] = []
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.Parse(xml, True)

    def with_cells(self, rows: Iterator[tuple[Any, list[Any]]], header: Any) -> Iterator[bytes]:
        """The XML with these values after each row's last column, in place of any blank cells there."""
        done = 0
        for number, values in rows:
            style, places = self._rows[number]
            start = next(offset for column, offset in places if column > self.width)
            yield self._xml[done:start]
            for column, value in enumerate(values, self.width):
                yield self._cell(f"{xl_col_to_name(column)}{number}", value, style if number == header else None)
            done = next(offset for column, offset in places if column > self.width + len(values))
        yield self._xml[done:]

    def _cell(self, name: str, value: Any, style: str | None) -> bytes:
        if value is None:
            return b""
        p, attributes = self._prefix, f'r="{name}"' + (f' s="{style}"' if style and style.isdecimal() else "")
        if isinstance(value, int | float):
            return f"<{p}c {attributes}><{p}v>{value!r}</{p}v></{p}c>".encode()
        text = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(as_text(value)))
        content = f'<{p}is><{p}t xml:space="preserve">{text}</{p}t></{p}is>'
        return f'<{p}c {attributes} t="inlineStr">{content}</{p}c>'.encode("ascii", "xmlcharrefreplace")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.removeprefix(self._prefix)
        if name == "c":
            self._column = xl_cell_to_rowcol(attributes["r"])[1] + 1 if "r" in attributes else self._column + 1
            self._style = attributes.get("s")
            self._blanks.append((self._column, self._parser.CurrentByteIndex))
        elif name in ("v", "f", "is"):
            self.width, self._filled_style, self._blanks = max(self.width, self._column), self._style, []
        elif name == "row":
            self._row, self._column, self._blanks = int(attributes.get("r", self._row + 1)), 0, []
        elif tag.endswith(":worksheet"):
            self._prefix = tag.removesuffix("worksheet")

    def _end(self, tag: str) -> None:
        if tag.removeprefix(self._prefix) == "row":
            end = _MOST_COLUMNS + 1, self._parser.CurrentByteIndex
            self._rows[self._row] = _Row(self._filled_style, [*self._blanks, end])
