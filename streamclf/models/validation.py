"""Checking what callers give, and laying it out for the kernels. No other way leads from a Python value to a kernel."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, Self, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from streamclf.common.batching import isolate_failures
from streamclf.common.limits import MAX_ID_LENGTH, MAX_TEXT_BYTES
from streamclf.common.vectors import checked_vector
from streamclf.core.compiled import Singles
from streamclf.core.text.items import encode_item
from streamclf.engine.loops.items import NO_STRINGS, NO_VECTORS, Strings, Texts, strings
from streamclf.engine.loops.learning import BY_MACHINE
from streamclf.errors import InputError
from streamclf.frames import column_from, items_from, vectors_from
from streamclf.results import Fields, Label, Via, spelling_of

Vector = Sequence[float] | NDArray[Any]
Item = str | Sequence[str] | Fields | Vector | None
Id = str | int | None
Column = Any  # A list, an array, or a column or a frame of pandas, polars or Arrow.
Result = TypeVar("Result")

_VIAS = {name: bytes([code]) for code, name in enumerate(get_args(Via))}
_FOR_ALL_ROWS = {"via": (str,), "sources": (str,), "machine": (int, str, np.bool_)}  # One value of such a type may be.


class Rows(NamedTuple):
    """A call's arguments as lists of one length. Their values are not yet checked."""

    items: list[Any]
    vectors: list[Any] | None = None
    labels: list[Any] | None = None
    ids: list[Any] | None = None
    via: list[Any] | str = "sample"
    sources: list[Any] | str | None = None
    machine: list[Any] | bool = False

    @classmethod
    def of(cls, texts: Column, vectors: Column, **columns: Column) -> Self:
        lists = {
            name: given if isinstance(given, _FOR_ALL_ROWS.get(name, ())) else column_from(given, name)
            for name, given in columns.items()
            if given is not None or name in ("labels", "via")
        }
        rows = cls(items_from(texts), None if vectors is None else vectors_from(vectors), **lists)  # type: ignore[arg-type]
        for name, column in zip(cls._fields, rows, strict=True):
            if isinstance(column, list) and len(column) != len(rows.items):
                raise InputError(f"There are {len(rows.items):,} texts but {len(column):,} {name}.")
        return rows

    def part(self, stretch: slice) -> "Rows":
        return Rows._make(column[stretch] if isinstance(column, list) else column for column in self)


def naming_the_row(rows: Rows, check: Callable[[Rows], Result]) -> Result:
    """The result of `check`. If that refuses a batch, the error names the first row that it refuses alone."""

    def attempt(stretch: slice) -> list[None]:
        check(rows.part(stretch))
        return []

    def refuse(row: int, error: Exception) -> None:
        raise InputError(f"Row {row}: {error}", error.code) if isinstance(error, InputError) else error from None

    try:
        return check(rows)
    except InputError:
        if len(rows.items) > 1:
            isolate_failures(len(rows.items), attempt, refuse)
        raise


def encode_items(items: list[Any], vectors: list[Any] | None, dimensions: int) -> tuple[Texts, Singles]:
    """The bytes of each text, and a matrix of the vectors. `dimensions` is 0 while any number would do."""
    try:
        # Joining first is no quicker, and far slower where one wide character widens all the texts.
        texts = Texts(list(map(str.encode, items)))
        texts.are_plain = True
    except (TypeError, UnicodeEncodeError):
        texts = Texts(list(map(_encode_other, items)))
    if texts.exceed(MAX_TEXT_BYTES):
        raise InputError(f"A text is over the limit of {MAX_TEXT_BYTES:,} bytes.", "too_large")
    if vectors is None and (texts.are_plain or all(texts)):
        return texts, NO_VECTORS
    given = {row: vector for row, vector in enumerate(vectors or ()) if vector is not None}
    for row, item in enumerate(items):
        if not texts[row] and _is_vector(item) and given.setdefault(row, item) is not item:
            raise InputError("An item is a vector, and a second vector was given beside it.", "bad_vector")
    matrix = NO_VECTORS
    for row, vector in given.items():
        values = checked_vector(vector, matrix.shape[1] or dimensions)
        matrix = matrix if len(matrix) else np.full((len(items), len(values)), np.nan, np.float32)
        matrix[row] = values
    return texts, matrix


