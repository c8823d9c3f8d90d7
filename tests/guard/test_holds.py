"""Each hold says why it was made, and leads to its examples."""

import random

import pytest

from streamclf import Classifier, Tagger
from tests.examples import accuracy, reloaded, stream, trained
from tests.guard.test_change import rotated, switched
from tests.tags.tickets import taught, tickets

TEXTS, LABELS = stream(3500, signal=0.35, leak=0.2)


def ids_held(model, reason):
    """Of the one hold, which must have this reason, also in a saved and in a rebuilt model."""
    for each in (model.rebuilt(), reloaded(model), model):
        (hold,) = each.report().holds
        ids = {int(example.id) for example in each.examples(hold=hold.number)}
        assert (hold.reason, hold.examples, each.report().held) == (reason, len(ids), len(ids))
    return ids


def test_labels_that_the_texts_contradict():
    model = trained(Classifier(), TEXTS[:2300], LABELS[:2000] + rotated(LABELS[2000:2300], 4), ids=range(2300))
    assert len(ids_held(model, "contradicted") ^ set(range(2000, 2300))) < 10
    (hold,) = model.report().holds
    assert hold.ongoing and hold.agreement < 0.4 < 0.8 < hold.usual and hold.harm > 0.01
    model.learn_many(TEXTS[2300:2500], LABELS[2300:2500])
    assert not model.report().holds[0].ongoing


def test_examples_with_tags_omitted():
    texts, tags = tickets(2600)
    model = taught(texts, tags[:2000] + [own[:1] for own in tags[2000:]], ids=range(2600))
    assert len(ids_held(model, "omitted") ^ set(range(2000, 2600))) < 30


@pytest.mark.parametrize("make", [Classifier, Tagger])
def test_a_new_label_whose_texts_are_like_any_others(make):
    model = trained(make(), TEXTS[:2300], LABELS[:2000] + ["imported"] * 300, ids=range(2300))
    assert ids_held(model, "indistinct") == set(range(2000, 2300))
    assert model.report().holds[0].labels == ["imported"]
    assert not any("imported" in (answer or ()) for answer in model.predict_many(TEXTS[2500:]).labels)


def test_labels_from_just_before_a_change_of_meaning():
    noise = random.Random(0).sample(LABELS, 400)
    model = trained(Classifier(), TEXTS[:3000], LABELS[:2000] + noise + rotated(LABELS[2400:3000], 4), ids=range(3000))
    held = ids_held(model, "outdated")
    assert len(held) > 250 and held < set(range(1990, 2400))
    assert accuracy(model.predict_many(TEXTS[3000:]), rotated(LABELS[3000:], 4)) > 0.85


def test_the_labels_of_a_switch_that_was_undone():
    model, _, _ = switched()
    model.undo_drift()
    assert len(ids_held(model, "undone") ^ set(range(2000, 2600))) < 30


def test_two_holds_keep_their_examples_apart():
    labels = LABELS[:2000] + rotated(LABELS[2000:2300], 4) + LABELS[2300:2600] + ["imported"] * 200
    model = trained(Classifier(), TEXTS[:2800], labels, source=["first"] * 2400 + ["second"] * 400)
    assert [
        (hold.reason, {example.source for example in model.examples(hold=hold.number)}) for hold in model.report().holds
    ] == [("contradicted", {"first"}), ("indistinct", {"second"})]
    model.forget_source("first")
    assert [hold.reason for hold in model.report().holds] == ["indistinct"]
