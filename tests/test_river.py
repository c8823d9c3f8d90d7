import datetime
import doctest

import pytest
from river import checks, compose, evaluate, metrics

import streamclf.river
from streamclf import Classifier
from streamclf.river import StreamClassifier, StreamTagger
from tests.examples import saved, stream

TEXTS, LABELS = stream(300, signal=0.5)
TICKETS = [{"text": text, "seats": row % 7, "paid": row % 2 == 0} for row, text in enumerate(TEXTS)]
TAGS = [{name: label == name for name in ("label0", "label1", "never")} for label in LABELS]


@pytest.mark.parametrize(("make", "targets"), [(StreamClassifier, LABELS), (StreamTagger, TAGS)])
def test_rivers_own_checks(make, targets, monkeypatch):
    # On tickets, in place of River's tables of numbers, some of which it downloads.
    monkeypatch.setattr(checks, "_yield_datasets", lambda *_, **__: [list(zip(TICKETS, targets, strict=True))[:60]])
    checks.check_estimator(make())


def test_the_docstrings_run():
    assert doctest.testmod(streamclf.river) == (0, 7)


def test_progressive_validation_learns_like_the_plain_model():
    pipeline, plain = compose.FuncTransformer(str.lower) | (model := StreamClassifier()), Classifier()
    assert evaluate.progressive_val_score(zip(TEXTS, LABELS, strict=True), pipeline, metrics.Accuracy()).get() > 0.8
    plain.learn_many(TEXTS, LABELS)
    assert saved(model.model) == saved(plain)


def test_tags_are_scored_by_rivers_metrics():
    metric = metrics.multioutput.MicroAverage(metrics.F1())
    model = StreamClassifier(method="tags", capacity=500)
    assert evaluate.progressive_val_score(zip(TICKETS, TAGS, strict=True), model, metric).get() > 0.7
    assert model.predict_proba_one(TICKETS[0])["never"] == {False: 1, True: 0}
    assert model.clone().model.settings.capacity == 500


def test_features_may_have_any_name_and_hold_dates():
    model = StreamClassifier()
    assert (model.predict_one("hello"), model.predict_proba_one("hello")) == (None, {})
    model.learn_one({0: "card declined", "day": datetime.date(2024, 1, 2)}, True)
    assert model.predict_proba_one({0: "card"}) == {True: 1}
    model.learn_one({0: "app crashes"}, False)
    assert model.predict_one({0: "crashes"}) is False
    assert model.predict_one("zzz") is not None
