"""The streams as a program in any language sees them."""

import json
import threading

import fakeredis
import msgpack
import pytest

from streamclf import Client
from streamclf.models import Classifier
from streamclf.worker import Worker
from tests.servers import eventually
from tests.service import PROBES, ask, assert_serves, examples, key, read, train, trained


def send(raw, stream, content):
    return raw.xadd(key(stream), {"msgpack": msgpack.packb(content)}).decode()


def test_messages_written_before_any_worker_ran_are_all_processed(raw, redis_url):
    train(raw, *examples(300))
    requests = ask(raw, PROBES)
    with Worker(redis_url).running():
        answers = read(raw, "predictions", len(PROBES))
    for answer, request, expected in zip(answers, requests, trained(examples(300)).predict_many(PROBES), strict=True):
        assert answer.keys() - {"audit"} == {"id", "request", "label", "confidence", "scores", "learned", "familiarity"}
        assert (answer["id"], answer["request"], answer["learned"]) == (request, request, "300")
        assert (answer["label"], float(answer["confidence"])) == (expected.label, expected.confidence)
        assert json.loads(answer["scores"]) == expected.scores


def test_an_answer_reflects_every_label_written_before_its_request(raw, worker):
    for count, (text, label) in enumerate(zip(*examples(150), strict=True), 1):
        train(raw, [text], [label])
        raw.xadd(key("predict"), {"text": text, "id": count})
    assert all(int(answer["learned"]) >= int(answer["id"]) for answer in read(raw, "predictions", 150))


def test_abstention_top_and_explanation(raw, worker):
    raw.xadd(key("predict"), {"text": "card", "id": "early"})
    [early] = read(raw, "predictions", 1)
    assert (early["id"], early["label"], early["abstain"]) == ("early", "", "untrained")
    train(raw, *examples(100))
    raw.xadd(key("predict"), {"text": "refund my card", "top": 1, "explain": 1})
    raw.xadd(key("predict"), {"text": ""})
    _, explained, empty = read(raw, "predictions", 3)
    assert list(json.loads(explained["scores"])) == ["billing"]
    assert {"refund", "card"} & {word["text"] for word in json.loads(explained["explanation"])["supporting"]}
    assert empty["abstain"] == "unknown"


def test_msgpack_is_answered_in_kind_and_a_bad_item_costs_only_itself(raw, worker):
    texts, labels = examples(50)
    lessons = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    taught = send(raw, "train", [*lessons[:20], {"text": "no label", "id": 7}, *lessons[20:]])
    single = send(raw, "predict", {"text": "refund", "id": 42})
    batch = send(raw, "predict", [{"text": "parcel"}, {"text": "a", "label": "b"}, {"tokens": ["login"], "top": 2}])
    one, many = read(raw, "predictions", 2)
    expected = trained((texts, labels)).predict_many(["refund", "parcel", ["login"]]).labels
    assert (one["id"], one["request"], one["label"], one["learned"]) == ("42", single, expected[0], 50)
    assert [(answer["request"], answer["label"]) for answer in many] == [
        (f"{batch}-0", expected[1]),
        (f"{batch}-2", expected[2]),
    ]
    first, second = read(raw, "rejected", 2)
    assert (first["stream"], first["entry"], first["item"], first["id"]) == ("train", taught, "20", "7")
    assert json.loads(first["message"]) == {"text": "no label", "id": 7}
    assert (second["stream"], second["entry"], second["code"]) == ("predict", batch, "unexpected_label")


def test_replies_carry_each_outcome_and_expire(raw, worker):
    raw.set(key("reply:me"), "in the way")
    lesson, forget = {"text": "a b", "label": "x", "id": "1"}, {"op": "forget", "id": "1"}
    for fields in lesson, lesson, forget, forget:
        raw.xadd(key("train"), fields | {"reply": "me"})
    raw.xadd(key("predict"), {"text": "a", "reply": "me"})
    eventually(lambda: raw.type(key("reply:me")) == b"stream")
    *outcomes, answer = read(raw, "reply:me", 5)
    assert [outcome["status"] for outcome in outcomes] == ["learned", "replaced", "forgotten", "rejected"]
    assert (outcomes[3]["code"], answer["abstain"]) == ("unknown_id", "untrained")
    assert raw.ttl(key("reply:me")) > 0
    assert not raw.exists(key("predictions"))


