"""The model file: a magic line, the format's version, a CRC-32, then one msgpack map.

Each array in it comes with the names and types of its fields. So a later version can add or widen a field, or add an
array or a setting, and earlier files still open: what they lack starts out blank.
"""

import operator
import re
import struct
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.engine.checks import damaged, ensure
from streamclf.engine.head import Arrays
from streamclf.errors import ModelFileError

FORMAT = 3
_MAGIC = b"streamclf model\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sII")
_NUMBER = re.compile(r"[<|]?[iuf][1248]")

Body = TypeVar("Body")
FieldType = tuple[str, str, tuple[int, ...]]  # A field's name, numpy's name for its type, and its shape.


class StoredArray(msgspec.Struct):
    type: str | list[FieldType]
    data: memoryview


def write(body: msgspec.Struct, file: BinaryIO) -> None:
    content = msgspec.msgpack.encode(body)
    file.write(_HEADER.pack(_MAGIC, FORMAT, zlib.crc32(content)))
    file.write(content)


def read(file: BinaryIO) -> tuple[int, bytes]:
    """The format's version, and the body."""
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise ModelFileError("This is not a streamclf model file.")
    _, version, checksum = _HEADER.unpack(header)
    if version > FORMAT:
        raise too_new(f"has format {version}, and this version reads up to {FORMAT}")
    content = file.read()
    ensure(version and zlib.crc32(content) == checksum, "its checksum does not match")
    return version, content


def decode(content: bytes, kind: type[Body]) -> Body:
    try:
        return msgspec.msgpack.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if "unknown field" in str(error):
            raise too_new(f"holds what this version does not know ({error})") from None
        raise damaged(str(error)) from None


def too_new(sign: str) -> ModelFileError:
    return ModelFileError(f"The model file {sign}. Upgrade streamclf.")


def stored(arrays: Arrays) -> dict[str, StoredArray]:
    return {name: stored_array(array) for name, array in arrays.items()}


def stored_array(array: NDArray[Any]) -> StoredArray:
    kind = array.dtype
    fields = [(name, kind[name].base.str, kind[name].shape) for name in kind.names or ()]
    return StoredArray(fields or kind.str, np.ascontiguousarray(array).view(np.uint8).data)


def restored(arrays: Mapping[str, StoredArray], blank: Arrays) -> Arrays:
    """Writable copies of the stored arrays, in the types of `blank`, which also supplies those that are missing."""
    if unknown := arrays.keys() - blank.keys():
        raise too_new(f"holds arrays that this version does not know ({', '.join(sorted(unknown))})")
    found = {name: _converted(as_array(array), blank[name].dtype) for name, array in arrays.items()}
    return blank | found


def as_array(array: StoredArray) -> NDArray[Any]:
    """A read-only view."""
    types = [array.type] if isinstance(array.type, str) else [kind for _, kind, _ in array.type]
    ensure(all(map(_NUMBER.fullmatch, types)), "an array has a type that is no number")
    try:
        return np.frombuffer(array.data, np.dtype(array.type))
    except (TypeError, ValueError, OverflowError):
        raise damaged("an array does not fit its type") from None


def _converted(array: NDArray[Any], wanted: np.dtype[Any]) -> NDArray[Any]:
    if array.dtype == wanted:
        return np.frombuffer(bytearray(array.view(np.uint8)), wanted)
    ensure(array.dtype.names and wanted.names, "an array has the wrong type")
    if unknown := set(array.dtype.names or ()) - set(wanted.names or ()):
        raise too_new(f"holds fields that this version does not know ({', '.join(sorted(unknown))})")
    result = np.zeros(len(array), wanted)
    for name in array.dtype.names or ():
        old, new = array.dtype[name], wanted[name]
        fits = len(old.shape) == len(new.shape) and all(map(operator.le, old.shape, new.shape))
        ensure(old.base == new.base and fits, "a field has the wrong type")
        result[name][:, *map(slice, old.shape)] = array[name]
    return result
