"""Watching the order of the samples: for runs of one label, and for signs that labels have changed meaning.

The signs are cumulative sums of log-likelihood ratios. Calibrated predictions make a false alarm about as rare as
e to the minus threshold, and `drift.py` looks at the evidence again before it changes anything.
"""

import numpy as np

from streamclf.compiled import Floats, Record, Records, kernel

WATCH = np.dtype(
    [("run_label", "<i8"), ("run", "<i8"), ("suspicion", "<f8"), ("onset", "<i8"), ("alarm", "<i8")]
)  # `alarm` is the serial of the example from which things look different, or MISSING.

_IMPLAUSIBLE = 11.0  # Nats.
_LONG_RUN = 32
_ESTABLISHED = 8
_THRESHOLD = 14.0
_STRONGEST_ROW = 3.0
_STILL_RIGHT = 0.1  # How often a label that has changed meaning is still the right answer.


@kernel
def in_sorted_run(watch: Record, labels: Records, label: int, examples: int) -> bool:
    """Counts a sample, and says whether chance is a poor explanation of the run that it extends."""
    watch.run = watch.run + 1 if label == watch.run_label else 1
    watch.run_label = label
    if watch.run < 3:
        return False
    earlier = watch.run - 1
    share = (max(labels[label].count - earlier, 0) + 0.1) / (max(examples - earlier, 0) + 0.2)
    return bool(earlier * -np.log(share) > _IMPLAUSIBLE)


@kernel
def _suspect(suspect: Record, evidence: float, run: int, serial: int) -> bool:
    """The rows of a burst of one label are not independent, so each counts for less than the one before."""
    if suspect.suspicion == 0:
        suspect.onset = serial
    suspect.suspicion = max(suspect.suspicion + min(evidence, _STRONGEST_ROW) / run, 0.0)
    return bool(suspect.suspicion > _THRESHOLD)


@kernel
def look_for_drift(
    watch: Record, labels: Records, probabilities: Floats, best: int, truth: int, examples: int, serial: int
) -> None:
    if watch.run >= _LONG_RUN:  # One label on and on says nothing of what the others mean.
        watch.suspicion = 0.0
        for label in labels:
            label.suspicion = 0.0
        return
    if labels[truth].count - watch.run < _ESTABLISHED:
        return
    expected, answered = probabilities[truth] + 1e-9, labels[best]
    guess = (labels[truth].count / examples + 1 / len(labels)) / 2
    everything = _suspect(watch, np.log(guess / expected), watch.run, serial)
    if truth == best:
        ratio = _STILL_RIGHT
    else:
        # Squared, because it is the unsure answers of a rare label that are overconfident.
        moved = probabilities[best] ** 2 * (1 - _STILL_RIGHT)
        ratio = 1 + moved * (1.0 if truth == answered.heir else guess) / expected
        answered.heir = truth
    one = _suspect(answered, np.log(ratio), watch.run, serial)
    if watch.run == 1 and (everything or one):
        watch.alarm = watch.onset if everything else answered.onset
