"""A model file as the plain map that migrations work on. Arrays in it are numpy's, and may be changed."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.models.persistence import Saved
from streamclf.models.serialization import FieldType, StoredArray, as_array, decode, stored_array

FileMap = dict[str, Any]


def to_map(content: bytes) -> FileMap:
    file: FileMap = _with_arrays(decode(content, FileMap))
    return file


def from_map(file: FileMap) -> Saved:
    return decode(msgspec.msgpack.encode(file, enc_hook=stored_array), Saved)


def _with_arrays(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if part.keys() == {"type", "data"} and isinstance(part["data"], bytes):
        return as_array(msgspec.convert(part, StoredArray)).copy()
    return {name: _with_arrays(each) for name, each in part.items()}


def fields(described: str) -> list[FieldType]:
    """From words such as `rivals:i2:3`: a name, a little-endian type, and a shape."""
    words = (word.split(":") for word in described.split())
    return [(name, f"<{kind}", tuple(map(int, shape))) for name, kind, *shape in words]


def with_fields(records: NDArray[Any], added: str, *, without: str = "") -> NDArray[Any]:
    """A copy with the `added` fields, which are zero and are described as for `fields`, and `without` some others."""
    kept = [name for name in records.dtype.names or () if name not in without.split()]
    result = np.zeros(len(records), [*((name, records.dtype[name]) for name in kept), *fields(added)])
    result[kept] = records[kept]
    return result
