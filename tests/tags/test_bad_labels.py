import copy
import io
import random

import numpy as np
import pytest

from streamclf import InputError
from streamclf.engine.guard.challenger import beats_luck, challenge
from streamclf.engine.guard.monitor import SAMPLES
from streamclf.engine.loops.replaying import COMPARISON
from streamclf.models import load
from tests.examples import stream
from tests.tags.tickets import file_of, held_out_f1, micro_f1, taught, tickets

TEXTS, TAGS = tickets(1200, seed=1)
NAMES = [f"t{number}" for number in range(12)]
AWAY = [f"I am away until day {at % 28} and will answer on my return. Reference {at}." for at in range(1200)]


def at_random(count):
    chance = random.Random(0)
    return [chance.sample(NAMES, chance.randint(1, 2)) for _ in range(count)]


def rotated(tags):
    return [f"t{(int(name[1:]) + 1) % 12}" for name in tags]


@pytest.fixture(scope="module")
def trained():
    return taught(*tickets(2000), capacity=1500)


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


@pytest.mark.parametrize("via", ["sample", "correction"])
@pytest.mark.parametrize(
    ("texts", "tags"),
    [
        pytest.param(TEXTS[:50], at_random(50), id="a few wrong"),
        pytest.param(TEXTS, at_random(1200), id="many wrong"),
        pytest.param(TEXTS, [["t0"]] * 1200, id="all one label"),
        pytest.param(TEXTS, [[]] * 1200, id="all without labels"),
        pytest.param(AWAY, at_random(1200), id="auto-replies with any labels"),
        pytest.param(AWAY, [["t0"]] * 1200, id="auto-replies with one label"),
        pytest.param(TEXTS[:1] * 3000, [["t0", "t1"]] * 3000, id="one example"),
    ],
)
def test_a_burst_does_little_harm(model, texts, tags, via):
    before = held_out_f1(model)
    model.learn_many(texts, tags, via=via)
    assert held_out_f1(model) > before - 0.03 and not model.drifts


def hard_tickets(count, seed):
    """Texts that say little, of which a third have one common label."""
    texts, labels = stream(count, labels=8, seed=seed, signal=0.15, weights=[4] + [1] * 7, leak=0.3)
    return texts, [[label] for label in labels]


@pytest.mark.parametrize("via", ["sample", "correction"])
@pytest.mark.parametrize("noise", ["shuffled", "the commonest"])
def test_no_label_takes_over_a_weak_model_on_a_long_stream_of_noise(noise, via):
    model, (texts, tags), (tested, truth) = taught(*hard_tickets(1500, 0)), hard_tickets(3000, 1), hard_tickets(1500, 2)
    before = micro_f1(truth, model.predict_many(tested).labels)
    model.learn_many(texts, tags[1:] + tags[:1] if noise == "shuffled" else [["label0"]] * len(texts), via=via)
    assert micro_f1(truth, model.predict_many(tested).labels) > before - 0.03 and model.report().held > 2900


def test_a_sorted_file_that_says_little_is_not_held():
    (texts, tags), (tested, truth) = hard_tickets(1500, 0), hard_tickets(1500, 2)
    rows = sorted(zip(texts[200:], tags[200:], strict=True), key=lambda row: row[1], reverse=True)
    model = taught(texts[:200], tags[:200])
    model.learn_many(*zip(*rows, strict=True))
    answers = (each.predict_many(tested).labels for each in (model, taught(texts, tags)))
    ordered, shuffled = (micro_f1(truth, each) for each in answers)
    assert ordered > shuffled - 0.04 and not model.report().held


def test_rows_with_only_their_first_label_are_held(model):
    before = held_out_f1(model)
    model.learn_many(TEXTS[:600], [tags[:1] for tags in TAGS[:600]])
    assert held_out_f1(model) > before - 0.01 and model.holding


def test_texts_that_truly_have_one_label_are_learnt(model):
    rows = [row for row in zip(*tickets(2000, seed=4), strict=True) if len(row[1]) == 1]
    model.learn_many(*zip(*rows, strict=True))
    assert not (model.report().held or model.report().stale)


