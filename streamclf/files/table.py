"""The shape that every format is read into, and what a user may say about a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import IO, Any, Literal, NamedTuple

from streamclf.errors import InputError

SAMPLE_ROWS = 1000  # What a file's layout is inferred from.
BATCH_ROWS = 5000
_BATCH_CHARACTERS = 8 << 20

Format = Literal["csv", "json", "fasttext", "lines", "mail"]
Place = int | str  # The number of a line, a row or a record, or the name of a file in a folder.
Row = tuple[Place, Any]  # Its cells are a list, or a dict if the table is keyed.

_CONTENT_KEYS: dict[type, str] = {list: "tokens", dict: "fields"}


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to read a file. Columns go by name or by number from 1. What is not given is inferred."""

    labelled: bool = True
    tags: bool = False  # A row has a list of labels.
    text: Sequence[str] = ()
    field: Sequence[str] = ()
    model_fields: Sequence[str] = ()  # Those that the model knows. They are looked for unless columns are named.
    label: str | Sequence[str] | None = None  # Several columns are one-hot, or hold a tag each.
    label_all: str | None = None  # The label of every row, in place of a column.
    none: str | None = None  # The label that means "none of these". Empty for rows without a label.
    tag_separator: str | None = None
    id: str | None = None  # Empty for no ids.
    source_column: str | None = None
    vector: Sequence[str] = ()
    format: Format | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    quote: str | None = None
    sheet: str | None = None
    skip_unlabelled: bool = False

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(f"{self.encoding!r} is no text encoding. Try cp1252, gb18030 or utf-16.") from None
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n '):
            raise InputError("--separator is one character other than a space or a quote, or the word tab.")
        if self.quote is not None and (len(self.quote) != 1 or self.quote in f",;|\t\r\n {self.separator or ''}"):
            raise InputError("--quote is one character, other than a space or a separator.")
        if self.label_all is not None and (self.label or not self.label_all.strip()):
            raise InputError("--label-all takes a label, and goes without --label.")

    @property
    def label_columns(self) -> Sequence[str]:
        return [self.label] if self.label and isinstance(self.label, str) else self.label or ()

    @property
    def needs_label_column(self) -> bool:
        return self.labelled and self.label_all is None

    @property
    def named_columns(self) -> list[str]:
        columns = (*self.text, *self.field, *self.label_columns, self.id, self.source_column, *self.vector)
        return list(filter(None, columns))


class Batch(NamedTuple):
    """Consecutive rows, as a model takes them. A text may be tokens or named fields, and a label a list of tags."""

    texts: list[Any]
    labels: list[Any]
    ids: list[Any]
    vectors: list[Any]
    sources: list[Any]
    vias: list[Any]
    machines: list[Any]

    def pieces(self, size: int) -> Iterator["Batch"]:
        return (Batch(*(column[start : start + size] for column in self)) for start in range(0, len(self.texts), size))

    def messages(self, source: str | None = None, machine: bool = False, **common: object) -> list[dict[str, Any]]:
        """The rows as the streams take them. `source` and a common `via` are for those that name none."""
        return [
            {
                _CONTENT_KEYS.get(type(text), "text"): text,
                "labels" if type(label) is list else "label": label,
                "id": id,
                "vector": vector,
                "source": own_source or source,
                **(common | {"via": via} if via else common),
                **({"machine": True} if machine or by_machine else {}),
            }
            for text, label, id, vector, own_source, via, by_machine in zip(*self, strict=True)
        ]


class Answered(NamedTuple):
    """Each row with the values to add to it, and the names and Python types of those values."""

    columns: dict[str, type]
    rows: Iterable[tuple[Row, list[Any]]]


class Original(NamedTuple):
    """A file that holds more than its cells' values. Written in its own format, it is copied with columns added."""

    suffix: str
    copy: Callable[["Table", Answered, IO[bytes]], None]


@dataclass
class Table:
    """Rows that can be read once. `columns` are numbered where the file does not name them."""

    name: str
    columns: list[str]
    rows: Iterator[Row]
    progress: Callable[[], float]  # The share of the file read so far.
    unit: str = "line"  # What a row's place counts.
    header: bool = True
    heading: list[Any] | None = None  # The header's cells as they were written, where `columns` may differ.
    header_place: Place | None = None
    keyed: bool = False  # Rows are dicts, and may have keys beyond `columns`.
    fields: Sequence[str] = ()  # The columns that the format itself makes named fields.
    class_names: dict[str, list[str]] = field(default_factory=dict)  # For columns whose numbers stand for labels.
    original: Original | None = None
    separator: str = ","
    from_spreadsheet: bool = False
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.sample = list(islice(self.rows, SAMPLE_ROWS))
        if not self.sample:
            raise InputError(f"{self.name} has no rows.", "bad_file")
        self._paths: dict[int, list[str]] = {}

    def batches(self) -> Iterator[list[Row]]:
        some = self.sample[::10]
        size = min(BATCH_ROWS, 1 + _BATCH_CHARACTERS * len(some) // len(str(some)))  # Fewer rows if they are long.
        rows = chain(self.sample, self.rows)
        while batch := list(islice(rows, size)):
            yield batch

    def cells(self, rows: Sequence[Row], column: int) -> list[Any]:
        if column in self._paths:
            return [_at_path(cells, self._paths[column]) for _, cells in rows]
        if self.keyed:
            key = self.columns[column]
            return [cells.get(key) for _, cells in rows]
        try:
            return [cells[column] for _, cells in rows]
        except IndexError:
            place, cells = next(row for row in rows if len(row[1]) <= column)
            reason = f"the row ends after {len(cells)} of {len(self.columns)} cells"
            raise self.error(place, f"{reason}. Complete it, or put quotes around a text of several lines.") from None

    def nested_names(self) -> list[str]:
        """The dotted names of the values within the first records' objects, such as `data.text`."""
        paths = (path for _, cells in self.sample for path in _leaf_paths(cells, [])) if self.keyed else ()
        return list(dict.fromkeys(".".join(path) for path in paths if len(path) > 1))

    def add_column(self, name: str) -> int:
        """Make a column of a key, or of a dotted name, in a keyed table."""
        if "." in name:
            self._paths[len(self.columns)] = name.split(".")
        self.columns.append(name)
        return len(self.columns) - 1

    def error(self, place: Place, reason: str) -> InputError:
        return row_error(self.name, f"{self.unit} {place}", reason)


def _leaf_paths(value: Any, path: list[str]) -> Iterator[list[str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaf_paths(inner, [*path, key])
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for inner in value:
            yield from _leaf_paths(inner, path)
    else:
        yield path


def _at_path(value: Any, path: list[str]) -> Any:
    """The value at a dotted name. Where the way leads through a list, a number picks an element, and a key all."""
    if not path:
        return value
    if not isinstance(value, list):
        return _at_path(value.get(path[0]), path[1:]) if isinstance(value, dict) else None
    if path[0].isdecimal():
        return _at_path(value[int(path[0])], path[1:]) if int(path[0]) < len(value) else None
    found = [each for element in value if (each := _at_path(element, path)) is not None]
    return [leaf for each in found for leaf in (each if isinstance(each, list) else [each])] if found else None


def row_error(name: str, place: str, reason: str) -> InputError:
    return InputError(f"{name}, {place}: {reason}", "bad_file")


def excerpt(value: object, length: int = 30) -> str:
    text = str(value)
    return repr(text if len(text) <= length else text[:length] + "...")


def listing(values: Sequence[object], most: int = 5) -> str:
    return ", ".join(map(str, values[:most])) + (f" and {len(values) - most:,} more" if len(values) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
