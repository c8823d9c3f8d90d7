"""How far each term moved the log-odds of each label."""

from collections.abc import Sequence

import numpy as np

from streamclf.core.compiled import Floats, Ints, Records, Singles, entry
from streamclf.engine.head import Scored
from streamclf.heads.tags import state as inputs
from streamclf.heads.tags.scoring import KNEE, gather
from streamclf.heads.tags.state import TagState
from streamclf.heads.tags.vector_scoring import WORDS_SCALE


@entry
def _split_evidence(state: TagState, terms: Records, norm: float, columns: Ints, parts: Singles) -> None:
    """For each class and each term alone: its linear score, its mean, its expected mean and its rate."""
    for at in range(len(terms)):
        reach = gather(state.head.counts, state.head.room, terms[at : at + 1], norm)
        for place, column in enumerate(columns):
            sums, prior = state.head.room.evidence[column], state.labels[column].count / (state.header.examples + 1)
            parts[place, 0, at], parts[place, 1, at] = sums.linear, sums.mean
            parts[place, 2, at], parts[place, 3, at] = prior * reach, sums.strongest


def pushes_of(state: TagState, terms: Records, scored: Scored, has_vector: bool, labels: Sequence[int]) -> list[Floats]:
    all_means, weights = float(state.head.room.evidence["mean"].sum()) + 0.01, state.stackers["weights"]
    columns = np.array([(state.labels["meaning"] == label).argmax() for label in labels], np.int32)
    parts = np.zeros((len(columns), 4, len(terms)), np.float32)
    _split_evidence(state.pinned, terms, scored.norm, columns, parts)
    scale = WORDS_SCALE * weights[inputs.VECTOR_PLAUSIBLE, inputs.WORDS] if has_vector else 1.0
    return [scale * _shared_out(weights[inputs.WORDS_PLAUSIBLE], part, all_means) for part in parts]


def _shared_out(weights: Floats, part: Singles, all_means: float) -> Floats:
    """Shares out among the terms what they add to the log-odds. Inputs that are no sums go by the squared rates."""
    linear, mean, expected, rate = part.astype(np.float64)
    total, squares = linear.sum(), rate**2
    surplus = max(total - KNEE, 0.0) / max(total, KNEE)
    pushes = ((1 - surplus) * weights[inputs.LINEAR] + surplus * weights[inputs.SURPLUS]) * linear
    pushes += (weights[inputs.MEAN] + weights[inputs.SHARE] / all_means) * mean + weights[inputs.EXPECTED] * expected
    rest = weights[inputs.STRONGEST] * rate.max(initial=0) + weights[inputs.AGREEMENT] * np.sqrt(squares.sum())
    return np.asarray(pushes + rest * squares / max(squares.sum(), 1e-12))
