import itertools
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from streamclf import Classifier
from streamclf.messages import Update
from streamclf.web import backend
from streamclf.web.bodies import MAX_BODY_BYTES, MAX_ITEMS
from tests.servers import eventually, free_port, require
from tests.service import command

BASE = "/v1/models/default"


def test_http_answers_like_the_model_in_process(http, worker, tickets):
    outcomes = http.post(f"{BASE}/learn", json=tickets).json()
    assert [outcome["status"] for outcome in outcomes] == ["learned"] * len(tickets)
    model = Classifier()
    model.learn_many([t["text"] for t in tickets], [t["label"] for t in tickets])

    answer = http.post(f"{BASE}/predict", json={"text": "card declined again", "id": 42, "explain": True}).json()

    assert (answer["id"], answer["label"], answer["learned"]) == ("42", "billing", len(tickets))
    assert answer["scores"] == pytest.approx(model.predict("card declined again").scores, abs=1e-4)
    assert answer["explanation"]["unknown"] == ["again"]


def test_one_bad_item_does_not_cost_the_rest(http, worker):
    body = (
        '[{"text": "今天是个阴天", "label": "天气"}, {"text": "no label"}, 7, {"vector": [NaN], "label": "x"},'
        ' {"text": "half an emoji \\ud83d", "label": "x"}, {"text": "fine", "label": "x", "id": "last"}]'
    )
    outcomes = http.post(f"{BASE}/learn", content=body).raise_for_status().json()
    codes = [outcome.get("code") for outcome in outcomes]
    assert codes[:4] == [None, "bad_label", "bad_message", "bad_vector"]
    assert (outcomes[5]["status"], outcomes[5]["id"]) == ("learned", "last")
    assert http.post(f"{BASE}/learn", json=[]).json() == []


def test_a_lone_rejected_item_is_an_error_status(http, worker):
    response = http.post(f"{BASE}/learn", json={"op": "forget", "id": "nobody"})
    assert (response.status_code, response.json()["code"]) == (422, "unknown_id")
    assert http.get(f"{BASE}/rejected").json() == []  # The sender was told, and no label is lost.


def test_vectors_go_through_alone_and_beside_texts(http, worker):
    points = [([1, 1.1], "A"), ([0, -1], "B"), ([1, 1], "A"), ([0.1, -1], "B")]
    http.post(f"{BASE}/learn", json=[{"vector": vector, "label": label} for vector, label in points])
    queries = [{"vector": [0.9, 1]}, {"text": "unheard of", "vector": [0, -0.9]}, {"vector": [1, 2, 3]}]
    alone, beside, wrong = http.post(f"{BASE}/predict", json=queries).json()
    assert (alone["label"], beside["label"], wrong["code"]) == ("A", "B", "bad_vector")


def test_feedback_teaches_and_clears_the_review_queue(http, trained):
    texts = ["the card is late", "wrong parcel invoice"]
    first, second = (http.post(f"{BASE}/predict", json={"text": text}).json()["request"] for text in texts)
    eventually(lambda: {item["text"] for item in http.get(f"{BASE}/review").json()} == set(texts))

    assert http.post(f"{BASE}/feedback", json={"request": first, "label": "cards"}).json()["status"] == "learned"
    assert http.delete(f"{BASE}/review/{second}").status_code == 204

    assert http.delete(f"{BASE}/review/{second}").status_code == 404
    assert http.get(f"{BASE}/review").json() == []
    eventually(lambda: http.get(f"{BASE}/status").json()["labels"].get("cards") == 1)


def test_without_waiting_labels_are_queued_for_a_worker_to_come(http):
    response = http.post("/v1/models/other/learn?wait=false", json={"text": "hello", "label": "greeting"})
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    assert http.get("/v1/models/other/status").json()["backlog"]["train"] == 1


def test_a_missing_worker_is_named(http, monkeypatch):
    monkeypatch.setattr("streamclf.client.session._ABSENT_SECONDS", 0)
    response = http.post(f"{BASE}/predict", json={"text": "hello"})
    assert (response.status_code, response.json()["code"]) == (503, "no_worker")
    assert "streamclf worker" in response.json()["reason"]


def test_an_outage_shows_in_health_metrics_and_answers(serving, caplog):
    http = serving(f"redis://:hunter2@127.0.0.1:{free_port()}")
    health, metrics, status = (http.get(path) for path in ("/healthz", "/metrics", f"{BASE}/status"))
    assert (health.status_code, health.json()) == (503, {"status": "unavailable"})
    assert "streamclf_redis_up 0.0" in metrics.text
    assert (status.status_code, status.json()["code"]) == (503, "unavailable")
    eventually(lambda: status.json()["reason"] in caplog.text)
    assert "hunter2" not in status.text + caplog.text


