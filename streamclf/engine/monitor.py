"""Watching the labels as they arrive: for runs of one label, and for answers that are wrong far more often than usual.

Each test is Page's CUSUM: a sum of log-likelihood ratios that never falls below zero. It raises its alarm at a
threshold, and lowers it when the sum is back at zero. An alarm only opens a trial, in which `drift` looks closer.

Samples and chosen labels (corrections and reviews) have a trial each, since chosen ones are nearly all mistakes. The
samples have a test for each class too, which notices a change in one label among many.
"""

import numpy as np

from streamclf.compiled import Record, Records, inlined, kernel

SAMPLES, CHOSEN = range(2)

TEST = [
    ("seen", "<i8"),
    ("error_rate", "<f8"),  # A moving average.
    ("expected", "<f8"),  # The error rate before the sum last left zero.
    ("suspicion", "<f8"),  # The sum.
    ("onset", "<i8"),  # The serial at which it last left zero.
    ("alarmed", "<i8"),
]
TRIAL = np.dtype(
    [
        *TEST,
        ("alarms", "<i8"),  # How many of its tests are alarmed. It is open while any is.
        ("looks_wrong", "<i8"),  # Whether its labels are better explained as bad ones. Practice would hide their harm.
        ("holding", "<i8"),  # Whether its labels harm the model, so that they are held.
        ("rows", "<i8"),  # Examples since `start`.
        ("start", "<i8"),  # The serial from which its examples have not yet been searched for drift.
        ("due", "<i8"),  # The number of rows at which it is next reviewed.
        ("peak", "<i8"),  # The last serial at which one of its sums stood at the threshold.
    ]
)

THRESHOLD = 10.0  # Nats. Fair samples raise an alarm about once in e to this power.
ESTABLISHED = 8  # Examples. Until a label has so many, it is no surprise that the model misses it.
_STRONGEST_ROW = 3.0
_PRIOR_EXAMPLES = 15
_ALL_WRONG, _PRESUMED_ACCURACY = 0.97, 0.25  # A stream of nothing but mistakes must not come to look usual.
_IMPLAUSIBLE = 11.0  # Nats.


@kernel
def in_sorted_run(head: Record, labels: Records, column: int, examples: int) -> bool:
    """Counts an example, and says whether chance is a poor explanation of the run that it extends."""
    head.run = head.run + 1 if column == head.run_column else 1
    head.run_column = column
    if head.run < 3:
        return False
    earlier = head.run - 1
    share = (max(labels[column].count - earlier, 0) + 0.1) / (max(examples - earlier, 0) + 0.2)
    return bool(earlier * -np.log(share) > _IMPLAUSIBLE)


@inlined
def track_error_rate(test: Record, missed: bool, memory: int) -> None:
    """Averages over about `memory` examples."""
    test.seen += 1
    test.error_rate += (missed - test.error_rate) / min(test.seen, memory)


@inlined
def usual_error_rate(test: Record, otherwise: float) -> float:
    """The test's moving average, drawn towards `otherwise` while it rests on few examples."""
    return float((test.seen * test.error_rate + _PRIOR_EXAMPLES * otherwise) / (test.seen + _PRIOR_EXAMPLES))


@kernel
def update_test(test: Record, missed: bool, usual: float, doubt: float, chance: float, serial: int) -> bool:
    """Weighs the `usual` error rate against answers that are right about as often as `chance`.

    This answer is expected to be wrong at least as often as its `doubt` says.
    Returns whether that raised or lowered the alarm.
    """
    if test.suspicion == 0:
        if not missed:
            return False
        test.onset, test.expected = serial, usual
    accuracy = min(1 - test.expected if test.expected < _ALL_WRONG else _PRESUMED_ACCURACY, 1 - doubt)
    accuracy = min(max(accuracy, chance), 0.995)
    lowered = min(max(chance, accuracy / 4), accuracy / (4 - 3 * accuracy))  # At most a quarter of the usual odds.
    evidence = np.log((1 - lowered) / (1 - accuracy) if missed else lowered / accuracy)
    test.suspicion = min(max(test.suspicion + min(evidence, _STRONGEST_ROW), 0.0), THRESHOLD)
    return bool(test.suspicion == (0 if test.alarmed else THRESHOLD))
