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

    place: int  # Among the scorers, from 0. It never changes, since saved stackers hold a weight for each row.
    score: Callable[[SingleState, Records, float, Singles], None]  # From the known terms and their norm. Rows are zero.
    first_weights: tuple[float, ...]  # One for each row.
    floors: tuple[float, ...]  # The least weight of each row.
    # Adds an example to its class, `example.column`, or takes it out if the sign is -1.
    teach: Callable[[SingleState, Record, int, bool], None] = _learn_nothing
    # Sums that it keeps in each class's record. They are saved, merged and cleared with the class.
    fields: Fields = []  # noqa: RUF012
    is_sum_over_terms: bool = False  # If so, an explanation also shares its score out among the words.


def in_order(scorers: dict[str, Scorer]) -> dict[str, Scorer]:
    places = {name: scorer.place for name, scorer in scorers.items()}
    if sorted(places.values()) != list(range(len(places))):
        raise ValueError(f"Give a new scorer the next place, {len(places) - 1}. The places are {places}.")
    return {name: scorers[name] for name in sorted(places, key=places.__getitem__)}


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
    return Scorer(early.place, score, weights, floors, teach, early.fields + late.fields)
