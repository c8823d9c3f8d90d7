"""Passages that many texts share."""

import random

import numpy as np
import pytest

from benchmarks.wrappings import passage, wrappings
from streamclf import KNN, Classifier, NaiveBayes, Tagger
from tests.examples import accuracy, reloaded, saved, stream, trained, word
from tests.tags.tickets import micro_f1

TEXTS, LABELS = stream(1300, labels=8, signal=0.25)
HEADER = passage(TEXTS, random.Random(1))
WRAPPINGS = wrappings(stream(300, labels=8, signal=0.25, seed=9)[0])  # Of the same words, but other texts.


def wrapped(name, texts=TEXTS):
    chance = random.Random(0)
    return [WRAPPINGS[name](text, chance) for text in texts]


def held_out(model, texts, labels=LABELS):
    answers = trained(model, texts[:700], labels[:700]).predict_many(texts[700:])
    return micro_f1(labels[700:], answers.labels) if isinstance(model, Tagger) else accuracy(answers, labels[700:])


def shingles(model):
    return model._engine.state.vocabulary.boilerplate.entries


@pytest.mark.parametrize("make", [Classifier, NaiveBayes, KNN, Tagger])
@pytest.mark.parametrize("name", WRAPPINGS)
def test_boilerplate_costs_little(name, make):
    labels = [[label] for label in LABELS] if make is Tagger else LABELS
    assert held_out(make(), wrapped(name), labels) > held_out(make(), TEXTS, labels) - 0.025


def test_nor_does_it_in_a_script_without_spaces_or_in_a_named_field():
    table = {ord(letter): 0x4E00 + 7 * at for at, letter in enumerate("abcdefghijklmnopqrstuvwxyz")} | {32: None}
    plain, headed = ([{"body": text.translate(table)} for text in texts] for texts in (TEXTS, wrapped("one of five")))
    assert held_out(Classifier(), headed) > held_out(Classifier(), plain) - 0.025


@pytest.mark.parametrize("form", ["{header} {text}", "{header} #{ticket}\n{text}", "{text} {header}"])
def test_a_text_keeps_its_first_and_last_words_even_the_usual_ones(form):
    chance, words = random.Random(0), ["ship", "order", "book", "call", "mail", "plan"]
    rows = [chance.sample(words, 6) if chance.random() < 0.4 else words for _ in range(1000)]
    labels = [row[-1 if form.startswith("{text}") else 0] for row in rows]
    texts = [form.format(header=HEADER, ticket=at, text=" ".join(row)) for at, row in enumerate(rows)]
    assert held_out(Classifier(), texts, labels) > 0.97


def test_a_blank_in_a_form_gives_its_words_and_no_more():
    texts = [f"{HEADER[:300]} {label}-{at % 7} {HEADER[300:]}\nhello" for at, label in enumerate(LABELS)]
    assert held_out(model := Classifier(), texts) == 1
    assert model._engine.state.memory.examples["postings"][699] <= 12


def test_a_text_that_says_what_a_passage_says_keeps_its_words():
    model, quoted = trained(Classifier(), [f"{HEADER}\n{text}" for text in TEXTS], LABELS), HEADER.split()[20:35]
    explanation = model.predict(" ".join(quoted), explain=True).explanation
    assert len(explanation.supporting) > 1


def test_a_header_that_comes_late_is_soon_cut_out():
    texts, labels = stream(1800)
    model = trained(Classifier(), texts[:1100], labels[:1100])
    model.learn_many([f"{HEADER}\n{text}" for text in texts[1100:1300]], labels[1100:1300])
    assert len(shingles(model)) > 100


def test_a_passage_that_tells_the_label_is_never_lost():
    chance = random.Random(0)
    forms, labels = {label: passage(TEXTS, chance) for label in "abc"}, chance.choices("abc", k=300)
    answers = Classifier().rehearse([f"{forms[label]} {word(at)}" for at, label in enumerate(labels)], labels)
    assert answers.labels[20:] == labels[20:]


@pytest.mark.parametrize(
    "change", [str, lambda text: f"{text} {'-' * 40} {text}", lambda text: (text[:1] < "n" and HEADER) or text]
)
def test_phrases_ruled_lines_and_copies_are_no_boilerplate(change):
    texts = [change(f"{text} could you tell me what to do about {word(at)}") for at, text in enumerate(TEXTS)]
    assert not len(shingles(trained(Classifier(), texts, LABELS)))


