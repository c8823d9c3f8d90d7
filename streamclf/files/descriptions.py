"""A file that lists labels, each with or without a description."""

import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from streamclf.errors import InputError
from streamclf.files.cells import as_text
from streamclf.files.formats import SUFFIXES, open_table
from streamclf.files.input_file import InputFile, open_input
from streamclf.files.names import BODY, LABEL, fold_name
from streamclf.files.table import Layout, Table, excerpt, listing
from streamclf.results import fold_label

_Pairs = Iterable[tuple[str, str]]
_NAMES, _TEXTS = LABEL | {"name"}, BODY | {"meaning", "definition"}
_SEPARATOR = re.compile(r":\s|:$|[\t\uff1a]")
_OTHER_SEPARATOR = re.compile(r"(:| [-\u2013\u2014=] \S+ )\S+ \S")  # Then more words than a name would have.


def read_descriptions(path: str, encoding: str = "utf-8") -> dict[str, str]:
    """From lines of `label: description`, a JSON object, or a table with the columns `label` and `description`."""
    suffix = Path(path).suffix.lower()
    if suffix in SUFFIXES and suffix not in (".txt", ".json"):
        with open_table(path, Layout(header=True, labelled=False, encoding=encoding)) as table:
            return _checked(table.name, _in_table(table))
    with open_input(path, encoding) as file:
        is_json = suffix == ".json" or file.head(1000).lstrip()[:1] in ("{", "[")
        return _checked(file.name, _in_json(file) if is_json else _in_lines(file))


def _in_lines(file: InputFile) -> _Pairs:
    for line in file.lines():
        if not line.strip() or line.startswith("# "):
            continue
        if line.startswith(("```", "//")):
            raise InputError(f"{file.name} has the line {excerpt(line.strip())}, which is no label.", "bad_file")
        label, *text = _SEPARATOR.split(line, maxsplit=1)
        if not text and _OTHER_SEPARATOR.search(label.strip()):
            cure = "Put a colon and a space after the label, or a colon at the end if all of it is the name."
            raise InputError(f"{file.name} has the line {excerpt(line.strip())}. {cure}", "bad_file")
        yield label.strip().removeprefix("- "), "".join(text)


def _in_json(file: InputFile) -> _Pairs:
    try:
        content = msgspec.json.decode("".join(file.lines()), type=dict[str, str | None] | list[str])
    except msgspec.DecodeError as error:
        raise InputError(
            f'{file.name} is not like {{"billing": "charges and refunds"}}: {error}.', "bad_file"
        ) from None
    return [(label, (content[label] or "") if isinstance(content, dict) else "") for label in content]


def _in_table(table: Table) -> _Pairs:
    names, texts = (
        [at for at, name in enumerate(table.columns) if fold_name(name) in known] for known in (_NAMES, _TEXTS)
    )
    if len(names) != 1 or len(texts) != min(len(table.columns) - 1, 1):
        cure = "Give it one column named label, and one named description."
        raise InputError(f"{table.name} has the columns {listing(table.columns)}. {cure}", "bad_file")
    for rows in table.batches():
        described = table.cells(rows, texts[0]) if texts else [""] * len(rows)
        yield from zip(map(as_text, table.cells(rows, names[0])), map(as_text, described), strict=True)


def _checked(name: str, pairs: _Pairs) -> dict[str, str]:
    descriptions: dict[str, tuple[str, str]] = {}
    for label, text in ((label.strip(), text.strip()) for label, text in pairs):
        if not label:
            raise InputError(f"{name} has a description without a label: {text!r:.60}.", "bad_file")
        if descriptions.setdefault(fold_label(label), (label, text))[1] != text:
            cure = "If its rows are examples, teach them with `streamclf train`."
            raise InputError(f"{name} describes {label!r} twice. {cure}", "bad_file")
    if not descriptions:
        raise InputError(f"{name} names no label.", "bad_file")
    return dict(descriptions.values())
