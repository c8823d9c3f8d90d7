"""Files of e-mail: one message, or an mbox of many."""

import re
from collections.abc import Iterator
from contextlib import closing
from hashlib import blake2b
from itertools import chain

from streamclf.common.limits import MAX_ID_LENGTH
from streamclf.errors import InputError
from streamclf.files.input_file import InputFile, explaining_errors
from streamclf.files.table import Layout, Row, Table, counted
from streamclf.mail.message import FIELDS, MAX_MESSAGE_BYTES, Mail

_MBOX_SUFFIXES = (".mbox", ".mbx")
SUFFIXES = (".eml", *_MBOX_SUFFIXES)
COLUMNS = (*FIELDS, "id")

_FROM = rb"From(?: |\xc2?\xa0)"  # Text that is copied from a web page may have no-break spaces.
_MBOX_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*%b.*\n(?=[\w-]+:)" % _FROM)
_HEADER_BLOCK = re.compile(rb"(?:\xef\xbb\xbf)?\s*((?:[\w.-]+:.*\n(?:[ \t].*\n)*+)++)")
_MAIL_HEADER = re.compile(
    rb"^(from|to|subject|date|received|return-path|delivered-to|message-id|mime-version|content-type):", re.I | re.M
)
# A sender alone or with a time, and a header below. `mailbox.mbox` also splits at a sentence that starts with "From".
_SEPARATOR = re.compile(rb"\n%b(?:(?:(?!\xa0)\S)*+[ \t]*+|(?=.*\d:\d\d).*+)\n(?=[\w-]+:)" % _FROM)
_ESCAPED_FROM = re.compile(rb"\n>(>*%b)" % _FROM)
_DELETED = {  # How a message is marked that stays in an mbox until the mail program compacts it.
    "X-Mozilla-Status": re.compile("[0-9a-f]{3}[89a-f]", re.IGNORECASE),
    "X-Mozilla-Status2": re.compile("[0-9a-f]{2}[2367abef][0-9a-f]{5}", re.IGNORECASE),
    "X-Status": re.compile("[AFRT]*D[AFRT]*"),
}
_HEAD_BYTES = 1 << 16
_LONGEST_LINE = 1000  # That the standard allows.


def is_mbox(file: InputFile) -> bool:
    return bool(_MBOX_START.match(_head(file, _LONGEST_LINE)))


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
    reader, notes = MailReader(), list[str]()

    def rows() -> Iterator[Row]:
        yield from ((number, [number, *values]) for number, values in reader.read(file))
        notes.extend(reader.notes())

    return Table(file.name, ["number", *COLUMNS], rows(), file.progress, "message", fields=FIELDS, notes=notes)


class MailReader:
    """Reads the files of one table, so that no two different messages in it get one id."""

    def __init__(self) -> None:
        self.deleted = 0
        self._contents: dict[int, int] = {}  # For each Message-ID, the first message that had it. Both are hashes.

    def read(self, file: InputFile) -> Iterator[tuple[int, list[str | None]]]:
        """Each message's number in the file, and its values for `COLUMNS`."""
        many = is_mbox(file)
        if not many and file.suffix in _MBOX_SUFFIXES and _starts_oddly(file):
            cause = "its first line is no 'From ' line with a header below, so its messages cannot be told apart"
            raise InputError(f"{file.name} is no mbox: {cause}. Export it again.", "bad_file")
        with explaining_errors(file.name, file.encoding):
            for number, raw in enumerate(_split_mbox(file) if many else [_head(file, MAX_MESSAGE_BYTES)], 1):
                mail = Mail(raw.decode(errors="replace") if file.is_wide else raw, file.encoding)
                if many and _is_deleted(mail, raw):
                    self.deleted += 1
                else:
                    values = tuple(mail.fields().values())
                    yield number, [*values, self._id(mail.header("Message-ID"), values)]

    def notes(self) -> list[str]:
        return [f"Left out {counted(self.deleted, 'message')} marked as deleted."] if self.deleted else []

    def _id(self, given: str, values: tuple[str | None, ...]) -> str:
        """The Message-ID. Spam often has none, or that of another message, and then goes by its content."""
        if 0 < len(given) <= MAX_ID_LENGTH and self._contents.setdefault(hash(given), hash(values)) == hash(values):
            return given
        return "mail-" + blake2b("\0".join(value or "" for value in values).encode(), digest_size=12).hexdigest()


def _starts_oddly(file: InputFile) -> bool:
    """A file that is empty, or one message, is fine."""
    head = _head(file, _HEAD_BYTES)
    return bool(head.strip()) and not _HEADER_BLOCK.match(head)


def _is_deleted(mail: Mail, raw: bytes) -> bool:
    return b"Status" in raw and any(flags.fullmatch(mail.header(name)) for name, flags in _DELETED.items())


def _head(file: InputFile, count: int) -> bytes:
    with explaining_errors(file.name, file.encoding), closing(file.byte_blocks(count)) as blocks:
        return next(blocks, b"")[:count]


def _split_mbox(file: InputFile) -> Iterator[bytes]:
    blocks = file.byte_blocks(_HEAD_BYTES)
    message, rest = bytearray(), next(blocks).partition(b"From")[2].partition(b"\n")[2]
    for block in chain(blocks, [b""]):
        *ends, rest = _SEPARATOR.split(rest + block)
        for end in ends:
            yield _ESCAPED_FROM.sub(rb"\n\1", message + end + b"\n")
            message.clear()
        if len(message) < MAX_MESSAGE_BYTES:
            message += rest[:-_LONGEST_LINE]
        rest = rest[-_LONGEST_LINE:]  # It may end in a separator, whose header is in the next block.
    yield _ESCAPED_FROM.sub(rb"\n\1", message + rest)
