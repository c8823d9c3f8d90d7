"""A tagger as the body of a model file, and back.

Kernels check no bounds, so everything that they would use as an index is checked on the way back.
"""

import numpy as np

from streamclf.engine.labels import Names
from streamclf.engine.scoreboard import POINTS
from streamclf.models import persistence
from streamclf.models.persistence import HUGE, Saved, all_within, within
from streamclf.models.serialization import require, restored
from streamclf.tagging.cells import WIDEST, PackedCells
from streamclf.tagging.engine import TagEngine
from streamclf.tagging.learner import TagLearner
from streamclf.tagging.scoreboard import DECISIONS, TagScoreboard, new_tag_scoreboard
from streamclf.tagging.state import UNTAGGED, PackedTagState, blank, pack, unpack


def saved(learner: TagLearner) -> Saved:
    return persistence.saved(learner, pack(learner.engine.state, learner.engine.former))


def learner_from(body: Saved) -> TagLearner:
    names, record, source = Names(body.names, body.aliases), new_tag_scoreboard(), restored(body.state, blank())
    head, recent, curve = restored(body.scoreboard, record._replace(head=np.array([record.head])))
    former = PackedCells(source.former_features, source.former_cells)
    _check_labels(source, names)
    _check_scoreboard(TagScoreboard(head, recent, curve), names)
    persistence.check_vocabulary(source)
    require(len(former.features) <= len(source.features) == len(source.keys), "features and keys disagree")
    for cells in (PackedCells(source.features, source.cells), former):
        _check_cells(cells, names)
    persistence.check_memory(source)
    _check_tags(source)
    learner = TagLearner(body.settings, TagEngine(unpack(source), TagScoreboard(head[0], recent, curve), names, former))
    persistence.restore_history(learner, body)
    return learner


def _are_named(columns: np.ndarray, names: Names) -> bool:
    return bool(np.isin(columns, [UNTAGGED, *names.by_column()]).all())


def _check_labels(source: PackedTagState, names: Names) -> None:
    sizes = [len(each) for each in source[:7]]
    require(sizes == [1, 1, 1, 2, 2, 2, 2] and all_within(source.head, source.head.dtype.names, 0, HUGE), "a bad head")
    require(0 < len(names.spellings) <= len(source.labels) < 1 << 15, "labels and names disagree")
    require(len(names) == len(names.by_column()) and names.spellings[UNTAGGED] is None, "a label has two columns")
    require(
        all_within(source.labels, ("given", "count", "former", "curvature", "run", "run_end"), 0, HUGE), "bad labels"
    )
    require(_are_named(np.flatnonzero(source.labels["given"]), names), "a label has no name")
    for part in (source.routing, source.trials):
        require(all_within(part, part.dtype.names, 0, HUGE), "a bad record")
    require(all_within(source.familiarity, ("counts", "variances", "samples"), 0, HUGE), "a bad record")
    require(all_within(source.calibrations, ("hits", "labels"), 1e-9, HUGE), "a bad record")
    for part in (source.stackers, source.checkpoint, source.labels, source.familiarity):
        require(all_within(part, part.dtype.names, -HUGE, HUGE), "a number is not finite")


def _check_scoreboard(parts: TagScoreboard, names: Names) -> None:
    head, recent, curve = parts
    require((len(head), len(recent), len(curve)) == (1, DECISIONS, POINTS), "its record has the wrong size")
    require(within(head.view("<i8"), 0, HUGE) and within(recent["probability"], 0, 1.001), "a bad record")
    require(_are_named(recent["label"][recent["is_true"] | recent["is_given"] > 0], names), "a bad record")
    require(head["stride"][0] > 0 and head["samples"][0] <= POINTS * head["stride"][0], "a bad learning curve")


def _check_cells(cells: PackedCells, names: Names) -> None:
    sizes, rows = cells.features["size"], cells.rows
    require(sizes.sum() == len(rows) and within(sizes, 0, WIDEST + 1), "features and cells disagree")
    require(_are_named(rows["label"], names), "a cell has no label")
    require(within(cells.features["total"], 0, 1 << 28) and within(rows["count"], 1, 1 << 28), "a bad count")
    require(np.isfinite(rows["weight"]).all(), "a number is not finite")


def _check_tags(source: PackedTagState) -> None:
    tags, counts, labels = source.tags, source.tag_counts, source.labels
    require(len(counts) == len(source.examples) and counts.sum() == len(tags), "examples and labels disagree")
    require(within(counts, 1, source.head["most_tags"][0] + 1), "examples and labels disagree")
    require(within(tags["label"], 0, len(labels)) and within(tags["pull"], 0, HUGE), "an example has no label")
    require((np.bincount(tags["label"], minlength=len(labels)) <= labels["given"]).all(), "bad label counts")
    taught = tags["label"][np.repeat(source.examples["teaches"] >= 0, counts)]
    require((np.bincount(taught, minlength=len(labels)) <= labels["count"]).all(), "bad label counts")
    require((source.examples["teaches"] >= 0).sum() <= source.head["examples"][0], "bad label counts")
