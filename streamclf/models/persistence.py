"""A learner as the body of a model file, and back.

Kernels check no bounds, so everything that they would use as an index is checked on the way back.
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import MISSING
from streamclf.drift.switch import DriftHistory
from streamclf.engine.core import Engine
from streamclf.engine.labels import Names, answerable
from streamclf.engine.rules import Variant, new_rules
from streamclf.engine.scoreboard import POINTS, RECENT, Scoreboard, new_scoreboard
from streamclf.engine.state import Packed, blank, unpack
from streamclf.limits import MAX_DIMENSIONS, MAX_MAGNITUDE
from streamclf.memory.eviction import FIRST_LABEL
from streamclf.memory.examples import data_bytes
from streamclf.memory.vector_index import pivot_words
from streamclf.models.admission import ErasedTexts
from streamclf.models.classifier_learner import ClassifierLearner
from streamclf.models.learner import Learner
from streamclf.models.serialization import StoredArray, require, restored, stored
from streamclf.results import Label
from streamclf.scorers.vectors import MOST_AXES, MOST_VIEWS
from streamclf.settings import Settings
from streamclf.text import trust, typos

HUGE = 1 << 48


class Saved(msgspec.Struct, forbid_unknown_fields=True):
    settings: Settings
    variant: Variant
    names: list[Label | None]
    scoreboard: dict[str, StoredArray]
    state: dict[str, StoredArray]
    history: DriftHistory = msgspec.field(default_factory=DriftHistory)
    aliases: dict[str, Label | None] = {}
    fields: list[str] = []
    erased: bytes = b""


def saved(learner: Learner, state: Any) -> Saved:
    """`state` is the packed state of its engine."""
    engine = learner.engine
    return Saved(
        learner.settings,
        learner.variant,
        engine.names.spellings,
        stored(engine.scoreboard),
        stored(state),
        learner.history,
        engine.names.aliases,
        list(learner.fields),
        bytes(learner.erased),
    )


def learner_from(body: Saved) -> ClassifierLearner:
    rules, count, names = new_rules(body.settings, body.variant), len(body.names), Names(body.names, body.aliases)
    record = new_scoreboard()
    scoreboard = _checked_scoreboard(restored(body.scoreboard, record._replace(head=np.array([record.head]))), count)
    source = restored(body.state, blank(rules))
    _check_labels(source, names)
    _check_counts(source)
    check_vocabulary(source)
    check_memory(source)
    _check_classes(source)
    _check_vectors(source)
    _check_confidence(source)
    learner = ClassifierLearner(body.settings, body.variant, Engine(unpack(source, rules), scoreboard, names))
    learner.engine.complete_classes()
    restore_history(learner, body)
    return learner


def restore_history(learner: Learner, body: Saved) -> None:
    learner.history, learner.erased, learner.fields = body.history, ErasedTexts(body.erased), dict.fromkeys(body.fields)


def within(values: NDArray[Any], low: float, high: float) -> bool:
    """From `low` up to, and without, `high`. NaN is not."""
    return not values.size or bool(low <= values.min() and values.max() < high)


def all_within(records: NDArray[Any], fields: tuple[str, ...] | None, low: float, high: float) -> bool:
    return all(within(records[field], low, high) for field in fields or ())


def _checked_scoreboard(parts: Scoreboard, labels: int) -> Scoreboard:
    head, recent, curve = parts
    require((len(head), len(recent), len(curve)) == (1, RECENT, POINTS), "its record has the wrong size")
    require(within(head.view("<i8"), 0, HUGE) and within(recent["confidence"], 0, 1.001), "a bad record")
    require(all_within(recent, ("label", "predicted"), MISSING, labels), "a bad record")
    require(head["stride"][0] > 0 and head["samples"][0] <= POINTS * head["stride"][0], "a bad learning curve")
    return Scoreboard(head[0], recent, curve)


def _check_labels(source: Packed, names: Names) -> None:
    labels, trials = source.labels, source.trials
    require((len(source.head), len(trials), len(source.stackers), len(source.checkpoint)) == (1, 2, 3, 3), "a bad head")
    require(all_within(source.head, source.head.dtype.names, MISSING, HUGE), "a bad head")
    require(all_within(trials, trials.dtype.names, 0, HUGE), "a bad trial")
    require(len(labels) == len(names.spellings) < 1 << 15, "labels and names disagree")
    require(len(names) == len(names.by_column()), "a label has two columns")
    require(all_within(labels, labels.dtype.names, MISSING, HUGE), "bad labels")
    require(all_within(labels, ("given", "taught", "vectors", "seen"), 0, HUGE), "bad labels")
    require(all_within(labels, ("meaning", "former"), MISSING, len(labels)), "a class answers no known label")
    used = (labels["given"] > 0) | answerable(labels) | answerable(labels, "former")
    require(len(names.by_column(used)) == used.sum(), "a label has no name")
    for stackers in (source.stackers, source.checkpoint):
        require(all(np.isfinite(stackers[field]).all() for field in stackers.dtype.names), "a number is not finite")


def _check_counts(source: Packed) -> None:
    labels, sizes, cells = len(source.labels), source.sizes, source.cells
    require(len(sizes) == len(source.keys) and sizes.sum() == len(cells), "features and cells disagree")
    require(within(cells["label"], 0, labels), "a cell has no label")
    require(within(cells["count"], 0, HUGE) and np.isfinite(cells["weight"]).all(), "a bad count")
    require(within(sizes, 0, labels + 1), "a feature has too many cells")


def check_vocabulary(source: Any) -> None:
    require(within(typos.words_of(source.spellings), 0, len(source.keys)), "a spelling has no word")
    fields = source.fields
    require(len(fields) == trust.ROWS and within(fields["trust"], trust.LEAST / 2, 2 * trust.MOST), "a bad field")
    require(within(fields["squares"], 0, HUGE) and not (fields["push"].any() or fields["share"].any()), "a bad field")


def check_memory(source: Any) -> None:
    labels, examples, postings = len(source.labels), source.examples, source.postings
    require(examples["postings"].sum() == len(postings), "examples and postings disagree")
    require(data_bytes(examples).sum() == len(source.data), "a text is cut")
    require(within(postings["feature"], 0, len(source.keys)), "a posting has no feature")
    require(all_within(examples, ("label", "rivals"), 0, labels), "an example has no label")
    require(all_within(examples, ("column", "answer"), MISSING, labels), "an example has no class")
    require(within(examples["queue"], 0, FIRST_LABEL + labels), "an example is in no queue")
    require((np.sort(examples["rank"]) == np.arange(len(examples))).all(), "a bad roster")
    serials = np.r_[-1, examples["serial"], source.head["serial"]]
    require(within(np.diff(serials), 1, HUGE), "examples are out of order")
    require(within(examples["norm"], 1e-9, HUGE) and within(postings["weight"], 0, 1 << 21), "a bad weight")
    require(all_within(examples, ("pull", "pushes"), 0, HUGE), "a bad step")


def _check_classes(source: Packed) -> None:
    labels, examples = len(source.labels), source.examples
    require(((examples["teaches"] == MISSING) | (examples["teaches"] == examples["column"])).all(), "a bad class")
    for field, total in ("label", "given"), ("teaches", "taught"):
        counts = np.bincount(examples[field] + 1, minlength=labels + 1)[1:]
        require((counts <= source.labels[total]).all(), "bad label counts")


def _check_confidence(source: Packed) -> None:
    for statistics in (source.familiarity, source.scope, source.routing):
        require(len(statistics) == 1 and all_within(statistics, statistics.dtype.names, -1e30, 1e30), "a bad head")
    require(all_within(source.familiarity, ("counts", "variances", "samples"), 0, 1e30), "a bad head")


def _check_vectors(source: Packed) -> None:
    labels, examples, dimensions = len(source.labels), source.examples, int(source.head["dimensions"][0])
    views = 1 + int(source.head["inner_views"][0])
    require(0 <= dimensions <= MAX_DIMENSIONS and 1 <= views <= MOST_VIEWS, "bad vectors")
    require(within(examples["has_vector"], 0, 2 if dimensions else 1), "bad vectors")
    require(dimensions or not source.labels["vectors"].any(), "bad vectors")
    arrays = source.points, source.centre, source.scale, source.factor, source.sums
    expected = len(examples) * dimensions, dimensions, dimensions, min(dimensions, MOST_AXES) ** 2, labels * dimensions
    require([array.size for array in arrays] == [views * size for size in expected], "its vectors have the wrong size")
    require(len(source.names) in (0, labels * dimensions) and within(source.names, -2, 2), "a bad vector of a name")
    require(len(source.pivots) in (0, pivot_words(dimensions)), "its vectors have the wrong size")
    require(within(source.points, -2 * MAX_MAGNITUDE, 2 * MAX_MAGNITUDE), "a vector is out of range")
    require(all(np.isfinite(array).all() for array in arrays[1:]), "a number is not finite")
