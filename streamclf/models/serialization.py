"""The model file: a magic line, the format's version, a CRC-32, then one msgpack map whose arrays are raw bytes.

Kernels check no bounds, so everything that they would use as an index is checked here.
"""

import struct
import zlib
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import MISSING
from streamclf.engine.rules import Variant
from streamclf.engine.scoreboard import LOGBOOK_HEAD, OUTCOME, POINT, POINTS, RECENT, Scoreboard
from streamclf.engine.state import PACKED_TYPES, Packed
from streamclf.errors import ModelFileError
from streamclf.limits import MAX_DIMENSIONS, MAX_MAGNITUDE
from streamclf.results import Drift, Label
from streamclf.scorers.vectors import MOST_AXES
from streamclf.settings import ALGORITHM, Settings

FORMAT = 1
_MAGIC = b"streamclf model\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sII")
_HUGE = 1 << 48

Arrays = dict[str, memoryview]


class SavedTrial(msgspec.Struct):
    before: Arrays
    meaning: list[int]
    reported: bool


class Saved(msgspec.Struct):
    settings: Settings
    variant: Variant
    names: list[Label | None]
    drifts: list[Drift]
    logbook: Arrays
    state: Arrays
    trial: SavedTrial | None


def write(saved: Saved, file: BinaryIO) -> None:
    body = msgspec.msgpack.encode(saved)
    file.write(_HEADER.pack(_MAGIC, FORMAT, zlib.crc32(body)))
    file.write(body)


def read(file: BinaryIO) -> Saved:
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise ModelFileError("This is not a streamclf model file.")
    _, version, checksum = _HEADER.unpack(header)
    if version != FORMAT:
        raise ModelFileError(
            f"The model file has format {version}, and this version reads {FORMAT}. Upgrade streamclf."
        )
    body = file.read()
    require(zlib.crc32(body) == checksum, "its checksum does not match")
    try:
        saved = msgspec.msgpack.decode(body, type=Saved)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ModelFileError(f"The model file is damaged: {error}.") from None
    if saved.settings.algorithm != ALGORITHM:
        raise ModelFileError(
            f"The model was learnt by algorithm {saved.settings.algorithm}, and this version has {ALGORITHM}. "
            "Upgrade streamclf."
        )
    return saved


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ModelFileError(f"The model file is damaged: {fault}.")


def as_bytes(arrays: Packed | Scoreboard) -> Arrays:
    return {name: np.atleast_1d(array).view(np.uint8).data for name, array in arrays._asdict().items()}


def _arrays(stored: Arrays, names: tuple[str, ...], types: list[np.dtype[Any]]) -> list[Any]:
    require(tuple(stored) == names, "it has the wrong arrays")
    require(
        not any(len(data) % kind.itemsize for data, kind in zip(stored.values(), types, strict=True)), "an array is cut"
    )
    return [np.frombuffer(bytearray(data), kind) for data, kind in zip(stored.values(), types, strict=True)]


def _within(values: NDArray[Any], low: float, high: float) -> bool:
    """From `low` up to, and without, `high`. NaN is not."""
    return not values.size or bool(low <= values.min() and values.max() < high)


def checked_logbook(stored: Arrays, labels: int) -> Scoreboard:
    head, recent, curve = _arrays(stored, Scoreboard._fields, [LOGBOOK_HEAD, OUTCOME, POINT])
    require((len(head), len(recent), len(curve)) == (1, RECENT, POINTS), "its record has the wrong size")
    require(_within(head.view("<i8"), MISSING, _HUGE) and _within(recent.view("<i2"), MISSING, labels), "a bad record")
    require(head["stride"][0] > 0 and 0 <= head["samples"][0] <= POINTS * head["stride"][0], "a bad learning curve")
    return Scoreboard(head[0], recent, curve)


def checked_state(stored: Arrays, most_labels: int) -> Packed:
    source = Packed(*_arrays(stored, Packed._fields, PACKED_TYPES))
    labels, examples, sizes = len(source.labels), source.examples, source.sizes
    require((len(source.head), len(source.watch), len(source.stackers)) == (1, 1, 3), "a bad head")
    require(_within(source.head.view("<i8"), 0, _HUGE) and labels <= most_labels < 1 << 15, "a bad head")
    require(all(_within(source.labels[field], 0, _HUGE) for field in ("given", "count", "vectors")), "bad labels")

    require(len(sizes) == len(source.keys) and sizes.sum() == len(source.cells), "features and cells disagree")
    require(_within(source.cells["label"], 0, labels), "a cell has no label")
    require(_within(source.cells["count"], 0, _HUGE), "a count is negative")
    require(_within(sizes, 0, labels + 1), "a feature has too many cells")

    require(examples["postings"].sum() == len(source.postings), "examples and postings disagree")
    require(examples["id_bytes"].sum() + examples["text_bytes"].sum() == len(source.data), "a text is cut")
    require(_within(source.postings["feature"], 0, len(sizes)), "a posting has no feature")
    require(_within(examples["label"], 0, labels) and _within(examples["rivals"], 0, labels), "an example has no label")
    require(_within(examples["teaches"], MISSING, labels), "an example teaches no label")
    require((np.sort(examples["rank"]) == np.arange(len(examples))).all(), "a bad roster")
    require(
        _within(np.diff(np.r_[-1, examples["serial"], source.head["serial"]]), 1, _HUGE), "examples are out of order"
    )
    require((np.bincount(examples["label"], minlength=labels) <= source.labels["given"]).all(), "bad label counts")
    require(_within(examples["norm"], 1e-9, _HUGE) and _within(source.postings["weight"], 0, 1 << 21), "a bad weight")

    dimensions = int(source.head["dimensions"][0])
    require(dimensions <= MAX_DIMENSIONS and _within(examples["has_vector"], 0, 2 if dimensions else 1), "bad vectors")
    require(dimensions or not source.labels["vectors"].any(), "bad vectors")
    expected = len(examples) * dimensions, dimensions, dimensions, min(dimensions, MOST_AXES) ** 2, labels * dimensions
    require(tuple(array.size for array in source[-5:]) == expected, "its vectors have the wrong size")
    require(_within(source.points, -2 * MAX_MAGNITUDE, 2 * MAX_MAGNITUDE), "a vector is out of range")
    numbers = [source.cells["weight"], examples["pull"], examples["pushes"], *source[-4:]]
    numbers += [source.stackers[field] for field in ("weights", "slope", "curvature")]
    require(all(np.isfinite(array).all() for array in numbers), "a number is not finite")
    return source
