import numpy as np
import pytest

from streamclf import Classifier
from tests.evidence.team import LABELS, holds, routing_model, serve, traffic, true_accuracy
from tests.examples import reloaded, saved, trained, word
from tests.tags.tickets import taught, tickets

NEW_WORDS = {word(1000 * (topic + 1) + number) for topic in range(LABELS, 12) for number in range(40)}


def with_new_topics(rows, seed=1):
    return traffic(rows, seed, labels=12)


def test_new_topics_raise_the_alarm_without_a_label():
    model, (texts, _) = routing_model(), with_new_topics(500)
    usual = model.report().routing.threshold
    model.observe(texts)
    report = model.report()
    assert report.traffic.changed and report.traffic.requests == 500
    assert len(report.traffic.words) > 5 and NEW_WORDS.issuperset(report.traffic.words[:5])
    assert all(text in texts and set(text.split()) & set(report.traffic.words) for text in report.traffic.examples)
    assert (report.accuracy, report.routing.promised) == (None, False) and report.routing.threshold > usual
    later = with_new_topics(3000, 2)
    assert np.mean(model.predict_many(later[0]).audits) == pytest.approx(0.09, abs=0.02)
    answered, right = serve(model, *later, audits=False, reviews=False)
    assert right > 0.9 and answered > 0.3


def test_the_alarm_ends_when_the_traffic_is_as_before_or_has_been_labelled():
    model = routing_model()
    model.observe(with_new_topics(500)[0])
    labelled = reloaded(model)
    assert labelled.report().traffic.changed
    model.observe(traffic(600, 2)[0])
    serve(labelled, *with_new_topics(2500, 2))
    for report in (model.report(), labelled.report()):
        assert not report.traffic.changed and report.accuracy > 0.7
    assert model.report().routing.promised


def test_unchanged_traffic_and_repeats_raise_no_alarm():
    model = routing_model()
    for seed in range(1, 41):
        model.observe(traffic(500, seed)[0])
        assert not model.report().traffic.changed
    accuracy = model.report().accuracy
    model.observe(traffic(2000, 0)[0])
    assert model.report().accuracy == pytest.approx(accuracy, abs=0.003)


def test_a_tagger_watches_its_traffic_too():
    model = taught(*tickets(1500))
    model.observe(tickets(1000, seed=1)[0])
    model.observe(["ping"] * 500)
    assert not model.report().traffic.changed
    model.observe(tickets(500, seed=2, labels=24)[0])
    assert model.report().traffic.changed and model.report().traffic.words


def test_no_request_is_saved_and_an_erased_one_is_not_shown():
    model, (texts, _) = routing_model(), with_new_topics(500)
    model.observe(texts)
    shown = model.report().traffic.examples[0]
    assert shown.encode() not in saved(model)
    model.erase(items=[shown])
    assert not model.report().traffic.examples
    model.observe([shown] * 3)
    assert not model.report().traffic.examples


def test_evidence_grows_old_with_the_requests_served():
    model = routing_model()
    observations = model.summarise(texts := traffic(500, 1)[0], model.predict_many(texts))
    model.observe_summary(observations, 5000)
    assert (model.report().stale, model.report().routing.promised) == (False, True)
    model.observe_summary(observations, 50_000)
    report = model.report()
    assert (report.stale, report.routing.promised, report.basis.requests_since) == (True, False, 55_000)


def test_samples_of_the_abstentions_and_a_few_others_are_weighed_by_the_traffic():
    model, chance = routing_model(), np.random.default_rng(0)
    serve(
        model,
        *traffic(8000, 1),
        audits=False,
        reviews=False,
        rest=lambda answer, label: (answer.abstain or chance.random() < 0.05) and {"label": label},
    )
    assert holds(model.report().accuracy_interval, true_accuracy(model))


def test_with_only_the_flagged_posts_labelled_their_recall_is_unknown():
    rare = {"labels": 2, "weights": [95, 5], "leak": 0.5}
    model = trained(Classifier(), *traffic(2000, 0, **rare))
    assert model.report().per_label["label1"].recall is not None
    flagged = {"rest": lambda answer, label: answer.label == "label1" and {"label": label}}
    serve(model, *traffic(3000, 1, **rare), audits=False, reviews=False, **flagged)
    assert model.report().per_label["label1"].recall is None
    serve(model, *traffic(2000, 2, **rare), reviews=False, **flagged)
    assert model.report().per_label["label1"].recall_interval


def test_a_fair_sample_of_the_traffic_is_taken_for_one():
    model, chance = routing_model(), np.random.default_rng(0)
    fair = {"rest": lambda answer, label: chance.random() < 0.2 and {"label": label}}
    serve(model, *traffic(4000, 1), audits=False, reviews=False, **fair)
    assert model.report().basis.reviews == 0 and model.report().per_label["label1"].recall


def test_mistakes_that_are_sent_as_reviews_do_not_raise_the_threshold_to_the_top():
    model = routing_model()
    mistakes = {
        "rest": lambda answer, label: (
            answer.confidence > 0.95 and answer.label != label and {"label": label, "via": "review"}
        )
    }
    assert serve(model, *traffic(4000, 1), **mistakes)[0] > 0.9 * serve(routing_model(), *traffic(4000, 1))[0]


@pytest.mark.parametrize("place", [0, -1])
def test_a_flood_of_one_text_neither_raises_the_alarm_nor_moves_the_figures(place):
    model, (texts, _) = routing_model(), traffic(500, 1)
    model.observe(texts)
    before, ranked = model.report(), sorted(zip(model.predict_many(texts).confidences, texts, strict=True))
    model.observe([ranked[place][1]] * 2000)
    after = model.report()
    assert (after.traffic.changed, after.traffic.requests) == (False, 2500)
    assert (after.accuracy, after.routing) == (pytest.approx(before.accuracy, abs=0.003), before.routing)


def test_a_file_of_the_old_traffic_neither_relaxes_the_care_nor_prolongs_the_alarm():
    model = routing_model()
    model.observe(with_new_topics(500)[0])
    model.learn_many(*traffic(2000, 5))
    assert serve(model, *with_new_topics(1000, 2), audits=False, reviews=False)[1] > 0.9
    serve(model, *with_new_topics(2500, 3))
    assert not model.report().traffic.changed and model.report().basis.samples == 0


def test_a_rebuilt_model_promises_no_more_than_the_old_one():
    changed, stale = routing_model(), routing_model()
    changed.observe(with_new_topics(500)[0])
    stale.observe_summary([], 50_000)
    first, second = changed.rebuilt().report(), stale.rebuilt().report()
    assert first.traffic == changed.report().traffic and first.accuracy is None and second.stale
    assert not first.routing.promised and not second.routing.promised


@pytest.mark.parametrize("labels", [LABELS, 12])
def test_the_alarm_works_on_a_record_without_familiarities_as_0_2_wrote_it(labels):
    model = routing_model()
    model._engine.scoreboard.recent["familiarity"] = 1
    model.observe(traffic(1000, 1, labels=labels)[0])
    assert model.report().traffic.changed == (labels > LABELS)


def test_without_audits_the_report_does_not_speak_of_them():
    model = routing_model(audit=0)
    model.observe(with_new_topics(500)[0])
    report = model.report()
    assert report.traffic.changed and "audit" not in report.traffic.explanation + report.basis.explanation
