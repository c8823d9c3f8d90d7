"""What every method promises."""

import math
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

import numpy as np
import pytest

from streamclf import KNN, Classifier, InputError, NaiveBayes
from tests.examples import ROUNDS, accuracy, reloaded, saved, stream, trained

METHODS = {
    "blend": Classifier,
    "bayes": NaiveBayes,
    "knn": KNN,
    "textbook bayes": partial(NaiveBayes, variant="multinomial"),
    "textbook knn": partial(KNN, k=5, weighting="tf", vote="majority"),
}


@pytest.fixture(params=METHODS)
def make(request):
    return METHODS[request.param]


def test_it_learns(make):
    texts, labels = stream(1500, signal=0.5)
    assert accuracy(trained(make(), texts[:1200], labels[:1200]).predict_many(texts[1200:]), labels[1200:]) > 0.8


def test_it_abstains_until_it_has_two_labels_and_on_what_it_does_not_know(make):
    model = make()
    assert model.predict("card").abstain == "untrained"
    model.learn("card declined", "billing")
    assert (model.predict("card").abstain, model.predict("card").scores) == ("untrained", {})
    model.learn("app crashes", "bug")
    assert model.predict("my card").label == "billing"
    assert model.predict_many(["qqq zzz", "", "\u200b"]).abstentions == ["unknown"] * 3


def test_one_known_word_outweighs_the_length_of_a_text(make):
    model = trained(make(), ["card was declined", "app crashes"] * 3, ["billing", "bug"] * 3)
    assert model.predict("my card").label == "billing"


def test_it_abstains_below_the_least_confidence(make):
    texts, labels = stream(500, signal=0.1)
    predictions = trained(make(min_confidence=0.8), texts[:400], labels[:400]).predict_many(texts[400:])
    assert predictions.abstentions == [None if each >= 0.8 else "unsure" for each in predictions.confidences]
    assert set(predictions.abstentions) == {None, "unsure"}


def test_a_batch_its_columns_and_single_calls_agree(make):
    texts, labels = stream(300, labels=6)
    model = trained(make(), texts[:200], labels[:200])
    batch, singles = model.predict_many([*texts[200:], "?"]), [model.predict(text) for text in [*texts[200:], "?"]]
    assert list(batch) == singles
    assert batch[-2:] == singles[-2:] != singles[:2]
    assert pickle.loads(pickle.dumps(batch[-1])) == singles[-1]
    assert asdict(batch[0])["scores"] == singles[0].scores
    assert (batch.labels, batch.confidences) == ([p.label for p in singles], [p.confidence for p in singles])
    assert [list(top.items()) for top in batch.top(2)] == [list(p.scores.items())[:2] for p in singles]
    assert all(list(p.scores.values()) == sorted(p.scores.values(), reverse=True) for p in singles)
    assert batch.margins[:-1] == [first - second for first, second in (top.values() for top in batch.top(2)[:-1])]


def test_a_rehearsal_is_predicting_then_learning(make):
    texts, labels = stream(200, labels=7)
    stepwise, expected = make(), []
    for text, label in zip(texts, labels, strict=True):
        expected.append(stepwise.predict(text))
        stepwise.learn(text, label)
    rehearsed = (model := make()).rehearse(texts, labels)
    assert (rehearsed.labels, rehearsed.confidences) == ([p.label for p in expected], [p.confidence for p in expected])
    one_by_one = make()
    for text, label in zip(texts, labels, strict=True):
        one_by_one.learn(text, label)
    assert one_by_one.learned == 200
    assert saved(model) == saved(stepwise) == saved(one_by_one)


def test_labels_are_folded_and_come_back_as_first_given(make):
    model = trained(make(), ["one", "one one", "two", "two two"], ["Café", " CAFE\u0301 ", 7, "7"])
    assert model.report().labels == {"Café": 2, 7: 2}


def test_a_very_long_text_has_sound_probabilities(make):
    texts, labels = stream(10_000)
    model = trained(make(), [*texts[:100], " ".join(texts)], [*labels[:100], labels[0]])
    scores = model.predict(" ".join(reversed(texts))).scores.values()
    assert all(map(math.isfinite, scores))
    assert sum(scores) == pytest.approx(1)


def test_one_id_is_one_example(make):
    model = trained(make(), ["first", "second"], ["A", "B"])
    assert model.learn_each(["the text"] * 4, ["A", "B", "B", "B"], ids=["x"] * 4) == ["learned"] + ["replaced"] * 3
    assert (model.report().labels, model.report().remembered, model.learned) == ({"A": 1, "B": 2}, 3, 6)
    assert model.predict("the text").label == "B"


def test_a_resend_changes_no_answer(make):
    texts, labels = stream(200)
    model = trained(make(), texts, labels, ids=range(200))
    before = list(model.predict_many(texts))
    assert list(trained(model, texts, labels, ids=range(200)).predict_many(texts)) == before


def test_a_label_ends_with_its_last_example_and_leaves_nothing_behind(make):
    texts, labels = stream(100)
    model = trained(make(), texts, labels)
    features = model.report().features
    model.learn("a secret", "Mistake", id="x")
    model.forget("x")
    assert set(model.predict(texts[0]).scores) == set(model.report().labels) == set(labels)
    assert (model.report().features, model.predict("secret").abstain) == (features, "unknown")
    assert b"secret" not in saved(model)
    model.learn("another", "mistake")
    assert model.predict("another").scores.keys() == {*labels, "mistake"}


