"""Right labels are never held, however their shares move. Shares that move make the answers better."""

import random

import numpy as np
import pytest

from streamclf import Classifier, Tagger
from tests.examples import saved, stream
from tests.tags.tickets import micro_f1, tickets

both_heads = pytest.mark.parametrize("make", [Classifier, Tagger])


def hard_rows(count, seed=0, labels=6):
    return list(zip(*stream(count, labels, seed, signal=0.2, leak=0.3), strict=True))


def in_waves(rows, length, seed=0):
    """The same rows, ordered so that one label at a time is six times as likely as each other."""
    chance, names, ordered = random.Random(seed), sorted({label for _, label in rows}), []
    left = {name: [row for row in rows if row[1] == name] for name in names}
    while names := [name for name in names if left[name]]:
        if len(ordered) % length == 0:
            common = chance.choice(names)
        ordered.append(left[chance.choices(names, [6 if name == common else 1 for name in names])[0]].pop())
    return ordered


def columns(model, rows):
    texts, labels = zip(*rows, strict=True)
    return texts, [[label] for label in labels] if isinstance(model, Tagger) else labels


def score(answers, rows):
    given = [each if isinstance(each, list) else [each] * (each is not None) for each in answers.labels]
    return micro_f1([[label] for _, label in rows], given)


def online(model, rows):
    return score(model.rehearse(*columns(model, rows)), rows)


def held_out(model, rows):
    return score(model.predict_many([text for text, _ in rows]), rows)


def is_undisturbed(model):
    return (model.report().held, model.drifts) == (0, [])


@both_heads
@pytest.mark.parametrize("length", [30, 300])
def test_shifting_shares_raise_the_accuracy(make, length):
    model, rows = make(), hard_rows(3000)
    assert online(model, in_waves(rows, length)) > online(make(), rows) + 0.03
    assert is_undisturbed(model)


@both_heads
def test_batches_make_no_difference_while_shares_shift(make):
    whole, in_parts, rows = make(), make(), in_waves(hard_rows(1500), 50)
    whole.learn_many(*columns(whole, rows))
    for start in range(0, len(rows), 37):
        in_parts.learn_many(*columns(in_parts, rows[start : start + 37]))
    assert saved(whole) == saved(in_parts)


@both_heads
def test_a_label_whose_share_collapses_keeps_its_meaning(make):
    model, chance = make(), random.Random(0)
    online(model, list(zip(*stream(1500, signal=0.4, weights=[12, 1, 1, 1]), strict=True)))
    later = list(zip(*stream(1500, seed=1, signal=0.4, weights=[0.02, 1, 1, 1]), strict=True))
    assert online(model, later) > 0.9 and is_undisturbed(model)
    assert held_out(model, chance.sample(list(zip(*stream(500, seed=2, signal=0.4), strict=True)), 400)) > 0.85


def test_tags_that_go_out_of_use_with_their_topics_are_no_omission():
    model, (texts, tags) = Tagger(), tickets(1200, seed=1, labels=4)
    model.learn_many(*tickets(2000))
    assert micro_f1(tags, model.rehearse(texts, tags).labels) > 0.9 and is_undisturbed(model)


def test_tags_that_are_no_longer_given_fade_from_the_answers():
    model, (texts, tags) = Tagger(), tickets(2000, seed=1)
    model.learn_many(*tickets(2000))
    tags = [[tag for tag in own if int(tag[1:]) < 6] for own in tags]
    answers = model.rehearse(texts, tags).labels
    assert micro_f1(tags[1500:], answers[1500:]) > 0.85 and model.report().held <= 40


@both_heads
def test_a_new_topic_is_learnt_while_it_floods_the_stream(make):
    model = make()
    online(model, list(zip(*stream(2000, signal=0.4), strict=True)))
    later = list(zip(*stream(1000, labels=5, seed=1, signal=0.4, weights=[1, 1, 1, 1, 12]), strict=True))
    assert online(model, later) > 0.9 and is_undisturbed(model)


@both_heads
def test_a_new_language_is_learnt_as_by_a_new_model(make):
    model, rows = make(), list(zip(*stream(3200, signal=0.4), strict=True))
    online(model, rows[:2000])
    cyrillic = {
        letter: letter + ord("\N{CYRILLIC SMALL LETTER A}") - ord("a") for letter in range(ord("a"), ord("z") + 1)
    }
    foreign = [(text.translate(cyrillic), label) for text, label in rows[2000:]]
    assert online(model, foreign) > online(make(), foreign) - 0.03 and is_undisturbed(model)


@both_heads
@pytest.mark.parametrize("before", [0, 1000])
def test_the_last_rows_of_a_sorted_file_do_not_skew_the_answers(make, before):
    ordered, shuffled, rows, test = make(), make(), hard_rows(3000), hard_rows(2000, seed=1)
    online(ordered, rows[:before] + sorted(rows[before:], key=lambda row: row[1]))
    online(shuffled, rows)
    assert held_out(ordered, test) > held_out(shuffled, test) - 0.01 and is_undisturbed(ordered)
    last = ordered.predict_many([text for text, _ in test]).labels
    assert np.mean([each == "label5" or "label5" in (each or ()) for each in last]) < 1.5 / 6


@pytest.mark.parametrize("seed", range(4))
def test_tags_that_no_text_foretells_are_not_held_while_in_use_or_after(seed):
    chance, model = random.Random(seed), Tagger()
    texts, topics = stream(900, seed=seed, signal=0.5)
    extras = [["synced", "tracked"] * (row < 600 and chance.random() < 0.55) for row in range(900)]
    model.learn_many(texts, [[topic, *extra] for topic, extra in zip(topics, extras, strict=True)])
    assert is_undisturbed(model)
