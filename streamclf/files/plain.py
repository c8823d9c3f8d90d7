"""The formats without columns: fastText lines, one text a line, and a folder of files for each label."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from streamclf.errors import InputError
from streamclf.files.names import fold_name
from streamclf.files.source import Source, open_source
from streamclf.files.table import Layout, Row, Table
from streamclf.limits import MAX_TEXT_BYTES

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)")
_LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


def read_fasttext(source: Source) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(source.lines(), 1):
            if not line.isspace():
                parts = FASTTEXT_LABEL.split(line)
                labels = parts[1] if len(parts) == 3 else list(dict.fromkeys(parts[1::2]))
                yield number, [labels or "", "".join(parts[::2]).strip()]

    return Table(source.name, ["label", "text"], rows(), source.progress)


def read_lines(source: Source, head: str, layout: Layout) -> Table:
    rows: Iterator[Row] = ((n, [line.rstrip("\r\n")]) for n, line in enumerate(source.lines(), 1) if not line.isspace())
    column, notes = "text", []
    first = head.strip().partition("\n")[0].strip()
    names = {fold_name(name) for name in ("text", *layout.text) if not name.isdecimal()}
    if first and (layout.header or (layout.header is None and fold_name(first) in names)):
        place, [column] = next(rows)
        notes.append(f"Took line {place} for the header. If it is a text, pass --no-header.")
    return Table(source.name, [column], rows, source.progress, notes=notes)


def read_folder(root: Path, layout: Layout) -> Table:
    """Each file is a text, and the folder just below `root` that holds it is its label."""
    paths = sorted(path.relative_to(root) for path in _files(root))
    if layout.labelled:
        _check_shape(root, paths)
    done = 0

    def rows() -> Iterator[Row]:
        nonlocal done
        for path in paths:
            with open_source(str(root / path), layout.encoding) as source:
                text = source.head(MAX_TEXT_BYTES + 1)  # Enough to be refused, if it is too long.
            name = os.fsencode(path.as_posix()).decode(errors="replace")
            done += 1
            yield name, [name, name.partition("/")[0] if "/" in name else "", text]

    return Table(str(root), ["file", "label", "text"], rows(), lambda: done / len(paths), "file")


def _files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if not path.name.startswith(".") and path.name not in _LITTER:
            yield from _files(path) if path.is_dir() else [path]


def _check_shape(root: Path, paths: list[Path]) -> None:
    if all(len(path.parts) == 1 for path in paths):
        cure = "Put the texts in a folder for each label, or name one file."
        raise InputError(f"{root} is a folder with no folders of files in it. {cure}", "bad_file")
    parents: dict[str, str] = {}  # With train/spam and test/spam, the labels are probably not `train` and `test`.
    for outer, inner, *_ in (path.parts for path in paths if len(path.parts) > 2):
        if parents.setdefault(inner, outer) != outer:
            both = f"{parents[inner]}/{inner} and {outer}/{inner}"
            cure = "Name the folder that holds one folder for each label."
            raise InputError(f"{root} has both {both}, so either level could be the labels. {cure}", "bad_file")
