"""How the default model copes with real streams."""

import random

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from streamclf import Classifier
from tests.examples import accuracy, stream, trained


def test_confidence_is_calibrated():
    texts, labels = stream(8000, labels=5, signal=0.5, leak=0.5)
    predictions = Classifier().rehearse(texts, labels)
    right, confidences = np.equal(predictions.labels, labels), np.array(predictions.confidences)
    assert 0.5 < right.mean() < 0.9
    assert np.abs(np.bincount((confidences * 10).astype(int), right - confidences)).sum() / len(labels) < 0.03


def test_unseen_words_do_not_go_to_the_rare_label():
    texts, labels = stream(2000, labels=2, weights=[99, 1])
    queries = [
        f"{text.split()[0]} never seen before at all"
        for text, label in zip(texts, labels, strict=True)
        if label == "label0"
    ]
    assert trained(Classifier(), texts, labels).predict_many(queries).labels.count("label1") < 0.01 * len(queries)


def test_a_late_label_is_predicted_and_harms_no_other():
    texts, labels = stream(10_000, signal=0.5)
    model = trained(Classifier(), texts, labels)
    late, late_labels = stream(600, labels=5, seed=1, signal=0.5)
    answers = model.rehearse(late, late_labels).labels
    for wanted in (True, False):
        hits = [a == label for a, label in zip(answers, late_labels, strict=True) if (label == "label4") == wanted]
        assert np.mean(hits[10:]) > 0.85
    assert not model.report().drifts


@pytest.mark.parametrize("count", [2, 30])
def test_sorted_rows_teach_as_well_as_shuffled_ones(count):
    texts, labels = stream(5000, labels=count, signal=0.2)
    order = sorted(range(3000), key=labels.__getitem__)
    ordered = trained(Classifier(), [texts[row] for row in order], [labels[row] for row in order])
    shuffled = trained(Classifier(), texts[:3000], labels[:3000])
    scores = [accuracy(model.predict_many(texts[3000:]), labels[3000:]) for model in (ordered, shuffled)]
    assert scores[0] > scores[1] - 0.02
    assert not ordered.report().drifts


def test_bursts_of_a_label_that_is_hard_to_tell_are_no_drift():
    texts, labels = stream(6000, labels=3, signal=0.4, weights=[15, 3, 1], leak=0.7)
    order = sorted(range(6000), key=labels.__getitem__)
    order = [row for start in random.Random(0).sample(range(0, 6000, 20), 300) for row in order[start : start + 20]]
    assert not trained(Classifier(), [texts[row] for row in order], [labels[row] for row in order]).report().drifts


def test_corrections_teach_but_are_no_sign_of_drift_or_of_poor_accuracy():
    texts, labels = stream(5000, labels=8)
    model = trained(Classifier(), texts[:100], labels[:100])
    before, record = accuracy(model.predict_many(texts[4000:]), labels[4000:]), model.report()
    for text, label in zip(texts[100:4000], labels[100:4000], strict=True):
        if model.predict(text).label != label:
            model.learn(text, label, via="correction")
    assert accuracy(model.predict_many(texts[4000:]), labels[4000:]) > before + 0.1
    assert (record.stale, model.report().stale, model.report().accuracy, model.drifts) == (False, True, None, [])


def test_the_record_is_what_a_rehearsal_saw():
    texts, labels = stream(5000, signal=0.15)
    answers = (model := Classifier()).rehearse(texts, labels).labels
    report = model.report()
    expected = precision_recall_fscore_support(labels[-2000:], answers[-2000:], labels=list(report.per_label))
    assert [score.precision for score in report.per_label.values()] == pytest.approx(expected[0])
    assert [score.recall for score in report.per_label.values()] == pytest.approx(expected[1])
    assert sum(confusion.count for confusion in report.confusions) == round(2000 * (1 - report.accuracy))
    assert report.curve == [(end, np.equal(answers, labels)[end - 40 : end].mean()) for end in range(40, 5001, 40)]


def test_forgetting_takes_back_an_example_exactly():
    texts, labels = stream(1100, signal=0.15)
    model = trained(Classifier(), texts[:1000], labels[:1000])
    before = model.predict_many(texts[:1000]).probabilities
    # A mistake would have other examples learnt again, and forgetting more than these would start a replay.
    for name, text in enumerate(texts[1000:1008]):
        model.learn(text, model.predict(text).label, id=name, via="correction")
    assert model.predict_many(texts[:1000]).probabilities != pytest.approx(before, abs=1e-3)
    for name in random.Random(0).sample(range(8), 8):
        model.forget(name)
    assert model.predict_many(texts[:1000]).probabilities == pytest.approx(before, abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_corrections_teach_also_after_samples_that_were_noise(seed):
    model = trained(Classifier(), *stream(200, labels=2, seed=seed, signal=0))
    texts, labels = stream(300, labels=2, seed=seed + 100, signal=0)
    for _ in range(5):
        model.learn_many(texts, labels, via="correction")
    assert accuracy(model.predict_many(texts), labels) > 0.9
