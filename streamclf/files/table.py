"""The shape that every format is read into, and what a user may say about a file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

from streamclf.errors import InputError

SAMPLE_ROWS = 1000  # What a file's layout is inferred from.
BATCH_ROWS = 5000
_BATCH_CHARACTERS = 8 << 20

Format = Literal["csv", "json", "fasttext", "lines"]
Row = tuple[int | str, Any]  # Where it stands in the file, and its cells: a list, or a dict for JSON.


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to read a file. Columns go by name or by number from 1. What is not given is inferred."""

    labelled: bool = True
    text: Sequence[str] = ()
    label: str | None = None
    id: str | None = None  # Empty for none.
    vector: Sequence[str] = ()
    format: Format | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    sheet: str | None = None
    skip_unlabelled: bool = False

    @property
    def named_columns(self) -> list[str]:
        return [column for column in (*self.text, self.label, self.id, *self.vector) if column]


class Batch(NamedTuple):
    """Consecutive rows, as a model takes them."""

    texts: list[Any]
    labels: list[Any]
    ids: list[Any]
    vectors: list[Any]

    def pieces(self, size: int) -> Iterator["Batch"]:
        return (Batch(*(column[start : start + size] for column in self)) for start in range(0, len(self.texts), size))

    def messages(self, **common: object) -> list[dict[str, Any]]:
        """The rows as the streams take them."""
        return [
            {"tokens" if type(text) is list else "text": text, "label": label, "id": id, "vector": vector, **common}
            for text, label, id, vector in zip(*self, strict=True)
        ]


@dataclass
class Table:
    """Rows that can be read once. `columns` are numbered where the file does not name them."""

    name: str
    columns: list[str]
    rows: Iterator[Row]
    progress: Callable[[], float]  # The share of the file read so far.
    unit: str = "line"  # What a row's place counts.
    header: bool = True
    keyed: bool = False  # Rows are dicts, and may have keys beyond `columns`.
    separator: str = ","
    from_spreadsheet: bool = False
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.sample = list(islice(self.rows, SAMPLE_ROWS))
        if not self.sample:
            raise InputError(f"{self.name} has no rows.", "bad_file")

    def batches(self) -> Iterator[list[Row]]:
        some = self.sample[::10]
        size = min(BATCH_ROWS, 1 + _BATCH_CHARACTERS * len(some) // len(str(some)))  # Fewer rows if they are long.
        rows = chain(self.sample, self.rows)
        while batch := list(islice(rows, size)):
            yield batch

    def cells(self, rows: Sequence[Row], column: int) -> list[Any]:
        if self.keyed:
            key = self.columns[column]
            return [cells.get(key) for _, cells in rows]
        try:
            return [cells[column] for _, cells in rows]
        except IndexError:
            place, cells = next(row for row in rows if len(row[1]) <= column)
            reason = f"the row ends after {len(cells)} of {len(self.columns)} cells"
            raise self.error(place, f"{reason}. Complete it, or put quotes around a text of several lines.") from None

    def error(self, place: int | str, reason: str) -> InputError:
        return row_error(self.name, f"{self.unit} {place}", reason)


def row_error(name: str, place: str, reason: str) -> InputError:
    return InputError(f"{name}, {place}: {reason}", "bad_file")


def excerpt(value: object, length: int = 30) -> str:
    text = str(value)
    return repr(text if len(text) <= length else text[:length] + "...")


def listing(values: Sequence[object], most: int = 5) -> str:
    return ", ".join(map(str, values[:most])) + (f" and {len(values) - most:,} more" if len(values) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
