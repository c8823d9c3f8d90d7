"""Labels that really change meaning are followed, plainly, and in a way that can be taken back."""

import random

import numpy as np
import pytest

from streamclf import KNN, Classifier, InputError, NaiveBayes, Tagger
from tests.examples import accuracy, reloaded, stream, trained
from tests.tags.tickets import tickets


def rotated(labels, moved):
    names = [f"label{column}" for column in range(moved)]
    return [dict(zip(names, names[1:] + names[:1], strict=True)).get(label, label) for label in labels]


def switched(**settings):
    """A model whose four labels rotated 600 rows ago, and rows that it has not seen, with their old labels."""
    texts, labels = stream(4000, signal=0.5)
    model = trained(
        Classifier(**settings), texts[:2600], labels[:2000] + rotated(labels[2000:2600], 4), ids=range(2600)
    )
    return model, texts[2600:], labels[2600:]


@pytest.mark.parametrize(
    ("make", "count", "moved"),
    [(Classifier, 2, 2), (Classifier, 6, 6), (Classifier, 12, 2), (NaiveBayes, 6, 6), (KNN, 6, 6)],
)
def test_labels_that_change_meaning_are_followed(make, count, moved):
    texts, labels = stream(4200, labels=count, signal=0.4)
    changed = rotated(labels[3000:], moved)
    model = trained(make(), texts[:3000], labels[:3000])
    assert not model.drifts
    ours, fresh = (
        np.equal(each.rehearse(texts[3000:], changed).labels, changed)[500:].mean() for each in (model, make())
    )
    assert ours > fresh - 0.01
    (drift,) = model.drifts
    assert (3380 < drift.at < 3500, sorted(drift.labels), drift.undone) == (
        True,
        [f"label{n}" for n in range(moved)],
        False,
    )
    assert [example.label for example in model.examples()] == labels[:3000] + changed
    assert model.report().held <= 2


def test_a_label_that_joins_another_is_followed():
    texts, labels = stream(3500, labels=5, signal=0.5)
    joined = [label.replace("1", "0") for label in labels]
    model = trained(Classifier(), texts[:2600], labels[:2000] + joined[2000:2600])
    assert [drift.labels for drift in model.drifts] == [["label1"]]
    assert accuracy(model.predict_many(texts[2600:]), joined[2600:]) > 0.95


def test_what_fits_no_label_any_more_is_let_go():
    """Each text has two halves. The labels describe the first, and later the second."""
    (firsts, old), (seconds, new) = stream(3500, signal=0.5), stream(3500, signal=0.5, seed=1)
    texts = [f"{first} {second[::-1]}" for first, second in zip(firsts, seconds, strict=True)]
    model = trained(Classifier(), texts[:2000], old[:2000])
    ours, fresh = (
        np.equal(each.rehearse(texts[2000:], new[2000:]).labels, new[2000:])[900:].mean()
        for each in (model, Classifier())
    )
    assert (len(model.drifts), ours > fresh - 0.03) == (1, True)
    model.undo_drift()
    assert accuracy(model.predict_many([f"{first} again" for first in firsts[2000:]]), old[2000:]) > 0.9


def test_labels_that_now_follow_a_new_word_are_learnt():
    (texts, labels), marks = stream(3000, signal=0.5), random.Random(0).choices(range(4), k=1000)
    later = [f"{text} {['red', 'green', 'blue', 'grey'][mark]}" for text, mark in zip(texts[2000:], marks, strict=True)]
    answers = trained(Classifier(), texts[:2000], labels[:2000]).rehearse(later, wanted := [f"label{n}" for n in marks])
    assert np.equal(answers.labels, wanted)[500:].mean() > 0.95


@pytest.mark.parametrize("capacity", [50_000, 1000])
def test_a_switch_can_be_taken_back_also_after_a_change_of_settings(capacity):
    model, texts, labels = switched(capacity=capacity)
    assert accuracy(model.predict_many(texts), rotated(labels, 4)) > 0.95
    model.min_confidence = 0.1
    model = reloaded(model)
    model.undo_drift()
    assert accuracy(model.predict_many(texts), labels) > 0.95
    assert [drift.undone for drift in model.drifts] == [True]
    with pytest.raises(InputError, match="no switch"):
        model.undo_drift()


def test_a_switch_is_undone_when_its_evidence_is_forgotten():
    model, texts, labels = switched()
    for name in range(2000, 2600):
        model.forget(name)
    assert accuracy(model.predict_many(texts), labels) > 0.95
    assert [drift.undone for drift in model.drifts] == [True]


def test_a_switch_is_undone_when_the_old_meaning_returns():
    model, texts, labels = switched()
    model.learn_many(texts[:500], labels[:500])
    assert accuracy(model.predict_many(texts[500:]), labels[500:]) > 0.95
    assert [drift.undone for drift in model.drifts] == [True]


def test_report_only_reports_until_it_is_told_to_follow():
    model, texts, labels = switched(drift="report")
    assert [(len(drift.labels), drift.followed) for drift in model.drifts] == [(4, False)]
    assert accuracy(model.predict_many(texts), labels) > 0.95
    model.drift = "follow"
    model.learn_many(texts[:500], rotated(labels[:500], 4))
    assert accuracy(model.predict_many(texts[500:]), rotated(labels[500:], 4)) > 0.95


def test_a_label_that_was_not_seen_during_a_change_keeps_its_meaning():
    texts, labels = stream(4000, labels=5, signal=0.5)
    later = [row for row in range(2000, 3000) if labels[row] != "label4"]
    model = trained(Classifier(), texts[:2000], labels[:2000])
    model.learn_many([texts[row] for row in later], rotated([labels[row] for row in later], 4))
    assert accuracy(model.predict_many(texts[3000:]), rotated(labels[3000:], 4)) > 0.95


@pytest.mark.parametrize("via", ["correction", "sample"])
def test_a_long_stream_of_mistakes_alone_is_no_drift(via):
    texts, labels = stream(9000, labels=6, signal=0.25, leak=0.3, weights=[4, 4, 4, 3, 3, 1])
    model = trained(Classifier(), texts[:500], labels[:500])
    before = accuracy(model.predict_many(texts[8000:]), labels[8000:])
    for start in range(500, 8000, 20):
        missed = start + np.flatnonzero(
            np.not_equal(model.predict_many(texts[start : start + 20]).labels, labels[start : start + 20])
        )
        model.learn_many([texts[row] for row in missed], [labels[row] for row in missed], via=via)
    assert (model.drifts, accuracy(model.predict_many(texts[8000:]), labels[8000:]) > before) == ([], True)


def test_a_memory_too_small_for_a_trial_still_follows_slowly():
    texts, labels = stream(5000, labels=2, signal=0.5)
    model = trained(Classifier(capacity=10), texts[:4500], labels[:500] + rotated(labels[500:4500], 2))
    assert accuracy(model.predict_many(texts[4500:]), rotated(labels[4500:], 2)) > 0.9


def test_many_tags_that_change_meaning_together_are_followed():
    model, rows = Tagger(), [row for row in zip(*tickets(2400, seed=1, labels=150), strict=True) if len(row[1]) > 1]
    model.learn_many(*tickets(4000, labels=150))
    model.learn_many([text for text, _ in rows], [[f"t{(int(tag[1:]) + 1) % 150}" for tag in own] for _, own in rows])
    assert (len(model.drifts), model.report().held) == (1, 0)
