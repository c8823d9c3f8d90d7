"""A table's rows as the values that a model takes."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import filterfalse
from typing import Any, get_args

from streamclf.errors import InputError
from streamclf.files import cells
from streamclf.files.cells import as_text, mostly
from streamclf.files.columns import Columns
from streamclf.files.table import SAMPLE_ROWS, Batch, Row, excerpt
from streamclf.results import Via

# Digits with signs, brackets, an exponent, a currency or a unit. The model reads only a plain one as a number.
_AMOUNT = re.compile(r"(?:[A-Z]{3}|R\$)?\W{0,4}\d[\d.,'’\s]{0,30}(?:[eE][-+]?\d+)?\W{0,3}[^\W\d]{0,3}")
_PLAIN_AMOUNT = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class BatchReader:
    """Reads the chosen columns of some rows. Whatever is blank is None."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._table, self._layout = columns, columns.table, columns.layout
        self._label_of_text = lru_cache(100_000)(self._label)
        self._label_names = [self._table.columns[column] for column in columns.label]
        self._is_one_hot = columns.is_one_hot()
        self._amounts: list[str] | None = None  # The fields that hold numbers, until one is found to be formatted.
        first_named = next((column for column, name in enumerate(self._table.columns) if name), 0)
        self._unnamed = [
            column for column in columns.unused() if column > first_named and not self._table.columns[column]
        ]
        if "text" in columns.fields and columns.text:
            raise InputError(
                "A field is called 'text', which is also the name that --text gives. Drop one.", "bad_file"
            )

    def read(self, rows: list[Row]) -> Batch:
        columns = self._columns
        self._note_unnamed_cells(rows)
        return Batch(
            self._items(rows),
            self._labels(rows),
            self._convert(rows, columns.id, cells.read_id),
            self._convert(rows, columns.vector, cells.read_vector),
            self._convert(rows, columns.source, lambda cell: cells.read_id(cell, "--source-column")),
            self._convert(rows, columns.via, _via),
            self._convert(rows, columns.by or columns.machine, _is_by_machine if columns.by else _is_machine),
        )

    def _items(self, rows: list[Row]) -> list[Any]:
        columns = self._columns
        texts = self._convert(rows, columns.text, cells.read_text if len(columns.text) == 1 else cells.read_joined_text)
        fields: list[dict[str, Any]] = []
        if columns.fields:
            values = zip(*(self._table.cells(rows, column) for column in columns.fields.values()), strict=True)
            fields = [dict(zip(columns.fields, row, strict=True)) for row in values]
        for column in columns.field_objects:
            objects = self._table.cells(rows, column)
            if not any(columns.sample(column)):  # Nobody chose this key, so it only stands in for a missing text.
                objects = [None if text else cell for text, cell in zip(texts, objects, strict=True)]
            if any(objects):
                fields = self._each(rows, _with_object, fields or [{}] * len(rows), objects)
        if not fields:
            return texts
        self._note_formatted_numbers(fields)
        return self._each(rows, _item, texts, fields)

    def _labels(self, rows: list[Row]) -> list[Any]:
        names, columns = self._label_names, self._columns.label
        if self._layout.label_all is not None:
            return [self._label(self._layout.label_all)] * len(rows)
        if self._is_one_hot:
            return self._convert(rows, columns, lambda *row: self._label(cells.read_flags(names, row)))
        if len(columns) > 1:
            return self._convert(rows, columns, self._label_of_cells)
        if names and (classes := self._table.class_names.get(names[0])):
            return self._convert(rows, columns, lambda cell: self._label(_class_name(classes, cell)))
        of_text, of_other = self._label_of_text, self._label
        return self._convert(rows, columns, lambda cell: of_text(cell) if type(cell) is str else of_other(cell))

    def _label_of_cells(self, *row: Any) -> str | list[str] | None:
        found = [label for label in map(self._label, row) if label is not None]
        labels = [tag for tags in found for tag in tags] if self._layout.tags else found
        return self._label(list(dict.fromkeys(labels))) if found else None

    def _label(self, cell: Any) -> str | list[str] | None:
        return cells.read_tags(cell, self._layout.tag_separator) if self._layout.tags else cells.read_label(cell)

    def _convert(self, rows: list[Row], columns: list[int], read: Callable[..., Any]) -> list[Any]:
        values = [self._table.cells(rows, column) for column in columns]
        if all(column.count(None) == len(rows) for column in values):
            return [None] * len(rows)
        return self._each(rows, read, *values)

    def _each(self, rows: list[Row], read: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        values: list[Any] = []
        try:
            values.extend(map(read, *arguments))
        except InputError as error:
            raise self._table.error(rows[len(values)][0], str(error)) from None
        return values

    def _note_unnamed_cells(self, rows: list[Row]) -> None:
        """A text with a separator in it may have spilled into the empty columns beside it."""
        for place, row in rows if self._unnamed and not self._table.keyed else ():
            for column in self._unnamed:
                if len(row) > column and as_text(row[column]):
                    found = f"holds {excerpt(row[column])} on {self._table.unit} {place}"
                    cure = f"If a text runs on into it, join them: --text {column}-{self._unnamed[-1] + 1}."
                    self._table.notes.append(f"Left out column {column + 1}, which has no name but {found}. {cure}")
                    self._unnamed = []
                    return

    def _note_formatted_numbers(self, fields: list[dict[str, Any]]) -> None:
        """`1,234` is a thousand in one country and about one in another."""
        if self._amounts is None:
            samples = defaultdict[str, list[str]](list)
            for row in fields[:SAMPLE_ROWS]:
                for name, cell in row.items():
                    samples[name].append(as_text(cell))
            self._amounts = [name for name, sample in samples.items() if mostly(_AMOUNT.fullmatch, sample)]
        for name in self._amounts.copy():
            texts = {cell.strip(): None for row in fields if type(cell := row.get(name)) is str}
            if formatted := next(filter(_AMOUNT.fullmatch, filterfalse(_PLAIN_AMOUNT.fullmatch, texts)), None):
                cure = "To have them read as amounts, write them like 1234.5."
                self._table.notes.append(f"In {name!r}, values like {excerpt(formatted)} are read as words. {cure}")
                self._amounts.remove(name)


def _via(cell: Any) -> str | None:
    if (via := as_text(cell)) and via not in get_args(Via):
        raise InputError(f"via is {excerpt(cell)}, and not one of {', '.join(get_args(Via))}.")
    return via or None


def _is_machine(cell: Any) -> bool:
    if (flag := as_text(cell).lower()) not in ("", "true", "false"):
        raise InputError(f"machine is {excerpt(cell)}, and not true or false.")
    return flag == "true"


def _is_by_machine(cell: Any) -> bool:
    return as_text(cell) in ("model", "teacher")


def _class_name(names: list[str], cell: Any) -> Any:
    """The name, or names, that a number stands for. -1 is a row without a label."""
    if isinstance(cell, list):
        return [_class_name(names, number) for number in cell]
    if type(cell) is int and cell >= len(names):
        raise InputError(f"the label is number {cell}, and the file names only {len(names)}.")
    return cell if type(cell) is not int else names[cell] if cell >= 0 else None


def _with_object(fields: dict[str, Any], cell: Any) -> dict[str, Any]:
    if cell is not None and not isinstance(cell, dict):
        raise InputError(f"the fields {excerpt(cell)} are not a JSON object.")
    return fields | (cell or {})


def _item(text: str | list[str] | None, fields: dict[str, Any]) -> Any:
    if not fields:
        return text
    if text is not None and fields.get("text") is not None:
        raise InputError("the row has both a text and a field called 'text'. Keep one.")
    return cells.read_fields(fields if text is None else fields | {"text": text})
