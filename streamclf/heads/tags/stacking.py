"""From a candidate's inputs to its probability, by logistic regressions whose weights all labels share.

A stage has two. The first scores every candidate. The second scores again those that the first finds plausible, and
adds an offset for each: one alone would bend to the many hopeless labels. Both are fitted to predictions made before
learning, which calibrates them.
"""

import numpy as np

from streamclf.core.compiled import Record, Records, Singles, entry, inlined, kernel, signed, unsigned
from streamclf.core.scorers.stacker import ROWS_A_STEP, newton_step
from streamclf.engine.head import Scored
from streamclf.engine.shares import are_paying, share_score, shift_of
from streamclf.engine.state import SPANS
from streamclf.heads.tags.state import UNTAGGED, WIDTH, WORDS_SCREEN, Stage, TagState, tags_of

_NEGLIGIBLE = 0.002  # A probability.
_LEAST_PLAUSIBLE = 0.06
_SETTLED, _SCREEN_STRIDE = 1000, 4  # Samples. After so many, the first stacker is fitted to one in so many.
_OFFSET_STIFFNESS, _OFFSET_FADE = 10.0, 0.01
_LOWEST_THRESHOLD = 0.15


@inlined
def has_class(tags: Records, column: int) -> bool:
    found = False
    for at in range(len(tags)):
        found |= tags[at].column == column
    return found


@inlined
def last_stage(state: TagState) -> Stage:
    return state.head.room.vectors if state.head.room.header.has_vector else state.head.room.words


@inlined
def learnt_threshold(state: TagState) -> float:
    """For calibrated probabilities, the threshold that gives the best F1 is half of that F1."""
    return float(max(state.stackers[0].hits / state.stackers[0].labels, _LOWEST_THRESHOLD))


@inlined
def _probability(stacker: Record, row: Singles, odds: float) -> np.float32:
    for kind in range(WIDTH):
        odds += stacker.weights[kind] * row[kind]
    return np.float32(np.float32(1) / (np.float32(1) + np.exp(np.float32(-max(odds, -30.0)))))


@inlined
def _with_shares(state: TagState, column: int) -> float:
    by_text = float(state.head.room.evidence[column].by_text)
    odds = by_text * np.exp(shift_of(state.shares[0], state.labels[column], state.header.examples))
    return float(odds / (odds + 1 - by_text))


@entry
def stack(state: TagState, stage: Stage, with_shares: bool) -> None:
    """Gives each candidate its probability. A class that answers no label has none."""
    screen, plausible = state.stackers[stage.header.screen], state.stackers[stage.header.screen + 1]
    for at in range(stage.header.size):
        column = unsigned(stage.columns[at])
        label, row = state.labels[column], stage.inputs[at]
        probability = stage.screened[at] = _probability(screen, row, 0.0) * np.float32(label.meaning >= 0)
        evidence = state.head.room.evidence[column]
        evidence.by_text = probability
        if probability > _LEAST_PLAUSIBLE:
            offset = label.offsets[signed(stage.header.screen != WORDS_SCREEN)]
            evidence.by_text = probability = _probability(plausible, row, offset)
            if with_shares and are_paying(state.shares[0]):
                probability = np.float32(_with_shares(state, signed(column)))
        stage.probabilities[at] = evidence.probability = probability


@inlined
def lift(state: TagState, scored: Scored, column: int) -> float:
    stage, share = last_stage(state), state.labels[column].count / (scored.examples + 1)
    if column != UNTAGGED:
        return float(state.head.room.evidence[column].by_text / share)
    nothing = 1.0
    for other in stage.columns[: stage.header.size]:
        nothing *= 1 - state.head.room.evidence[other].by_text * (other != UNTAGGED)
    return float(nothing / max(share, 0.5))  # However rare such examples are, a confident answer contradicts them.


@kernel
def fit_shares(state: TagState, slot: int, scored: Scored) -> None:
    shares, stage, scores = state.shares[0], last_stage(state), state.scratch.step
    for at in range(stage.header.size):
        if stage.screened[at] > _LEAST_PLAUSIBLE:
            column = signed(stage.columns[at])
            probability = _with_shares(state, column)
            is_true, by_text = has_class(tags_of(state, slot), column), state.head.room.evidence[column].by_text
            shares.pending += np.log(
                (abs(1 - is_true - probability) + _NEGLIGIBLE) / (abs(1 - is_true - by_text) + _NEGLIGIBLE)
            )
            for span in range(SPANS):
                scores[span] = share_score(shares, state.labels[column], scored.examples, span)
                shares.slope[span] += (is_true - probability) * scores[span]
                for other in range(span + 1):
                    shares.curvature[span, other] += probability * (1 - probability) * scores[span] * scores[other]


@inlined
def _add_row(stacker: Record, row: Singles, probability: float, is_true: bool) -> None:
    for kind in range(WIDTH):
        stacker.slope[kind] += (is_true - probability) * row[kind]
    if probability > _NEGLIGIBLE or is_true:
        spread = max(probability * (1 - probability), _NEGLIGIBLE)
        for kind in range(WIDTH):
            for other in range(kind + 1):
                stacker.curvature[kind, other] += spread * row[kind] * row[other]


@entry
def fit(state: TagState, stage: Stage, tags: Records) -> None:
    """Fits a stage's stackers and the labels' offsets to the item just scored, whose labels are `tags`."""
    stackers, screen, own = state.stackers, signed(stage.header.screen), signed(stage.header.screen != WORDS_SCREEN)
    fits_screen = stackers[screen + 1].rows < _SETTLED or stackers[screen + 1].rows % _SCREEN_STRIDE == 0
    for at in range(stage.header.size):
        column = signed(stage.columns[at])
        if fits_screen:
            _add_row(stackers[screen], stage.inputs[at], float(stage.screened[at]), has_class(tags, column))
        if stage.screened[at] > _LEAST_PLAUSIBLE:
            label, probability, is_true = state.labels[column], float(stage.probabilities[at]), has_class(tags, column)
            _add_row(stackers[screen + 1], stage.inputs[at], probability, is_true)
            label.curvatures[own] += probability * (1 - probability) * (1 - _OFFSET_FADE * label.curvatures[own])
            label.offsets[own] += (is_true - probability) / (label.curvatures[own] + _OFFSET_STIFFNESS)
    for which in range(screen if fits_screen else screen + 1, screen + 2):
        stackers[which].rows += 1
        if stackers[which].rows % ROWS_A_STEP == 0:
            newton_step(stackers, signed(which), stage.floors, state.head.room.factor, state.head.room.step)
