import numpy as np
import pytest

from streamclf import Classifier, InputError, Tagger
from streamclf.engine.scoreboard import MACHINE
from tests.evidence.team import holds, machine, routing_model, serve, traffic, true_accuracy, unchecked
from tests.examples import accuracy, reloaded, saved, stream, trained
from tests.tags.tickets import taught, tickets


@pytest.mark.parametrize("share", [0, 0.03, 0.2, 1])
def test_the_share_is_drawn_among_sure_and_unsure_answers_alike(share):
    model, (texts, _) = routing_model(audit=share), traffic(6000, 1)
    answers = model.predict_many(texts)
    drawn, is_sure = np.array(answers.audits), np.array(answers.confidences) > 0.95
    assert [drawn[is_sure].mean(), drawn[~is_sure].mean()] == pytest.approx([share, share], rel=0.25)
    assert [model.predict(text).audit for text in texts[:300]] == answers.audits[:300]
    assert [each.audit for each in reloaded(model).predict_many(texts[:300])] == answers.audits[:300]


def test_a_tagger_draws_audits_and_rests_its_figures_on_them():
    model, (texts, tags) = taught(*tickets(500), audit=0.2), tickets(1000, seed=1)
    drawn = np.flatnonzero(model.predict_many(texts).audits)
    assert len(drawn) == pytest.approx(200, rel=0.25)
    model.learn_many([texts[row] for row in drawn], [tags[row] for row in drawn], via="audit")
    assert model.report().basis.kind == "audits" and model.report().basis.audits == pytest.approx(len(drawn), abs=5)


@pytest.mark.parametrize("kind", [Classifier, Tagger])
def test_there_is_nothing_to_audit_without_an_answer_or_with_a_label(kind):
    model = kind(audit=1)
    assert not model.predict("my card").audit
    model.learn_many(["my card", "the app"], ["billing", "bug"])
    assert model.predict_many(["my card", "my new card"]).audits == [False, True]


def test_a_rare_label_is_drawn_more_often_and_its_figures_allow_for_that():
    rare = {"labels": 2, "weights": [97, 3], "leak": 0.3}
    model, (texts, labels) = trained(Classifier(audit=0.1), *traffic(3000, 0, **rare)), traffic(12000, 1, **rare)
    answers, is_rare = model.predict_many(texts), np.array(labels) == "label1"
    drawn = np.array(answers.audits)
    assert drawn[is_rare].mean() > 0.18 and drawn.mean() < 0.13
    rows = np.flatnonzero(drawn)
    model.learn_many([texts[row] for row in rows], [labels[row] for row in rows], via="audit")
    texts, labels = traffic(12000, 2, **rare)
    recall = np.mean(np.array(model.predict_many(texts).labels)[np.array(labels) == "label1"] == "label1")
    assert holds(model.report().per_label["label1"].recall_interval, recall)


@pytest.mark.parametrize(
    "habit",
    [{}, {"rest": unchecked}, {"rest": machine(0.15), "reviews": False}],
    ids=["nothing else", "answers come back unchecked", "a machine labels the rest"],
)
def test_the_promise_and_the_figures_hold_however_the_other_labels_come(habit):
    model = routing_model()
    answered, right = serve(model, *traffic(4000, 1), **habit)
    report = model.report()
    assert right > 0.94 and answered > 0.85 * serve(routing_model(), *traffic(1000, 1))[0]
    assert holds(report.accuracy_interval, true_accuracy(model)) and np.ptp(report.accuracy_interval) < 0.1
    assert (report.basis.kind, report.routing.promised, report.traffic.changed) == ("audits", True, False)


def test_echoes_are_not_taught_do_not_count_and_do_not_lower_the_threshold():
    model = routing_model()
    before, thresholds = model.report().routing.threshold, []
    for seed in range(1, 9):
        _, right = serve(model, *traffic(400, seed), audits=False, reviews=False, rest=unchecked)
        thresholds.append(model.report().routing.threshold)
    report = model.report()
    assert (report.accuracy, report.basis.kind, report.basis.echoing) == (None, None, True)
    assert min(thresholds) > before - 0.05 and right > 0.93 and not report.routing.promised
    model.learn_many(*traffic(400, 10))
    assert holds(model.report().accuracy_interval, true_accuracy(model)) and not model.report().basis.echoing


