"""Which reader a file needs. Its content decides, since names are often missing or wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamclf.errors import InputError
from streamclf.files import delimited, folders, mailboxes, markup_sheets, plain, records
from streamclf.files.input_file import COMPRESSED_SUFFIXES, InputFile, open_input
from streamclf.files.table import Layout, Table

SUFFIXES = (
    *delimited.SUFFIXES,
    *records.SUFFIXES,
    *mailboxes.SUFFIXES,
    ".txt",
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    *COMPRESSED_SUFFIXES,
)
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Formats that are not read, and would otherwise be refused for a wrong reason.
_FOREIGN_SUFFIXES = re.compile(r"\.(ya?ml|arff|xml|docx?|rtf|msg|pst|zip|7z|tar|tgz|sav|dta|pkl|pickle|numbers)")
_FOREIGN_SIGNATURES = (
    b"%PDF-",
    b"SQLite f",
    b"ARROW1",
    b"\x28\xb5\x2f\xfd",
    b"<?xml",
    b"@relation",
    b"@RELATION",
)
_JSON = re.compile(r'((#|//|```).*\n|\s)*+((\[\s*)?\{\s*"|\[\s*"[^\n]*",|\[\s*\[\s*["\d])')
_MAYBE_JSON = re.compile(r'\s*([\[{]|"([^"\\\n]|\\.)*+(" *(\n|$)|$))')  # Not a quoted cell with more beside it.
_HEAD = 1 << 21  # Characters: room for the longest text.


@contextmanager
def open_table(path: str, layout: Layout) -> Iterator[Table]:
    """Open a file or a folder, or standard input for `-`."""
    if path != "-" and Path(path).is_dir():
        yield folders.read_folder(Path(path), layout)
        return
    with open_input(path, layout.encoding) as file:
        try:
            yield _read(file, layout)
        except RecursionError:
            raise InputError(f"{file.name} nests lists or objects too deeply.", "bad_file") from None


def _read(file: InputFile, layout: Layout) -> Table:
    start = file.first_bytes(16)
    is_foreign = _FOREIGN_SUFFIXES.fullmatch(file.suffix) or start.startswith(_FOREIGN_SIGNATURES)
    is_markup = not layout.format and markup_sheets.is_markup(file)
    if is_foreign and not is_markup and not layout.format:
        read = "CSV, TSV, xlsx, xls, ods, Parquet, JSON, JSON Lines, fastText, e-mail, plain lines and folders"
        raise InputError(f"{file.name} is in a format that is not read. These are: {read}.", "bad_file")
    if start.startswith(_WORKBOOK_SIGNATURES) or is_markup:
        from streamclf.files.workbook import read_workbook

        return read_workbook(file, layout)
    if start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable():
        from streamclf.files.parquet import read_parquet

        return read_parquet(file)
    declared = layout.format or layout.separator or file.suffix in delimited.SUFFIXES  # A title can look like headers.
    if layout.format == "mail" or (not declared and mailboxes.is_mail(file)):
        return mailboxes.read_mailbox(file, layout)
    head = file.head(_HEAD).replace("\r\n", "\n").replace("\r", "\n")
    if 3 * head.count("\0") > len(head):  # As UTF-16 looks when it has no byte-order mark.
        raise InputError(f"{file.name} is not text in {file.encoding.upper()}. Try --encoding utf-16.", "bad_file")
    kind = layout.format or _text_format(file, head, layout)
    if kind == "json":
        return records.read_records(file, head, layout)
    if kind == "fasttext":
        return plain.read_fasttext(file)
    if kind == "csv" and (dialect := delimited.find_dialect(file, head, layout)):
        return delimited.read_delimited(file, dialect, layout)
    return plain.read_lines(file, head, layout)


def _text_format(file: InputFile, head: str, layout: Layout) -> str:
    if layout.separator or not head.strip():
        return "csv"
    if _JSON.match(head):
        return "json"
    if file.suffix in records.SUFFIXES and (_MAYBE_JSON.match(head) or re.search(r'^\{\s*"[^"]', head[:2000], re.M)):
        return "json"
    first_lines = head.lstrip().split("\n", 20)[: 20 if layout.tags else 1]  # A line may have no tags.
    return "fasttext" if file.suffix != ".csv" and any(map(plain.FASTTEXT_LABEL.search, first_lines)) else "csv"
