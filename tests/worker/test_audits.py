"""Audits and machines' labels, on their way through the service."""

import json

import pytest

from streamclf.models import Classifier
from streamclf.store.connection.link import finish
from streamclf.store.keys import PENDING_AUDITS
from streamclf.store.serving import claims
from streamclf.worker.edits import admin
from tests.service import ask, command, examples, key, link, read, saved

SURE = "card invoice refund payment"


@pytest.fixture
def auditing(client, worker):
    """A trained model that draws every request."""
    client.configure(audit=1)
    client.learn_many(*examples(200), wait=True)
    return client


def audits_in(client):
    return [item for item in client.review(1000) if item.via == "audit"]


def test_answers_are_drawn_as_the_library_draws_them_in_both_forms(client, worker, raw):
    client.configure(audit=0.3)
    client.learn_many(*examples(200))
    model, texts = Classifier(audit=0.3), examples(60, seed=1)[0]
    model.learn_many(*examples(200))
    drawn = model.predict_many(texts).audits
    assert 0 < sum(drawn) < 60
    assert client.predict_many(texts[:30]).audits == drawn[:30]
    ask(raw, texts[30:])
    assert [each.get("audit") for each in read(raw, "predictions", 30)] == ["true" if x else None for x in drawn[30:]]


def test_an_audit_is_queued_once_and_without_the_answer(auditing, raw):
    assert auditing.predict_many([SURE, SURE])[0].label == "billing"
    [item] = auditing.review()
    assert (item.via, item.text, item.label, item.confidence, item.margin, item.scores) == (
        "audit",
        SURE,
        None,
        0,
        0,
        {},
    )
    assert "billing" not in str(raw.xrange(key("review")))
    auditing.correct(item, "billing")
    assert (auditing.review(), auditing.examples(id=item.id)[0].via, auditing.wait().basis.audits) == ([], "audit", 1)


def test_only_the_newest_audits_wait_and_a_reviewer_keeps_theirs(auditing, raw, redis_url):
    auditing.predict("the oldest")
    held = finish(claims.claim(link(redis_url), "ana")).request
    for batch in range(6):
        auditing.predict_many([f"{SURE} {batch} {row}" for row in range(50)])
    assert raw.xlen(key("review")) == PENDING_AUDITS + 1
    assert {item.text.split()[-2] for item in audits_in(auditing)} == {"4", "5", "the"}
    assert finish(claims.claim(link(redis_url), "ana", holding=held)).request == held


def test_a_sorted_batch_gives_audits_from_all_of_it(auditing):
    auditing.predict_many([f"{SURE} {row}" for row in range(1000)])
    assert 30 < sum(int(item.text.split()[-1]) < 500 for item in audits_in(auditing)) < 70


def test_a_flood_of_doubt_leaves_room_for_audits_and_does_not_bury_them(auditing, redis_url):
    auditing.configure(audit=0)
    auditing.predict_many([f"unheard{row}" for row in range(1000)])
    auditing.configure(audit=1)
    auditing.predict_many([f"{SURE} {row}" for row in range(4)])
    assert [item.via for item in auditing.review(20)].count("audit") == 4
    audit = audits_in(auditing)[0].request
    turn = finish(claims.claim(link(redis_url), "llm", first=audit, machine=True))
    assert (turn.item.via, turn.waiting) == ("review", len(auditing.review(1000)) - 4)


@pytest.mark.parametrize(
    ("text", "feedback", "via", "is_closed"),
    [
        (SURE, {"via": "audit"}, "audit", True),
        (SURE, {}, "sample", False),  # It may be the answer, come back unchecked.
        (SURE, {"via": "correction"}, "correction", False),
        (SURE, {"via": "audit", "machine": True}, "audit", False),
        ("unheard", {"via": "review"}, "audit", True),
        ("unheard", {"via": "review", "machine": True}, "review", False),
    ],
)
def test_only_a_person_who_cannot_have_seen_the_answer_closes_an_audit(auditing, raw, text, feedback, via, is_closed):
    auditing.correct(auditing.predict(text), "billing", **feedback)
    [sent] = read(raw, "train")[-1]
    assert (sent.get("via", "sample"), sent.get("machine")) == (via, feedback.get("machine"))
    assert raw.xlen(key("review")) == (not is_closed)


