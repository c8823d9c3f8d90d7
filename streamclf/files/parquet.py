"""Parquet, in and out."""

import datetime
import json
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO, Any

from streamclf.errors import InputError, StreamclfError
from streamclf.files.cells import as_text
from streamclf.files.input_file import InputFile, explaining_errors
from streamclf.files.table import Answered, Original, Row, Table

try:
    import pyarrow as pa
    from pyarrow import parquet
except ImportError:
    cure = 'Install the extra streamclf[parquet]: in a clone, pip install ".[parquet]".'
    raise StreamclfError(f"Parquet needs pyarrow. {cure}") from None

_READ_ROWS = 1000
_GROUP_ROWS = 20_000


def read_parquet(file: InputFile) -> Table:
    def damaged(error: Exception) -> InputError:
        return InputError(f"{file.name} cannot be read as Parquet ({str(error).strip()}).", "bad_file")

    try:
        with explaining_errors(file.name, "utf-8"):
            content = parquet.ParquetFile(file.binary(), pre_buffer=False)  # Or its threads would race `_copy`.
            schema = content.schema_arrow
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None
    names = schema.names
    if len(set(names)) < len(names):
        raise InputError(f"{file.name} has two columns of one name. Rename one.", "bad_file")
    number = 0

    def rows() -> Iterator[Row]:
        nonlocal number
        try:
            for batch in content.iter_batches(_READ_ROWS, use_threads=False):
                for cells in zip(*map(_values, batch.columns), strict=True):
                    number += 1
                    yield number, dict(zip(names, cells, strict=True))
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise damaged(error) from None

    total = content.metadata.num_rows
    traits: dict[str, Any] = {
        "class_names": _class_names(schema),
        "original": Original(".parquet", partial(_copy, file)),
    }
    return Table(file.name, list(names), rows(), lambda: number / total, "row", keyed=True, **traits)


def _values(column: Any) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # A time that Python cannot hold, such as one with nanoseconds.
        return list(column.cast(pa.string()).to_pylist())


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Hugging Face stores a label as a number, and the names in the file's metadata."""
    found = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            element = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if element.get("_type") == "ClassLabel":
                found[column] = list(element["names"])
    return found


def _copy(source: InputFile, table: Table, answered: Answered, file: IO[bytes]) -> None:
    """The file's own columns never become Python values, so that they stay as they are."""
    content = parquet.ParquetFile(source.binary(), pre_buffer=False)
    schema = content.schema_arrow
    for name, kind in answered.columns.items():
        schema = schema.append(pa.field(name, _arrow_type({kind})))
    kinds, rows = schema.types[-len(answered.columns) :], iter(answered.rows)
    with parquet.ParquetWriter(file, schema) as writer:
        for batch in content.iter_batches(_GROUP_ROWS, use_threads=False):
            added = zip(*(values for _, values in islice(rows, len(batch))), strict=True)
            writer.write_batch(pa.record_batch([*batch.columns, *map(pa.array, added, kinds)], schema=schema))
    next(rows, None)  # So that whatever counts them finishes.


def write_parquet(names: Sequence[str], rows: Iterable[list[Any]], added: Sequence[Any], file: IO[bytes]) -> None:
    """`added` are the Python types of the last columns.

    A column's type must suit its every cell, so the rows wait in a temporary file until all are seen.
    """
    types: list[set[Any]] = [set() for _ in names]
    with tempfile.TemporaryFile() as waiting:
        groups, rest = 0, iter(rows)
        while group := list(islice(rest, _GROUP_ROWS)):
            columns = list(zip(*group, strict=True))
            for found, column in zip(types, columns, strict=True):
                found.update(map(_type_of, column))
            pickle.dump(columns, waiting)
            groups += 1
        types[len(names) - len(added) :] = [{kind} for kind in added]
        fields = [pa.field(name, _arrow_type(found - {None})) for name, found in zip(names, types, strict=True)]
        schema = pa.schema(fields)
        waiting.seek(0)
        with parquet.ParquetWriter(file, schema) as writer:
            for _ in range(groups):
                arrays = map(_array, pickle.load(waiting), schema.types)
                writer.write_batch(pa.record_batch(list(arrays), schema=schema))


def _type_of(cell: Any) -> Any:
    """None for a blank, and `object` for what only a text can hold."""
    if cell is None or cell == "":
        return None
    if type(cell) is int and abs(cell) > 2**53:
        return "long" if abs(cell) < 2**63 else object  # Not every such integer is a float.
    return object if type(cell) is list and not all(type(part) is str for part in cell) else type(cell)


def _arrow_type(found: set[Any]) -> Any:
    choices: list[tuple[set[Any], Any]] = [
        ({str}, pa.string()),
        ({bool}, pa.bool_()),
        ({int, "long"}, pa.int64()),
        ({int, float}, pa.float64()),
        ({datetime.date}, pa.date32()),
        ({datetime.date, datetime.datetime}, pa.timestamp("us")),
        ({datetime.time}, pa.time64("us")),
        ({datetime.timedelta}, pa.duration("us")),
        ({list}, pa.list_(pa.string())),
    ]
    return next((kind for types, kind in choices if found <= types), pa.string())


def _array(cells: Sequence[Any], kind: Any) -> Any:
    if kind == pa.string():
        cells = [cell if cell is None or type(cell) is str else as_text(cell) for cell in cells]
    elif pa.types.is_timestamp(kind):  # A workbook gives midnight as a date.
        midnight = datetime.time()
        cells = [datetime.datetime.combine(c, midnight) if type(c) is datetime.date else c or None for c in cells]
    else:
        cells = [None if type(cell) is str and not cell else cell for cell in cells]  # A workbook's blanks.
    return pa.array(cells, kind)
