"""The least confidence at which answers are right as often as the setting `precision` asks.

Samples are counted in bins of confidence, and the counts fade. They are kept whatever the setting, so that a new
target holds at once.
"""

import numpy as np

from streamclf.core.compiled import Record, entry, inlined, kernel
from streamclf.results import Routing

NEVER = 2.0  # A threshold that no confidence reaches.

_BINS = 128
_SAMPLES_A_STEP = 32
_FADE = 1 - _SAMPLES_A_STEP / 2000  # A step. The counts follow the last two thousand samples.
_TRUST = 10  # Imagined answers at a threshold, which are right as often as it says.
_MARGIN = 0.25  # Standard errors. Without it, the widest threshold that passes is often one that passed by luck.
_LEAST_ERRORS = 5  # A promise rests on enough answers that this many could be wrong within it.

ROUTING = np.dtype(
    [
        ("samples", "<i8"),
        ("threshold", "<f8"),
        ("promised", "<i8"),
        ("answers", "<f4", (_BINS,)),
        ("hits", "<f4", (_BINS,)),
    ]
)


@inlined
def _lower_edge(place: int) -> float:
    """The bins narrow towards certainty, where most answers and all high targets lie."""
    rest = 1 - place / _BINS
    return 1 - rest * rest * rest


@kernel
def choose_threshold(routing: Record, precision: float) -> None:
    """Takes the lowest that keeps the precision. Until that can be promised, confidences are taken at their word."""
    answers = hits = support = 0.0
    threshold = NEVER
    for place in range(_BINS - 1, -1, -1):
        answers += routing.answers[place]
        hits += routing.hits[place]
        edge, margin = _lower_edge(place), _MARGIN * np.sqrt(precision * (1 - precision) * answers)
        if hits + _TRUST * edge - margin >= precision * (answers + _TRUST):
            threshold, support = edge, answers
    routing.promised = support * (1 - precision) >= _LEAST_ERRORS
    routing.threshold = threshold if routing.promised else max(threshold, precision)


@entry
def retarget(routing: Record, precision: float) -> None:
    choose_threshold(routing, precision)


@kernel
def note_answer(routing: Record, confidence: float, right: bool, precision: float) -> None:
    """Counts a sample's answer, whether or not it reached the threshold."""
    place = min(int(_BINS * (1 - np.cbrt(max(1 - confidence, 0.0)))), _BINS - 1)
    routing.answers[place] += 1
    routing.hits[place] += right
    routing.samples += 1
    if routing.samples % _SAMPLES_A_STEP == 0:
        for place in range(_BINS):
            # What has faded to nothing is dropped before it becomes a denormal number, which is slow.
            fade = np.float32(_FADE if routing.answers[place] > 1e-6 else 0.0)
            routing.answers[place] *= fade
            routing.hits[place] *= fade
        if precision:
            choose_threshold(routing, precision)


def routing_report(routing: Record) -> Routing:
    threshold, samples = float(routing["threshold"]), round(float(routing["answers"].sum()))
    return Routing(None if threshold == NEVER else threshold, bool(routing["promised"]), samples)
