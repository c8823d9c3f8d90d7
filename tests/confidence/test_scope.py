import random

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streamclf import KNN, NONE, Classifier, NaiveBayes
from tests.examples import reloaded, saved, stream, trained, word


def strangers(rows, seed=0, borrowed=2):
    """Texts about something else, with a few of one label's words: enough to make a softmax sure."""
    chance = random.Random(seed)
    return [
        " ".join(
            [word(50_000 + chance.randrange(100_000)) for _ in range(8)]
            + [word(1000 * label + chance.randrange(10)) for _ in range(borrowed)]
        )
        for label in chance.choices(range(1, 9), k=rows)
    ]


def mixed(rows, share, seed):
    """A stream of which this share is out of scope."""
    chance, (texts, labels) = random.Random(seed), stream(rows, 8, seed)
    pairs = zip(texts, labels, strangers(rows, seed), strict=True)
    return tuple(
        zip(*[(odd, NONE) if chance.random() < share else (text, label) for text, label, odd in pairs], strict=True)
    )


@pytest.mark.parametrize("make", [Classifier, NaiveBayes, KNN])
def test_a_text_about_something_else_gets_little_confidence(make):
    model = trained(make(), *stream(1000, 8))
    usual, odd = model.predict_many(stream(300, 8, seed=1)[0]), model.predict_many(strangers(300))
    assert roc_auc_score([1] * 300 + [0] * 300, usual.confidences + odd.confidences) > 0.85
    assert np.mean(np.array(odd.confidences) >= 0.9) < 0.03
    assert odd.probabilities.sum(axis=1) == pytest.approx(1)
    assert all(each.scores[each.label] == each.confidence == max(each.scores.values()) for each in odd)


def test_familiarity_is_a_share_of_the_recent_samples():
    model = trained(Classifier(), *stream(4000, 8))
    usual = model.predict_many(stream(1000, 8, seed=1)[0])
    assert np.quantile(usual.familiarities, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.08)
    assert usual[3].familiarity == usual.familiarities[3]
    assert np.mean(model.predict_many(strangers(100)).familiarities) < 0.03
    assert model.predict("qqqq zzzz").familiarity == 0
    assert Classifier().predict("anything").familiarity == 0


def test_a_point_far_from_all_examples_is_unfamiliar():
    chance = np.random.default_rng(0)
    labels = chance.integers(4, size=600)
    model = trained(Classifier(), 6 * np.eye(4, 16)[labels] + chance.normal(size=(600, 16)), labels)
    near, far = model.predict_many([6 * np.eye(16)[0], 6 * np.eye(16)[0] + 12 * np.eye(16)[9]])
    assert (near.label, far.label) == (0, 0)
    assert near.familiarity > 0.9 > 0.02 > far.familiarity
    assert near.confidence > 0.95 > 0.5 > far.confidence


def test_a_remembered_text_is_not_doubted():
    model, text = trained(Classifier(), *stream(1000, 8)), strangers(1)[0]
    model.learn(text, "label0", via="correction")
    answer = model.predict(text)
    assert (answer.label, answer.familiarity) == ("label0", 1)
    assert answer.confidence > 0.98


@pytest.mark.parametrize("nonsense", ["zxq vbn", "zxq vbn.", "zxq, vbn!!!", "zxq? vbn"])
def test_nonsense_abstains_with_or_without_punctuation(nonsense):
    model = trained(Classifier(), ["see you soon, mum.", "win 10000 pounds!!! Yes?"] * 10, ["ham", "spam"] * 10)
    assert model.predict(nonsense).abstain == "unknown"


@pytest.mark.parametrize("via", ["sample", "correction"])
def test_none_can_be_taught_like_any_label_and_comes_back_as_an_abstention(via):
    model = trained(Classifier(), *stream(500))
    model.learn_many(["will it rain today", "is it going to rain", "rain or sun tomorrow"], [NONE] * 3, via=via)
    answers = model.predict_many(["will it rain tomorrow", stream(1, seed=5, signal=0.8)[0][0]])
    assert (answers.labels[0], answers.abstentions) == (None, ["out_of_scope", None])
    assert answers[0].confidence == answers.confidences[0] == answers[0].scores[NONE] > 0.5


def test_the_more_traffic_is_out_of_scope_the_less_an_odd_text_is_trusted():
    borderline = [f"{text} {odd}" for text, odd in zip(stream(200, 8, 7)[0], strangers(200, 7, 0), strict=True)]
    models = [trained(Classifier(), *mixed(1500, share, 0)) for share in (0.01, 0.5)]
    rare, common = (np.mean([each.scores[NONE] for each in model.predict_many(borderline)]) for model in models)
    assert common > 2 * rare


def test_confidence_is_calibrated_once_none_is_labelled():
    model, (texts, labels) = trained(Classifier(), *stream(400, 8, 9)), mixed(1500, 0.5, 1)
    answers = model.rehearse(texts, labels)
    right = [(each.label or NONE) == label for each, label in zip(answers, labels, strict=True)]
    assert np.mean(right) > 0.8
    assert np.mean(answers.confidences) == pytest.approx(np.mean(right), abs=0.03)


def test_what_was_learnt_of_the_traffic_survives_a_save_and_any_batching():
    texts, labels = mixed(900, 0.3, 2)
    whole, halves = trained(Classifier(precision=0.9), texts, labels), Classifier(precision=0.9)
    halves = reloaded(trained(halves, texts[:333], labels[:333]))
    halves.predict_many(texts)
    assert saved(trained(halves, texts[333:], labels[333:])) == saved(whole)