@pytest.mark.parametrize(
    ("code", "text", "label", "keywords"),
    [
        ("empty", " \n", "a", {}),
        ("empty", [], "a", {}),
        ("too_large", "x" * (2**20 + 1), "a", {}),
        ("bad_text", b"bytes", "a", {}),
        ("bad_text", ["token", 1], "a", {}),
        ("bad_label", "text", " ", {}),
        ("bad_label", "text", None, {}),
        ("bad_label", "text", ["a"], {}),
        ("bad_label", "text", "x" * 257, {}),
        ("bad_label", "text", "\ud800", {}),
        ("bad_id", "text", "a", {"ids": [None, "x" * 257]}),
        ("bad_via", "text", "a", {"via": ["sample", "guess"]}),
        ("bad_vector", "text", "a", {"vectors": [None, [math.nan]]}),
        ("too_many_labels", "text", "c", {}),
    ],
    ids=lambda value: str(value)[:20].encode("ascii", "replace").decode(),
)
def test_a_bad_example_is_refused_with_its_batch_or_alone(make, code, text, label, keywords):
    model = trained(make(max_labels=2), ["one", "two"], ["a", "b"])
    before = saved(model)
    with pytest.raises(InputError) as refusal:
        model.learn_many(["fine", text], ["a", label], **keywords)
    assert (refusal.value.code, saved(model)) == (code, before)
    good, bad = model.learn_each(["fine", text], ["a", label], **keywords)
    assert (good, bad.code, model.learned) == ("learned", code, 3)


def test_forgetting_twice_is_refused(make):
    model = trained(make(), ["one", "two"], ["a", "b"], ids=["1", "2"])
    model.forget("1")
    before = saved(model)
    with pytest.raises(InputError, match="No remembered example has the id '1'"):
        model.forget("1")
    assert saved(model) == before


def test_threads_can_share_a_model(make):
    texts, labels = stream(2000)
    model = make()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: trained(model, texts[at::40], labels[at::40]).predict_many(texts[:50]), range(40)))
    assert sum(reloaded(model).report().labels.values()) == 2000


def eventful_history(chance, with_vectors):
    """Sorted runs, drift, corrections, labels that come and go, and more than the bounds allow."""
    texts, labels = stream(1200, labels=chance.choice([2, 3, 9]), seed=chance.random(), signal=0.5)
    order = [*sorted(range(200), key=labels.__getitem__), *range(200, 1200)]
    swap = {"label0": "label1", "label1": "label0"}
    for step, row in enumerate(order):
        label = swap.get(labels[row], labels[row]) if 600 < step < chance.choice([700, 1200]) else labels[row]
        label = f"rare{chance.randrange(9)}" if chance.random() < 0.02 else label
        name = chance.choice([None, step, step, step, chance.randrange(max(step - 30, 0), step + 1)])
        vector = [chance.gauss(int(labels[row][-1]), 1) for _ in range(3)] if with_vectors and step > 300 else None
        via = chance.choice(["sample"] * 9 + ["correction"])
        yield texts[row], label, name, vector if chance.random() < 0.7 else None, via
        if chance.random() < 0.03:
            yield chance.randrange(max(step - 30, 0), step + 1)


def play(model, history, chance, interrupt):
    at = 0
    while at < len(history):
        if isinstance(history[at], int):
            try:
                model.forget(history[at])
            except InputError as error:
                assert error.code == "unknown_id"
            at += 1
            continue
        batch = history[at : at + chance.choice([1, 2, 10, 500])]
        batch = batch[: next((row for row, step in enumerate(batch) if isinstance(step, int)), None)]
        texts, labels, ids, vectors, via = zip(*batch, strict=True)
        model.learn_each(texts, labels, ids=ids, vectors=vectors, via=via)
        at += len(batch)
        if interrupt:
            assert np.isfinite(model.predict_many(texts[:2], vectors=vectors[:2], explain=True).probabilities).all()
            model = reloaded(model) if chance.random() < 0.3 else model
    return model


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_the_state_does_not_depend_on_batches_predictions_or_snapshots(make, seed):
    chance = random.Random(seed)
    history = list(eventful_history(chance, with_vectors=seed % 2 and make is not METHODS["textbook bayes"]))
    bounds = {
        "capacity": chance.choice([40, 300, 5000]),
        "max_features": chance.choice([1000, 50_000]),
        "max_labels": 12,
    }
    calm, interrupted = (play(make(**bounds), history, chance, interrupt) for interrupt in (False, True))
    assert saved(calm) == saved(interrupted)


def test_single_answers_are_those_of_a_batch_and_outlast_later_calls(make):
    texts, labels = stream(200)
    model = trained(make(min_confidence=0.6), texts[:100], labels[:100])
    model.retire("label1")  # Its column stays, with no label.
    asked = [*texts[100:], "", " ", "\0", "unheard", "lone \ud800 " + texts[0], "é" * 2**19]
    expected, singles = list(model.predict_many(asked)), list(map(model.predict, asked))
    model.learn_many(texts, ["new"] * len(texts))
    assert singles == expected
    with pytest.raises(InputError, match="over the limit"):
        model.predict("é" * 2**19 + "a")


@pytest.mark.parametrize("blank", ["", " ", "\n\t"])
@pytest.mark.parametrize("row", [0, 70, 99])
def test_a_blank_text_is_found_anywhere_in_a_large_batch(blank, row):
    texts = [f" text {number}" if number % 2 else f"text {number}" for number in range(100)]
    texts[row] = blank
    with pytest.raises(InputError, match=f"Row {row}: There is nothing"):
        Classifier().learn_many(texts, ["a", "b"] * 50)


@pytest.mark.parametrize("newest", [False, True])
def test_a_page_of_examples_is_a_slice_of_them_all(newest):
    model = trained(Classifier(), *stream(60))
    every = list(model.examples(label="label1"))[:: -1 if newest else 1]
    for places in slice(0, 3), slice(5, 99), slice(99, 100):
        assert model.page_of_examples(places, newest=newest, label="label1") == (every[places], len(every))
