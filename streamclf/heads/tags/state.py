"""The arrays of the head for several labels a text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import Floats, Ints, Record, Records, Singles, macro, padded, record
from streamclf.core.scorers import vectors
from streamclf.core.scorers.stacker import NO_FLOOR, stacker_fields
from streamclf.engine.state import State
from streamclf.heads.tags.cells import Cells, PackedCells

UNTAGGED = 0  # The column that stands for "no label".
WIDTH = 10  # Inputs of a stacker.

# The inputs for one label from the words, which `scoring` explains, and from a vector, which `vector_scoring` does.
BIAS, PRIOR, EXPECTED, RIVAL, LINEAR, SURPLUS, MEAN, SHARE, STRONGEST, AGREEMENT = range(WIDTH)
WORDS, DISCRIMINANT, ALIGNMENT, INNER_ALIGNMENT, LAG, VOTE, NEAREST, NAME = range(2, WIDTH)
_WORDS_WEIGHTS = (-3.5, 0.0, -1.5, -1.0, 6.0, 3.0, 0.0, 2.0, 1.5, 1.5)
_WORDS_FLOORS = (NO_FLOOR, NO_FLOOR, NO_FLOOR, NO_FLOOR, 0.5, 0.5, NO_FLOOR, 0.0, 0.0, 0.0)
_VECTOR_WEIGHTS = (-1.5, 0.0, 2.0, 0.0, 1.0, 0.3, -0.5, 1.5, 0.5, 0.5)
_VECTOR_FLOORS = (NO_FLOOR, NO_FLOOR, 0.0, 0.0, 0.0, 0.0, NO_FLOOR, 0.0, 0.0, 0.0)

# Words and vectors have two stackers each. The first of all also keeps the fading sums that give the recent F1.
WORDS_SCREEN, WORDS_PLAUSIBLE, VECTOR_SCREEN, VECTOR_PLAUSIBLE = range(4)
STACKER = np.dtype([*stacker_fields(WIDTH), ("hits", "<f8"), ("labels", "<f8")])

TAG = np.dtype([("label", "<i2"), ("column", "<i2"), ("pull", "<f4"), ("own", "<f4")])  # As in an example.
_EVIDENCE = np.dtype(
    [(name, "f4") for name in ("linear", "mean", "strongest", "squares", "by_words", "by_text", "probability")]
)
_STAGE = np.dtype([("size", "i8"), ("screen", "i8")])
_ROOM = np.dtype([("has_vector", "i8")])


class TagRows(NamedTuple):
    """The tags of the remembered examples. Those of a slot lie from its bound to the next."""

    rows: Records  # TAG
    bounds: NDArray[np.int64]


class Stage(NamedTuple):
    """The first `header.size` candidates for an item, and what the stackers from `header.screen` on made of them."""

    header: Record
    columns: Ints
    inputs: Singles
    screened: Singles
    probabilities: Singles
    floors: Floats


class Room(NamedTuple):
    """To score one item."""

    header: Record
    evidence: Records  # By column. It is zero for a class that is no candidate.
    words: Stage
    vectors: Stage  # It has the last word if `header.has_vector`.
    table: Singles  # The vector's scores, as `scorers.vectors` lays them out.
    cued: Floats  # By label: the evidence of its description's words.
    by_description: Floats  # By column: the probability from that, or from its vector.
    factor: Floats
    step: Floats


class TagParts(NamedTuple):
    counts: Cells
    given: TagRows
    former: PackedCells  # What the evicted examples had taught when the model last started anew.
    room: Room


TagState = State[TagParts]


@macro
def tags_of(state: TagState, slot: int) -> Records:
    return state.head.given.rows[state.head.given.bounds[slot] : state.head.given.bounds[slot + 1]]


def new_room(labels: int, *, has_vectors: bool) -> Room:
    def stage(size: int, screen: int, floors: tuple[float, ...]) -> Stage:
        header, (screened, probabilities) = record(_STAGE), np.zeros((2, size), np.float32)
        header["screen"], inputs = screen, np.zeros((size, WIDTH), np.float32)
        return Stage(header, np.zeros(size + 1, np.int32), inputs, screened, probabilities, np.array(floors))

    return Room(
        header=record(_ROOM),
        evidence=np.zeros(labels, _EVIDENCE),
        words=stage(labels, WORDS_SCREEN, _WORDS_FLOORS),
        vectors=stage(labels * has_vectors, VECTOR_SCREEN, _VECTOR_FLOORS),
        table=np.zeros((vectors.ROWS, padded(labels * has_vectors)), np.float32),
        cued=np.zeros(labels),
        by_description=np.zeros(labels),
        factor=np.zeros((WIDTH, WIDTH)),
        step=np.zeros(WIDTH),
    )


def first_stackers() -> Records:
    stackers = np.zeros(4, STACKER)
    stackers["weights"] = [_WORDS_WEIGHTS] * 2 + [_VECTOR_WEIGHTS] * 2
    stackers["hits"], stackers["labels"] = 20.0, 50.0
    return stackers
