import numpy as np
import pytest

from streamclf import Classifier
from streamclf.core.confidence.automation import automation_curve
from tests.examples import reloaded, stream, trained


def noisy(rows, seed=0):
    return stream(rows, seed=seed, signal=0.3, leak=0.3)


def precision_and_share(predictions, labels):
    right = [ours == theirs for ours, theirs in zip(predictions.labels, labels, strict=True) if ours is not None]
    return np.mean(right), len(right) / len(labels)


@pytest.mark.parametrize("target", [0.9, 0.97])
def test_the_precision_is_kept_and_little_is_given_up_for_it(target):
    model, (texts, labels) = trained(Classifier(), *noisy(3000)), noisy(6000, seed=1)
    free = reloaded(model).rehearse(texts, labels)
    best = automation_curve(free.confidences, np.array(free.labels) == labels).at(target)
    model.reconfigure(model.settings.changed(precision=target))
    assert model.report().routing.promised
    routed = model.rehearse(texts, labels)
    precision, share = precision_and_share(routed, labels)
    assert precision > target - 0.01
    assert 0.9 > share > 0.85 * best.share
    assert set(routed.abstentions) - {None, "unknown"} == {"unsure"}
    assert routed.confidences == free.confidences


def test_with_too_few_samples_nothing_is_promised_and_confidence_is_taken_at_its_word():
    assert Classifier().report().routing is None
    model = trained(Classifier(precision=0.95), *noisy(20))
    routing = model.report().routing
    assert not routing.promised
    assert routing.threshold >= 0.95
    assert all(each.confidence >= 0.95 for each in model.predict_many(noisy(200, 1)[0]) if each.label)


def test_a_precision_out_of_reach_sends_nearly_everything_to_review():
    model = trained(Classifier(precision=0.99), *stream(3000, leak=0.9))
    assert not model.report().routing.promised
    assert model.predict_many(stream(500, seed=1, leak=0.9)[0]).labels.count(None) > 490


def test_a_label_has_its_own_threshold_in_any_spelling_even_if_it_comes_later():
    model = trained(Classifier(min_confidence=0.6, thresholds={"LABEL0": 0.95, "label1": 0.0}), *noisy(1000))
    for each in (model, reloaded(model)):
        for answer in each.predict_many(noisy(300, 1)[0]):
            bar = {"label0": 0.95, "label1": 0.0}.get(next(iter(answer.scores)), 0.6)
            assert (answer.abstain == "unsure") == (0 < answer.confidence < bar)


def test_a_low_threshold_does_not_break_the_promised_precision():
    model = trained(Classifier(precision=0.95, thresholds={"label0": 0.1}), *noisy(3000))
    answered = [each.confidence for each in model.predict_many(noisy(500, 1)[0]) if each.label == "label0"]
    assert min(answered) >= model.report().routing.threshold > 0.5


def test_the_report_says_how_much_can_be_automated():
    model, (texts, labels) = trained(Classifier(), *noisy(4000)), noisy(3000, seed=1)
    point = next(each for each in model.report().automation if each.precision == 0.9)
    model.reconfigure(model.settings.changed(min_confidence=point.threshold))
    assert precision_and_share(model.predict_many(texts), labels) == pytest.approx((0.9, point.share), abs=0.05)
