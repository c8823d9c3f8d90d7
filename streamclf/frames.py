"""Users' containers to plain lists, and predictions to a data frame.

narwhals reads pandas, polars and Arrow alike. It is imported only once such a container arrives.
"""

import datetime
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from decimal import Decimal
from typing import TYPE_CHECKING, Any, cast

from streamclf.errors import InputError

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw

    from streamclf.results import Prediction

FieldValue = str | int | float | bool | None

_LIBRARIES = ("pandas", "polars", "pyarrow", "modin", "cudf", "dask", "duckdb", "narwhals")


def items_from(container: object) -> list[Any]:
    """One item for each row. A column gives its values, a frame dicts of named fields, and a matrix vectors.

    A list is returned as it is. The items themselves are not checked.
    """
    if type(container) is list:
        return container
    if (frame := _frame(container, "texts")) is not None:
        return _records(frame)
    array: Any = container
    if _is_array(array) and array.dtype.names:
        return [dict(zip(array.dtype.names, map(field_value, row), strict=True)) for row in array.tolist()]
    if _is_array(array) and array.ndim == 2:
        if array.dtype.kind in "biuf":
            return list(array.view(sys.modules["numpy"].ndarray))
        if array.shape[1] > 1:
            cure = "Give one column of texts, or a data frame, whose columns have names."
            raise InputError(f"The texts are an array of {array.shape[1]:,} columns. {cure}")
    return column_from(container, "texts")


def column_from(container: object, name: str) -> list[Any]:
    """One value for each row, from a sequence, a column, or a frame or matrix of one column. `name` is for errors.

    A list is returned as it is. What a column marks as missing becomes None.
    """
    if type(container) is list:
        return container
    if (frame := _frame(container, name)) is not None:
        if len(frame.columns) != 1:
            raise InputError(f"The {name} are a frame of {len(frame.columns):,} columns. Give one column.")
        return _values(frame.get_column(frame.columns[0]))
    if (column := _column(container)) is not None:
        return _values(column)
    array: Any = container
    if _is_array(array):
        if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
            raise InputError(f"The {name} are an array of shape {array.shape}. Give one value for each row.")
        return _without_missing(array.view(sys.modules["numpy"].ndarray).reshape(-1))
    if hasattr(container, "tocsr"):
        raise InputError(f"The {name} are a sparse matrix. Give the raw values: streamclf needs no vectoriser.")
    if not isinstance(container, Iterable) or isinstance(container, str | bytes | bytearray | Mapping | Set):
        raise InputError(f"The {name} must be a list or a column, not {type(container).__name__}.")
    return list(container)


def vectors_from(container: object) -> list[Any]:
    """One vector or None for each row, from a matrix, a frame of numbers or a column of vectors."""
    frame = _frame(container, "vectors")
    if frame is not None and all(kind.is_numeric() for kind in frame.schema.values()):
        container = frame.to_numpy()
    array: Any = container
    return list(array) if _is_array(array) and array.ndim == 2 else column_from(container, "vectors")


def tags_from(container: object) -> list[Any]:
    """The labels of each row, from a column of lists, or from a frame with a column of 0 and 1 for each label."""
    frame = _frame(container, "labels")
    if frame is None or (len(frame.columns) == 1 and not _is_flags(frame.get_column(frame.columns[0]))):
        return [row.tolist() if _is_array(row) else row for row in column_from(container, "labels")]
    rows: list[list[Any]] = [[] for _ in range(len(frame))]
    for column in map(frame.get_column, frame.columns):
        if not _is_flags(column):
            raise InputError(f"The labels' column {column.name!r} holds something other than 0 and 1.", "bad_label")
        for row in column.to_numpy().nonzero()[0].tolist():
            rows[row].append(column.name)
    return rows


def field_value(cell: Any) -> Any:
    """A cell as a named field takes it. Dates become text, and a list of words one text. Others are left to fail."""
    if isinstance(cell, Decimal):
        cell = float(cell)
    if isinstance(cell, float) and cell != cell:
        return None
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    if hasattr(cell, "tolist"):
        return field_value(cell.tolist())
    if isinstance(cell, list) and all(isinstance(part, str) for part in cell):
        return ", ".join(cell) or None
    return cell


