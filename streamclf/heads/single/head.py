"""The head for one label a text, as the engine sees it."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import LANES, MISSING, Flags, Floats, Ints, Record, Records, Singles, padded, require
from streamclf.core.confidence.scope import SCOPE
from streamclf.core.memory.eviction import FIRST_LABEL
from streamclf.core.memory.examples import in_use, present_slots
from streamclf.core.memory.inverted_index import nearest_texts
from streamclf.core.scorers import counts, vectors
from streamclf.core.scorers.stacker import NO_FLOOR, new_score_table, stacker_fields
from streamclf.engine import maintenance
from streamclf.engine.checks import HUGE, all_within, ensure, within
from streamclf.engine.head import AnyState, Arrays, Head, Scored, Tags
from streamclf.engine.labels import answerable
from streamclf.engine.loops.updates import forget
from streamclf.engine.state import SPANS
from streamclf.heads.single import answers, hints, scoring, shares, teaching
from streamclf.heads.single.answers import Answers
from streamclf.heads.single.explanation import pushes_of, scorers_pushes
from streamclf.heads.single.predictions import LabelPredictions
from streamclf.heads.single.scorers import BLEND
from streamclf.heads.single.state import BOTH, TEXT_ONLY, VECTOR_ONLY, SingleParts, SingleState, Tables
from streamclf.results import Label

_WIDTH = max(len(BLEND.floors), vectors.ROWS)
_VOTING_WEIGHTS, _VOTING_FLOORS = (0.3, 4.0, 1.0), (NO_FLOOR, 0.0, 0.0)


class SingleHead(SingleParts, Head):
    HEADER_FIELDS = []  # noqa: RUF012
    LABEL_FIELDS = BLEND.fields
    SUMS = tuple(field[0] for field in BLEND.fields)
    # `mass` is the sum of a class's counts. `census` explains the others.
    DERIVED_LABEL_FIELDS = [("mass", "i8"), ("handicap", "f8"), ("prior_count", "f8")]  # noqa: RUF012
    RECENT = 2000
    ROWS_A_FEATURE = 2
    NONE_COLUMN = MISSING
    LEARNS_UNLABELLED = True
    NEIGHBOURS_WEIGHTS = VECTOR_ONLY, [vectors.VOTE, vectors.NEAREST, vectors.STEPS]

    examples = staticmethod(teaching.examples)
    tag_count = staticmethod(teaching.tag_count)
    tag = staticmethod(teaching.tag)
    write_tags = staticmethod(teaching.write_tags)
    file = staticmethod(teaching.file)
    score = staticmethod(scoring.score)
    lift = staticmethod(shares.lift)
    compare = staticmethod(answers.compare)
    has_room_to_answer = staticmethod(answers.has_room_to_answer)
    answer = staticmethod(answers.answer)
    keep_score = staticmethod(teaching.keep_score)
    fit_shares = staticmethod(shares.fit_shares)
    is_redundant = staticmethod(teaching.is_redundant)
    has_room_to_teach = staticmethod(teaching.has_room_to_teach)
    plan_step = staticmethod(teaching.plan_step)
    teach = staticmethod(teaching.teach)

    @classmethod
    def blank(cls, rules: Record) -> Arrays:
        return {
            "labels": np.zeros(0, [("meaning", "<i4")]),
            "stackers": _first_stackers(rules),
            "sizes": np.zeros(0, "<u2"),
            "cells": np.zeros(0, counts.CELL),
            "scope": np.zeros(1, SCOPE),
        }

    @classmethod
    def check(cls, arrays: Arrays) -> None:
        labels, sizes, cells, scope = len(arrays["labels"]), arrays["sizes"], arrays["cells"], arrays["scope"]
        ensure(len(sizes) == len(arrays["keys"]) and sizes.sum() == len(cells), "features and cells disagree")
        ensure(within(cells["label"], 0, labels), "a cell has no label")
        ensure(within(cells["count"], 0, HUGE) and np.isfinite(cells["weight"]).all(), "a bad count")
        ensure(within(sizes, 0, labels + 1), "a feature has too many cells")
        ensure(len(scope) == 1 and all_within(scope, SCOPE.names, -1e30, 1e30), "a bad header")
        for field, total in ("label", "given"), ("teaches", "taught"):
            remembered = np.bincount(arrays["examples"][field] + 1, minlength=labels + 1)[1:]
            ensure((remembered <= arrays["labels"][total]).all(), "bad label counts")

    @classmethod
    def unpack(cls, arrays: Arrays, labels: Records, rules: Record) -> Self:
        unpacked = counts.new_counts(arrays["sizes"], arrays["cells"], labels)
        return cls(unpacked, arrays["scope"][0], _new_tables(len(labels), rules))

    def pack(self, features: int, slots: Ints) -> Arrays:
        sizes, cells = counts.packed_cells(self.counts, self.counts.features[:features])
        return {"sizes": sizes, "cells": cells, "scope": np.array([self.scope])}

    def require_kernels(self, rules: Record, *, has_vectors: bool) -> None:
        if rules["textbook"]:
            require(scoring.score_as_textbook)
        if not rules["bayes"]:
            require(nearest_texts, scoring.score_by_neighbours)
        if has_vectors:
            require(scoring.score_vector)
        if rules["described"]:
            require(hints.add_descriptions, hints.favour_newcomers)
        if rules["regresses"]:
            require(hints.add_regression)

    def with_scratch(self, labels: int, rules: Record) -> Self:
        return self._replace(tables=_new_tables(labels, rules))

    def columns_for(self, needed: int) -> int:
        return padded(needed + needed // 16)  # Growing is slow, and so is each spare column.

    def with_room(self, state: AnyState, features: int, rows: int) -> Self:
        return self._replace(counts=counts.reserve(self.counts, int(state.vocabulary.header["size"]), features, rows))

    def with_features(self, keep: Flags, labels: Records) -> Self:
        return self._replace(counts=counts.retained(self.counts, keep, labels))

    def with_classes_moved(self, state: AnyState, target: Ints) -> Self:
        examples, size = in_use(state.memory), int(state.vocabulary.header["size"])
        for field in ("column", "teaches"):
            examples[field] = np.append(target, MISSING)[examples[field]]
        for field in self.SUMS:
            maintenance.move_totals(state.labels[field], target)
        return self._replace(counts=counts.with_labels_moved(self.counts, size, target, state.labels))

    def clear_column(self, state: AnyState, column: int) -> None:
        tiles, examples = self.counts.tiles[: self.counts.header["end"]], in_use(state.memory)
        tiles["weights"][tiles["group"] == column // LANES, column % LANES] = 0
        examples["column"][examples["column"] == column] = MISSING

    def reset(self, state: AnyState) -> None:
        for field in SCOPE.names or ():
            self.scope[field] = 0

    def score_vectors(self, state: AnyState, vectors: Singles) -> Floats:
        probabilities = np.zeros((len(vectors), len(state.labels)))
        scoring.score_vectors(cast(SingleState, state.pinned), vectors, probabilities)
        return probabilities

    def tags(self, state: AnyState, slots: Ints) -> Tags:
        return Tags(state.memory.examples, slots, np.arange(len(slots)))

    def as_given(self, names: list[Label | None], owners: NDArray[np.integer[Any]], examples: int) -> list[Any]:
        return names

    def answerable(self, labels: Records) -> Flags:
        return answerable(labels)

    def with_label_moved(self, state: AnyState, source: int, destination: int, target: Ints) -> AnyState:
        given, examples = state.labels["given"], in_use(state.memory)
        if destination == MISSING:
            forget(state.pinned, present_slots(state.memory, examples["label"] == source))
        else:
            given[destination] += given[source]
            examples["queue"][examples["queue"] == FIRST_LABEL + source] = FIRST_LABEL + destination
            examples["label"][examples["label"] == source] = destination
        given[source] = 0
        return maintenance.compacted(maintenance.with_classes_moved(state, target))

    def new_answers(self, rows: int, labels: int) -> Answers:
        return answers.new_answers(rows, labels)

    def predictions(
        self, classes: Mapping[int, Label], answers: Answers, rows: slice | None = None
    ) -> LabelPredictions:
        return LabelPredictions.of(classes, Answers._make(part[rows].copy() for part in answers) if rows else answers)

    def pushes(
        self, state: AnyState, terms: Records, scored: Scored, has_vector: bool, columns: Sequence[int]
    ) -> list[tuple[int | None, Floats]]:
        return [(None, pushes_of(cast(SingleState, state), terms, scored, has_vector, columns))]

    def scorers_pushes(
        self, state: AnyState, scored: Scored, has_vector: bool, columns: Sequence[int]
    ) -> dict[str, float]:
        return scorers_pushes(cast(SingleState, state), scored, has_vector, columns)

    def doubts(self, comparisons: Records) -> Floats:
        return np.asarray(np.log(comparisons["rival"] + 1e-300) - np.log(comparisons["own"] + 1e-300))

    def suggestions(self, comparisons: Records, answers: LabelPredictions, names: Mapping[int, Label]) -> list[Any]:
        return [(names[label], chance) for label, chance in comparisons[["suggested", "rival"]].tolist()]


def _new_tables(labels: int, rules: Record) -> Tables:
    return Tables(
        words=new_score_table(BLEND.floors if rules["bayes"] else _VOTING_FLOORS, _WIDTH, labels),
        vectors=new_score_table(vectors.FLOORS, _WIDTH, labels),
        probabilities=np.zeros(labels),
        doubted=np.zeros(labels),
        lifts=np.ones(padded(labels), np.float32),  # Ones, because kernels divide by its padding too.
        shares=np.zeros((SPANS, labels), np.float32),
        factors=np.ones(labels),
    )


def _first_stackers(rules: Record) -> Records:
    stackers = np.zeros(3, stacker_fields(_WIDTH))
    first = {
        TEXT_ONLY: BLEND.first_weights if rules["bayes"] else _VOTING_WEIGHTS,
        VECTOR_ONLY: vectors.FIRST_WEIGHTS,
        BOTH: vectors.FIRST_WEIGHTS_BESIDE_WORDS if rules["bayes"] else vectors.FIRST_VOTING_WEIGHTS_BESIDE_WORDS,
    }
    for stacker, weights in first.items():
        stackers["weights"][stacker, : len(weights)] = weights
    if rules["bayes"]:
        stackers["curvature"][BOTH, : vectors.ROWS, : vectors.ROWS] = np.diag(vectors.FIRST_CURVATURE)
    return stackers