def test_held_labels_are_taught_once_what_they_contradicted_is_forgotten():
    model, (texts, tags) = taught([], [], drift="report"), tickets(600)
    model.learn_many(texts, list(map(rotated, tags)), source="import")
    model.learn_many(TEXTS[:300], TAGS[:300])
    assert model.holding
    model.forget_source("import")
    assert not model.report().held and held_out_f1(model) > held_out_f1(taught(TEXTS[:300], TAGS[:300])) - 0.03


def test_its_own_mistakes_do_not_falsify_the_report(model):
    (texts, tags), before = tickets(4000, seed=2), held_out_f1(model)
    wrong = [at for at, answer in enumerate(model.predict_many(texts).labels) if set(answer) != set(tags[at])]
    model.learn_many([texts[at] for at in wrong], [tags[at] for at in wrong])
    report = model.report()
    assert held_out_f1(model) > before - 0.02 and not report.drifts
    assert report.stale or report.accuracy == pytest.approx(before, abs=0.04)


def test_holding_ends_with_the_burst_and_can_be_overruled(model):
    model.learn_many(TEXTS[:300], at_random(300))
    assert model.holding and model.report().stale
    model.learn_many(TEXTS[300:500], TAGS[300:500])
    report = model.report()
    assert not (report.holding or report.stale) and 250 < report.held < 310
    assert model.teach_held() == report.held and model.report().held == 0


def test_a_file_sorted_by_label_teaches_as_much():
    texts, tags = tickets(2000)
    ordered = taught(*zip(*sorted(zip(texts, tags, strict=True), key=lambda row: row[1]), strict=True))
    assert held_out_f1(ordered) > held_out_f1(taught(texts, tags)) - 0.04 and not ordered.report().held


def test_a_real_change_is_followed_and_can_be_taken_back(model):
    before, changed = held_out_f1(model), list(map(rotated, TAGS[:600]))
    model.learn_many(TEXTS[:600], changed)
    assert [(drift.followed, set(drift.labels)) for drift in model.drifts] == [(True, set(NAMES))]
    assert held_out_f1(model, rotated) > held_out_f1(taught(TEXTS[:600], changed), rotated) - 0.03
    model = load(io.BytesIO(file_of(model)))
    model.undo_drift()
    assert held_out_f1(model) > before - 0.02 and model.drifts[0].undone
    with pytest.raises(InputError, match="no switch"):
        model.undo_drift()


def test_forgetting_the_source_of_a_change_takes_it_back(model):
    before = held_out_f1(model)
    model.learn_many(TEXTS[:500], list(map(rotated, TAGS[:500])), source="import")
    model.forget_source("import")
    assert model.drifts[0].undone and held_out_f1(model) > before - 0.02


def test_a_change_can_be_only_reported(model):
    before, model.drift = held_out_f1(model), "report"
    model.learn_many(TEXTS, list(map(rotated, TAGS)))
    assert [drift.followed for drift in model.drifts] == [False] and held_out_f1(model) > before - 0.03


def test_two_labels_that_swap_are_learnt_again(model):
    def swapped(tags):
        return [{"t1": "t2", "t2": "t1"}.get(name, name) for name in tags]

    texts, tags = tickets(2500, seed=3)
    model.learn_many(texts, list(map(swapped, tags)))
    assert held_out_f1(model, swapped) > 0.85


def test_giving_several_tags_a_text_does_not_beat_luck():
    model = taught(*tickets(400, labels=40))
    slots, found = np.arange(400, dtype=np.int32), np.zeros(400, COMPARISON)
    found["given"], found["hits"][:80] = 4, 1
    assert not beats_luck(model._engine, slots, found)
    found["given"] = 1
    assert beats_luck(model._engine, slots, found)


@pytest.mark.parametrize("seed", range(3))
def test_a_young_model_that_gains_by_learning_alone_changes_no_meaning(seed):
    model, window = taught(*tickets(550, seed, labels=150)), np.arange(150, 550, dtype=np.int32)
    meaning = challenge(model._engine, SAMPLES, window, window)
    assert meaning is not None and (meaning == model._engine.state.labels["meaning"][: len(meaning)]).all()
