from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap
from sklearn import metrics
from sklearn.calibration import calibration_curve

from streamclf.common.metrics import confusions, label_scores
from streamclf.evaluation import scores


@pytest.fixture(params=range(5))
def random(request):
    return np.random.default_rng(request.param)


def test_label_scores_equal_scikit_learns(random):
    truth = random.choice(list("abcde"), 60).tolist()
    guesses = random.choice(list("abcdf-"), 60).tolist()  # e is never predicted, f never true, - an abstention.
    predicted = [None if guess == "-" else guess for guess in guesses]
    labels = list("abcdef")

    assert scores.accuracy(truth, predicted) == pytest.approx(metrics.accuracy_score(truth, guesses))
    expected_f1 = metrics.f1_score(truth, guesses, labels=labels, average="macro", zero_division=0)
    pairs = Counter(zip(truth, predicted, strict=True))
    ours = label_scores(pairs)
    assert scores.macro_f1(ours) == pytest.approx(expected_f1)

    precision, recall, _, support = metrics.precision_recall_fscore_support(
        truth, guesses, labels=labels, zero_division=np.nan
    )
    table = np.array([(ours[label].precision, ours[label].recall, ours[label].support) for label in labels], float)
    np.testing.assert_allclose(table, np.column_stack([precision, recall, support]))

    matrix = metrics.confusion_matrix(truth, guesses, labels=labels)
    mistakes = {(labels[i], labels[j]): n for (i, j), n in np.ndenumerate(matrix) if n and i != j}
    assert {(c.label, c.predicted): c.count for c in confusions(pairs)} == mistakes


def test_tag_scores_equal_scikit_learns(random):
    truth, predicted = random.random((2, 50, 6)) < 0.3
    pooled, each = scores.tag_scores(*([set(np.flatnonzero(row)) for row in flags] for flags in (truth, predicted)))
    assert scores.f1(pooled) == pytest.approx(metrics.f1_score(truth, predicted, average="micro"))
    assert scores.macro_f1(each) == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))


def test_log_loss_equals_scikit_learns(random):
    probabilities = random.dirichlet(np.ones(4), 100)
    truth = random.integers(4, size=100)
    assert scores.log_loss(probabilities[np.arange(100), truth]) == pytest.approx(
        metrics.log_loss(truth, probabilities)
    )


def test_calibration_equals_scikit_learns(random):
    confidences = np.append(random.uniform(0.3, 1, 200), [0.0, 0.5, 1.0])
    correct = random.random(203) < confidences**2
    bins = scores.calibration(confidences, correct)
    np.testing.assert_allclose(
        [[b.accuracy for b in bins], [b.confidence for b in bins]], calibration_curve(correct, confidences, n_bins=10)
    )


def test_calibration_error_weighs_bins_by_their_answers():
    confidences, correct = [0.95, 0.95, 0.95, 0.55], [True, True, True, False]
    assert scores.calibration_error(confidences, correct) == pytest.approx((3 * 0.05 + 0.55) / 4)


def test_a_label_with_no_probability_costs_a_finite_loss():
    assert np.isfinite(scores.log_loss([0.0, 1.0]))


def test_the_intervals_of_f1_are_near_scipys_bootstrap():
    chance = np.random.default_rng(0)
    truth = chance.choice(3, 400, p=[0.7, 0.2, 0.1])
    predicted = np.where(chance.random(400) < 0.7, truth, chance.choice(3, 400))
    ours = scores.f1_intervals(zip(zip(truth), zip(predicted), strict=True))
    for interval, average in zip(ours, ("micro", "macro"), strict=True):
        f1 = partial(metrics.f1_score, average=average)
        theirs = bootstrap((truth, predicted), f1, paired=True, n_resamples=300, method="percentile", random_state=0)
        assert interval == pytest.approx(theirs.confidence_interval, abs=0.015)


@pytest.mark.parametrize("rows", [1, 10])
def test_a_few_rows_that_are_all_alike_leave_the_f1_in_doubt(rows):
    for given, hits in ("a", rows), ("b", 0):
        wilson = tuple(binomtest(hits, rows).proportion_ci(method="wilson"))
        assert scores.f1_intervals([(("a",), (given,))] * rows) == (pytest.approx(wilson, abs=1e-4),) * 2
