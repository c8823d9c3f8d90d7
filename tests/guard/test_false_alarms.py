"""Right labels that look odd cost few reviews, stay in the record and are learnt. Each test needs one rule."""

import random

import numpy as np
import pytest

from streamclf import Classifier, Tagger
from streamclf.core.memory.examples import AUDIT
from streamclf.engine.guard import rules, trial
from streamclf.engine.guard.monitor import THRESHOLD
from tests.examples import accuracy, stream, trained, word
from tests.guard.test_bad_labels import mistakes, wrong
from tests.guard.test_rules import world
from tests.tags.tickets import taught, tickets


def calls_of(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: (calls.append(1), function(*arguments))[1])
    return calls


@pytest.fixture
def reviews(monkeypatch):
    return calls_of(monkeypatch, trial, "_teach_unless_harmful")


def test_tags_that_the_model_usually_misses_raise_few_alarms(reviews):
    chance, (texts, tags) = random.Random(0), tickets(3000, labels=40)
    taught(texts, [[*own, *chance.sample(range(60), 1)] for own in tags])
    assert len(reviews) <= 5


def test_a_sorted_file_of_tags_is_no_list_of_mistakes(reviews):
    taught(*zip(*sorted(zip(*tickets(3000), strict=True), key=lambda row: sorted(row[1])), strict=True))
    assert len(reviews) <= 10


def test_a_list_of_mistakes_that_the_texts_support_is_not_looked_into(reviews):
    texts, labels = stream(4000, 30, signal=0.3, leak=0.5)
    model = trained(Classifier(), texts[:2000], labels[:2000])
    answers = model.predict_many(texts[2000:])
    seconds = np.array(answers.classes)[np.argsort(answers.probabilities)[:, -2]]
    rows = 2000 + np.flatnonzero(seconds == labels[2000:])
    reviews.clear()
    before = model.report().accuracy
    model.learn_many([texts[row] for row in rows], [labels[row] for row in rows])
    assert (len(reviews), model.report().accuracy) == (0, pytest.approx(before, abs=0.01))


def test_a_few_wrong_labels_are_not_worth_measuring(monkeypatch):
    (model, texts, labels), measured = world(6), calls_of(monkeypatch, rules, "harm")
    model.learn_many(texts[2000:2100], wrong(labels[2000:2015], 6) + labels[2015:2100])
    assert not measured


@pytest.mark.parametrize("seed", range(2))
def test_the_end_of_a_long_wave_is_no_list_of_mistakes(seed):
    model = trained(Classifier(), *stream(600, 2, seed, signal=0.1, leak=0.4, weights=[49, 1]))
    texts, labels = stream(300, 2, seed + 2, signal=0.1, leak=0.4, weights=[4, 6])
    assert accuracy(model.rehearse(texts, labels), labels) > 0.5 and not model.report().stale


def test_new_labels_that_take_over_are_not_judged_until_they_have_settled():
    """The old ones may win at first. Under a trial, the model would never learn to go by the recent shares."""
    model, texts, labels = world(6)
    for start, is_judged in (2000, False), (2150, True):
        model.learn_many(texts[start : start + 150], ["new" + label for label in labels[start : start + 150]])
        support = model._engine.judge(np.arange(start, start + 150, dtype=np.int32))["support"]
        assert (np.isfinite(support) == is_judged).all()


def new_product(rows, seed, weights):
    """Texts in other words that hardly tell their labels, with a few that the model knows from another label."""
    chance, (texts, labels) = random.Random(seed), stream(rows, len(weights), seed, signal=0.1, weights=weights)
    known = [" ".join(word(1000 + chance.randrange(10)) for _ in range(2)) for _ in texts]
    return [f"{text[::-1]} {more}" for text, more in zip(texts, known, strict=True)], labels


@pytest.mark.parametrize("easy", [0, 300])
def test_a_new_product_is_not_held_even_if_its_first_rows_were_easy(easy):
    model = world(6)[0]
    model.learn_many(*new_product(easy, 1, [1]))
    model.learn_many(*new_product(700, 2, [1, 3, 2]))
    assert (model.report().held, model.drifts) == (0, [])


def test_a_false_alarm_of_one_label_leaves_the_calibration_and_the_record_whole():
    engine = (model := world(6)[0])._engine
    stackers, support = engine.state.stackers.tobytes(), model.report().per_label["label0"].support
    engine.state.labels[["suspicion", "onset"]][engine.names.column("label0")] = THRESHOLD, 1900
    trial.review(engine)
    assert engine.state.stackers.tobytes() == stackers
    assert model.report().per_label["label0"].support == pytest.approx(support, abs=5)


def test_samples_that_have_come_to_have_one_tag_return_to_the_record():
    model = taught(*tickets(1500))
    rows = [row for row in zip(*tickets(600, seed=4), strict=True) if len(row[1]) == 1]
    model.learn_many(*zip(*rows[:200], strict=True))
    assert model.report().age == 0


def test_a_machines_errors_put_no_persons_label_on_trial():
    model, texts, labels = world(6)
    for start in range(2000, 2400, 10):
        model.learn_many(texts[start : start + 9], wrong(labels[start : start + 9], 6, start), machine=True)
        model.learn(texts[start + 9], labels[start + 9])
    held = [example for example in model.examples() if example.held]
    assert len(held) > 300 and all(example.machine for example in held)


def test_audits_under_trial_stay_in_the_record():
    model, texts, labels = world(30)
    missed = mistakes(model, texts[2000:], labels[2000:])
    model.learn_many(missed[0][:100], missed[1][:100], via="audit")
    assert (model._engine.scoreboard.recent["label"][AUDIT] >= 0).sum() == 100


@pytest.mark.parametrize("make", [Classifier, Tagger])
def test_a_file_of_two_labels_in_two_runs_is_not_held(make):
    rows = sorted(zip(*stream(600, 2, signal=0.03), strict=True), key=lambda row: row[1])
    assert not trained(make(), *zip(*rows, strict=True)).report().held
