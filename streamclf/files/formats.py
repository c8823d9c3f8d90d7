"""Which reader a file needs. Its content decides, since names are often missing or wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamclf.errors import InputError
from streamclf.files import delimited, plain, records
from streamclf.files.source import Source, open_source
from streamclf.files.table import Layout, Table

SUFFIXES = (*delimited.SUFFIXES, *records.SUFFIXES, ".txt", ".xlsx", ".xls", ".ods", ".gz")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"[^\n]*",')
_MAYBE_JSON = re.compile(r'\s*([\[{]|"([^"\\\n]|\\.)*+(" *([\r\n]|$)|$))')  # Not a quoted cell with more beside it.
_HEAD = 1 << 21  # Characters: room for the longest text.


@contextmanager
def open_table(path: str, layout: Layout) -> Iterator[Table]:
    """Open a file or a folder, or standard input for `-`."""
    if path != "-" and Path(path).is_dir():
        yield plain.read_folder(Path(path), layout)
        return
    with open_source(path, layout.encoding) as source:
        try:
            yield _read(source, layout)
        except RecursionError:
            raise InputError(f"{source.name} nests lists or objects too deeply.", "bad_file") from None


def _read(source: Source, layout: Layout) -> Table:
    if source.starts_with(*_WORKBOOKS):
        from streamclf.files.workbook import read_workbook

        return read_workbook(source, layout)
    head = source.head(_HEAD)
    if 3 * head.count("\0") > len(head):  # As UTF-16 looks when it has no byte-order mark.
        raise InputError(f"{source.name} is not text in {source.encoding.upper()}. Try --encoding utf-16.", "bad_file")
    kind = layout.format or _guess(source, head, layout)
    if kind == "json":
        return records.read_records(source, head, layout)
    if kind == "fasttext":
        return plain.read_fasttext(source)
    if kind == "csv" and (separator := delimited.find_separator(source, head, layout)):
        return delimited.read_delimited(source, separator, layout)
    return plain.read_lines(source, head, layout)


def _guess(source: Source, head: str, layout: Layout) -> str:
    if layout.separator or not head.strip():
        return "csv"
    if _JSON.match(head) or (source.suffix in records.SUFFIXES and _MAYBE_JSON.match(head)):
        return "json"
    first_line = head.lstrip().partition("\n")[0]
    return "fasttext" if source.suffix != ".csv" and plain.FASTTEXT_LABEL.search(first_line) else "csv"