def test_a_malformed_request_gets_a_code_and_a_reason(http):
    def endless():
        yield from [b" " * (1 << 20)] * ((MAX_BODY_BYTES >> 20) + 1)

    cases = [
        ("POST", f"{BASE}/learn", b"text=hello", 400, "bad_json"),
        ("POST", f"{BASE}/learn", b"", 400, "bad_json"),
        ("POST", f"{BASE}/learn", b'"hello"', 400, "bad_json"),
        ("POST", f"{BASE}/learn", b'{"text": "caf\xe9"}', 400, "bad_json"),
        ("POST", f"{BASE}/learn", b"[" * 100_000, 400, "bad_json"),
        ("POST", f"{BASE}/learn", json.dumps([0] * (MAX_ITEMS + 1)), 413, "too_large"),
        ("POST", f"{BASE}/learn", b" " * (MAX_BODY_BYTES + 1), 413, "too_large"),
        ("POST", f"{BASE}/learn", endless(), 413, "too_large"),
        ("GET", "/v1/models/a}b/status", None, 422, "bad_model"),
        ("GET", "/v1/models/a}b/throughput", None, 422, "bad_model"),
        ("GET", f"{BASE}/review?limit=0", None, 422, "bad_parameter"),
        ("GET", f"{BASE}/predict", None, 405, "bad_route"),
        ("GET", "/v2", None, 404, "bad_route"),
    ]
    for method, path, body, status, code in cases:
        response = http.request(method, path, content=body)
        assert (response.status_code, response.json()["code"]) == (status, code), path
        assert response.json()["reason"]


def test_throughput_adds_up_to_what_was_answered(serving, redis_url, trained, monkeypatch):
    monkeypatch.setattr(backend, "STEP_SECONDS", 0.1)
    http = serving(redis_url)
    eventually(lambda: http.get(f"{BASE}/throughput").json())
    trained.predict_many(["my card"] * 500)

    def answered():
        steps = http.get(f"{BASE}/throughput").json()
        return sum(b["answered"] * (b["time"] - a["time"]) for a, b in itertools.pairwise(steps))

    assert eventually(answered) == pytest.approx(500, abs=1)


def test_asking_for_many_models_does_not_pile_up_connections(http, raw, monkeypatch):
    monkeypatch.setattr(backend, "IDLE_CLIENTS", 3)
    for number in range(30):
        assert http.get(f"/v1/models/m{number}/status").json()["exists"] is False
    assert len(raw.client_list()) < 15


def test_the_openapi_document_is_whole(http):
    document = http.get("/openapi.json").json()
    assert {"/v1/models/{model}/learn", "/v1/models/{model}/status", "/metrics"} <= set(document["paths"])
    referenced = set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(document)))
    assert {"Update", "Answer", "Status"} <= referenced <= set(document["components"]["schemas"])


def test_requests_that_wait_for_a_worker_hold_up_no_other(serving, redis_url, raw, monkeypatch):
    monkeypatch.setattr("streamclf.client.session._MOST_TASKS", 4)
    monkeypatch.setattr("streamclf.client.session._ABSENT_SECONDS", 60)
    http = serving(redis_url)
    with ThreadPoolExecutor(12) as pool:
        waiting = [pool.submit(http.post, f"{BASE}/predict", json={"text": "a"}) for _ in range(12)]
        eventually(lambda: raw.xlen("streamclf:{default}:predict") >= 4)
        assert http.get("/healthz").status_code == http.get(f"{BASE}/status").status_code == 200
        assert not any(request.done() for request in waiting)
        monkeypatch.setattr("streamclf.client.session._ABSENT_SECONDS", 0)


def test_null_is_absent_and_an_abstention_has_an_empty_label(http, worker):
    answer = http.post(f"{BASE}/predict", json={"text": "hello", "top": None, "id": None, "vector": None}).json()
    assert (answer["label"], answer["abstain"], answer["scores"]) == ("", "untrained", {})


def test_settings_make_a_model_and_change_it(http):
    address = "/v1/models/new/settings"
    assert http.get(address).status_code == http.get("/v1/models/new/suspects").status_code == 404
    assert http.patch(address, json={"method": "bayes", "thresholds.spam": 0.9}).json()["thresholds"] == {"spam": 0.9}
    assert http.patch(address, json={"method": "knn"}).json()["code"] == "bad_setting"
    assert http.patch(address, json={"self": 1}).json()["code"] == "bad_setting"
    assert http.get(address).json()["method"] == "bayes"


def test_the_schema_of_a_message_is_its_definition(http):
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["Update"]["properties"].keys() == set(Update.__struct_fields__) - {
        "reply",
        "origin",
        "review_entry",
        "old_names",
        "expect",
    }
    assert "base64" not in json.dumps(schemas["Request"])


def test_a_model_is_listed_and_deleted_while_a_worker_runs(http, redis_url, trained):
    for name in ("shop-1", "shop-2"):
        http.patch(f"/v1/models/{name}/settings", json={})
    assert (
        command(redis_url, "models").stdout.split() == http.get("/v1/models").json() == ["default", "shop-1", "shop-2"]
    )
    assert [http.delete("/v1/models/shop-1").status_code for _ in range(2)] == [204, 404]
    assert http.get("/v1/models").json() == ["default", "shop-2"]
    command(redis_url, "models", "delete", "default")
    assert trained.predict("my card").abstain == "untrained"
    assert "no model" in command(redis_url, "models", "delete", "typo", check=False).stderr


def test_the_documented_javascript_finds_words_after_an_emoji(http, trained):
    text = "😀😀 my card"
    evidence = http.post(f"{BASE}/predict", json={"text": text, "explain": True}).json()["explanation"]["supporting"][0]
    snippet = re.search(r"```js\n(.*?)```", (Path(__file__).parents[2] / "docs/streams.md").read_text(), re.DOTALL)[1]
    program = f"const [text, evidence] = {json.dumps([text, evidence])};{snippet}console.log(words[0]);"
    assert subprocess.check_output([require("node"), "-e", program], text=True).strip() == evidence["text"]