def _is_sequence(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _is_vector(item: Any) -> bool:
    return _is_sequence(item) and len(item) > 0 and not isinstance(item[0], str)


def _encode_other(item: Any) -> bytes:
    """Nothing, if the item is a vector or None."""
    if type(item) is dict:
        return encode_item(item)
    if item is None or _is_vector(item):
        return b""
    if not (isinstance(item, str | Mapping) or _is_sequence(item)):
        kind = type(item).__name__
        raise InputError(f"An item is a text, a list of tokens, a dict of fields or a vector, not {kind}.", "bad_text")
    return encode_item(str.__str__(item) if isinstance(item, str) else item)


def plain_bytes(item: object) -> bytes:
    """The bytes of a text that no check could refuse, and nothing for any other item."""
    if type(item) is not str:
        return b""
    text = item.encode("utf-8", "replace")
    return b"" if len(text) > MAX_TEXT_BYTES or text.isspace() else text


def check_not_empty(texts: Texts, vectors: Singles) -> None:
    if (blank := texts.blank_rows()) and (not len(vectors) or np.isnan(vectors[blank, 0]).any()):
        raise InputError("There is nothing to learn: the text is empty and there is no vector.", "empty")


def encode_name(name: Id, kind: str = "id") -> bytes:
    """The bytes of an id or a source."""
    if name is None:
        return b""
    if not isinstance(name, str | int | np.integer):
        raise InputError(f"The {kind} must be a string or an integer, not {type(name).__name__}.", f"bad_{kind}")
    if len(name := spelling_of(name)) > MAX_ID_LENGTH:
        raise InputError(f"The {kind} is over the limit of {MAX_ID_LENGTH} characters.", f"bad_{kind}")
    return name.encode("utf-8", "surrogatepass")


def encode_names(names: list[Any] | str | None, rows: int, kind: str) -> Strings:
    if names is None:
        return NO_STRINGS
    if isinstance(names, str):
        return strings([encode_name(names, kind)] * rows)
    if {str}.issuperset(map(type, names)):
        with suppress(UnicodeEncodeError):
            if not (encoded := Texts(list(map(str.encode, names)))).exceed(MAX_ID_LENGTH):
                return encoded.packed
    return strings([encode_name(name, kind) for name in names])


class EncodedLabels(NamedTuple):
    distinct: list[Label]
    codes: "array[int]"  # The place among them of each label.
    bounds: "array[int]"  # Where each row's codes begin and end. Empty if each row has one.


def encode_labels(labels: Sequence[Label]) -> EncodedLabels:
    places: dict[Label, int] = defaultdict(count().__next__)
    try:
        codes = array("i", struct.pack(f"{len(labels)}i", *map(places.__getitem__, labels)))  # Twice as fast as a list.
    except (TypeError, ValueError) as error:
        raise InputError(f"A label is a string or an integer ({error}).", "bad_label") from None
    return EncodedLabels(list(places), codes, array("q"))


def encode_origins(via: list[Any] | str, machine: list[Any] | bool, rows: int) -> bytes:
    try:
        codes = _VIAS[via] * rows if isinstance(via, str) else b"".join(map(_VIAS.__getitem__, via))
    except (KeyError, TypeError):
        raise InputError("via is sample, audit, review or correction.", "bad_via") from None
    if machine is False:
        return codes
    if not {bool, np.bool_}.issuperset(map(type, machine if isinstance(machine, list) else [machine])):
        raise InputError("machine is True or False.", "bad_machine")
    return (np.frombuffer(codes, np.uint8) + np.uint8(BY_MACHINE) * np.array(machine, np.uint8)).tobytes()
