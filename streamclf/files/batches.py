"""A table's rows as the values that a model takes."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, get_args

from streamclf.errors import InputError
from streamclf.files import cells
from streamclf.files.cells import as_text, is_number
from streamclf.files.columns import Columns
from streamclf.files.table import Batch, Row, excerpt
from streamclf.results import Via

_FORMATTED_NUMBER = re.compile(r"[-$€£¥]{0,2}\d[\d.,\s]{0,30}[$€£¥%]?")


class BatchReader:
    """Reads the chosen columns of some rows. Whatever is blank is None."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._table, self._layout = columns, columns.table, columns.layout
        self._label_of_text = lru_cache(100_000)(self._label)
        self._label_names = [self._table.columns[column] for column in columns.label]
        first_named = next((column for column, name in enumerate(self._table.columns) if name), 0)
        self._unnamed = [
            column for column in columns.unused() if column > first_named and not self._table.columns[column]
        ]
        if "text" in columns.fields and columns.text:
            raise InputError(
                "A field is called 'text', which is also the name that --text gives. Drop one.", "bad_file"
            )
        for column in columns.fields.values():
            self._note_formatted_numbers(column)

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
        )

    def _items(self, rows: list[Row]) -> list[Any]:
        columns = self._columns
        texts = self._convert(rows, columns.text, cells.read_text if len(columns.text) == 1 else cells.read_joined_text)
        if columns.fields:
            values = zip(*(self._table.cells(rows, column) for column in columns.fields.values()), strict=True)
            fields = [dict(zip(columns.fields, row, strict=True)) for row in values]
        else:
            fields = self._convert(rows, columns.field_objects, _field_object)
        return self._each(rows, _item, texts, fields) if any(fields) else texts

    def _labels(self, rows: list[Row]) -> list[Any]:
        if self._layout.label_all is not None:
            return [self._label(self._layout.label_all)] * len(rows)
        if len(self._label_names) > 1:
            return self._convert(
                rows, self._columns.label, lambda *row: self._label(cells.read_flags(self._label_names, row))
            )
        of_text, of_other = self._label_of_text, self._label
        return self._convert(
            rows, self._columns.label, lambda cell: of_text(cell) if type(cell) is str else of_other(cell)
        )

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

    def _note_formatted_numbers(self, column: int) -> None:
        """`1,234` is a thousand in one country and about one in another."""
        values = [value for value in self._columns.sample(column) if value]
        formatted = [value for value in values if _FORMATTED_NUMBER.fullmatch(value) and not is_number(value)]
        if formatted and 2 * (len(formatted) + sum(map(is_number, values))) > len(values):
            cure = "To have them read as amounts, write them like 1234.5."
            name = self._columns.name(column)
            self._table.notes.append(f"In {name}, values like {excerpt(formatted[0])} are read as words. {cure}")


def _via(cell: Any) -> str | None:
    if (via := as_text(cell)) and via not in get_args(Via):
        raise InputError(f"via is {excerpt(cell)}, and not sample, correction or review.")
    return via or None


def _field_object(cell: Any) -> dict[str, Any] | None:
    if cell is not None and not isinstance(cell, dict):
        raise InputError(f"the fields {excerpt(cell)} are not a JSON object.")
    return cell


def _item(text: str | list[str] | None, fields: dict[str, Any] | None) -> Any:
    if not fields:
        return text
    if text is not None and fields.get("text") is not None:
        raise InputError("the row has both a text and a field called 'text'. Keep one.")
    return cells.read_fields(fields if text is None else fields | {"text": text})
