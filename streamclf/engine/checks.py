"""Kernels check no bounds, so everything that they would use as an index is checked when a model is loaded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.common.limits import MAX_DIMENSIONS, MAX_MAGNITUDE
from streamclf.core.compiled import MISSING
from streamclf.core.memory.eviction import FIRST_LABEL
from streamclf.core.memory.examples import data_bytes
from streamclf.core.memory.vector_index import pivot_words
from streamclf.core.scorers.vectors import MOST_AXES, MOST_VIEWS
from streamclf.core.text import trust, typos
from streamclf.engine.head import Arrays, Head
from streamclf.engine.labels import Names, answerable
from streamclf.engine.scoreboard import POINTS, RINGS
from streamclf.errors import ModelFileError

HUGE = 1 << 48
_FINITE = 1e35


def damaged(fault: str) -> ModelFileError:
    return ModelFileError(f"The model file is damaged: {fault}.")


def ensure(condition: object, fault: str) -> None:
    if not condition:
        raise damaged(fault)


def within(values: NDArray[Any], low: float, high: float) -> bool:
    """From `low` up to, and without, `high`. NaN is not."""
    return not values.size or bool(low <= values.min() and values.max() < high)


def all_within(records: NDArray[Any], fields: tuple[str, ...] | None, low: float, high: float) -> bool:
    return all(within(records[field], low, high) for field in fields or ())


def check_state(head: type[Head], arrays: Arrays, blank: Arrays, names: Names) -> None:
    for name in ("header", "trials", "stackers", "shares", "familiarity", "routing"):
        part = arrays[name]
        ensure(len(part) == len(blank[name]), "a bad header")
        ensure(all_within(part, part.dtype.names, -_FINITE, _FINITE), "a number is not finite")
    ensure(all_within(arrays["header"], arrays["header"].dtype.names, 0, HUGE), "a bad header")
    ensure(all_within(arrays["trials"], arrays["trials"].dtype.names, 0, HUGE), "a bad trial")
    ensure(all_within(arrays["familiarity"], ("counts", "variances", "samples"), 0, 1e30), "a bad header")
    ensure(all_within(arrays["shares"], ("increments", "totals"), 1e-9, _FINITE), "a bad header")
    _check_labels(arrays["labels"], names, head.NONE_COLUMN)
    _check_vocabulary(arrays)
    _check_memory(arrays)
    _check_vectors(arrays)
    head.check(arrays)


def check_scoreboard(head: type[Head], arrays: Arrays, labels: int) -> None:
    header, recent = arrays["header"], arrays["recent"]
    has_size = len(recent) in (head.RECENT, RINGS * head.RECENT) and (len(header), len(arrays["curve"])) == (1, POINTS)
    ensure(has_size, "its record has the wrong size")
    ensure(all_within(header, header.dtype.names, 0, HUGE) and within(recent["boost"], 0, HUGE), "a bad record")
    ensure(len(recent) > head.RECENT or not header["entries"][0, 1:].any(), "a bad record")
    ensure(all_within(recent, ("confidence", "familiarity", "wanted_probability"), 0, 1.001), "a bad record")
    ensure(within(recent["wanted"], 0, max(labels, 1)), "a bad record")
    ensure(all_within(recent, ("label", "predicted"), MISSING, labels), "a bad record")
    ensure(header["stride"][0] > 0 and header["samples"][0] <= POINTS * header["stride"][0], "a bad learning curve")


def _check_labels(labels: NDArray[Any], names: Names, none_column: int) -> None:
    ensure(len(names.spellings) <= len(labels) < 1 << 15, "labels and names disagree")
    ensure(names.descriptions.keys() <= names.by_column().keys(), "a description has no label")
    ensure(within(labels["described"], 0, 2), "bad labels")
    ensure(len(names) == len(names.by_column()) and none_column not in names.by_column(), "a label has two columns")
    ensure(
        all_within(labels, labels.dtype.names, -_FINITE, _FINITE) and within(labels["recent"], 0, _FINITE), "bad labels"
    )
    ensure(all_within(labels, ("given", "taught", "vectors", "run", "run_end", "run_hold"), 0, HUGE), "bad labels")
    ensure(all_within(labels, ("meaning", "former"), MISSING, len(names.spellings)), "a class answers no known label")
    used = (labels["given"] > 0) | answerable(labels) | answerable(labels, "former")
    ensure(set(np.flatnonzero(used).tolist()) <= {none_column, *names.by_column()}, "a label has no name")


def _check_vocabulary(arrays: Arrays) -> None:
    ensure(within(typos.words_of(arrays["spellings"]), 0, len(arrays["keys"])), "a spelling has no word")
    fields = arrays["fields"]
    ensure(len(fields) == trust.ROWS and within(fields["trust"], trust.LEAST / 2, 2 * trust.MOST), "a bad field")
    ensure(within(fields["squares"], 0, HUGE) and not (fields["push"].any() or fields["share"].any()), "a bad field")


def _check_memory(arrays: Arrays) -> None:
    labels, examples, postings = len(arrays["labels"]), arrays["examples"], arrays["postings"]
    ensure(examples["postings"].sum() == len(postings), "examples and postings disagree")
    ensure(data_bytes(examples).sum() == len(arrays["data"]), "a text is cut")
    ensure(within(postings["feature"], 0, len(arrays["keys"])), "a posting has no feature")
    ensure(all_within(examples, ("label", "rivals"), 0, labels), "an example has no label")
    ensure(all_within(examples, ("column", "answer"), MISSING, labels), "an example has no class")
    ensure(((examples["teaches"] == MISSING) | (examples["teaches"] == examples["column"])).all(), "a bad class")
    ensure(within(examples["trial"], MISSING, len(arrays["trials"])), "an example is under no known trial")
    ensure(within(examples["via"], 0, RINGS) and all_within(examples, ("own", "boost"), 0, HUGE), "a bad example")
    ensure(within(examples["queue"], 0, FIRST_LABEL + labels), "an example is in no queue")
    ensure((np.sort(examples["rank"]) == np.arange(len(examples))).all(), "a bad roster")
    serials = np.r_[-1, examples["serial"], arrays["header"]["serial"]]
    ensure(within(np.diff(serials), 1, HUGE), "examples are out of order")
    ensure(within(examples["norm"], 1e-9, HUGE) and within(postings["weight"], 0, 1 << 21), "a bad weight")
    ensure(all_within(examples, ("pull", "pushes"), 0, HUGE), "a bad step")


def _check_vectors(arrays: Arrays) -> None:
    labels, examples, header = len(arrays["labels"]), arrays["examples"], arrays["header"][0]
    dimensions, views = int(header["dimensions"]), 1 + int(header["inner_views"])
    ensure(dimensions <= MAX_DIMENSIONS and views <= MOST_VIEWS, "bad vectors")
    ensure(within(examples["has_vector"], 0, 2 if dimensions else 1), "bad vectors")
    ensure(dimensions or not arrays["labels"]["vectors"].any(), "bad vectors")
    parts = [arrays[name] for name in ("points", "centre", "scale", "factor", "sums")]
    expected = len(examples) * dimensions, dimensions, dimensions, min(dimensions, MOST_AXES) ** 2, labels * dimensions
    ensure([part.size for part in parts] == [views * size for size in expected], "its vectors have the wrong size")
    ensure(
        len(arrays["names"]) in (0, labels * dimensions) and within(arrays["names"], -2, 2), "a bad vector of a name"
    )
    ensure(len(arrays["pivots"]) in (0, pivot_words(dimensions)), "its vectors have the wrong size")
    ensure(within(arrays["points"], -2 * MAX_MAGNITUDE, 2 * MAX_MAGNITUDE), "a vector is out of range")
    ensure(all(np.isfinite(part).all() for part in parts[1:]), "a number is not finite")
