"""The logarithm of each class's size."""

from streamclf.core.compiled import Records, Singles, kernel, rough_log
from streamclf.core.scorers.stacker import NO_FLOOR
from streamclf.heads.single.scorers.scorer import Scorer
from streamclf.heads.single.state import SingleState


@kernel
def score(state: SingleState, terms: Records, norm: float, scores: Singles) -> None:
    for column in range(len(state.labels)):
        scores[0, column] = rough_log(state.labels[column].prior_count + 1.0)


SCORER = Scorer(0, score, first_weights=(0.5,), floors=(NO_FLOOR,))
