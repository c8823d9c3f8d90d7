"""The bytes and lines of a file or a pipe, unpacked if compressed, from the start as often as asked."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from streamclf.common.turns import give_way
from streamclf.errors import InputError
from streamclf.files.table import row_error

BOM = "\ufeff"
MAX_ROW = 64 << 20  # Characters in a line or a JSON record, which is the most that is read at once.
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}


class InputFile:
    """An open file. One pass must end before the next starts. Each gives way, since a server reads users' files."""

    def __init__(self, name: str, file: IO[bytes], encoding: str) -> None:
        self.name = name
        self.suffix = Path(unpacked_name(name.lower())).suffix
        self.encoding = encoding
        self.is_wide = b"\0" in "a".encode(encoding)  # As UTF-16 is, in which no pattern of bytes finds ASCII.
        self.has_bom = False
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        file.seek(0)
        start = file.read(10)
        file.seek(0)
        unpacked = (unpack(file) for signature, unpack in _COMPRESSIONS.items() if re.match(signature, start))
        self._bytes: IO[bytes] = next(unpacked, file)
        self._text = io.TextIOWrapper(self._bytes, encoding, newline="")

    def first_bytes(self, count: int) -> bytes:
        with explaining_errors(self.name, self.encoding):
            return self.binary().read(count)

    def binary(self) -> IO[bytes]:
        self._bytes.seek(0)
        return self._bytes

    def unpacks_past(self, limit: int) -> bool:
        """Whether the file has more bytes than this once it is unpacked."""
        if self._bytes is self._file:
            return self._size > limit
        with explaining_errors(self.name, self.encoding):
            unpacked = self.binary()
            while unpacked.tell() <= limit and unpacked.read(1 << 20):
                give_way()
            return unpacked.tell() > limit

    def byte_blocks(self, size: int) -> Generator[bytes]:
        """Undecoded lines, or UTF-8 if the file `is_wide`, about `size` at a time. Each line ends in LF."""
        source, target = (self.encoding, "utf-8") if self.is_wide else ("latin-1", "latin-1")
        text = io.TextIOWrapper(self.binary(), source)
        try:
            while block := text.read(size):
                give_way()
                yield (block + text.readline(size)).encode(target)
        finally:
            if not text.closed:
                text.detach()  # Or it would close the file.

    def text(self) -> IO[str]:
        """The decoded file, after its byte-order mark. Line ends are kept as they are."""
        self._text.seek(0)
        self.has_bom = self._text.read(1) == BOM
        if not self.has_bom:
            self._text.seek(0)
        return self._text

    def head(self, characters: int) -> str:
        with explaining_errors(self.name, self.encoding):
            return self.text().read(characters)

    def lines(self) -> Iterator[str]:
        with explaining_errors(self.name, self.encoding):
            for number, line in enumerate(iter(partial(self.text().readline, MAX_ROW + 1), ""), 1):
                if len(line) > MAX_ROW:
                    raise self.too_long(number)
                give_way()
                yield line

    def too_long(self, line: int) -> InputError:
        cure = "Give each row its own line, or in JSON its own place in an array."
        return row_error(self.name, f"line {line}", f"a row is over the limit of {MAX_ROW:,} characters. {cure}")

    def progress(self) -> float:
        return self._file.tell() / max(self._size, 1)


def unpacked_name(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(COMPRESSED_SUFFIXES) else name


@contextmanager
def open_input(path: str, encoding: str) -> Iterator[InputFile]:
    """Open a file, or standard input for `-`. A pipe is copied aside, since it cannot be read twice."""
    name = "standard input" if path == "-" else path
    with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
        if path != "-" and file.seekable():
            yield InputFile(name, file, encoding)
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield InputFile(name, copy, encoding)


@contextmanager
def explaining_errors(name: str, encoding: str) -> Iterator[None]:
    """Explain a failure to unpack or decode."""
    try:
        yield
    except UnicodeError as error:
        found = ""
        if isinstance(error, UnicodeDecodeError):
            before = error.object[max(0, error.start - 20) : error.start].decode(encoding, "ignore")
            found = f" (byte 0x{error.object[error.start]:02x}{f' after {before!r}' if before else ''})"
        cure = "Name its encoding with --encoding, such as cp1252, gb18030 or utf-16."
        raise InputError(f"{name} is not {encoding.upper()}{found}. {cure}", "bad_file") from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.errno:  # The system's own. Those of gzip and bz2 have no number.
            raise
        raise InputError(f"{name} is a damaged or unfinished gzip, bz2 or xz file: {error}.", "bad_file") from None
