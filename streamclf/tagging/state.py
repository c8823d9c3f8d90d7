"""Everything that a tagger's kernels read and change, and the packed form that gets saved."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import (
    Bytes,
    Floats,
    Ints,
    Record,
    Records,
    Singles,
    extended,
    macro,
    pin,
    recast,
    record,
    spans,
)
from streamclf.confidence.familiarity import FAMILIARITY
from streamclf.confidence.routing import ROUTING
from streamclf.memory.compaction import with_spare_room
from streamclf.memory.examples import POSTING, STORED_EXAMPLE, Memory, link_all, new_memory, packed, present_slots
from streamclf.memory.inverted_index import Index, new_index
from streamclf.scorers.stacker import NO_FLOOR, STACKER, WIDTH
from streamclf.tagging.cells import CELL, STORED_FEATURE, Cells, PackedCells, new_cells, packed_cells
from streamclf.tagging.monitor import TAG_TRIAL
from streamclf.text import trust
from streamclf.text.terms import TERM
from streamclf.text.vocabulary import Vocabulary, new_vocabulary, packed_vocabulary

UNTAGGED = 0  # The column that stands for "no label".
SCREEN, PLAUSIBLE = range(2)  # The stackers.

# A stacker's inputs for one label, which `scoring` explains, each with its first weight and its floor.
BIAS, PRIOR, EXPECTED, RIVAL, LINEAR, SURPLUS, MEAN, SHARE, STRONGEST, AGREEMENT = range(10)
_UNUSED = [0.0] * (WIDTH - AGREEMENT - 1)  # A stacker may have room for more.
_FIRST_WEIGHTS = (-3.5, 0.0, -1.5, -1.0, 6.0, 3.0, 0.0, 2.0, 1.5, 1.5, *_UNUSED)
_FLOORS = (NO_FLOOR, NO_FLOOR, NO_FLOOR, NO_FLOOR, 0.5, 0.5, NO_FLOOR, 0.0, 0.0, 0.0, *_UNUSED)

_HEAD = np.dtype(
    [
        ("serial", "<i8"),  # Of the next example.
        ("evicted", "<i8"),  # Every example from this serial on is still remembered, or was forgotten on request.
        ("evictions", "<i8"),
        ("examples", "<i8"),  # That are taught, evicted ones included.
        ("most_tags", "<i8"),  # Of any example.
        ("pruned_size", "<i8"),  # Of the vocabulary, after the last pruning.
        ("unlearned", "<i8"),  # Examples that were taken out since the last replay.
        ("turn", "<i8"),  # Counts the examples that were looked at for runs.
        ("disputes", "<i8"),  # How often an item's last labels and the scorers disagreed on a repeat of it,
        ("upheld", "<i8"),  # and how often the last labels were right.
        ("since", "<i8"),  # Examples before this position are outdated: the labels have changed meaning.
        ("former_since", "<i8"),  # `since` and
        ("former_examples", "<i8"),  # `examples` without the remembered ones, before that change.
    ]
)
CALIBRATION = np.dtype([("hits", "<f8"), ("labels", "<f8")])  # Fading sums, which give the recent F1.
STORED_TAG_LABEL = np.dtype(
    [
        ("given", "<i8"),  # Examples that were given it.
        ("count", "<i8"),  # Examples that teach it.
        ("former", "<i8"),  # Evicted examples that taught it, before the labels changed meaning.
        ("offset", "<f8"),  # Its own part of the log-odds,
        ("curvature", "<f8"),  # and the evidence that this rests on.
        ("run", "<i8"),  # How many examples in a row had it,
        ("run_end", "<i8"),  # up to this turn.
    ]
)
TAG_LABEL = np.dtype([*STORED_TAG_LABEL.descr, ("threshold", "f8")])  # The user's own, or else negative.
TAG = np.dtype([("label", "<i4"), ("pull", "<f4")])  # One label of an example, and the linear step towards it.
TAG_RULES = np.dtype(
    [(name, "i8") for name in ("capacity", "memory_bytes", "max_features")]
    + [(name, "f8") for name in ("min_confidence", "precision")]
)
EVIDENCE = np.dtype([(name, "f4") for name in ("linear", "mean", "strongest", "squares", "screened", "probability")])
_SCRATCH_HEAD = np.dtype([(name, "i8") for name in ("touched", "terms", "rows", "bytes", "tags")])


class PackedTagState(NamedTuple):
    """Flat arrays. The first three have one row."""

    head: Records
    routing: Records
    familiarity: Records
    trials: Records
    stackers: Records
    checkpoint: Records
    calibrations: Records
    labels: Records
    keys: NDArray[np.uint64]
    spellings: NDArray[np.uint64]
    fields: Records
    features: Records
    cells: Records
    examples: Records
    postings: Records
    data: Bytes
    tags: Records
    tag_counts: Ints
    former_features: Records
    former_cells: Records


class Tags(NamedTuple):
    """The labels of the remembered examples. Those of a slot lie from its bound to the next."""

    rows: Records  # TAG
    bounds: NDArray[np.int64]


class TagScratch(NamedTuple):
    """Room to score one item. The rest of `head` is the room that the row being learnt may take."""

    head: Record
    touched: Ints  # The first `head.touched` are the labels that the item's features came with.
    evidence: Records  # EVIDENCE, by column. It is zero for the other labels.
    inputs: Singles  # Of the stacker, for each touched label.
    recalled: Records  # TERM: those of a remembered example.
    floors: Floats
    factor: Floats
    step: Floats


class TagStateParts(NamedTuple):
    rules: Record
    head: Record
    routing: Record
    familiarity: Record
    trials: Records  # TAG_TRIAL: one for the samples and one for the chosen labels.
    stackers: Records  # STACKER
    checkpoint: Records  # The stackers as they were before the samples last began to look unusual.
    calibrations: Records  # CALIBRATION: the one in use, then its checkpoint.
    labels: Records  # TAG_LABEL. There are columns to spare.
    vocabulary: Vocabulary
    cells: Cells
    memory: Memory
    tags: Tags
    inverted: Index
    scratch: TagScratch


class TagState(TagStateParts):
    @cached_property
    def pinned(self) -> Self:
        """What kernels are given."""
        return pin(self)


@macro
def tags_of(tags: Tags, slot: int) -> Records:
    return tags.rows[tags.bounds[slot] : tags.bounds[slot + 1]]


def packed_tags(tags: Tags, slots: Ints) -> tuple[Records, Ints]:
    """The tags of some examples end to end, and how many each has."""
    counts = (tags.bounds[slots + 1] - tags.bounds[slots]).astype(np.int32)
    return tags.rows.take(spans(tags.bounds[slots], counts)), counts


def new_scratch(labels: int, terms: int) -> TagScratch:
    scoring = np.zeros(labels + 1, np.int32), np.zeros(labels, EVIDENCE), np.zeros((labels, WIDTH), np.float32)
    fitting = np.array(_FLOORS), np.zeros((WIDTH, WIDTH)), np.zeros(WIDTH)
    return TagScratch(record(_SCRATCH_HEAD), *scoring, np.zeros(terms, TERM), *fitting)


def blank() -> PackedTagState:
    """A tagger that has learnt nothing. The types of its arrays are those of every packed state."""

    def empty(kind: Any) -> Any:
        return np.zeros(0, kind)

    stackers = np.zeros(2, STACKER)
    stackers["weights"] = _FIRST_WEIGHTS
    return PackedTagState(
        head=np.zeros(1, _HEAD),
        routing=np.zeros(1, ROUTING),
        familiarity=np.zeros(1, FAMILIARITY),
        trials=np.zeros(2, TAG_TRIAL),
        stackers=stackers,
        checkpoint=stackers.copy(),
        calibrations=np.array([(20.0, 50.0)] * 2, CALIBRATION),
        labels=np.zeros(1, STORED_TAG_LABEL),
        keys=empty("<u8"),
        spellings=empty("<u8"),
        fields=trust.new_table(),
        features=empty(STORED_FEATURE),
        cells=empty(CELL),
        examples=empty(STORED_EXAMPLE),
        postings=empty(POSTING),
        data=empty("u1"),
        tags=empty(TAG),
        tag_counts=empty("<i4"),
        former_features=empty(STORED_FEATURE),
        former_cells=empty(CELL),
    )


def pack(state: TagState, former: PackedCells) -> PackedTagState:
    """Runs no kernel, so it is safe in a forked child."""
    slots = present_slots(state.memory)
    return PackedTagState(
        np.array([state.head]),
        np.array([state.routing]),
        np.array([state.familiarity]),
        state.trials.copy(),
        state.stackers.copy(),
        state.checkpoint.copy(),
        state.calibrations.copy(),
        recast(state.labels, STORED_TAG_LABEL),
        *packed_vocabulary(state.vocabulary),
        *packed_cells(state.cells, state.vocabulary.head["size"]),
        *packed(state.memory, slots),
        *packed_tags(state.tags, slots),
        *former,
    )


def unpack(source: PackedTagState) -> TagState:
    """The state takes over the arrays of `source`. Its rules and the labels' thresholds are still to be set."""
    state = TagState(
        record(TAG_RULES),
        source.head[0],
        source.routing[0],
        source.familiarity[0],
        source.trials,
        source.stackers,
        source.checkpoint,
        source.calibrations,
        recast(source.labels, TAG_LABEL),
        new_vocabulary(source.keys, source.spellings, source.fields),
        new_cells(PackedCells(source.features, source.cells)),
        memory := new_memory(source.examples, source.postings, source.data),
        Tags(source.tags, np.zeros(0, np.int64)),
        new_index(0, 0, memory),
        new_scratch(len(source.labels), int(source.examples["postings"].max(initial=0))),
    )
    return with_memory(state, memory, source.tags, source.tag_counts, (0, 0, 0))


def with_memory(
    state: TagState, memory: Memory, tags: Records, tag_counts: Ints, needed: tuple[int, int, int]
) -> TagState:
    """The state with a memory that has no gaps, and room for more than `needed` postings, bytes and tags."""
    memory = with_spare_room(state, memory, needed[:2])
    slots = len(memory.examples)
    link_all(pin(memory), np.zeros((slots, 0), np.float32), False)
    rows = extended(tags, 2 * slots * (len(tags) // max(len(tag_counts), 1) + 1) + needed[2])
    bounds = extended(np.r_[0, np.cumsum(tag_counts, dtype=np.int64)], slots + 1)
    index = new_index(state.vocabulary.head["size"], len(state.cells.features), memory)
    return state._replace(memory=memory, tags=Tags(rows, bounds), inverted=index)