def to_frame(predictions: "Sequence[Prediction]", like: object = "pandas", *, scores: bool = False) -> Any:
    """The predictions as a frame with the columns `label` or `labels`, `confidence`, `abstain` and `familiarity`.

    `like` is "pandas", "polars" or "pyarrow", or the frame or column that was predicted, whose pandas index is kept.
    `scores` adds a column of probabilities for each label, named `score_` and the label.
    """
    import narwhals.stable.v2 as nw

    batch: Any = predictions
    label = "labels" if len(batch) and batch[0].labels is not None else "label"
    names = {label: "labels", "confidence": "confidences", "abstain": "abstentions", "familiarity": "familiarities"}
    if not isinstance(batch, list | tuple):  # A model's answers are columns already.
        columns = {name: getattr(batch, plural, [None] * len(batch)) for name, plural in names.items()}
        by_label = dict(zip(batch.classes, batch.probabilities.T, strict=True)) if scores else {}
    else:
        columns = {name: [getattr(each, name) for each in batch] for name in names}
        labels = dict.fromkeys(label for each in batch for label in each.scores) if scores else {}
        by_label = {label: [each.scores.get(label) for each in batch] for label in labels}
    columns |= {f"score_{label}": values for label, values in by_label.items()}

    if isinstance(like, str) and like in ("pandas", "polars", "pyarrow"):
        return nw.from_dict(columns, backend=cast(Any, like)).to_native()
    source = _column(like) if (whole := _frame(like, "texts")) is None else whole
    if source is None:
        raise InputError('`like` is "pandas", "polars" or "pyarrow", or a frame or a column of one of them.')
    if len(source) != len(predictions):
        raise InputError(f"There are {len(predictions):,} predictions, but `like` has {len(source):,} rows.")
    frame: Any = nw.from_dict(columns, backend=source.implementation).to_native()
    if (index := nw.maybe_get_index(source)) is not None:
        frame.index = index
    return frame


def _is_array(container: object) -> bool:
    return "numpy" in sys.modules and isinstance(container, sys.modules["numpy"].ndarray)


def _from_library(container: object) -> bool:
    return any(kind.__module__.partition(".")[0] in _LIBRARIES for kind in type(container).__mro__)


def _frame(container: Any, name: str) -> "nw.DataFrame[Any] | None":
    if not _from_library(container):
        return None
    import narwhals.stable.v2 as nw
    from narwhals.exceptions import DuplicateError

    if type(container).__name__ == "RecordBatch":
        container = sys.modules["pyarrow"].table(container)
    try:
        frame = nw.from_native(container, pass_through=True)
    except DuplicateError:
        raise InputError(f"The frame of {name} has two columns of one name. Rename or drop one.") from None
    if isinstance(frame, nw.LazyFrame):
        raise InputError(f"The {name} are a lazy frame. Collect it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def _column(container: Any) -> "nw.Series[Any] | None":
    if not _from_library(container):
        return None
    import narwhals.stable.v2 as nw

    if "pyarrow" in sys.modules and isinstance(container, sys.modules["pyarrow"].Array):
        container = sys.modules["pyarrow"].chunked_array([container])
    elif "pandas" in sys.modules and isinstance(container, sys.modules["pandas"].api.extensions.ExtensionArray):
        container = sys.modules["pandas"].Series(container)  # What `.values` and `.unique()` give for texts.
    column = nw.from_native(container, series_only=True, pass_through=True)
    return column if isinstance(column, nw.Series) else None


def _values(column: "nw.Series[Any]") -> list[Any]:
    values = column.to_list()
    if column.null_count():  # pandas marks them with NaN, NA or NaT, by the column's type.
        return [None if missing else value for value, missing in zip(values, column.is_null().to_list(), strict=True)]
    return values


def _without_missing(array: Any) -> list[Any]:
    """The values of an array, which has pandas' marks for missing ones if it was made from a frame."""
    if array.dtype.kind == "O" and "pandas" in sys.modules and (missing := sys.modules["pandas"].isna(array)).any():
        array = array.copy()
        array[missing] = None
    return list(array.tolist())


def _records(frame: "nw.DataFrame[Any]") -> list[dict[str, FieldValue]]:
    import narwhals.stable.v2 as nw

    if not frame.columns:
        raise InputError("The frame of texts has no columns.")
    records: list[dict[str, FieldValue]] = [{} for _ in range(len(frame))]
    for column in map(frame.get_column, frame.columns):
        name, values = str(column.name), _values(column)
        if column.dtype not in (nw.String, nw.Boolean) and not column.dtype.is_integer():
            values = [value if type(value) is str else field_value(value) for value in values]
        for record, value in zip(records, values, strict=True):
            record[name] = value
    return records


def _is_flags(column: "nw.Series[Any]") -> bool:
    return all(isinstance(value, int | float) and value in (0, 1) for value in _values(column))
