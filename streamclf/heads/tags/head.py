"""The head for several labels a text, as the engine sees it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import (
    MISSING,
    Flags,
    Floats,
    Ints,
    Record,
    Records,
    extended,
    require,
    resized,
    spans,
    with_room,
)
from streamclf.core.memory.eviction import FIRST_LABEL
from streamclf.core.memory.examples import in_use, present_slots
from streamclf.engine import maintenance
from streamclf.engine.checks import HUGE, ensure, within
from streamclf.engine.head import AnyState, Arrays, Head, Scored, Tags
from streamclf.engine.labels import set_meaning
from streamclf.engine.loops.updates import unteach
from streamclf.heads.tags import answers, cells, descriptions, scoring, stacking, teaching, vector_scoring
from streamclf.heads.tags.answers import TagAnswers
from streamclf.heads.tags.cells import PackedCells
from streamclf.heads.tags.explanation import pushes_of
from streamclf.heads.tags.predictions import TagPredictions
from streamclf.heads.tags.state import (
    NEAREST,
    TAG,
    UNTAGGED,
    VECTOR_SCREEN,
    VOTE,
    TagParts,
    TagRows,
    TagState,
    first_stackers,
    new_room,
)
from streamclf.results import Label

# Room for the answers. It is ample, since a batch that runs out is scored again, and unused room is never touched.
_SCORES_A_ROW, _SPARE_SCORES = 64, 1 << 20


class TagHead(TagParts, Head):
    HEADER_FIELDS = [  # noqa: RUF012
        ("examples", "<i8"),  # That are taught, evicted ones included.
        ("most_tags", "<i8"),  # Of any example.
        ("former_since", "<i8"),  # `since`, and
        ("former_examples", "<i8"),  # the evicted `examples`, before the model last started anew.
    ]
    LABEL_FIELDS = [  # noqa: RUF012
        ("former_taught", "<i8"),  # Likewise.
        ("offsets", "<f8", (2,)),  # Its own part of the log-odds, from words and with a vector,
        ("curvatures", "<f8", (2,)),  # and the evidence that each rests on.
        ("description_offset", "<f8"),  # By how much its description has proved too ready, in log-odds.
    ]
    DERIVED_LABEL_FIELDS = []  # noqa: RUF012
    RECENT = 8192
    ROWS_A_FEATURE = 4
    NONE_COLUMN = UNTAGGED
    NEIGHBOURS_WEIGHTS = VECTOR_SCREEN, [VOTE, NEAREST]

    examples = staticmethod(teaching.examples)
    tag_count = staticmethod(teaching.tag_count)
    tag = staticmethod(teaching.tag)
    write_tags = staticmethod(teaching.write_tags)
    file = staticmethod(teaching.file)
    score = staticmethod(scoring.score)
    lift = staticmethod(stacking.lift)
    compare = staticmethod(answers.compare)
    has_room_to_answer = staticmethod(answers.has_room_to_answer)
    answer = staticmethod(answers.answer)
    keep_score = staticmethod(teaching.keep_score)
    fit_shares = staticmethod(stacking.fit_shares)
    is_redundant = staticmethod(teaching.is_redundant)
    has_room_to_teach = staticmethod(teaching.has_room_to_teach)
    plan_step = staticmethod(teaching.plan_step)
    teach = staticmethod(teaching.teach)

    @classmethod
    def blank(cls, rules: Record) -> Arrays:
        features, rows = cells.blank_cells(0)
        return {
            "labels": np.zeros(1, [("meaning", "<i4")]),
            "stackers": first_stackers(),
            "features": features,
            "cells": rows,
            "former_features": features.copy(),
            "former_cells": rows.copy(),
            "tags": np.zeros(0, TAG),
            "tag_counts": np.zeros(0, "<i4"),
        }

    @classmethod
    def check(cls, arrays: Arrays) -> None:
        labels, tags, sizes, examples = arrays["labels"], arrays["tags"], arrays["tag_counts"], arrays["examples"]
        ensure(len(labels) and labels["meaning"][UNTAGGED] == UNTAGGED, "bad labels")
        ensure(len(arrays["former_features"]) <= len(arrays["features"]) == len(arrays["keys"]), "bad features")
        for prefix in ("", "former_"):
            features, rows = arrays[f"{prefix}features"], arrays[f"{prefix}cells"]
            ensure(features["size"].sum() == len(rows), "features and cells disagree")
            ensure(within(features["size"], 0, cells.WIDEST + 1), "a feature has too many cells")
            ensure(within(rows["label"], 0, len(labels)) and np.isfinite(rows["weight"]).all(), "a bad cell")
            ensure(within(features["total"], 0, 1 << 28) and within(rows["count"], 1, 1 << 28), "a bad count")
        ensure(len(sizes) == len(examples) and sizes.sum() == len(tags), "examples and labels disagree")
        ensure(within(sizes, 1, arrays["header"]["most_tags"][0] + 1), "examples and labels disagree")
        ensure(within(tags["label"], 0, len(labels)) and within(tags["column"], 0, len(labels)), "a tag has no label")
        ensure(within(tags["pull"], 0, HUGE) and within(labels["curvatures"], 0, HUGE), "a bad step")
        ensure(within(arrays["stackers"]["labels"], 1e-9, HUGE), "a bad record")
        taught = tags["column"][np.repeat(examples["teaches"] >= 0, sizes)]
        for remembered, total in (tags["label"], "given"), (taught, "taught"):
            ensure((np.bincount(remembered, minlength=len(labels)) <= labels[total]).all(), "bad label counts")
        ensure((examples["teaches"] >= 0).sum() <= arrays["header"]["examples"][0], "bad label counts")

    @classmethod
    def unpack(cls, arrays: Arrays, labels: Records, rules: Record) -> Self:
        return cls(
            counts=cells.new_cells(PackedCells(arrays["features"], arrays["cells"])),
            given=_end_to_end(arrays["tags"], arrays["tag_counts"]),
            former=PackedCells(arrays["former_features"], arrays["former_cells"]),
            room=new_room(len(labels), has_vectors=bool(arrays["header"]["dimensions"][0])),
        )

    def pack(self, features: int, slots: Ints) -> Arrays:
        (stored, rows), (places, sizes) = cells.packed_cells(self.counts, features), self._places(slots)
        former = {"former_features": self.former.features.copy(), "former_cells": self.former.rows.copy()}
        return {"features": stored, "cells": rows, "tags": self.given.rows.take(places), "tag_counts": sizes} | former

    def require_kernels(self, rules: Record, *, has_vectors: bool) -> None:
        if has_vectors:
            require(vector_scoring.score_vector)
        if rules["described"]:
            require(descriptions.add_descriptions, descriptions.fit_descriptions)

    def with_scratch(self, labels: int, rules: Record) -> Self:
        return self._replace(room=new_room(labels, has_vectors=bool(self.room.table.size)))

    def with_room(self, state: AnyState, features: int, rows: int) -> Self:
        size, used = int(state.vocabulary.header["size"]), int(self.given.bounds[state.memory.header["slots"]])
        # Each pause costs as much as ten short texts, so the cells grow when the vocabulary does.
        features, tags = max(features, int(state.vocabulary.header["room"]) - size), int(state.scratch.needs["tags"])
        given = self.given._replace(rows=with_room(self.given.rows, used, tags + len(self.given.bounds)))
        return self._replace(counts=cells.reserve(self.counts, size, features, rows + 2 * features), given=given)

    def with_features(self, keep: Flags, labels: Records) -> Self:
        kept = cells.kept_features(cells.packed_cells(self.counts, len(keep)), keep)
        return self._replace(counts=cells.new_cells(kept), former=cells.kept_features(self.former, keep))

    def with_classes_moved(self, state: AnyState, target: Ints) -> Self:
        """No remembered example may teach a class that moves."""
        moved = cells.moved_labels(cells.packed_cells(self.counts, int(state.vocabulary.header["size"])), target)
        return self.without_former_start(state)._replace(counts=cells.new_cells(moved))

    def clear_column(self, state: AnyState, column: int) -> None:
        """Its untaught tags go to the classes that answer their labels today."""
        rows, examples = self.given.rows[: self.given.bounds[state.memory.header["slots"]]], state.memory.examples
        for records in (rows, examples[: state.memory.header["slots"]]):
            at = np.flatnonzero(records["column"] == column)
            records["column"][at] = (state.labels["meaning"] == records["label"][at, None]).argmax(axis=1)

    def reset(self, state: AnyState) -> None:
        state.labels["offsets"] = state.labels["curvatures"] = state.labels["description_offset"] = 0

    def columns_for(self, needed: int) -> int:
        return 2 * needed  # There may be thousands.

    def dormant_features(self, features: int) -> Flags:
        return np.asarray(resized(self.former.features["total"], features) > 0)

    def compacted(self, slots: Ints) -> Self:
        places, sizes = self._places(slots)
        return self._replace(given=_end_to_end(self.given.rows.take(places), sizes))

    def with_slots(self, used: int, slots: int) -> Self:
        return self._replace(given=self.given._replace(bounds=extended(self.given.bounds, slots + 1, used + 1)))

    def tags(self, state: AnyState, slots: Ints) -> Tags:
        places, sizes = self._places(slots)
        return Tags(self.given.rows, places, np.repeat(np.arange(len(slots)), sizes))

    def as_given(self, names: list[Label | None], owners: NDArray[np.integer[Any]], examples: int) -> list[Any]:
        bounds = pairwise(owners.searchsorted(np.arange(examples + 1)).tolist())
        return [[name for name in names[start:stop] if name is not None] for start, stop in bounds]

    def answerable(self, labels: Records) -> Flags:
        return np.ones(len(labels), np.bool_)

    def with_label_moved(self, state: AnyState, source: int, destination: int, target: Ints) -> AnyState:
        unteach(state.pinned, present_slots(state.memory))
        state = maintenance.compacted(maintenance.with_classes_moved(state, target))
        head, labels, slots = cast(TagHead, state.head), state.labels, present_slots(state.memory)
        rows, places, owners = head.tags(state, slots)
        tags, renamed = rows[places], np.where(np.arange(len(labels)) == source, destination, np.arange(len(labels)))
        labels["given"] -= np.bincount(tags["label"], minlength=len(labels))  # That leaves the evicted examples'.
        maintenance.move_totals(labels["given"], renamed)
        tags["label"], tags["column"] = renamed[tags["label"]], target[tags["column"]]
        tags, owners = _distinct(tags, owners)
        labels["given"] += np.bincount(tags["label"], minlength=len(labels))

        examples, sizes = state.memory.examples[: len(slots)], np.bincount(owners, minlength=len(slots))
        firsts, moved = tags[np.cumsum(sizes) - sizes], examples["label"] == source
        examples["label"][moved] = firsts["label"][moved]
        examples["column"] = np.where(moved & (examples["column"] != MISSING), firsts["column"], examples["column"])
        examples["queue"] = np.where(
            examples["queue"] < FIRST_LABEL, examples["queue"], FIRST_LABEL + examples["label"]
        )
        return maintenance.compacted(state._replace(head=head._replace(given=_end_to_end(tags, sizes))))

    def feasible(self, meaning: Ints, fits: Floats) -> Ints:
        """A label has one class: of those that would answer it, the one that fits it best."""
        fits[UNTAGGED], meaning[UNTAGGED] = np.inf, UNTAGGED
        order = np.argsort(-fits, kind="stable")
        best = order[np.unique(meaning[order], return_index=True)[1]]
        return np.where(np.isin(np.arange(len(meaning)), best), meaning, MISSING).astype(np.int32)

    def started_anew(self, state: AnyState, since: int) -> Self | None:
        """A new class's rates would be diluted by all the old texts. The sums of vectors cannot be set aside."""
        if state.space.dimensions:
            return None
        header, labels, examples = state.header, state.labels, in_use(state.memory)
        unteach(state.pinned, present_slots(state.memory))
        examples["column"][examples["position"] < since] = MISSING
        labels["former_taught"], labels["taught"], labels["count"] = labels["taught"], 0, 0
        header["former_since"], header["former_examples"] = header["since"], header["examples"]
        header["since"], header["examples"] = since, 0
        size = int(state.vocabulary.header["size"])
        return self._replace(
            counts=cells.new_cells(cells.blank_cells(size)), former=cells.packed_cells(self.counts, size)
        )

    def at_former_start(self, state: AnyState) -> Self:
        header, labels, examples = state.header, state.labels, in_use(state.memory)
        if header["since"] == header["former_since"]:
            return self
        unteach(state.pinned, slots := present_slots(state.memory))
        rows, places, owners = self.tags(state, slots)
        is_own = (rows["label"][places] == examples["label"][slots[owners]]) & (
            examples["position"][slots[owners]] >= header["former_since"]
        )
        examples["column"][slots[owners[is_own]]] = rows["column"][places[is_own]]
        labels["taught"], header["since"], header["examples"] = (
            labels["former_taught"],
            header["former_since"],
            header["former_examples"],
        )
        set_meaning(labels, labels["meaning"])
        former = cells.padded_cells(self.former, int(state.vocabulary.header["size"]))
        return self.without_former_start(state)._replace(counts=cells.new_cells(former))

    def without_former_start(self, state: AnyState) -> Self:
        state.labels["former_taught"], state.header["former_since"] = 0, state.header["since"]
        return self._replace(former=cells.blank_cells(0))

    def new_answers(self, rows: int, labels: int) -> TagAnswers:
        return answers.new_answers(rows, min(labels * rows, _SCORES_A_ROW * rows + _SPARE_SCORES) + 2 * labels)

    def answers(self, rows: int, labels: int, fill: Callable[[TagAnswers], object]) -> TagAnswers:
        fill(found := self.new_answers(rows, labels))
        if found.used[0] > len(found.scores):
            fill(found := answers.new_answers(rows, 2 * int(found.used[0])))
        return found

    def predictions(
        self, classes: Mapping[int, Label], answers: TagAnswers, rows: slice | None = None
    ) -> TagPredictions:
        answers.used[0], rows = 0, rows or slice(None)
        return TagPredictions(classes, answers.verdicts[rows], answers.rows[rows], answers.scores, answers.audits[rows])

    def pushes(
        self, state: AnyState, terms: Records, scored: Scored, has_vector: bool, columns: Sequence[int]
    ) -> list[tuple[int | None, Floats]]:
        return list(zip(columns, pushes_of(cast(TagState, state), terms, scored, has_vector, columns), strict=True))

    def doubts(self, comparisons: Records) -> Floats:
        """For a likely label that it lacks, for an unlikely one that it has, and most of all for both."""
        rival, own = comparisons["rival"], comparisons["own"]
        doubt = np.log((rival + 0.02) / (1.02 - rival)) - np.log(own + 0.002)
        return np.asarray(doubt - 2 * comparisons["hits"] / np.maximum(comparisons["true"], 1))

    def suggestions(self, comparisons: Records, answers: TagPredictions, names: Mapping[int, Label]) -> list[Any]:
        return list(zip(answers.labels, answers.confidences, strict=True))

    def _places(self, slots: Ints) -> tuple[NDArray[np.int64], Ints]:
        """Of the tags of some examples, and how many each has."""
        sizes = (self.given.bounds[slots + 1] - self.given.bounds[slots]).astype(np.int32)
        return spans(self.given.bounds[slots], sizes), sizes


def _end_to_end(tags: Records, sizes: NDArray[np.integer[Any]]) -> TagRows:
    return TagRows(tags, np.r_[0, np.cumsum(sizes, dtype=np.int64)])


def _distinct(tags: Records, owners: NDArray[np.integer[Any]]) -> tuple[Records, NDArray[np.integer[Any]]]:
    """Without the tags that have no label or repeat one. An example that is left with none is UNTAGGED."""
    is_bare = np.bincount(owners, tags["label"] != MISSING)[owners] == 0
    tags["label"][is_bare] = tags["column"][is_bare] = UNTAGGED
    kept = np.sort(np.unique((owners << 16) + tags["label"] + 1, return_index=True)[1])
    kept = kept[tags["label"][kept] != MISSING]
    return tags[kept], owners[kept]
