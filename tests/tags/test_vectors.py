"""The tagger with vectors, with an encoder, and on several threads."""

import numpy as np
import pytest

from streamclf import Tagger
from streamclf.common import threads
from tests.encoders.folders import MINILM, from_hub, lookup_model
from tests.examples import reloaded, saved
from tests.tags.tickets import micro_f1, taught, tickets

TEXTS, TAGS = tickets(2400, labels=6)
_CHANCE = np.random.default_rng(0)
_CENTRES = _CHANCE.normal(size=(6, 24))
POINTS = np.array([_CENTRES[[int(tag[1:]) for tag in own]].sum(axis=0) + _CHANCE.normal(0, 0.7, 24) for own in TAGS])


def swapped(tags):
    return [[{"t1": "t2", "t2": "t1"}.get(tag, tag) for tag in own] for own in tags]


def f1_on_points(model, tags=TAGS):
    return micro_f1(tags[2000:], model.predict_many(POINTS[2000:]).labels)


def test_vectors_alone_are_tagged():
    model = taught(POINTS[:1000], TAGS[:1000])
    assert f1_on_points(model) > 0.95
    assert list(reloaded(model).predict_many(POINTS[2000:])) == list(model.predict_many(POINTS[2000:]))


def test_vectors_add_to_the_words():
    texts, model = [" ".join(text.split()[:4]) for text in TEXTS], Tagger()
    model.learn_many(texts[:1000], TAGS[:1000], vectors=POINTS[:1000])
    both = micro_f1(TAGS[2000:], model.predict_many(texts[2000:], vectors=POINTS[2000:]).labels)
    words, plain = (
        micro_f1(TAGS[2000:], each.predict_many(texts[2000:]).labels)
        for each in (model, taught(texts[:1000], TAGS[:1000]))
    )
    assert both > 0.95 and both > words + 0.1 and words > plain - 0.03


def test_merging_and_retiring_reach_the_vectors():
    model = taught(POINTS[:1000], TAGS[:1000], capacity=400)
    model.rename("t1", "t0")
    model.retire("t2")
    assert f1_on_points(model, [list({tag.replace("t1", "t0") for tag in own} - {"t2"}) for own in TAGS]) > 0.9


@pytest.mark.parametrize("items", [TEXTS, POINTS], ids=["texts", "vectors"])
def test_two_tags_that_swap_are_followed_and_the_others_stay(items):
    model = taught(items[:2000], TAGS[:1000] + swapped(TAGS[1000:2000]))
    assert [drift.became for drift in model.drifts] == [{"t1": "t2", "t2": "t1"}]
    assert micro_f1(swapped(TAGS[2000:]), model.predict_many(items[2000:]).labels) > 0.9
    model = reloaded(model)
    model.undo_drift()
    assert micro_f1(TAGS[2000:], model.predict_many(items[2000:]).labels) > 0.9


def test_undoing_a_switch_that_fills_the_memory_spares_the_other_tags():
    """All that is left from before it are examples of a tag that went out of use, which make poor neighbours."""
    rows = [row for row in range(500, 2000) if "t5" not in TAGS[row]]
    model = taught(POINTS[:500], TAGS[:500], capacity=700)
    model.learn_many(POINTS[rows], swapped(TAGS[row] for row in rows))
    model.undo_drift()
    truth, answers = (
        [{"t0", "t3", "t4"}.intersection(own) for own in each]
        for each in (TAGS[2000:], model.predict_many(POINTS[2000:]).labels)
    )
    assert micro_f1(truth, answers) > 0.9


def test_an_encoder_gives_the_vectors(tmp_path):
    rows = [("red", ["warm"]), ("green", ["cool"]), ("red green", ["warm", "cool"]), ("blue", [])] * 10
    texts = [f"{text} {row}" for row, (text, _) in enumerate(rows)]
    model = reloaded(taught(texts, [tags for _, tags in rows], encoder=lookup_model(tmp_path)))
    assert [sorted(tags) for tags in model.predict_many(["green red x", "blue x"]).labels] == [["cool", "warm"], []]


def test_a_real_encoder_tags_words_that_it_was_never_taught():
    from_hub(MINILM)
    topics = {
        "animals": ["dog", "cat", "horse", "rabbit", "sheep", "goat", "cow", "pig", "wolf", "donkey"],
        "fruit": ["apple", "pear", "banana", "cherry", "plum", "grape", "lemon", "melon", "mango", "peach"],
        "vehicles": ["car", "bus", "train", "truck", "tram", "taxi", "van", "scooter", "motorcycle", "jeep"],
    }
    rows = [
        (word, [topic])
        for words in zip(*topics.values(), strict=True)
        for word, topic in zip(words, topics, strict=True)
    ]
    (texts, tags), (unseen, truth) = zip(*rows[:24], strict=True), zip(*rows[24:], strict=True)
    assert micro_f1(truth, taught(texts, tags, encoder=MINILM).predict_many(unseen).labels) > 0.8


@pytest.mark.parametrize("has_vectors", [False, True])
def test_the_number_of_threads_changes_nothing(has_vectors, monkeypatch):
    texts, results = [" ".join(TEXTS[row : row + 1 + row % 3]) for row in range(len(TEXTS))], []
    for count in "1", "4":
        monkeypatch.setenv(threads.VARIABLE, count)
        model = Tagger()
        model.learn_many(texts[:800], TAGS[:800], vectors=POINTS[:800] if has_vectors else None)
        results.append((list(model.predict_many(texts, vectors=POINTS if has_vectors else None)), saved(model)))
    assert results[0] == results[1]
