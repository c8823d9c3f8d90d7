import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

from streamclf import Classifier, InputError, Tagger
from tests.evidence.team import routing_model, traffic
from tests.examples import reloaded, trained

RARE = {"labels": 3, "weights": [60, 38, 2], "leak": 0.5}


def recall_and_precision(answers, labels):
    given = np.array([each.label == "label2" or "label2" in (each.labels or ()) for each in answers])
    is_true = np.array(labels) == "label2"
    return given[is_true].mean(), is_true[given].mean()


@pytest.mark.parametrize("kind", [Classifier, Tagger])
def test_the_target_is_met_at_nearly_the_best_precision(kind):
    texts, labels = traffic(25000, 0, **RARE)
    answers = kind(recall={"LABEL2": 0.8}).rehearse(texts, labels)
    recall, precision = recall_and_precision(answers[5000:], labels[5000:])
    probabilities = answers.probabilities[5000:, answers.classes.index("label2")]
    precisions, recalls, _ = precision_recall_curve(np.array(labels[5000:]) == "label2", probabilities)
    assert recall == pytest.approx(0.8, abs=0.03) and precision > 0.85 * precisions[recalls >= 0.8].max()


def test_a_new_target_holds_at_once_and_the_answers_and_the_report_agree():
    model, (texts, labels) = trained(Classifier(), *traffic(8000, 0, **RARE)), traffic(8000, 1, **RARE)
    assert recall_and_precision(model.predict_many(texts), labels)[0] < 0.6
    model.recall = {"label2": 0.85}
    answers, score = reloaded(model).predict_many(texts), model.report().per_label["label2"]
    recall, precision = recall_and_precision(answers, labels)
    assert recall == pytest.approx(0.85, abs=0.08) and score.precision == pytest.approx(precision, abs=0.05)
    row = next(row for row, each in enumerate(answers) if each.label not in (None, next(iter(each.scores))))
    answer = model.predict(texts[row], explain=True)
    assert (
        answer.confidence == answers.confidences[row] == answer.scores["label2"] == model.predict(texts[row]).confidence
    )
    assert list(answer.scores.values()) == sorted(answer.scores.values(), reverse=True) and answers.margins[row] >= 0
    model.recall = {}
    assert recall_and_precision(model.predict_many(texts), labels)[0] < 0.6


@pytest.mark.parametrize("kind", [Classifier, Tagger])
def test_the_curve_foretells_what_a_threshold_gives(kind):
    model, (texts, labels) = trained(kind(), *traffic(5000, 0, **RARE)), traffic(10000, 1, **RARE)
    point, answers = (
        next(each for each in model.recall_curve("label2") if each.recall >= 0.7),
        model.predict_many(texts),
    )
    given, is_true = (
        answers.probabilities[:, answers.classes.index("label2")] >= point.threshold,
        np.array(labels) == "label2",
    )
    assert (given[is_true].mean(), is_true[given].mean()) == pytest.approx((point.recall, point.precision), abs=0.12)
    with pytest.raises(InputError, match="no label 'other'"):
        model.recall_curve("other")


def test_targets_that_cannot_both_be_met_are_not_promised():
    report = trained(Classifier(precision=0.9, recall={"label2": 0.9}), *traffic(5000, 0, **RARE)).report()
    assert "cannot both be met" in report.notes[0] and not report.routing.promised


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"precision": 0, "thresholds": {"label0": 0.05}}, "no effect, since the likeliest label wins"),
        ({"thresholds": {"label0": 0.3}}, "no effect, since precision asks for more"),
        ({"thresholds": {"lable0": 0.99}}, "no such label"),
        ({"recall": {"lable0": 0.9}}, "no such label"),
        ({"precision": 0, "recall": {"label0": 0.95}, "thresholds": {"label0": 0.9}}, "too high for its recall"),
    ],
)
def test_a_setting_that_can_have_no_effect_is_pointed_out(settings, words):
    assert not routing_model(thresholds={"label0": 0.99}).report().notes
    [note] = routing_model(**settings).report().notes
    assert words in note


def test_a_label_that_is_never_found_is_pointed_out():
    texts, _ = traffic(2000, 0)
    model = trained(Classifier(), texts, ["bad" if row % 50 == 0 else "fine" for row in range(2000)])
    assert "missed all" in model.report().notes[0]


@pytest.mark.parametrize("value", [0, 1, 90])
def test_a_target_is_a_share(value):
    with pytest.raises(InputError, match="recall"):
        Classifier(recall={"spam": value})


def test_a_common_labels_target_does_not_hide_a_rare_ones():
    model = trained(Classifier(recall={"label0": 0.5, "label1": 0.5, "label2": 0.6}), *traffic(8000, 0, **RARE))
    texts, labels = traffic(8000, 1, **RARE)
    assert recall_and_precision(model.predict_many(texts), labels)[0] > 0.52
    model.recall = {"label0": 0.99, "label1": 0.99, "label2": 0.99}
    assert "targets compete" in model.report().notes[0]


def test_a_rebuilt_model_reports_the_recall_of_a_label_that_was_renamed():
    model = trained(Classifier(recall={"label2": 0.85}), *traffic(5000, 0, **RARE))
    model.rename("label2", "rare")
    assert model.rebuilt().report().per_label["rare"].recall == pytest.approx(0.85, abs=0.08)
