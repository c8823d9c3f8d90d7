"""Feedback by the sender's own id, what it counts as, and the field names that mean nothing."""

import msgpack
import pytest

from streamclf.store.serving import request_index
from streamclf.worker import Worker
from tests.servers import eventually
from tests.service import ask, command, examples, key, link, read


def last_update(raw):
    [(_, fields)] = raw.xrevrange(key("train"), count=1)
    return msgpack.unpackb(fields[b"msgpack"])[0]


@pytest.mark.parametrize("seconds", [0, 10])
def test_a_label_by_id_finds_the_newest_request_in_any_form_indexed_or_not(raw, client, worker, monkeypatch, seconds):
    monkeypatch.setattr(request_index, "_SECONDS_FOR_A_LABEL", seconds)
    ask(raw, ["filler"] * 20)
    client.learn_many(*examples(60))
    raw.xadd(key("predict"), {"text": "an early draft", "id": "T-1"})
    raw.xadd(key("predict"), {"msgpack": msgpack.packb([{"text": "x"}, {"text": "a number", "id": 77}])})
    client.predict_many(examples(2500)[0], ids=range(1000, 3500))
    client.relabel(77, "billing")
    assert last_update(raw)["text"] == "a number"
    raw.xadd(key("predict"), {"text": "the final text", "id": "T-1"})
    client.relabel("T-1", "shipping")
    assert {name: last_update(raw)[name] for name in ("id", "text", "label")} == {
        "id": "T-1",
        "text": "the final text",
        "label": "shipping",
    }


def test_relabel_keeps_an_examples_text_and_feedback_takes_the_requests(redis_url, client, worker, monkeypatch):
    def remembered():
        return [(each.text, each.label) for each in client.examples(id=7)]

    monkeypatch.setattr("streamclf.worker.serving.review.DOUBTFUL_MARGIN", 2)
    client.learn_many(*examples(60))
    client.learn("my voucher", "billing", id=7)
    client.predict("my parcel is late", id=7)
    command(redis_url, "relabel", 7, "offers")
    assert (remembered(), len(client.review())) == ([("my voucher", "offers")], 1)
    client.send("feedback", [{"id": 7, "label": "shipping"}])
    assert (remembered(), client.review()) == ([("my parcel is late", "shipping")], [])
    client.predict("my login", id=7)
    command(redis_url, "relabel", 7, "account", "--request")
    assert remembered() == [("my login", "account")]
    client.predict("my login", id=7)
    client.relabel(7, "billing")
    assert (remembered(), client.review()) == ([("my login", "billing")], [])


def test_a_label_by_id_may_come_before_its_request_is_answered(raw, redis_url):
    raw.xadd(key("predict"), {"text": "voucher expired", "id": "T-1"})
    raw.xadd(key("feedback"), {"id": "T-1", "label": "offers", "reply": "me"})
    with Worker(redis_url).running():
        assert [(each["status"], each["id"]) for each in read(raw, "reply:me", 1)] == [("learned", "T-1")]


def test_the_index_is_trimmed_with_the_requests_and_status_says_how_far_they_reach(raw, redis_url, client):
    client.configure()
    for second in range(1, 6):
        raw.xadd(key("predict"), {"text": "a", "id": second}, id=f"{1000 * second}-0")
    request_index.refresh(link(redis_url))
    assert not raw.exists(key("request_index"))
    assert request_index.by_id(link(redis_url), {"1", "9"}).keys() == {"1"}
    raw.xtrim(key("predict"), maxlen=2, approximate=False)
    request_index.refresh(link(redis_url))
    assert raw.zrange(key("request_index"), 0, -1) == [b"4", b"5"]
    assert client.status().requests_since == 4
    assert "reach requests back to 19" in command(redis_url, "status").stdout


def test_a_ticket_leaves_the_queue_only_once_its_label_is_learnt(client, worker, monkeypatch):
    monkeypatch.setattr("streamclf.worker.serving.review.DOUBTFUL_MARGIN", 2)
    client.configure(max_labels=3, audit=0)
    client.learn_many(*examples(60), ids=range(60))
    request = client.predict("my card is late", id=7).request
    [refused] = client.send("feedback", [{"request": request, "label": "a fourth"}])
    assert (refused["code"], len(client.review())) == ("too_many_labels", 1)
    [learnt] = client.send("feedback", [{"request": request, "label": "billing"}])
    assert (learnt["previous"]["text"], client.review()) == (examples(60)[0][7], [])


def test_status_lists_unknown_field_names_from_every_way_in_and_no_more_than_a_few(raw, redis_url, client, worker):
    for _ in range(20):
        raw.xadd(key("train"), {"text": "a", "label": "b", "subject": "c"})
    raw.xadd(key("predict"), {"msgpack": msgpack.packb([{"text": "a"}, {"text": "a", "tier": {"deep": [1]}}])})
    raw.xadd(key("feedback"), {"request": "1-1", "label": "a", "agent": "ana"})
    client.send("predict", [{"text": "a", "subject": "a private value", "counted": False}])
    eventually(lambda: client.status().unknown_fields == {"subject": 21, "tier": 1, "agent": 1})
    assert (client.status().counters["answered"], "private" in str(raw.xrange(key("predict")))) == (2, False)
    assert "subject (21)" in command(redis_url, "status").stdout
    for batch in range(20):
        client.send("predict", [{"text": "a", f"name{batch}-{number}": 1} for number in range(40)])
    assert raw.hlen(key("counters")) < 250


def test_the_backlog_is_also_given_in_messages(client):
    client.learn_many(*examples(2500))
    client.learn("a", "b")
    assert (client.status().backlog["train"], client.status().queued["train"]) == (4, 2501)
