"""Which columns hold the text, the label, the id and the vector. Where there is a choice, the user makes it."""

from collections.abc import Callable, Container, Sequence
from functools import cache
from typing import Any

from streamclf.errors import InputError
from streamclf.files import names
from streamclf.files.cells import as_text, is_number, read_id, read_label, read_text, read_vector, repeats
from streamclf.files.names import fold_name
from streamclf.files.table import Batch, Layout, Row, Table, excerpt, listing


class Columns:
    """The meaning of a table's columns, each by its position."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._table = table
        self._sample = cache(self._sampled)
        self._taken: list[int] = []
        self.text = [self._find(column, "--text") for column in layout.text]
        self.vector = [self._find(column, "--vector") for column in layout.vector]
        self.label = [self._find(layout.label, "--label")] if layout.label else []
        self.id = [self._find(layout.id, "--id")] if layout.id else []

        self.id = self.id or self._usual(names.ID, "--id")
        self.vector = self.vector or self._usual_vector()
        self.text = self.text or self._usual_text()
        if layout.labelled:
            self.label = self.label or self._usual_label()
        self._infer_the_rest(layout)
        if table.keyed:  # The fields of a message may first appear beyond the sample.
            self.id, self.vector = self.id or self._absent("id"), self.vector or self._absent("vector")
            self.text = self.text or self._absent("text")
        if not layout.labelled:
            self.label = []
        if not layout.labelled or layout.id == "":
            self.id = []
        self._labels: dict[str, str | None] = {}

    def __str__(self) -> str:
        roles = {"text": self.text, "vector": self.vector, "label": self.label}
        return "; ".join(
            f"{role} from {listing([self._name(column) for column in columns])}"
            for role, columns in roles.items()
            if any(any(self._sample(column)) for column in columns)
        )

    def read(self, rows: list[Row]) -> Batch:
        """The rows' values, with None for whatever is blank."""
        return Batch(
            self._convert(rows, self.text, read_text if len(self.text) == 1 else _read_texts),
            self._convert(rows, self.label, self._read_label),
            self._convert(rows, self.id, read_id),
            self._convert(rows, self.vector, lambda *cells: read_vector(cells)),
        )

    def _convert(self, rows: list[Row], columns: list[int], read: Callable[..., Any]) -> list[Any]:
        cells = [self._table.cells(rows, column) for column in columns]
        if all(column.count(None) == len(rows) for column in cells):
            return [None] * len(rows)
        values: list[Any] = []
        try:
            values.extend(map(read, *cells))
        except InputError as error:
            raise self._table.error(rows[len(values)][0], str(error)) from None
        return values

    def _read_label(self, cell: Any) -> str | None:
        if not isinstance(cell, str):
            return read_label(cell)
        if cell not in self._labels:
            self._labels[cell] = read_label(cell)
        return self._labels[cell]

    def _find(self, wanted: str, flag: str) -> int:
        columns = self._table.columns
        if wanted.isdecimal() and 0 < int(wanted) <= len(columns):
            found = [int(wanted) - 1]
        else:
            exact = [column for column, name in enumerate(columns) if name == wanted]
            found = exact or [column for column, name in enumerate(columns) if fold_name(name) == fold_name(wanted)]
        if not found:
            raise self._error(f"has no column {wanted!r}", f"Name one with {flag}")
        if found[0] in self._taken:
            raise InputError(f"The column {self._name(found[0])} is named twice. Give {flag} another.", "bad_file")
        return self._take(found, flag)[0]

    def _usual(self, usual: Container[str], flag: str) -> list[int]:
        found = [column for column in self._free() if fold_name(self._table.columns[column]) in usual]
        return self._take([column for column in found if any(self._sample(column))] or found[:1], flag)

    def _usual_text(self) -> list[int]:
        """A column called `text` stands alone. Otherwise a title and a body are read together."""
        if text := self._usual({"text"}, "--text"):
            return text + (self._usual({"tokens"}, "--text") if self._table.keyed else [])
        return sorted(self._usual(names.TITLE, "--text") + self._usual(names.BODY, "--text"))

    def _usual_label(self) -> list[int]:
        """A column called `label` comes first, unless it may be the model's own guess, written by `predict`."""
        guessed = "confidence" in self._table.columns
        return ([] if guessed else self._usual({"label"}, "--label")) or self._usual(names.LABEL, "--label")

    def _usual_vector(self) -> list[int]:
        """A column of that name that holds words, as a security team's might, is something else."""
        found = self._usual(names.VECTOR, "--vector")
        return [column for column in found if not self._has_words(column)]

    def _infer_the_rest(self, layout: Layout) -> None:
        """Settle what no name has settled, where the values leave one reading."""
        free = [column for column in self._free() if any(self._sample(column))]
        if self._table.header:  # A column without a name is a row index.
            free = [column for column in free if self._table.columns[column]]
        if not self.label and (label := self._evident_label(free, layout)) is not None:
            self.label = [label]
            free.remove(label)
        if not self.text and not self.vector:
            if len(free) > 1 and all(map(self._is_numeric, free)):
                self.vector = free
            elif len(free) == 1 and (self.label or not layout.labelled) and self._has_words(free[0]):
                self.text = free
            elif layout.labelled and not self.label:
                raise self._error("has no usual names for text and label", "Name them with --text and --label")
            else:
                raise self._error("has no column 'text'", "Name one or more with --text, or numbers with --vector")
        if layout.labelled and not self.label:
            raise self._error("has no column 'label'", "Name one with --label")

    def _evident_label(self, free: list[int], layout: Layout) -> int | None:
        def variety(column: int) -> int:
            return len(set(self._sample(column)))

        def length(column: int) -> int:
            return sum(map(len, self._sample(column)))

        if self.text or self.vector:
            alone = len(free) == 1 and (not self._table.header or repeats(self._sample(free[0])))
            return free[0] if alone else None
        named = [column for column in free if fold_name(self._table.columns[column]) in names.LABEL]
        words = [column for column in free if not self._is_numeric(column)]
        if named or (len(free) > 2 and len(words) == 1 and variety(words[0]) < len(self._table.sample) / 2 + 1):
            return (named or words)[0]  # Beside numeric points, or in a file that is only to be predicted.
        if len(free) == 2 and words:
            label, text = sorted(free, key=length)
            if variety(label) < variety(text) or (layout.labelled and 2 * length(label) < length(text)):
                return label
        return None

    def _free(self) -> list[int]:
        return [column for column in range(len(self._table.columns)) if column not in self._taken]

    def _take(self, found: list[int], flag: str) -> list[int]:
        if len(found) > 1:
            choices = listing([f"{column + 1} {self._table.columns[column]!r}" for column in found])
            problem = f"has several columns that could be the {flag[2:]} ({choices})"
            raise InputError(f"{self._table.name} {problem}. Choose with {flag}.", "bad_file")
        self._taken += found
        return found

    def _absent(self, key: str) -> list[int]:
        if key in self._table.columns:
            return []
        self._table.columns.append(key)
        return [len(self._table.columns) - 1]

    def _sampled(self, column: int) -> list[str]:
        rows = [row for row in self._table.sample if self._table.keyed or len(row[1]) > column]
        return [as_text(cell[:8] if isinstance(cell, list) else cell) for cell in self._table.cells(rows, column)]

    def _is_numeric(self, column: int) -> bool:
        """Mostly numbers: an `n/a` among them is then refused on its own line, not taken for a text."""
        values = self._sample(column)
        return 2 * sum(map(is_number, values)) > len(values)

    def _has_words(self, column: int) -> bool:
        values = [value for value in self._sample(column) if value]
        return 2 * sum(any(map(str.isalpha, value[:8].replace("e", ""))) for value in values) > len(values)

    def _name(self, column: int) -> str:
        name = self._table.columns[column]
        return repr(name) if self._table.header and name else f"column {column + 1}"

    def _error(self, problem: str, cure: str) -> InputError:
        table = self._table
        shown: Sequence[str] = table.columns if table.header else [as_text(cell) for cell in table.sample[0][1]]
        columns = listing([f"{number} {excerpt(name)}" for number, name in enumerate(shown, 1)], 30)
        has = "its columns are" if table.header else "it has no header, and starts"
        return InputError(f"{table.name} {problem} ({has} {columns}). {cure}, by name or number.", "bad_file")


def _read_texts(*cells: Any) -> str | list[str] | None:
    texts = [text for cell in cells if (text := read_text(cell))]
    if len(texts) == 1:
        return texts[0]
    return read_text("\n".join(text if isinstance(text, str) else " ".join(text) for text in texts))
