"""A few bad labels never break a model, and removing them leaves no trace."""

import copy
import random
from functools import cache

import numpy as np
import pytest

from streamclf import KNN, Classifier, NaiveBayes
from tests.examples import accuracy, reloaded, stream, trained

AWAY = "Out of office: I am travelling until the {} and will reply when I am back. Ticket {}."


@cache
def world(count):
    """A trained model, 2,000 rows that it has not seen, and 1,000 to test it on."""
    texts, labels = stream(6000, labels=count, signal=0.35, leak=0.2)
    return (
        trained(Classifier(), texts[:3000], labels[:3000]),
        (texts[3000:5000], labels[3000:5000]),
        (texts[5000:], labels[5000:]),
    )


def score(model, test):
    return accuracy(model.predict_many(test[0]), test[1])


def wrong(labels, count, seed=0):
    chance = random.Random(seed)
    return [f"label{(int(label[5:]) + chance.randrange(1, count)) % count}" for label in labels]


def mistakes(model, texts, labels):
    missed = np.flatnonzero(np.not_equal(model.predict_many(texts).labels, labels))
    return [texts[row] for row in missed], [labels[row] for row in missed]


BURSTS = {
    "5 wrong": lambda model, texts, labels, count: (texts[:5], wrong(labels[:5], count)),
    "50 wrong": lambda model, texts, labels, count: (texts[:50], wrong(labels[:50], count)),
    "300 wrong": lambda model, texts, labels, count: (texts[:300], wrong(labels[:300], count)),
    "own mistakes": lambda model, texts, labels, count: mistakes(model, texts, labels),
    "shifted by a row": lambda model, texts, labels, count: (texts[:-1], labels[1:]),
    "all one label": lambda model, texts, labels, count: (texts[:1000], ["label0"] * 1000),
    "auto-replies": lambda model, texts, labels, count: ([AWAY.format(n % 28, n) for n in range(2000)], labels),
    "one example": lambda model, texts, labels, count: (texts[:1] * 5000, labels[:1] * 5000),
    "ids for labels": lambda model, texts, labels, count: (texts[:100], list(range(100))),
}


@pytest.mark.parametrize("burst", BURSTS)
@pytest.mark.parametrize(("count", "via"), [(2, "sample"), (2, "correction"), (20, "sample"), (20, "review")])
def test_a_burst_costs_little_and_is_no_drift(burst, count, via):
    base, spare, test = world(count)
    texts, labels = BURSTS[burst](base, *spare, count)
    model = trained(copy.deepcopy(base), texts, labels, via=via)
    assert score(model, test) > score(base, test) - 0.03
    assert (model.drifts, model.report().remembered) == ([], 3000 + len(texts))


def test_harmful_labels_are_held_in_plain_sight_until_good_ones_return():
    base, (texts, labels), _ = world(2)
    model = trained(copy.deepcopy(base), texts[:1000], bad := labels[1:1001])
    report = model.report()
    assert (report.holding, report.stale, report.held > 900) == (True, True, True)
    assert sum(example.held for example in model.examples()) == report.held
    model.learn_many(texts[1000:], labels[1000:])
    assert (model.holding, model.report().stale) == (False, False)
    assert model.report().accuracy == pytest.approx(base.report().accuracy, abs=0.05)
    assert sum(example.held for example in list(model.examples())[4000:]) <= 3

    similar = [f"{text} again" for text in texts[:1000]]
    before = accuracy(model.predict_many(similar), bad)
    assert model.teach_held() > 900
    assert (model.report().held, accuracy(model.predict_many(similar), bad) > before + 0.03) == (0, True)


def test_labels_that_were_held_are_taught_once_what_they_contradicted_is_forgotten():
    _, (texts, labels), test = world(2)
    model = trained(Classifier(), texts[:1000], wrong(labels[:1000], 2), source="import")
    model.learn_many(texts[1000:1300], labels[1000:1300])
    assert model.report().held > 250
    model.forget_source("import")
    assert (model.report().held, score(model, test) > 0.8) == (0, True)


def test_a_new_kind_of_text_that_contradicts_the_model_is_learnt_at_once():
    base, (texts, labels), _ = world(2)
    disguised = [
        f"{text} win cheap watches now" for text, label in zip(texts, labels, strict=True) if label == "label0"
    ]
    model = trained(copy.deepcopy(base), disguised[:40], ["label1"] * 40)
    assert model.predict_many(disguised[40:]).labels.count("label1") > 0.8 * len(disguised[40:])


@pytest.mark.parametrize("count", [2, 4, 20])
def test_a_sorted_file_after_training_is_no_drift_and_is_learnt(count):
    base, (texts, labels), test = world(count)
    order = sorted(range(2000), key=labels.__getitem__)
    model = trained(copy.deepcopy(base), [texts[row] for row in order], [labels[row] for row in order])
    assert (model.drifts, model.report().held, score(model, test) > score(base, test) - 0.01) == ([], 0, True)


def test_a_small_memory_holds_bad_labels_before_it_evicts_them():
    texts, labels = stream(4500, labels=3, signal=0.3, weights=[8, 2, 1])
    model, test = trained(Classifier(capacity=300), texts[:2500], labels[:2500]), (texts[3500:], labels[3500:])
    before = score(model, test)
    model.learn_many(texts[2500:3500], random.Random(0).choices(sorted(set(labels)), k=1000))
    assert score(model, test) > before - 0.03


