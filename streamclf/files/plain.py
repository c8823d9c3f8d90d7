"""The formats without columns: fastText lines, and one text a line."""

import re
from collections.abc import Iterator
from typing import Any

from streamclf.files.cells import TAG_SEPARATORS
from streamclf.files.input_file import InputFile
from streamclf.files.names import fold_name
from streamclf.files.table import Layout, Row, Table

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)")


def read_fasttext(file: InputFile) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(file.lines(), 1):
            if not line.isspace():
                parts = FASTTEXT_LABEL.split(line)
                labels: Any = list(dict.fromkeys(_labels(parts[1::2])))
                if len(labels) == 1 and not TAG_SEPARATORS.search(labels[0]):
                    labels = labels[0]
                yield number, [labels or "", "".join(parts[::2]).strip()]

    return Table(file.name, ["label", "text"], rows(), file.progress)


def _labels(words: list[str]) -> list[str]:
    """People put commas between labels, which fastText would take for part of them."""
    return [label.rstrip(",;|") for word in words for label in word.split("__label__")]


def read_lines(file: InputFile, head: str, layout: Layout) -> Table:
    rows: Iterator[Row] = ((n, [line.rstrip("\r\n")]) for n, line in enumerate(file.lines(), 1) if not line.isspace())
    column, notes = "text", []
    first = head.strip().partition("\n")[0].strip()
    names = {fold_name(name) for name in ("text", *layout.text) if not name.isdecimal()}
    if first and (layout.header or (layout.header is None and fold_name(first) in names)):
        place, [column] = next(rows)
        notes.append(f"Took line {place} for the header. If it is a text, pass --no-header.")
    return Table(file.name, [column], rows, file.progress, notes=notes)
