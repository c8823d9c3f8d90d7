"""What an item's vector adds to its words. Every class is then a candidate, with these inputs:

WORDS                  the log-odds that the words gave it or, if none is known, those of its frequency
DISCRIMINANT           the linear discriminant of its examples against all
ALIGNMENT, LAG         how far the vector lies towards its examples, and how much less than towards the leader's
INNER_ALIGNMENT        the same for the encoder's further views
VOTE, NEAREST          the share of the nearest examples that have it, and the weight of the nearest that has
NAME                   how much the vector is like that of the label's name
"""

import numpy as np

from streamclf.core.compiled import Records, Singles, inlined, optional, rough_log
from streamclf.core.scorers import vectors
from streamclf.heads.tags import state as inputs
from streamclf.heads.tags.stacking import stack
from streamclf.heads.tags.state import TagState, tags_of

WORDS_SCALE = 1 / 3  # Of log-odds, so that all inputs are of about one size.
_FAINT = 0.001  # A probability.


@inlined
def _vote(state: TagState, nearest: Records, votes: Singles, best: Singles) -> None:
    """Distances have no natural unit, so each neighbour is weighed against the nearest and the farthest."""
    total = 0.0
    for neighbour in nearest:
        top, last = nearest[0].closeness, nearest[len(nearest) - 1].closeness
        weight = np.exp(2 * (neighbour.closeness - top) / (top - last + 1e-30))
        total += weight
        for tag in tags_of(state, neighbour.slot):
            votes[tag.column] += weight
            best[tag.column] = max(best[tag.column], weight)
    for column in range(len(votes) if total else 0):
        votes[column] /= total


@optional
def score_vector(state: TagState, vector: Singles, knows_words: bool, with_shares: bool) -> float:
    """Returns how close the nearest example is."""
    rules, labels, room, found = state.rules, state.labels, state.head.room, 0
    stage, table, nearest, unit = room.vectors, room.table, state.scratch.nearest, 1 / (state.header.examples + 1)
    for at in range(table.size):
        table.flat[at] = 0.0
    if rules.knn:
        found = vectors.nearest_points(state.space, state.memory, vector, rules.metric, rules.coordinates, nearest)
    _vote(state, nearest[:found], table[vectors.VOTE], table[vectors.NEAREST])
    vectors.discriminate(state.space, vector, labels, table)
    if rules.encoded:
        vectors.match_names(state.space, vector, labels, table[vectors.NAME])
    leader, size = 0.0, 0
    for column in range(len(labels)):
        leader = max(leader, table[vectors.ALIGNMENT, column])
    for column in range(len(labels)):
        if labels[column].count > 0:
            row, prior, inner = stage.inputs[size], labels[column].count * unit, 0.0
            chance = min(max(room.evidence[column].by_words if knows_words else prior, _FAINT), 1 - _FAINT)
            for view in range(vectors.INNER_ALIGNMENT, vectors.ROWS):
                inner += table[view, column]
            row[inputs.BIAS], row[inputs.PRIOR] = 1.0, rough_log(prior) * WORDS_SCALE
            row[inputs.WORDS] = np.log(chance / (1 - chance)) * WORDS_SCALE
            row[inputs.DISCRIMINANT], row[inputs.NAME] = (
                table[vectors.DISCRIMINANT, column],
                table[vectors.NAME, column],
            )
            row[inputs.ALIGNMENT], row[inputs.INNER_ALIGNMENT] = table[vectors.ALIGNMENT, column] / 2, inner / 4
            row[inputs.LAG] = (leader - table[vectors.ALIGNMENT, column]) / 4
            row[inputs.VOTE], row[inputs.NEAREST] = table[vectors.VOTE, column], table[vectors.NEAREST, column]
            stage.columns[size] = column
            size += 1
    stage.header.size, room.header.has_vector = size, True
    stack(state, stage, with_shares)
    return float(nearest[0].closeness) if found else np.nan
