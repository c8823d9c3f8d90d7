"""The labels' recent shares. In a real stream they move all the time, and so say much about the next label.

A class has a score for each of three spans: the logarithm of how much more common it has lately been than overall.
Their weights are fitted to predictions made before learning. Answers use them only while they are paying: while they
have lately made the labels clearly likelier. In a shuffled stream they do not.

Until they are proven, what they gain counts only when a label returns after a short gap. In a file that is sorted by
label none does, so its last rows do not skew the answers that follow.
"""

import numpy as np

from streamclf.core.compiled import Record, Records, inlined, kernel, rough_log, signed
from streamclf.core.scorers.stacker import ROWS_A_STEP, newton_step, stacker_fields
from streamclf.engine.head import AnyState
from streamclf.engine.state import SPANS

_RATES = (0.3, 0.05, 0.01)  # The weight of the latest row in each span.
_LEAST = 0.05  # Of its overall share, for a label that has not come lately.
_SHORT_GAP = 20  # Rows.
_FIRST_CURVATURE = 5.0
_PAYING, _PROVEN, _MOST_GAIN = 3.0, 10.0, 50.0  # Nats.
_YOUNG, _STIRRING, _IDLE_STRIDE = 1000, 0.5, 4  # Rows, nats, rows.
_LARGE = 1e30

# Older rows do not fade. Each new one counts for more instead, so that a row touches only its own labels.
SHARES = np.dtype(
    [
        *stacker_fields(SPANS),
        ("increments", "<f8", (SPANS,)),  # What the latest row counted for.
        ("overall", "<f8", (SPANS,)),  # What the overall shares count for, which the spans begin with.
        ("gain", "<f8"),  # The log-likelihood that they have added, up to the last return of a label,
        ("pending", "<f8"),  # and since.
        ("streak", "<i8"),  # Examples in a row that shared a label with the one before.
        ("totals", "<f8", (SPANS,)),
    ]
)
LABEL_FIELDS = [("recent", "<f8", (SPANS,))]


def first_shares() -> Records:
    shares = np.zeros(1, SHARES)
    shares["curvature"] = _FIRST_CURVATURE * np.eye(SPANS)
    shares["increments"], shares["overall"], shares["totals"] = _RATES, 1, 1
    return shares


def restart_spans(state: AnyState) -> None:
    """Takes the recent shares to be the overall ones."""
    state.labels["recent"] = 0
    state.shares[["increments", "overall", "totals"]] = first_shares()[["increments", "overall", "totals"]]


@inlined
def are_paying(shares: Record) -> bool:
    return bool(shares.gain > _PAYING)


@inlined
def are_proven(shares: Record) -> bool:
    """Whether they have paid so well that a long run of one label is taken for part of the traffic."""
    return bool(shares.gain > _PROVEN)


@inlined
def are_due_a_fit(shares: Record, serial: int) -> bool:
    """While they gain nothing, a few of the rows are enough to notice a change."""
    return bool(serial < _YOUNG or shares.gain > _STIRRING or serial % _IDLE_STRIDE == 0)


@inlined
def rarity_of(label: Record, examples: int) -> float:
    """The inverse of a class's overall share."""
    return float((examples + 1) / (label.count + 1))


@inlined
def span_of(shares: Record, span: int) -> tuple[float, float]:
    """What a span makes of a class's recent count times its rarity: a factor, and what is added to that."""
    scale = (1 - _LEAST) / shares.totals[span]
    return scale, _LEAST + scale * shares.overall[span]


@inlined
def score_in(span: tuple[float, float], lately: float) -> float:
    return rough_log(span[0] * lately + span[1])


@inlined
def share_score(shares: Record, label: Record, examples: int, span: int) -> float:
    return score_in(span_of(shares, span), label.recent[span] * rarity_of(label, examples))


@inlined
def shift_of(shares: Record, label: Record, examples: int) -> float:
    """What the shares add to the log-odds of a class."""
    shift = 0.0
    for span in range(SPANS):
        shift += shares.weights[span] * share_score(shares, label, examples, span)
    return shift


@kernel
def note_shares(state: AnyState, slot: int) -> None:
    """Counts an example, before its runs are counted. The head has added its part to the slope and the curvature."""
    shares, has_returned, continues = state.shares[0], False, False
    for span in range(SPANS):
        shares.increments[span] /= 1 - _RATES[span]
        shares.totals[span] += shares.increments[span]
    for at in range(state.head.tag_count(state, slot)):
        label = state.labels[state.head.tag(state, slot, at).column]
        has_returned |= label.run > 0 and 0 < state.header.turn - label.run_end <= _SHORT_GAP
        continues |= label.run > 0 and label.run_end == state.header.turn
        for span in range(SPANS):
            label.recent[span] += shares.increments[span]
    has_returned &= not continues
    # In a sorted file, a label may still return as one of several. Its runs give it away, since they end in no return.
    ends_run = shares.streak >= 2 and not continues and state.trials[0].several > 0
    if has_returned or ends_run:
        gained = min(shares.pending, _PAYING / 2) if has_returned else -_PAYING / 2
        shares.gain, shares.pending = min(max(shares.gain + gained, 0.0), _MOST_GAIN), 0.0
    shares.streak = shares.streak + 1 if continues else 0
    shares.rows += 1
    if (has_returned or are_proven(shares)) and shares.rows >= ROWS_A_STEP:
        shares.rows = 0
        newton_step(state.shares, signed(0), state.scratch.floors, state.scratch.factor, state.scratch.step)
    for span in range(SPANS):
        if shares.totals[span] > _LARGE:
            _rescale(state, span)


@inlined
def _rescale(state: AnyState, span: int) -> None:
    """What has faded to nothing is dropped before it becomes a denormal number, which is slow."""
    shares = state.shares[0]
    for label in state.labels:
        label.recent[span] = label.recent[span] / _LARGE * (label.recent[span] > 1)
    shares.overall[span] = shares.overall[span] / _LARGE * (shares.overall[span] >= 1)
    shares.increments[span] /= _LARGE
    shares.totals[span] /= _LARGE