def test_echoes_are_recognised_without_observed_traffic_and_after_a_replay():
    model, (texts, _) = routing_model(precision=0), traffic(600, 1)
    model.learn_many(texts, [label or "label0" for label in model.predict_many(texts).labels])
    for _ in range(2):
        assert model.report().basis.echoing and model.report().accuracy < true_accuracy(model) + 0.02
        model.recall = {"label0": 0.1}  # That replays.


def test_labels_that_are_easy_or_come_in_waves_are_no_echoes():
    texts, labels = traffic(4000, 0, labels=2, leak=0.5)
    rows = sorted(range(4000), key=lambda row: (row // 300, labels[row]))
    for each in (stream(4000, signal=0.9), ([texts[row] for row in rows], [labels[row] for row in rows])):
        model = Classifier()
        for start in range(0, 4000, 100):
            model.learn_many(*(column[start : start + 100] for column in each))
            assert not model.report().basis.echoing


def test_with_only_a_machines_labels_the_figures_are_agreement_until_people_check_enough():
    model = trained(Classifier(), *traffic(1500, 0), machine=True)
    assert model.report().basis.kind == "machine" and "agreement" in model.report().basis.explanation
    model.learn_many(*traffic(60, 1), via="audit")
    model.learn_many(*traffic(20, 2), machine=True)
    assert (model.report().basis.kind, model.report().samples) == ("audits", 60)


@pytest.mark.parametrize("kind", [Classifier, Tagger])
def test_a_machine_never_overrules_a_person(kind):
    model = trained(kind(), *traffic(300, 0))
    model.learn("odd words", "label1", id="t", machine=True)
    assert model.learn_each(["odd words"], ["label1"], ids=["t"]) == ["replaced"]  # The person agrees.
    outcomes = model.learn_each(["odd words", "odd words", "other"], ["label2"] * 3, ids=["t", None, "t"], machine=True)
    assert outcomes == ["kept"] * 3 and model.predict("odd words").label == "label1"
    assert not list(model.examples(machine=True))
    with pytest.raises(InputError, match="A person"):
        model.relabel("t", "label2", machine=True)
    with pytest.raises(InputError, match="True or False"):
        model.learn("more", "label1", machine="no")


@pytest.mark.parametrize("ids", [None, range(200)])
@pytest.mark.parametrize("by_machine", [True, False])
def test_an_audit_of_a_text_that_already_has_a_label_is_predicted_as_if_it_had_none(ids, by_machine):
    model, (texts, labels) = routing_model(), traffic(200, 1)
    model.learn_many(texts, labels, ids=ids, machine=by_machine)
    model.learn_many(texts, labels, ids=ids, via="audit")
    for _ in range(2):
        audited = [each for each in model.examples(recent=True) if each.via == "audit"]
        assert len(audited) == 200 and model.report().basis.audits == 200
        assert (
            sum(
                each.via == "audit"
                for label in model.report().labels
                for each in model.examples(label=label, predicted=label, recent=True)
            )
            < 190
        )
        model.reconfigure(model.settings.changed(recall={"label0": 0.1}))  # That replays.


def test_the_figures_follow_a_model_that_is_improving():
    model, (texts, labels) = trained(Classifier(), *stream(2000, 60, signal=0.2)), stream(3000, 60, 1, signal=0.2)
    truth = np.mean(np.array(model.predict_many(texts).labels) == labels)
    assert model.report().accuracy == pytest.approx(truth, abs=0.06) and model.report().samples <= 500


@pytest.mark.parametrize("kind", [Classifier, Tagger])
def test_neither_batches_nor_saving_make_a_difference(kind):
    (texts, labels), chance = traffic(1500, 0), np.random.default_rng(0)
    via, by_machine = chance.choice(["sample", "audit", "review"], 1500).tolist(), (chance.random(1500) < 0.3).tolist()
    requests, files = traffic(900, 1, labels=12)[0], set()
    for size in (7, 100, 1500):
        model = kind(precision=0.9, recall={"label1": 0.95})
        for first, last in ((0, 1000), (1000, 1500)):
            for start in range(first, last, size):
                rows = slice(start, min(start + size, last))
                model.learn_many(texts[rows], labels[rows], via=via[rows], machine=by_machine[rows])
            for start in range(0, len(requests), size):
                model.observe(requests[start : start + size])
            model = reloaded(model) if size == 100 else model
        files.add(saved(model))
    assert len(files) == 1


def test_a_rebuilt_model_knows_how_each_label_came():
    model = trained(Classifier(), *traffic(6, 0), via=["sample", "audit", "review"] * 2, machine=[False, True] * 3)
    assert list(model.rebuilt(method="bayes").examples()) == list(model.examples())


def test_a_machines_blunders_do_not_cost_a_checked_model_its_confidence():
    two = {"labels": 2, "leak": 0.2}
    model, (texts, labels), requests = (
        trained(Classifier(), *traffic(2000, 0, **two)),
        traffic(4000, 1, **two),
        traffic(2000, 2, **two)[0],
    )
    before = np.mean(np.array(model.predict_many(requests).confidences) > 0.95)
    said = [f"label{1 - int(label[-1])}" if row % 8 == 0 else label for row, label in enumerate(labels)]
    model.learn_many(texts, said, machine=True)
    assert np.mean(np.array(model.predict_many(requests).confidences) > 0.95) > 0.9 * before


@pytest.mark.parametrize("kind", [Classifier, Tagger])
@pytest.mark.parametrize("mend", ["forget", "erase", "relabel", "audit"])
def test_a_careless_audit_leaves_the_figures_once_it_is_mended(kind, mend):
    """The memory is too small for a replay to make a new record."""
    model, (texts, labels) = (
        trained(kind(capacity=300), *traffic(600, 0, signal=0.9), via="review"),
        traffic(100, 1, signal=0.9),
    )
    wrong = ["label1" if label == "label0" else "label0" for label in labels[95:]]
    model.learn_many(texts[:95], labels[:95], via="audit")
    before = model.report()
    model.learn_many(texts[95:], wrong, ids=range(95, 100), via="audit")
    assert model.report().accuracy < before.accuracy - 0.04
    for row in range(95, 100):
        {
            "forget": lambda row: model.forget(row),
            "erase": lambda row: model.erase(id=row),
            "relabel": lambda row: model.relabel(row, labels[row]),
            "audit": lambda row: model.learn(texts[row], labels[row], id=row, via="audit"),
        }[mend](row)
    report = model.report()
    assert (report.accuracy, report.confusions) == (pytest.approx(before.accuracy, abs=0.002), before.confusions)
    assert report.basis.audits == (95 if mend in ("forget", "erase") else 100)


def test_an_unchecked_answer_does_not_replace_its_audit_but_a_correction_does():
    model, (texts, labels) = routing_model(), traffic(300, 2)
    serve(model, *traffic(800, 1), audits=False, reviews=False, rest=unchecked)
    answers = model.predict_many(texts).labels
    rows = [row for row, answer in enumerate(answers) if answer not in (None, labels[row])]
    for row in rows[:3]:
        model.learn(texts[row], labels[row], id=row, via="audit")
        assert model.learn_each([texts[row]], [answers[row]], ids=[row]) == ["kept"]
        assert model.predict(texts[row]).label == labels[row]
    model.relabel(rows[0], answers[rows[0]])
    assert model.predict(texts[rows[0]]).label == answers[rows[0]]


def test_audits_that_come_sorted_by_label_all_count():
    model, rows = routing_model(), sorted(zip(*traffic(200, 1), strict=True), key=lambda row: row[1])
    model.learn_many(*zip(*rows, strict=True), via="audit")
    assert model.report().basis.audits == 200 and holds(model.report().accuracy_interval, true_accuracy(model))


def test_a_model_that_a_machine_has_changed_answers_with_more_care():
    thresholds = []
    for by_machine in (False, True):
        model = routing_model()
        model.learn_many(*traffic(4000, 1), machine=True)
        model._engine.scoreboard.header["entries"][MACHINE] *= by_machine
        model.precision = 0.94
        thresholds.append(model.report().routing.threshold)
    assert thresholds[1] > thresholds[0]


def test_a_machine_still_teaches_a_checked_model_what_it_is_unsure_of():
    two = {"labels": 2, "signal": 0.1, "leak": 0}
    model, (texts, labels) = trained(Classifier(), *traffic(200, 0, **two)), traffic(2000, 2, **two)
    before = accuracy(model.predict_many(texts), labels)
    model.learn_many(*traffic(3000, 1, **two), machine=True)
    assert accuracy(model.predict_many(texts), labels) > before + 0.05
