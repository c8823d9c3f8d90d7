"""Files of e-mail: one message, or an mbox of many."""

import re
from collections.abc import Iterator
from contextlib import closing

from streamclf import mail
from streamclf.errors import InputError
from streamclf.files.input_file import InputFile, explaining_errors
from streamclf.files.table import Layout, Row, Table

SUFFIXES = (".eml", ".mbox", ".mbx")

_MBOX_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*From .*\n[\w-]+:")
_HEADER_BLOCK = re.compile(rb"(?:\xef\xbb\xbf)?\s*((?:[\w.-]+:.*\n(?:[ \t].*\n)*+)++)")
_MAIL_HEADER = re.compile(
    rb"^(from|to|subject|date|received|return-path|delivered-to|message-id|mime-version|content-type):", re.I | re.M
)
_SEPARATOR = re.compile(rb"From (\S*\s*$|.*\d:\d\d)")  # A sender alone, or with a time.
_HEADER_LINE = re.compile(rb"[\w-]+:")
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
_HEAD_BYTES = 1 << 16


def is_mbox(file: InputFile) -> bool:
    return bool(_MBOX_START.match(_head(file, 1000)))


def is_mail(file: InputFile) -> bool:
    """By its name, or because it starts with headers of which at least two are usual in e-mail."""
    if file.suffix in SUFFIXES or is_mbox(file):
        return True
    headers = _HEADER_BLOCK.match(_head(file, _HEAD_BYTES))
    return bool(headers and len({name.lower() for name in _MAIL_HEADER.findall(headers[1])}) > 1)


def read_mailbox(file: InputFile, layout: Layout) -> Table:
    if layout.needs_label_column and not layout.label:
        cure = "Give the label of all with --label-all, or name a folder that has a mailbox for each label."
        raise InputError(f"{file.name} holds e-mail, which has no labels. {cure}", "bad_file")
    rows: Iterator[Row] = ((number, [number, *values]) for number, values in enumerate(messages(file), 1))
    return Table(file.name, ["number", *mail.FIELDS], rows, file.progress, "message", fields=mail.FIELDS)


def messages(file: InputFile) -> Iterator[list[str | None]]:
    """The values of each message's fields."""
    with explaining_errors(file.name, file.encoding):
        for raw in _split_mbox(file) if is_mbox(file) else [_head(file, mail.MAX_MESSAGE_BYTES)]:
            yield list(
                mail.parse(raw.decode(errors="replace") if file.is_wide else raw, encoding=file.encoding).values()
            )


def _head(file: InputFile, count: int) -> bytes:
    head = bytearray()
    with explaining_errors(file.name, file.encoding), closing(file.byte_lines(count)) as lines:
        while len(head) < count and (line := next(lines, b"")):
            head += line
    return bytes(head[:count])


def _split_mbox(file: InputFile) -> Iterator[bytes]:
    """A message starts at a line "From ..." that has a header below it.

    `mailbox.mbox` takes no pipe or gzip, and also splits at a sentence that starts with "From".
    """
    message, separator = bytearray(), b""
    lines = file.byte_lines(_HEAD_BYTES)
    next(line for line in lines if b"From " in line)
    for line in lines:
        if separator and _HEADER_LINE.match(line):
            yield _ESCAPED_FROM.sub(rb"\1", message)
            message.clear()
        elif len(message) < mail.MAX_MESSAGE_BYTES:
            message += separator
        separator = line if line.startswith(b"From ") and _SEPARATOR.match(line) else b""
        if not separator and len(message) < mail.MAX_MESSAGE_BYTES:
            message += line
    yield _ESCAPED_FROM.sub(rb"\1", message + separator)
