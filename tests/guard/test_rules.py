"""Streams on which one rule of the guard decides. Each test fails when its rule is switched off."""

import copy
import random
from functools import cache

import numpy as np
import pytest

from streamclf import Classifier
from streamclf.engine.guard import rules, trial
from streamclf.engine.loops.replaying import COMPARISON
from tests.examples import accuracy, stream, trained
from tests.guard.test_bad_labels import wrong
from tests.guard.test_change import rotated
from tests.guard.test_shares import in_waves


@cache
def _world(count):
    texts, labels = stream(6000, count, signal=0.3 if count < 30 else 0.35, leak=0.2)
    return trained(Classifier(), texts[:2000], labels[:2000]), texts, labels


def world(count):
    """A model that has learnt the first 2,000 rows, and all the rows."""
    model, texts, labels = _world(count)
    return copy.deepcopy(model), texts, labels


def score(model, texts, labels):
    return accuracy(model.predict_many(texts[5000:]), labels[5000:])


@pytest.mark.parametrize("count", [3, 4, 6])
def test_labels_that_are_anything_but_the_right_one_are_no_new_meaning(count):
    model, texts, labels = world(count)
    before = score(model, texts, labels)
    model.learn_many(texts[2000:3000], wrong(labels[2000:3000], count))
    assert model.drifts == [] and score(model, texts, labels) > before - 0.01


@pytest.mark.parametrize("count", [6, 30])
def test_a_label_that_joins_another_is_told_from_mistakes_by_the_samples_in_between(count):
    model, texts, labels = world(count)
    joined = ["label0" if label == "label1" else label for label in labels]
    model.learn_many(texts[2000:3000], joined[2000:3000])
    assert [drift.became for drift in model.drifts] == [{"label1": "label0"}]


@pytest.mark.parametrize("label", ["label0", "imported"])
def test_a_held_run_does_not_skew_the_recent_shares(label):
    _, texts, labels = world(6)
    model = trained(Classifier(), *zip(*in_waves(list(zip(texts[:2000], labels, strict=False)), 50), strict=True))
    model.learn_many(texts[2000:2300], [label] * 300)
    assert model.report().held > 290 and score(model, texts, labels) > score(*world(6)) - 0.02


def test_nor_does_a_run_that_is_only_in_doubt():
    _, texts, labels = world(6)
    model = trained(Classifier(), *zip(*in_waves(list(zip(texts[:2000], labels, strict=False)), 50), strict=True))
    model.learn_many(texts[2000:2060], ["label0"] * 60)
    assert not model.report().held and model.predict_many(texts[5000:]).labels.count("label0") < 1.2 * 1000 / 6


def test_a_little_harm_is_seen_through_close_calls_that_go_either_way():
    before = np.zeros(600, COMPARISON)
    before["given"] = before["true"] = 1
    after = before.copy()
    before["own"] = [0.51] * 100 + [0.49] * 100 + [0.9] * 400
    after["own"] = [0.49] * 100 + [0.51] * 100 + [0.1] * 9 + [0.9] * 391
    for each in (before, after):
        each["rival"], each["hits"] = 1 - each["own"], each["own"] > 0.5
    assert rules.harm(before, after) == (pytest.approx(0.015, abs=0.001), True)


def test_a_held_run_is_taught_once_its_label_stands_out():
    model, texts, _ = world(6)
    own = [text for text, label in zip(*stream(4000, 7, seed=3, signal=0.4), strict=True) if label == "label6"]
    model.learn_many(texts[2000:2070], ["new"] * 70)
    assert model.report().held == 70
    model.learn_many(own[:450], ["new"] * 450)
    assert model.report().held == 0 and model.predict_many(own[450:]).labels.count("new") > 0.9 * len(own[450:])


def test_a_memory_too_small_to_judge_by_lets_the_labels_through():
    _, texts, labels = world(6)
    changed = rotated(labels, 6)
    model = trained(Classifier(capacity=20), texts[:3000], labels[:2000] + changed[2000:3000])
    assert score(model, texts, changed) > 0.75 and not model.report().stale


