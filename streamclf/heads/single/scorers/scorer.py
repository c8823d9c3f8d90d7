"""What a scorer of texts is, and how several become one."""

from collections.abc import Callable
from typing import NamedTuple

from streamclf.core.compiled import Record, Records, Singles, inlined
from streamclf.engine.head import Fields
from streamclf.heads.single.state import SingleState


@inlined
def _learn_nothing(state: SingleState, example: Record, sign: int, first_time: bool) -> None:
    pass


class Scorer(NamedTuple):
    """It fills some rows of the table with a score for each class. The stacker learns how far to trust each row."""

    score: Callable[[SingleState, Records, float, Singles], None]  # From the known terms and their norm. Rows are zero.
    first_weights: tuple[float, ...]  # One for each row.
    floors: tuple[float, ...]  # The least weight of each row.
    # Adds an example to its class, `example.column`, or takes it out if the sign is -1.
    teach: Callable[[SingleState, Record, int, bool], None] = _learn_nothing
    # Sums that it keeps in each class's record. They are saved, merged and cleared with the class.
    fields: Fields = []  # noqa: RUF012


def joined(early: Scorer, late: Scorer) -> Scorer:
    score_early, score_late, rows = early.score, late.score, len(early.floors)
    teach_early, teach_late = early.teach, late.teach

    @inlined
    def score(state: SingleState, terms: Records, norm: float, scores: Singles) -> None:
        score_early(state, terms, norm, scores[:rows])
        score_late(state, terms, norm, scores[rows:])

    @inlined
    def teach(state: SingleState, example: Record, sign: int, first_time: bool) -> None:
        teach_early(state, example, sign, first_time)
        teach_late(state, example, sign, first_time)

    weights, floors = early.first_weights + late.first_weights, early.floors + late.floors
    return Scorer(score, weights, floors, teach, early.fields + late.fields)
