"""Drawing requests for a check. The draw is a hash of the item, so it is the same in every replica."""

import numpy as np

from streamclf.core.compiled import Key, entry, inlined, signed, unsigned
from streamclf.core.text.tokens import extend
from streamclf.engine.head import AnyState, Scored

_SEED = unsigned(0xA4093822299F31D0)
_RARE = 5  # A label is rare if that of a random example is this many times as common.
_MOST_BOOST = 8.0


@inlined
def _lot(key: Key) -> float:
    """Evenly spread from 0 to 1."""
    return float((extend(extend(_SEED, key), key) >> unsigned(11)) / 2**53)


@entry
def _boost(state: AnyState, scored: Scored) -> float:
    """How many times as often as usual the item just scored is drawn.

    A rare label's recall is estimated best if that goes with the root of the label's probability (Neyman allocation).
    """
    squares, most = 0.0, 1.0
    for label in state.labels:
        squares += label.count * label.count
    typical = squares / max(scored.examples, 1)
    for column in range(len(state.labels) if scored.verdict >= 0 else 0):
        count = state.labels[column].count
        if 0 < count < typical / _RARE and column != state.head.NONE_COLUMN:
            most = max(most, state.head.lift(state, scored, signed(column)) * typical / scored.examples)
    return float(min(np.sqrt(most), _MOST_BOOST))


@inlined
def boost_if_drawn(state: AnyState, scored: Scored, key: Key) -> float:
    """The boost of the item just scored, or 0 if it is not drawn."""
    lot, rate = _lot(key), state.rules.audit
    boost = _boost(state, scored) if lot < rate * _MOST_BOOST else 0.0
    return float(boost * (lot < rate * boost))