def test_a_held_label_does_not_answer_for_its_text():
    base, (texts, labels), _ = world(2)
    model = trained(copy.deepcopy(base), texts[:300], wrong(labels[:300], 2))
    assert model.report().held > 250
    assert accuracy(model.predict_many(texts[:300]), labels[:300]) > 0.8


def test_a_correction_wins_over_a_later_copy_of_its_text():
    model = trained(Classifier(), ["one", "two", "text", "text"], list("ABAB"), ids=list("1234"), source="ana")
    model.relabel("3", "A")
    assert (model.predict("text").label, model.rebuilt().predict("text").label) == ("A", "A")
    assert [example.source for example in model.examples(id="3")] == ["ana"]


def test_one_outlying_vector_does_not_set_the_scale():
    chance = np.random.default_rng(0)
    labels = chance.integers(6, size=3000)
    points = 0.7 * chance.normal(size=(6, 16))[labels] + chance.normal(size=(3000, 16))
    model, test = trained(Classifier(), points[:1000], labels[:1000]), (points[2000:], labels[2000:])
    before = score(model, test)
    model.learn(points[0] * 1e4, labels[0], id="outlier")
    model.learn_many(points[1000:2000], labels[1000:2000])
    model.forget("outlier")
    assert score(model, test) > before - 0.03


def test_a_flood_does_not_empty_the_memory():
    texts, labels = stream(500)
    model = trained(Classifier(capacity=400), texts, labels)
    model.learn_many([AWAY.format(n % 28, n) for n in range(5000)], ["label0"] * 5000)
    assert sum(example.text in set(texts) for example in model.examples()) >= 150


@pytest.mark.parametrize("make", [Classifier, NaiveBayes])
@pytest.mark.parametrize("capacity", [50_000, 2000])
def test_cleaning_up_gives_the_model_that_never_met_the_bad_labels(make, capacity):
    texts, labels = stream(4000, labels=3, signal=0.25, leak=0.2)
    test, rows = (texts[3000:], labels[3000:]), range(3000)
    careless = set(random.Random(0).sample(range(1200, 3000), 500))
    noisy = [bad if row in careless else labels[row] for row, bad in zip(rows, wrong(labels, 3), strict=False)]
    sources = ["careless" if row in careless else "careful" for row in rows]
    model = trained(make(capacity=capacity), texts[:3000], noisy, ids=rows, source=sources)
    one_by_one, corrected, by_source = (reloaded(model) for _ in range(3))
    for row in sorted(careless):
        one_by_one.forget(row)
        corrected.relabel(row, labels[row])
    assert by_source.forget_source("careless") == 500

    kept = [row for row in rows if row not in careless]
    never = trained(make(capacity=capacity), [texts[row] for row in kept], [labels[row] for row in kept])
    for cleaned in (one_by_one, by_source):
        assert score(cleaned, test) > score(never, test) - 0.015
    assert score(corrected, test) > score(trained(make(), texts[:3000], labels[:3000]), test) - 0.015
    assert by_source.report().accuracy == pytest.approx(never.report().accuracy, abs=0.05)


@pytest.mark.parametrize("make", [Classifier, NaiveBayes, KNN])
@pytest.mark.parametrize("via", ["correction", "sample"])
def test_one_correction_takes_until_the_text_is_labelled_again(make, via):
    texts, labels = stream(2500, labels=2, signal=0.6)
    other = wrong(labels[:1], 2)[0]
    model = trained(make(capacity=600), texts[:300] + texts[:1] * 200, labels[:300] + labels[:1] * 200)
    model.learn(texts[0], other, via=via)
    assert (model.predict(texts[0]).label, model.predict(texts[0]).confidence > 0.85) == (other, True)
    model.learn_many(texts[300:], labels[300:])
    assert reloaded(model).predict(texts[0]).label == other
    model.learn(texts[0], labels[0])
    assert model.predict(texts[0]).label == labels[0]


def test_a_text_whose_labels_vary_gets_its_commonest_one():
    chance = random.Random(0)
    texts = chance.choices(["yes please", "no thanks"], k=2000)
    labels = [text if chance.random() < 0.8 else "other" for text in texts]
    assert accuracy(Classifier().rehearse(texts, labels), labels) > 0.76


@pytest.mark.parametrize("count", [2, 20])
def test_a_label_with_one_example_takes_almost_no_other_answers(count):
    base, (texts, _), test = world(count)
    for text in texts[:5]:
        model = trained(copy.deepcopy(base), [text], ["mistyped"])
        assert model.predict(text).label == "mistyped"
        assert model.predict_many(test[0]).labels.count("mistyped") <= 5


def test_the_figures_ignore_mistakes_and_repeats_that_are_sent_as_samples():
    base, spare, _ = world(20)
    truth = base.report().accuracy
    missed = mistakes(base, *spare)
    model = trained(copy.deepcopy(base), missed[0][:100], missed[1][:100])
    assert (model.report().accuracy, model.report().stale) == (pytest.approx(truth, abs=0.01), True)
    model = trained(copy.deepcopy(base), *zip(*((each.text, each.label) for each in base.examples()), strict=True))
    assert (model.report().accuracy, model.report().stale, model.report().age) == (None, True, 3000)


def test_a_file_loaded_twice_is_noticed_after_it_has_left_the_memory():
    texts, labels = stream(1000, signal=0.15)
    assert trained(Classifier(capacity=50), texts * 2, labels * 2).report().accuracy is None
