"""Labels that are described are answered before they have examples, and a young model allows for those unmet."""

import copy

import pytest

from streamclf import KNN, Classifier, InputError, NaiveBayes, Tagger
from tests.encoders.folders import MINILM, from_hub, lookup_model
from tests.examples import reloaded, saved, stream, word

MEANINGS = {"billing": "charges, invoices and refunds", "bug": "crashes or errors", "shipping": ""}
TEXTS = ["I want a refund", "it crashed twice", "when is shipping free?"]
KINDS = [Classifier, NaiveBayes, KNN, Tagger]


def described(kind=Classifier, meanings=MEANINGS, **settings):
    model = kind(**settings)
    model.describe(meanings)
    return model


def answers(model, texts=TEXTS):
    return [each.label for each in model.predict_many(texts)]


@pytest.mark.parametrize("kind", KINDS)
def test_their_words_answer_and_they_enter_no_figure(kind):
    model = described(kind)
    assert answers(model) == list(MEANINGS) == list(model.descriptions)
    assert max(model.predict_many(TEXTS).confidences) < 0.9
    assert model.predict("lovely weather", explain=True).abstain == "unknown"
    report = model.report()
    assert (report.learned, report.remembered, report.samples, report.accuracy) == (0, 0, 0, None)
    assert report.labels == dict.fromkeys(MEANINGS, 0)
    assert report.descriptions == MEANINGS
    assert list(model.examples()) == model.suspects() == []


@pytest.mark.parametrize("kind", KINDS)
def test_an_encoder_reads_their_meaning(kind, tmp_path):
    encoder = lookup_model(tmp_path, table=[[0, 0, 0], [3, 0, 0], [0, 4, 0], [0, 4, 1]])
    model = described(kind, {1: "red", 2: "green"}, encoder=encoder)
    assert answers(model, ["blue", "red"]) == answers(reloaded(model), ["blue", "red"]) == [2, 1]
    model.describe({1: "green", 2: "red"})
    assert answers(model, ["blue", "red"]) == [1, 2]
    (loaded := reloaded(model)).rename(2, 3)
    assert answers(loaded, ["blue", "red"]) == [1, 3]


def test_names_alone_answer_with_a_real_encoder():
    from_hub(MINILM)
    model = described(meanings=["lost_card", "exchange_rate", "close_account"], encoder=MINILM)
    texts = ["someone stole my wallet", "how many euros do I get for a dollar?", "I want to leave this bank"]
    assert answers(model, texts) == list(model.descriptions)
    assert model.predict("what a lovely sunset").confidence < 0.6 < model.predict("my card is lost").confidence


@pytest.mark.parametrize("kind", KINDS)
def test_examples_overrule_them(kind):
    texts, labels = stream(600, labels=2)
    first, second = sorted(set(labels))
    texts = [f"{text} {'refund' if label == first else 'crash'}" for text, label in zip(texts, labels, strict=True)]
    model = described(kind, {first: "crash", second: "refund"})
    assert model.predict("refund").label == second
    model.learn_many(texts, labels)
    assert model.predict("refund").label == first


@pytest.mark.parametrize("kind", [Classifier, Tagger])
def test_they_survive_every_change(kind):
    model = described(kind)
    assert saved(reloaded(model)) == saved(model)
    model.learn_many(["my invoice is wrong", "an error again"], ["billing", "bug"], source="ana")
    assert model.forget_source("ana") == 2
    for each in (model, reloaded(model), copy.copy(model), model.rebuilt(capacity=50), model.rebuilt(method="tags")):
        assert (each.descriptions, answers(each)) == (MEANINGS, list(MEANINGS))
    model.rename("billing", "money")
    model.describe({"billing": "refunds and fees"})
    assert answers(model) == ["money", "bug", "shipping"]
    model.rename("bug", "shipping")
    assert model.descriptions == {"money": "refunds and fees", "shipping": "crashes or errors"}
    assert answers(model) == ["money", "shipping", "shipping"]
    model.retire("money")
    model.describe(["other"])
    assert answers(reloaded(model)) == [None, "shipping", "shipping"]
    assert set(model.report().labels) == set(model.descriptions) == {"other", "shipping"}


def test_they_survive_a_switch_of_meanings():
    texts, labels = stream(2500, labels=3, signal=0.6)
    a, b, _ = sorted(set(labels))
    model = described(meanings={a: "", b: "", "billing": "charges, invoices and refunds"})
    model.learn_many(texts, labels[:1200] + [{a: b, b: a}.get(label, label) for label in labels[1200:]])
    assert [drift.followed for drift in model.drifts] == [True]
    assert reloaded(model).predict("charges, invoices and refunds").label == "billing"


def test_a_label_that_is_described_late_takes_its_texts_and_no_others():
    texts, labels = stream(2000, labels=8)
    (model := Classifier()).learn_many(texts[:1500], labels[:1500])
    before = answers(model, texts[1500:])
    model.describe({"billing": "invoices and refunds"})
    common = " ".join(map(word, range(6)))
    assert model.predict(f"{common} refund my invoice").label == "billing"
    assert answers(model, texts[1500:]) == before


def test_a_tag_that_is_suggested_in_vain_fades():
    texts, labels = stream(200)
    model = described(Tagger, {"billing": "refund", "bug": "crash"})
    model.learn_many([f"{text} refund" for text in texts], labels)
    assert "billing" not in model.predict("refund").labels
    assert model.predict("crash").labels == ["bug"]


def test_a_textbook_model_keeps_them_and_stays_the_textbooks():
    plain, model = NaiveBayes(variant="multinomial"), described(NaiveBayes, variant="multinomial")
    for each in (plain, model):
        each.learn_many(["card", "app"], ["billing", "bug"])
    assert model.predict("card crashes").scores == plain.predict("card crashes").scores
    assert reloaded(model).descriptions == MEANINGS


@pytest.mark.parametrize(
    ("meanings", "code"),
    [
        ("billing", "bad_text"),
        ({"new": "", "bug": 3}, "bad_text"),
        ({"new": "", "bug": "x" * 2001}, "too_large"),
        ({"new": "", " ": "blank"}, "bad_label"),
        ({"new": "", "shipping": "again"}, "retired_label"),
        ({"new": "", "__none__": "small talk"}, "bad_label"),
        (["one", "two", "three"], "too_many_labels"),
    ],
)
def test_a_bad_description_changes_nothing(meanings, code):
    (model := described(Tagger, max_labels=4)).retire("shipping")
    before = saved(model)
    with pytest.raises(InputError) as refused:
        model.describe(meanings)
    assert (refused.value.code, saved(model)) == (code, before)


@pytest.mark.parametrize("least", [0.3, 0.5])
def test_a_young_model_goes_on_asking_until_it_has_met_the_labels(least):
    texts, labels = stream(1500, labels=30, signal=0.6)
    model = Classifier(min_confidence=least)
    for text, label in zip(texts, labels, strict=True):
        if model.predict(f"please help with {text}").label is None:
            model.learn(f"please help with {text}", label)
    assert len(model.report().labels) >= 27


def test_labels_that_were_described_are_no_surprise():
    models = Classifier(min_confidence=0.5), described(meanings=["a", "b"], min_confidence=0.5)
    for model in models:
        model.learn_many(["please help me", "please thank me"], ["a", "b"])
        assert sum(model.predict("please help").scores.values()) == pytest.approx(1)
    assert [model.predict("please help").label for model in models] == [None, "a"]