@pytest.mark.parametrize(("every", "is_boilerplate"), [(1, True), (8, False)])
def test_a_short_passage_has_to_be_common(every, is_boilerplate):
    short = " ".join(HEADER.split()[:13])
    texts = [text if at % every else f"{short} {text}" for at, text in enumerate(TEXTS)]
    assert bool(len(shingles(trained(Classifier(), texts, LABELS)))) == is_boilerplate


def test_batches_threads_and_saving_change_nothing(monkeypatch):
    texts = TEXTS[:300] + wrapped("one of five", TEXTS[300:])
    whole = trained(Classifier(capacity=200), texts, LABELS)
    monkeypatch.setenv("STREAMCLF_THREADS", "1")
    model = Classifier(capacity=200)
    for rows in np.array_split(range(len(texts)), 13):
        model = reloaded(trained(model, texts[rows[0] : rows[-1] + 1], LABELS[rows[0] : rows[-1] + 1]))
    assert len(shingles(model))
    assert saved(model) == saved(whole)


def test_an_erased_signature_leaves_no_shingle():
    model = trained(Classifier(), wrapped("footer", TEXTS[:40]), LABELS[:40], source="sam")
    model.learn_many(TEXTS[40:80], LABELS[40:80])
    assert len(shingles(model))
    model.erase(source="sam")
    assert not len(shingles(model))


@pytest.mark.parametrize("seed", range(4))  # The passage's key is from the header for some, and not for others.
@pytest.mark.parametrize("is_forgotten_first", [False, True])
def test_nor_does_one_that_was_one_passage_with_a_header_that_others_have(seed, is_forgotten_first):
    signed = [f"{HEADER} {passage(TEXTS[26:], random.Random(10 + seed))}\n{text}" for text in TEXTS[:10]]
    others = [f"{HEADER}\n{text}" for text in TEXTS[10:26]]
    model, innocent = (
        trained(Classifier(), signed, LABELS[:10], source="sam"),
        trained(Classifier(), others, LABELS[10:26]),
    )
    model.learn_many(others, LABELS[10:26])
    private = np.setdiff1d(shingles(model)["shingle"], shingles(innocent)["shingle"])
    assert len(private) > 100
    if is_forgotten_first:
        model.forget_source("sam")
    model.erase(items=signed)
    assert np.array_equal(shingles(model)["shingle"], shingles(innocent)["shingle"])
    assert not np.isin(4 * private, model._engine.state.vocabulary.keys[: model.report().features]).any()
    assert reloaded(model).predict(others[0], explain=True).explanation.unknown == []


def test_an_erasure_leaves_the_passages_of_evicted_examples():
    model = trained(Classifier(capacity=40), wrapped("footer", TEXTS[:40]), LABELS[:40])
    model.learn_many(TEXTS[40:400], LABELS[40:400])
    before = shingles(model).copy()
    model.erase(items=TEXTS[399:400])
    assert len(before)
    assert np.array_equal(shingles(model), before)


def test_a_passage_is_explained_as_one_word():
    model = trained(Classifier(), [f"{HEADER}\n{text}" for text in TEXTS], LABELS)
    explanation = model.predict(f"{HEADER}\n{TEXTS[0]} qqqq", explain=True).explanation
    assert explanation.unknown == ["qqqq"]
    assert {each.text for each in explanation.supporting + explanation.opposing} <= {HEADER, *TEXTS[0].split()}


def test_a_long_text_may_be_full_of_passages():
    model = trained(Classifier(), wrapped("header"), LABELS)
    repeated = f"{WRAPPINGS['header']('½ x', None)} "
    assert model.predict(repeated * 10 + TEXTS[0]).label == LABELS[0]
    model.learn(repeated * 1000, "long")
    assert reloaded(model).predict(repeated * 1000).label == "long"


def test_a_flood_of_one_passage_is_not_taught_although_it_is_read_as_one_word():
    model, notice = Classifier(), " ".join(f"notice{'x' * at}" for at in range(40))
    model.learn_many(*stream(500))
    model.learn_many([f"{notice} {word(5000 + at)} {word(7000 + at)}" for at in range(1000)], ["label0"] * 1000)
    assert model._engine.state.labels["taught"].sum() < 1000
