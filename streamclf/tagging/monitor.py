"""Watching the labels as they arrive, by Page's CUSUM: a sum of evidence that never falls below zero.

The alarm is raised when a sum reaches a threshold, and lowered when all are back at zero. It only opens a trial.
Any labels are suspect when the model foretells them little better than chance. Samples are also suspect when their F1
falls far below the usual, or when too few have several labels. Chosen labels (corrections and reviews) are nearly all
mistakes anyway.
"""

import numpy as np

from streamclf.compiled import Record, inlined
from streamclf.engine.monitor import THRESHOLD

TAG_TRIAL = np.dtype(
    [
        ("seen", "<i8"),
        ("mean", "<f8"),  # Moving averages of the samples' F1,
        ("square", "<f8"),  # of its square,
        ("exact", "<f8"),  # of whether it is 1,
        ("several", "<f8"),  # and of whether they have several labels.
        ("of_chance", "<f8"),  # The sums,
        ("of_fall", "<f8"),
        ("of_omission", "<f8"),
        ("suspicion", "<f8"),  # and the largest of them.
        ("onset", "<i8"),  # The serial at which it last left zero,
        ("onset_sample", "<i8"),  # and the samples on record then.
        ("peak", "<i8"),  # The last serial at which it stood at the threshold.
        ("alarmed", "<i8"),
        ("looks_wrong", "<i8"),  # Whether its labels contradict the texts. Practice beside them would hide their harm.
        ("holding", "<i8"),  # Whether its labels harm the model, so that they are held.
        ("rows", "<i8"),  # Examples under the trial since its window began.
        ("due", "<i8"),  # The number of rows at which it is next reviewed.
    ]
)

_FEWEST_SEEN, _RECENT = 30, 300  # Samples.
_LEAST_SPREAD = 0.25
_FEWER, _FAR_FEWER = 0.4, 0.1
_RARELY_SEVERAL = 0.1  # Below this share, there is too little to omit.
_STRONGEST_ROW = 2.5  # Nats.
_CHOSEN_LIFT = 0.3  # Nats. Even where the model is wrong, it finds a right label likelier than chance by twice this.


@inlined
def track_usual(trial: Record, f1: float, labels: int) -> None:
    trial.seen += 1
    trial.mean += (f1 - trial.mean) / min(trial.seen, _RECENT)
    trial.square += (f1 * f1 - trial.square) / min(trial.seen, _RECENT)
    trial.exact += ((f1 == 1) - trial.exact) / min(trial.seen, _RECENT)
    trial.several += ((labels > 1) - trial.several) / min(trial.seen, _RECENT)


@inlined
def _evidence_of_fewer(happened: bool, usual: float, share: float) -> float:
    """The log-likelihood ratio that something now happens only a `share` as often as usual."""
    usual = min(usual, 0.95)
    return float(np.log(share if happened else (1 - share * usual) / (1 - usual)))


@inlined
def _evidence_of_fall(trial: Record, f1: float) -> float:
    """The mean of two log-likelihood ratios: that F1 has fallen by a standard deviation, and that far fewer answers are
    wholly right. The second notices a list of the model's mistakes, most of which are partly right.
    """
    fall = (trial.mean - f1) / np.sqrt(max(trial.square - trial.mean**2, _LEAST_SPREAD**2)) - 0.5
    return float(fall + _evidence_of_fewer(f1 == 1, trial.exact, _FEWER)) / 2


@inlined
def _added(total: float, evidence: float) -> float:
    return min(max(total + min(max(evidence, -_STRONGEST_ROW), _STRONGEST_ROW), 0.0), THRESHOLD)


@inlined
def weigh_labels(trial: Record, is_sample: bool, f1: float, lift: float, labels: int, serial: int) -> bool:
    """Returns whether this example raises or lowers the alarm."""
    if not is_sample:
        trial.of_chance = _added(trial.of_chance, _CHOSEN_LIFT - lift)
    elif trial.seen >= _FEWEST_SEEN:
        omission = _evidence_of_fewer(labels > 1, trial.several, _FAR_FEWER)
        trial.of_chance = _added(trial.of_chance, -lift)
        trial.of_fall = _added(trial.of_fall, _evidence_of_fall(trial, f1))
        trial.of_omission = _added(trial.of_omission, omission if trial.several > _RARELY_SEVERAL else -1.0)
    trial.suspicion = max(trial.of_chance, trial.of_fall, trial.of_omission)
    if trial.suspicion == THRESHOLD:
        trial.peak = serial
    return bool(trial.suspicion == (0 if trial.alarmed else THRESHOLD))
