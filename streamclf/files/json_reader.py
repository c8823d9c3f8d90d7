"""A walk through a JSON document that holds one value at a time, however large the document is.

Values are parsed by Python's own decoder, because files often come from its encoder: with NaN, huge integers, or half
an emoji where a text was cut short. Stricter parsers refuse all three.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from streamclf.errors import InputError
from streamclf.files.input_file import MAX_ROW, InputFile, explaining_errors
from streamclf.files.table import excerpt, row_error

CHUNK = 1 << 20
_LONGEST_TOKEN = 12  # Other than a string or a number: two \u escapes.
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_decode = json.JSONDecoder().raw_decode


class JsonReader:
    def __init__(self, file: InputFile) -> None:
        self._input = file
        self._file = file.text()
        self._text, self._at, self._lines_before = "", 0, 0

    def peek(self) -> str:
        """The next character that is not space. Empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if not (cut and self._read_more()):
                    raise self._error(error.msg.removesuffix(" at"), error.pos) from None
            except ValueError as error:
                raise self._error(str(error), self._at) from None
            else:
                if end < len(self._text) - _LONGEST_TOKEN or not self._read_more():  # A number may go on.
                    start, self._at = self._at, end
                    return without_surrogates(value) if _SURROGATE.search(self._text, start, end) else value

    def items(self) -> Iterator[Any]:
        """The values of the array that starts here."""
        return (self.value() for _ in self._between("[", "]"))

    def members(self) -> Iterator[Any]:
        """The keys of the object that starts here. The caller moves past each one's value."""
        for _ in self._between("{", "}"):
            key = self.value()
            self._expect(":")
            yield key

    def _between(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._at += 1

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._error(f"Expecting {character!r}", self._at)
        self._at += 1

    def _read_more(self) -> bool:
        unfinished = len(self._text) - self._at
        if unfinished > MAX_ROW:
            raise self._input.too_long(self._line(self._at))
        with explaining_errors(self._input.name, self._input.encoding):
            more = self._file.read(max(CHUNK, min(unfinished, MAX_ROW - unfinished)))
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _line(self, at: int) -> int:
        return self._lines_before + self._text.count("\n", 0, at) + 1

    def _error(self, reason: str, at: int) -> InputError:
        found = excerpt(self._text[at : at + 40]) if at < len(self._text) else "the end of the file"
        return row_error(self._input.name, f"line {self._line(at)}", f"not valid JSON ({reason} at {found}).")


def without_surrogates(value: Any) -> Any:
    """The value with a question mark for each lone surrogate."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
