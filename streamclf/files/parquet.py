"""Parquet, in and out."""

import datetime
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any

from streamclf.errors import InputError, StreamclfError
from streamclf.files.cells import as_text
from streamclf.files.input_file import InputFile, explaining_errors
from streamclf.files.table import Row, Table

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
            content = parquet.ParquetFile(file.binary())
            schema = content.schema_arrow
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None
    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"{file.name} has two columns of one name. Rename one.", "bad_file")
    number = 0

    def rows() -> Iterator[Row]:
        nonlocal number
        try:
            for batch in content.iter_batches(_READ_ROWS, use_threads=False):
                for record in batch.to_pylist():
                    number += 1
                    yield number, record
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise damaged(error) from None

    total = content.metadata.num_rows
    return Table(file.name, list(schema.names), rows(), lambda: number / total, "row", keyed=True, schema=schema)


def write_parquet(
    names: Sequence[str], rows: Iterable[list[Any]], known: Any, added: Sequence[Any], file: IO[bytes]
) -> None:
    """`known` is the schema that the first columns came with, or None. `added` are the Python types of the last.

    A column's type must suit its every cell, so the rows wait in a temporary file until all are seen.
    """
    types: list[set[Any]] = [set() for _ in names]
    with tempfile.TemporaryFile() as waiting:
        groups, rest = 0, iter(rows)
        while group := list(islice(rest, _GROUP_ROWS)):
            columns = list(zip(*group, strict=True))
            if known is None:
                for found, column in zip(types, columns, strict=True):
                    found.update(map(_type_of, column))
            pickle.dump(columns, waiting)
            groups += 1
        types[-len(added) :] = [{kind} for kind in added]
        fields = [pa.field(name, _arrow_type(found - {None})) for name, found in zip(names, types, strict=True)]
        schema = pa.schema(fields if known is None else [*known, *fields[len(known) :]], known and known.metadata)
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
    elif not (pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_dictionary(kind)):
        cells = [None if type(cell) is str and not cell else cell for cell in cells]  # A workbook's blanks.
    return pa.array(cells, kind)