def test_a_weak_model_follows_all_labels_when_many_have_plainly_changed():
    texts, labels = stream(6000, 6, signal=0.1, leak=0.4)
    model = trained(Classifier(), texts[:2400], labels[:1500] + rotated(labels[1500:2400], 6))
    assert ([len(drift.became) for drift in model.drifts], model.report().held) == ([6], 0)


def test_the_labels_that_raised_an_alarm_leave_the_record():
    _, texts, labels = world(6)
    model = trained(Classifier(), texts[:300], labels[:300])
    before = model.report().accuracy
    model.learn_many(texts[300:340], wrong(labels[300:340], 6))
    assert model.report().accuracy == pytest.approx(before, abs=0.005)


def test_new_labels_among_plainly_bad_ones_are_held_with_them():
    model, texts, labels = world(6)
    bad = [label if row < 60 or row % 3 else f"new{row % 21}" for row, label in enumerate(wrong(labels[2000:2300], 6))]
    model.learn_many(texts[2000:2300], bad)
    assert model.report().held > 290 and set(model.predict_many(texts[5000:]).labels) == set(labels)


def test_an_overconfident_model_follows_a_change():
    texts, labels = stream(4000, 4, signal=0.12, leak=0.4, weights=[8, 4, 3, 1])
    model = trained(Classifier(), texts[:3000], labels[:3000])
    model._engine.state.stackers["weights"] *= 3
    model.learn_many(texts[3000:3500], rotated(labels[3000:3500], 4))
    assert (len(model.drifts), model.report().held < 10) == (1, True)


def test_a_label_is_followed_into_one_that_nearly_all_examples_have():
    texts, labels = stream(2900, 3, signal=0.2, weights=[50, 49, 1])
    model = trained(Classifier(), texts, labels[:2000] + [label.replace("1", "0") for label in labels[2000:]])
    assert [drift.became for drift in model.drifts] == [{"label1": "label0"}]


def test_doubted_labels_that_can_be_learnt_as_they_are_change_no_meaning(monkeypatch):
    model, texts, labels = world(6)
    monkeypatch.setattr(trial, "_reason_to_doubt", lambda *evidence: "contradicted")
    monkeypatch.setattr(trial, "challenge", lambda engine, *examples: engine.state.labels["meaning"].copy())
    monkeypatch.setattr(rules, "harm", lambda before, after: (0.0, False))
    model.learn_many(texts[2000:2500], wrong(labels[2000:2500], 6))
    assert (model.drifts, model.report().held) == ([], 0)


@pytest.mark.parametrize(("hits", "sureness", "is_fair"), [(80, 0.5, True), (80, 0.9, False), (40, 0.3, False)])
def test_samples_are_fair_if_right_as_often_as_expected_and_not_by_luck(hits, sureness, is_fair):
    found = np.zeros(200, COMPARISON)
    found["given"], found["true"], found["sureness"], found["hits"][:hits] = 1, 1, sureness, 1
    assert trial._are_fair(world(6)[0]._engine, np.arange(200, dtype=np.int32), found) == is_fair


def test_noise_does_not_make_the_shares_pay():
    chance, (texts, labels) = random.Random(0), stream(4000, 2, signal=0.2, leak=0.3, weights=[7, 3])
    model = trained(Classifier(), texts[:3000], labels[:3000])
    noise = [" ".join(f"{chance.getrandbits(20):x}" for _ in range(12)) for _ in range(2000)]
    model.learn_many(noise, chance.choices(["label0", "label1"], k=2000))
    assert model._engine.state.shares["gain"][0] < 3


def test_a_run_that_outgrows_its_label_is_still_judged():
    texts, labels = stream(2400, 20, signal=0.5)
    model = trained(Classifier(), texts[:2000], labels[:2000])
    model.learn_many(texts[2000:2150], ["label0"] * 150)
    engine = model._engine
    engine.unteach(run := np.arange(2000, 2150, dtype=np.int32))
    assert np.median(engine.judge(run)["support"]) < -2
