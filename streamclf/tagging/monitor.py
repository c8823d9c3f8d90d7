"""Watching the labels as they arrive, by Page's CUSUM: a sum of evidence that never falls below zero.

The alarm is raised at a threshold and lowered when the sum is back at zero. It only opens a trial.
Samples are suspect when their F1 falls far below the usual. Chosen labels (corrections and reviews) are nearly all
mistakes anyway, so they are suspect only when the model foretells them little better than chance.
"""

import numpy as np

from streamclf.compiled import Record, inlined
from streamclf.engine.monitor import THRESHOLD

TAG_TRIAL = np.dtype(
    [
        ("seen", "<i8"),
        ("mean", "<f8"),  # Moving averages of the samples' F1,
        ("square", "<f8"),  # of its square,
        ("exact", "<f8"),  # and of whether it is 1.
        ("suspicion", "<f8"),  # The sum.
        ("onset", "<i8"),  # The serial at which it last left zero,
        ("onset_sample", "<i8"),  # and the samples on record then.
        ("peak", "<i8"),  # The last serial at which it stood at the threshold.
        ("alarmed", "<i8"),
        ("holding", "<i8"),  # Whether its labels harm the model, so that those which contradict it are held.
        ("rows", "<i8"),  # Examples under the trial since its window began.
        ("due", "<i8"),  # The number of rows at which it is next reviewed.
    ]
)

_FEWEST_SEEN, _RECENT = 30, 300  # Samples.
_LEAST_SPREAD = 0.25
_FEWER = 0.4
_STRONGEST_ROW = 2.5  # Nats.


@inlined
def track_usual(trial: Record, f1: float) -> None:
    trial.seen += 1
    trial.mean += (f1 - trial.mean) / min(trial.seen, _RECENT)
    trial.square += (f1 * f1 - trial.square) / min(trial.seen, _RECENT)
    trial.exact += ((f1 == 1) - trial.exact) / min(trial.seen, _RECENT)


@inlined
def evidence_of_fall(trial: Record, f1: float) -> float:
    """The mean of two log-likelihood ratios: that F1 has fallen by a standard deviation, and that far fewer answers are
    wholly right. The second notices a list of the model's mistakes, most of which are partly right.
    """
    if trial.seen < _FEWEST_SEEN:
        return -1.0
    fall = (trial.mean - f1) / np.sqrt(max(trial.square - trial.mean**2, _LEAST_SPREAD**2)) - 0.5
    usual = min(trial.exact, 0.95)
    return float(fall + np.log(_FEWER if f1 == 1 else (1 - _FEWER * usual) / (1 - usual))) / 2


@inlined
def add_suspicion(trial: Record, evidence: float, serial: int) -> bool:
    """Returns whether that raises or lowers the alarm."""
    trial.suspicion = min(max(trial.suspicion + min(max(evidence, -_STRONGEST_ROW), _STRONGEST_ROW), 0.0), THRESHOLD)
    if trial.suspicion == THRESHOLD:
        trial.peak = serial
    return bool(trial.suspicion == (0 if trial.alarmed else THRESHOLD))
