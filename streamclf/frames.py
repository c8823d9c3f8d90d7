"""Users' containers to plain lists, and predictions to a data frame.

narwhals reads pandas, polars and Arrow alike. It is imported only once such a container arrives.
"""

import datetime
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from decimal import Decimal
from itertools import compress
from typing import TYPE_CHECKING, Any, cast

from streamclf.errors import InputError
from streamclf.results import Fields, Prediction

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw

_LIBRARIES = ("pandas", "polars", "pyarrow", "modin", "cudf", "dask", "duckdb", "narwhals")
_TO_LIST = {("pandas", "Series"): "tolist", ("polars", "Series"): "to_list", ("pyarrow", "ChunkedArray"): "to_pylist"}
_NEVER_MISSING = frozenset([str, int, bool, list])


def items_from(container: object) -> list[Any]:
    """One item for each row. A column gives its values, a frame dicts of named fields, and a matrix vectors.

    A list is returned as it is. The items themselves are not checked.
    """
    if type(container) is list:
        return container
    if values := _whole_column(container):
        return values
    if (data := _wrapped(container, "texts")) is not None:
        return _records(data) if _is_frame(data) else _values(data)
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
    if values := _whole_column(container):
        return values
    if (data := _wrapped(container, name)) is not None:
        if _is_frame(data) and len(data.columns) != 1:
            raise InputError(f"The {name} are a frame of {len(data.columns):,} columns. Give one column.")
        return _values(data.get_column(data.columns[0]) if _is_frame(data) else data)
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


def column_names(container: object) -> list[str] | None:
    """A frame's, as its items have them. None for any other container."""
    data = _wrapped(container, "texts")
    return list(map(str, data.columns)) if _is_frame(data) else None


def vectors_from(container: object) -> list[Any]:
    """One vector or None for each row, from a matrix, a frame of numbers or a column of vectors."""
    data = _wrapped(container, "vectors")
    array: Any = container
    if _is_frame(data) and all(kind.is_numeric() for kind in data.schema.values()):
        array = data.to_numpy()
    return list(array) if _is_array(array) and array.ndim == 2 else column_from(container, "vectors")


def tags_from(container: object) -> list[Any]:
    """The labels of each row, from a column of lists, or from a frame with a column of 0 and 1 for each label."""
    data = _wrapped(container, "labels")
    columns = {name: _values(data.get_column(name)) for name in data.columns} if _is_frame(data) else {}
    others = [name for name, values in columns.items() if not all(map(_is_flag, values))]
    if not columns or len(others) == len(columns) == 1:
        return [row.tolist() if _is_array(row) else row for row in column_from(container, "labels")]
    if others:
        raise InputError(f"The labels' column {others[0]!r} holds something other than 0 and 1.", "bad_label")
    return [list(compress(columns, row)) for row in zip(*columns.values(), strict=True)]


def field_value(cell: Any) -> Any:
    """A cell as a named field takes it. Dates become text, and a list of words one text. Others are left to fail."""
    if isinstance(cell, float | Decimal):
        return None if cell != cell else float(cell)
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    if hasattr(cell, "tolist"):
        return field_value(cell.tolist())
    if isinstance(cell, list) and all(isinstance(part, str) for part in cell):
        return ", ".join(cell) or None
    return cell


def to_frame(predictions: Sequence[Prediction], like: object = "pandas", *, scores: bool = False) -> Any:
    """The predictions as a frame with the columns `label` or `labels`, `confidence`, `abstain` and `familiarity`.

    `like` is "pandas", "polars" or "pyarrow", or the frame or column that was predicted, whose pandas index is kept.
    `scores` adds a column of probabilities for each label, named `score_` and the label.
    """
    import narwhals.stable.v2 as nw

    batch: Any = predictions
    label = "labels" if len(batch) and batch[0].labels is not None else "label"
    names = {label: "labels", "confidence": "confidences", "abstain": "abstentions", "familiarity": "familiarities"}
    if not isinstance(batch, list | tuple):  # A model's answers are columns already.
        columns = {name: getattr(batch, plural) for name, plural in names.items()}
        by_label = dict(zip(batch.classes, batch.probabilities.T, strict=True)) if scores else {}
    else:
        columns = {name: [getattr(each, name) for each in batch] for name in names}
        labels = dict.fromkeys(label for each in batch for label in each.scores) if scores else {}
        by_label = {label: [each.scores.get(label) for each in batch] for label in labels}
    columns |= {f"score_{label}": values for label, values in by_label.items()}

    if isinstance(like, str) and like in ("pandas", "polars", "pyarrow"):
        return nw.from_dict(columns, backend=cast(Any, like)).to_native()
    source = _wrapped(like, "texts")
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


def _is_frame(data: object) -> bool:
    return data is not None and isinstance(data, sys.modules["narwhals"].DataFrame)


def _whole_column(container: Any) -> list[Any]:
    """The values of a usual column that has none missing, or else none. Wrapping it would take ten times as long."""
    kind = type(container)
    method = _TO_LIST.get((kind.__module__.partition(".")[0], kind.__name__))
    values = getattr(container, method)() if method else []
    return values if _NEVER_MISSING.issuperset(map(type, values)) else []


def _wrapped(container: Any, name: str) -> Any:
    """The container as narwhals' DataFrame or Series. None if it is neither."""
    if not any(kind.__module__.partition(".")[0] in _LIBRARIES for kind in type(container).__mro__):
        return None
    import narwhals.stable.v2 as nw

    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if arrow and isinstance(container, arrow.RecordBatch | arrow.Array):
        container = arrow.chunked_array([container]) if isinstance(container, arrow.Array) else arrow.table(container)
    elif pandas and isinstance(container, pandas.api.extensions.ExtensionArray):  # What `.values` gives for texts.
        container = pandas.Series(container)
    try:
        data = nw.from_native(container, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError(f"The frame of {name} has two columns of one name. Rename or drop one.") from None
    if isinstance(data, nw.LazyFrame):
        raise InputError(f"The {name} are a lazy frame. Collect it first.")
    return data if isinstance(data, nw.DataFrame | nw.Series) else None


def _values(column: "nw.Series[Any]") -> list[Any]:
    values = column.to_list()
    if _NEVER_MISSING.issuperset(map(type, values)):
        return values
    # pandas marks a missing value with NaN, NA or NaT, by the column's type.
    return [None if missing else value for value, missing in zip(values, column.is_null().to_list(), strict=True)]


def _without_missing(array: Any) -> list[Any]:
    """The values of an array, which has pandas' marks for missing ones if it was made from a frame."""
    if array.dtype.kind == "O" and "pandas" in sys.modules and (missing := sys.modules["pandas"].isna(array)).any():
        array = array.copy()
        array[missing] = None
    return list(array.tolist())


def _records(frame: "nw.DataFrame[Any]") -> list[Fields]:
    if not frame.columns:
        raise InputError("The frame of texts has no columns.")
    records: list[Fields] = [{} for _ in range(len(frame))]
    for name in frame.columns:
        key, values = str(name), _values(frame.get_column(name))
        if not {str, int, bool, type(None)}.issuperset(map(type, values)):
            values = list(map(field_value, values))
        for record, value in zip(records, values, strict=True):
            record[key] = value
    return records


def _is_flag(value: object) -> bool:
    return isinstance(value, int | float) and value in (0, 1)