def test_a_program_that_omits_via_still_empties_the_queue(auditing):
    auditing.predict(SURE)
    auditing.correct(auditing.review()[0].request, "billing")
    assert (auditing.review(), auditing.wait().basis.audits) == ([], 0)


def test_the_status_tells_of_dismissed_audits(auditing, redis_url):
    auditing.predict(SURE)
    assert auditing.dismiss(auditing.review()[0])
    assert "Audits that were dismissed: 1." in command(redis_url, "status").stdout


def test_a_machine_never_overrules_a_person_by_any_way_in(auditing, raw):
    answer = auditing.predict(SURE, id="t")
    auditing.correct(answer, "shipping")
    label = {"id": "t", "label": "billing", "machine": True}
    outcomes = auditing.send("train", [label | {"text": SURE}, label | {"op": "relabel"}])
    outcomes += auditing.send("feedback", [label, label | {"request": answer.request}])
    raw.xadd(key("train"), label | {"text": SURE, "machine": "true"})
    assert [outcome["status"] for outcome in outcomes] == ["kept"] * 4
    assert [(each.label, each.machine) for each in auditing.examples(id="t")] == [("shipping", False)]


def test_machine_labels_are_learnt_as_in_the_library_and_stay_so(client, worker, redis_url, tmp_path):
    model, flags = Classifier(), [row % 2 == 0 for row in range(40)]
    for each in model, client:
        each.learn_many(*examples(300), machine=True)
        each.learn_many(*examples(40, seed=1), machine=flags, via="audit")
    client.learn("a slip", "billing", source="ana")
    client.forget_source("ana")
    assert saved(admin.current(link(redis_url))) == saved(model)

    expected = [(each.text, each.machine) for each in model.examples()]
    client.rebuild(capacity=9999, switch=True)
    assert [(each.text, each.machine) for each in client.examples(limit=1000)] == expected
    assert client.examples(machine=False).total == sum(not machine for _, machine in expected)

    command(redis_url, "export", "--examples", path := tmp_path / "examples.jsonl")
    client.delete_model()
    command(redis_url, "train", path)
    assert [(each.text, each.machine) for each in client.examples(limit=1000)] == expected


def test_a_file_from_a_machine_is_confirmed_by_the_same_from_a_person(client, worker, redis_url, tmp_path):
    rows = dict(zip(*examples(60), strict=True)).items()
    (path := tmp_path / "rows.jsonl").write_text("\n".join(json.dumps({"text": x, "label": y}) for x, y in rows))
    assert "agrees with the machine" in command(redis_url, "train", path, "--machine").stdout
    assert "Nothing new" in command(redis_url, "train", path, "--machine").stdout
    command(redis_url, "train", path)
    assert client.examples(machine=False).total == len(rows)


def test_recall_targets_are_set_one_label_at_a_time_and_have_curves(auditing, redis_url):
    command(redis_url, "config", "recall.billing=0.9", "thresholds.account=0.6")
    auditing.wait()
    noted = command(redis_url, "config", "recall.Billing=0.95", "recall.shiping=0.8", "audit=0.02").stderr
    settings = auditing.wait().settings
    assert (settings.recall, settings.thresholds) == ({"Billing": 0.95, "shiping": 0.8}, {"account": 0.6})
    assert "recall target does nothing yet. Did you mean 'shipping'?" in noted
    assert "and its target is 95%" in command(redis_url, "status").stdout
    assert auditing.recall_curve("billing") == admin.current(link(redis_url)).recall_curve("billing") != []


def test_relabelling_an_audit_is_a_correction_also_by_way_of_its_request(auditing, raw):
    auditing.correct(auditing.predict(SURE, id="t"), "shipping", via="audit")
    auditing.relabel("t", "billing")
    [sent] = read(raw, "train")[-1]
    assert (sent["via"], auditing.wait().basis.audits) == ("correction", 1)