def test_bad_entries_are_rejected_once_and_harm_neither_replicas_nor_a_replay(raw, redis_url, client):
    bad = [
        {"text": b"\xff\xfe", "label": "x"},
        {"msgpack": b"\xc1"},
        {"op": "switch", "snapshot": "none"},
        {"op": "config", "settings": '{"method": "knn"}'},
        {"op": "config", "settings": "[" * 5000},
        {"op": "config", "settings": '{"self": 1}'},
        {"op": "config"},
    ]
    with Worker(redis_url).running(), Worker(redis_url).running():
        for fields in bad:
            raw.xadd(key("train"), fields)
        send(raw, "train", [])
        send(raw, "predict", [])
        train(raw, *examples(40))
        assert_serves(client, trained(examples(40)))
    newest = client.status().snapshots[-1]
    raw.hdel(key("snapshots"), newest.name)
    with Worker(redis_url).running():
        assert_serves(client, trained(examples(40)))
    assert len(read(raw, "rejected")) == client.status().counters["rejected"] == len(bad)


def test_vectors_alone_and_beside_a_text(raw, worker, client):
    model = Classifier()
    for index in range(40):
        text, vector, label = [None, "some words"][index % 3 == 0], [index % 2 + index / 100, 1.0], "ab"[index % 2]
        model.learn(text, label, vector=vector)
        raw.xadd(key("train"), {"vector": json.dumps(vector), "label": label} | ({"text": text} if text else {}))
    good, bad = client.send("predict", [{"vector": [1.2, 1]}, {"vector": [1, 2, 3]}])
    assert (good["label"], good["confidence"]) == ("b", model.predict([1.2, 1.0]).confidence)
    assert bad["code"] == client.send("train", [{"vector": [1], "label": "a"}])[0]["code"] == "bad_vector"


def test_a_batch_that_asks_for_too_much_is_refused(raw, worker):
    send(raw, "predict", [{"text": "a", "explain": True}] * 13_000)
    assert "1,200,000" in read(raw, "rejected", 13_000)[0]["reason"]


def test_feedback_becomes_a_whole_lesson_under_the_predictions_id(raw, worker, client):
    client.configure(audit=0)
    train(raw, *examples(60))
    plain = raw.xadd(key("predict"), {"text": "voucher expired", "id": "t1"}).decode()
    batch = send(raw, "predict", [{"text": "a"}, {"tokens": ["coupon"]}])
    raw.xadd(key("feedback"), {"request": plain, "label": "offers", "reply": "me"})
    send(
        raw,
        "feedback",
        [{"request": f"{batch}-1", "label": "offers", "via": "sample"}, {"request": "1-1", "label": "x"}],
    )
    *_, first, [second] = read(raw, "train", 63)
    assert (first["text"], first["id"], first["label"], first.get("via")) == (
        "voucher expired",
        "t1",
        "offers",
        None,
    )
    assert (second["tokens"], second["id"], second.get("via", "sample")) == (["coupon"], f"{batch}-1", "sample")
    assert read(raw, "reply:me", 1)[0]["status"] == "learned"
    [rejection] = read(raw, "rejected", 1)
    assert (rejection["stream"], rejection["code"]) == ("feedback", "unknown_request")
    assert client.wait().labels["offers"] == 2


def test_an_idle_worker_is_quiet(raw, redis_url, caplog):
    with Worker(f"{redis_url}?socket_timeout=0.75").running() as worker:
        before = {each["id"] for each in raw.client_list()}
        threading.Event().wait(2)
        now = {each["id"] for each in raw.client_list()}
        assert set(map(str, range(max(map(int, before)), max(map(int, now)) + 1))) <= now  # None came and went.
        assert worker.serving.is_set()
    assert not [record for record in caplog.records if record.levelname != "INFO" and "ompil" not in record.message]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_the_same_code_runs_on_fakeredis():
    server = fakeredis.TcpFakeServer(("127.0.0.1", 0))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"redis://127.0.0.1:{server.server_address[1]}"
    try:
        with Client(url) as client:
            with Worker(url).running():
                client.learn_many(*examples(50), wait=True)
            with Worker(url).running():
                assert_serves(client, trained(examples(50)))
                client.correct(client.predict("card"), "billing")
                status = client.wait()
            assert (status.learned, len(status.snapshots), len(status.workers)) == (51, 2, 1)
    finally:
        server.shutdown()
        server.server_close()
