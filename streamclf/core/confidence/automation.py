"""The trade between how many texts are answered and how many of those answers are right."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamclf.common.metrics import interval
from streamclf.results import OperatingPoint

PRECISIONS = (0.9, 0.95, 0.99)  # Those that reports show.


class AutomationCurve(NamedTuple):
    """What answering at each threshold would have given: a point for each distinct confidence, the highest first."""

    thresholds: NDArray[np.float64]
    precisions: NDArray[np.float64]
    shares: NDArray[np.float64]

    def at(self, precision: float) -> OperatingPoint:
        """The point that answers the most while this share of its answers is right."""
        reached = np.flatnonzero(self.precisions >= precision)
        if not len(reached):
            return OperatingPoint(precision, None, 0.0)
        return OperatingPoint(precision, float(self.thresholds[reached[-1]]), float(self.shares[reached[-1]]))

    def above(self, baseline: float, answers: int) -> "AutomationCurve":
        """Only the thresholds at which so many answers are clearly right more often than the `baseline` share."""
        lows = [low for low, _ in map(interval, self.precisions.tolist(), (self.shares * answers).tolist())]
        return AutomationCurve(*(column[np.array(lows) > baseline] for column in self))

    def points(self) -> list[OperatingPoint]:
        """One for each precision from 0.5 to 0.99, in steps of 0.01."""
        return [self.at(percent / 100) for percent in range(50, 100)]


def automation_curve(confidences: ArrayLike, correct: ArrayLike) -> AutomationCurve:
    """From each answer's confidence and its chance of being right. A confidence of 0 is never answered.

    >>> automation_curve([0.9, 0.8, 0.6, 0.0], [True, True, False, False]).at(0.95)
    OperatingPoint(precision=0.95, threshold=0.8, share=0.5)
    """
    confidences = np.asarray(confidences, np.float64)
    order = np.argsort(-confidences, kind="stable")
    ranked, hits = confidences[order], np.cumsum(np.asarray(correct, np.float64)[order])
    ends = np.flatnonzero(ranked > np.append(ranked[1:], 0.0))  # A threshold cannot part equal confidences.
    return AutomationCurve(ranked[ends], hits[ends] / (ends + 1), (ends + 1) / max(len(ranked), 1))
