import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

from streamclf.core.confidence.automation import PRECISIONS, automation_curve
from streamclf.results import OperatingPoint


def test_the_curve_agrees_with_scikit_learn():
    chance = np.random.default_rng(0)
    confidences = chance.integers(1, 50, 400) / 50
    correct = chance.random(400) < confidences
    precisions, _, thresholds = precision_recall_curve(correct, confidences)
    curve = automation_curve(confidences, correct)
    assert curve.thresholds == pytest.approx(thresholds[::-1])
    assert curve.precisions == pytest.approx(precisions[-2::-1])
    assert curve.shares == pytest.approx([(confidences >= threshold).mean() for threshold in curve.thresholds])


def test_the_widest_threshold_wins_and_abstentions_count_as_not_automated():
    curve = automation_curve([0.9, 0.8, 0.7, 0.6, 0.0], [True, False, True, True, True])
    assert curve.at(0.75) == OperatingPoint(0.75, 0.6, 0.8)
    assert curve.at(0.9) == OperatingPoint(0.9, 0.9, 0.2)


@pytest.mark.parametrize(("confidences", "correct"), [([], []), ([0.0], [True]), ([0.9, 0.9], [True, False])])
def test_a_precision_out_of_reach_has_no_threshold(confidences, correct):
    assert automation_curve(confidences, correct).at(0.9) == OperatingPoint(0.9, None, 0.0)


def test_the_points_include_those_that_reports_show():
    points = automation_curve([0.9, 0.8], [True, False]).points()
    assert [point.share for point in points if point.precision in (0.5, *PRECISIONS)] == [1, 0.5, 0.5, 0.5]
