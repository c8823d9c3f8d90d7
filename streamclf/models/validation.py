"""Checking what callers give, and laying it out for the kernels."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import Ints, Singles
from streamclf.engine.predict_loop import Items, Strings
from streamclf.engine.state import State
from streamclf.errors import InputError
from streamclf.limits import MAX_DIMENSIONS, MAX_ID_LENGTH, MAX_MAGNITUDE, MAX_TEXT_BYTES
from streamclf.results import Label, Via
from streamclf.text.tokens import READY

Vector = Sequence[float] | NDArray[Any]
Item = str | Sequence[str] | Vector | None
Id = str | int | None

_READY = bytes([READY])
_SAMPLE = {"sample": b"\1", "correction": b"\0", "review": b"\0"}


def strings(parts: Sequence[bytes]) -> Strings:
    return Strings(np.frombuffer(b"".join(parts), np.uint8), array("q", [0, *accumulate(map(len, parts))]))


NO_STRINGS = strings([])
NO_VECTORS: Singles = np.zeros((0, 0), np.float32)


def check_length(name: str, values: Sequence[object], rows: int | None) -> None:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise InputError(f"The {name} must be a list or another sequence, not a {type(values).__name__}.")
    if rows is not None and len(values) != rows:
        raise InputError(f"There are {rows} texts but {len(values)} {name}.")


def encode_items(
    items: Sequence[Item], vectors: Sequence[Vector | None] | None, dimensions: int
) -> tuple[list[bytes], Singles]:
    """The bytes of each text, and a matrix of the vectors. `dimensions` is 0 while any number would do."""
    check_length("texts", items, None)
    texts = [item.encode("utf-8", "replace") if isinstance(item, str) else _encode_tokens(item) for item in items]
    if texts and max(map(len, texts)) > MAX_TEXT_BYTES:
        raise InputError(f"A text is over the limit of {MAX_TEXT_BYTES:,} bytes.", "too_large")
    if vectors is None and all(texts):
        return texts, NO_VECTORS
    given: dict[int, Any] = {}
    if vectors is not None:
        check_length("vectors", vectors, len(items))
        given = {row: vector for row, vector in enumerate(vectors) if vector is not None}
    for row, item in enumerate(items):
        if not texts[row] and item is not None and len(item) and given.setdefault(row, item) is not item:
            raise InputError("An item is a vector, and a second vector was given beside it.", "bad_vector")
    matrix = NO_VECTORS
    for row, vector in given.items():
        values = checked_vector(vector, matrix.shape[1] or dimensions)
        matrix = matrix if len(matrix) else np.full((len(items), len(values)), np.nan, np.float32)
        matrix[row] = values
    return texts, matrix


def _encode_tokens(item: Any) -> bytes:
    """Nothing, if the item is a vector."""
    if item is not None and not (isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim)):
        raise InputError(f"An item is a text, a list of tokens or a vector, not {type(item).__name__}.", "bad_text")
    if item is None or not len(item) or not isinstance(item[0], str):
        return b""
    if not all(isinstance(token, str) for token in item):
        raise InputError("A list of tokens holds something that is not a string.", "bad_text")
    return _READY + _READY.join([token.encode("utf-8", "replace") for token in item])


def decode_text(text: bytes) -> str | list[str] | None:
    if text.startswith(_READY):
        return [token.decode(errors="replace") for token in text.split(_READY)[1:]]
    return text.decode(errors="replace") or None


def checked_vector(vector: Vector, dimensions: int) -> Singles:
    try:
        values = np.asarray(vector)
    except ValueError:
        values = np.zeros(())
    if values.ndim != 1 or values.dtype.kind not in "biuf" or not len(values):
        raise InputError("A vector is a flat list of one or more numbers.", "bad_vector")
    if len(values) > MAX_DIMENSIONS:
        raise InputError(f"A vector is over the limit of {MAX_DIMENSIONS:,} dimensions.", "bad_vector")
    if dimensions and len(values) != dimensions:
        raise InputError(f"A vector has {len(values)} dimensions, but this model's have {dimensions}.", "bad_vector")
    if not float(np.abs(values).max()) <= MAX_MAGNITUDE:
        raise InputError(f"A vector's values must be finite and within ±{MAX_MAGNITUDE:g}.", "bad_vector")
    return values.astype(np.float32)


def check_not_empty(texts: list[bytes], vectors: Singles) -> None:
    if not all(map(bytes.strip, texts)):
        for row, text in enumerate(texts):
            if not text.strip() and (not len(vectors) or np.isnan(vectors[row, 0])):
                raise InputError("There is nothing to learn: the text is empty and there is no vector.", "empty")


def encode_id(name: Id) -> bytes:
    if name is None:
        return b""
    if not isinstance(name, str | int | np.integer):
        raise InputError(f"An id is a string or an integer, not {type(name).__name__}.", "bad_id")
    if len(name := str(name)) > MAX_ID_LENGTH:
        raise InputError(f"An id is over the limit of {MAX_ID_LENGTH} characters.", "bad_id")
    return name.encode("utf-8", "surrogatepass")


def encode_ids(ids: Sequence[Id] | None, rows: int) -> Strings:
    if ids is None:
        return NO_STRINGS
    check_length("ids", ids, rows)
    return strings(list(map(encode_id, ids)))


def encode_labels(labels: Sequence[Label]) -> tuple[list[Label], "array[int]"]:
    """The distinct labels, and the place among them of each."""
    places: dict[Label, int] = defaultdict(count().__next__)
    try:
        codes = array("i", list(map(places.__getitem__, labels)))
    except TypeError as error:
        raise InputError(f"A label is a string or an integer ({error}).", "bad_label") from None
    return list(places), codes


def sample_flags(via: Via | Sequence[Via], rows: int) -> bytes:
    try:
        if isinstance(via, str):
            return _SAMPLE[via] * rows
        check_length("values of via", via, rows)
        return b"".join(map(_SAMPLE.__getitem__, via))
    except (KeyError, TypeError):
        raise InputError("via is sample, correction or review.", "bad_via") from None


def recall(state: State, slots: Ints) -> tuple[list[bytes], list[bytes], Singles]:
    """The ids, texts and vectors of remembered examples."""
    examples, data = state.memory.examples[slots], state.memory.data
    places = examples[["first_byte", "id_bytes", "text_bytes"]].tolist()
    ids = [data[start : start + length].tobytes() for start, length, _ in places]
    texts = [data[start + skip : start + skip + length].tobytes() for start, skip, length in places]
    if not examples["has_vector"].any():
        return ids, texts, NO_VECTORS
    return ids, texts, np.where(examples["has_vector"][:, None], state.space.points[slots], np.float32("nan"))


def items_of(texts: Sequence[bytes], vectors: Singles) -> Items:
    return Items(strings(texts), vectors)


def vector_in(matrix: Singles, row: int) -> Singles | None:
    return matrix[row] if len(matrix) and not np.isnan(matrix[row, 0]) else None


def readable(text: bytes) -> str:
    return text.removeprefix(_READY).replace(_READY, b" ").decode(errors="replace")
