import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamclf import Client
from streamclf.web import backend
from streamclf.worker import Worker
from tests.servers import cluster
from tests.service import command
from tests.stored import stored_bytes

EXAMPLE = {"text": "hello", "label": "greeting"}


def make(redis_url, *models):
    for model in models:
        with Client(redis_url, model) as client:
            client.configure()


def test_a_key_learns_nothing_of_other_models_from_any_route(http, redis_url, key_for):
    make(redis_url, "shop-1", "secret-1", "default")
    key = key_for("shop-*", "admin")
    paths = http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(routes) > 25
    for method, path in routes:
        there, absent = (
            http.request(method, re.sub(r"\{\w+\}", "1-0", path.replace("{model}", model)), json={}, headers=key)
            for model in ("secret-1", "secret-2")
        )
        assert "secret" not in there.text, path
        if "{model}" in path or "keys" in path:
            assert (there.status_code, there.text) == (403, absent.text), path
    assert http.get("/v1/models", headers=key).json() == ["shop-1"]
    assert set(re.findall(r'model="([^"]*)"', http.get("/metrics", headers=key).text)) == {"shop-1"}
    assert http.get("/v1/me", headers=key).json()["redis"] is None


def test_a_key_is_not_told_the_memory_of_a_worker_that_others_share(http, worker, key_for):
    key = key_for("default", "predict")
    assert http.get("/v1/models/default/status").json()["workers"][0]["memory"] > 0
    assert http.get("/v1/models/default/status", headers=key).json()["workers"][0]["memory"] == 0
    assert "worker_memory_bytes{" not in http.get("/metrics", headers=key).text


def test_each_permission_opens_its_own_operations(http, redis_url, key_for):
    make(redis_url, "m")
    keys = {can: key_for("m", can) for can in ("predict", "learn", "review", "admin")}
    cases = [
        ("POST", "predict", {"text": "a"}, {"predict"}),
        ("POST", "predict", [{"search": {}}], set()),
        ("POST", "learn", EXAMPLE, {"learn"}),
        ("POST", "learn", {"op": "forget", "id": "1"}, {"learn"}),
        ("POST", "learn", {"op": "forget", "id": "", "source": "ana"}, set()),
        ("POST", "learn", [EXAMPLE, {"op": "retire", "label": "a"}], set()),
        ("POST", "feedback", {"id": "1", "label": "a"}, {"learn", "review"}),
        ("POST", "relabel", {"id": "1", "label": "a"}, {"learn", "review"}),
        ("POST", "forget", {"source": "ana"}, set()),
        ("POST", "erase", {"id": "1"}, set()),
        ("GET", "review", None, {"review"}),
        ("GET", "rejected", None, {"review"}),
        ("GET", "status", None, {"predict", "learn", "review"}),
        ("PATCH", "settings", {"precision": 0.9}, set()),
    ]
    for method, route, body, allowed in cases:
        for can, key in keys.items():
            status = http.request(method, f"/v1/models/m/{route}?wait=false", json=body, headers=key).status_code
            assert status in ((200, 202) if can in allowed | {"admin"} else (403,)), (route, body, can)


def test_only_the_token_decides_what_a_model_costs_and_loads(http, redis_url, key_for):
    make(redis_url, "m")
    key = key_for("m", "admin")
    assert http.patch("/v1/models/m/settings", json={"capacity": 9_000_000}, headers=key).status_code == 403
    assert http.post("/v1/models/m/rebuild", json={"settings": {"encoder": "x"}}, headers=key).status_code == 403
    assert http.patch("/v1/models/m/settings", json={"capacity": 99}).json()["capacity"] == 99


def test_a_key_is_stored_hashed_and_revoked_at_once_also_behind_a_cookie(http, raw, redis_url):
    made = http.post("/v1/keys", json={"pattern": "default", "can": ["predict"], "name": "site"}).json()
    secret, key = made["key"], {"Authorization": f"Bearer {made['key']}"}
    assert not any(secret[-30:].encode() in content for content in stored_bytes(raw).values())
    assert [each["name"] for each in command(redis_url, "keys", "--json")] == ["site"]
    assert secret not in http.get("/v1/keys").text + command(redis_url, "keys").stdout
    del http.headers["Authorization"]
    assert http.get("/v1/me", headers={"Authorization": f"Bearer {secret[:-8]}{'a' * 8}"}).status_code == 401
    assert http.post("/session", json={"token": secret}).status_code == 204
    assert http.get("/v1/me").json()["can"] == http.get("/v1/me", headers=key).json()["can"] == ["predict"]

    command(redis_url, "keys", "revoke", secret)

    assert http.get("/v1/me").status_code == http.get("/v1/me", headers=key).status_code == 401
    assert "no such key" in command(redis_url, "keys", "revoke", made["id"], check=False).stderr


def test_a_key_makes_only_so_many_models(http, raw, redis_url, key_for, monkeypatch):
    make(redis_url, "shop-given")
    key = key_for("shop-*", "learn", "--max-models", 3)

    def learn(name):
        return http.post(f"/v1/models/shop-{name}/learn?wait=false", json=EXAMPLE, headers=key).status_code

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(learn, range(16))).count(202) <= 3
    made = [number for number in range(16) if learn(number) == 202]
    assert (len(made), len(raw.keys("*:train")), learn("given"), learn("more")) == (3, 3, 202, 403)

    raw.delete(*raw.keys(f"streamclf:{{shop-{made[0]}}}:*"))
    monkeypatch.setattr(backend, "RESERVED_SECONDS", 0)
    assert (learn("more"), learn("yet-more")) == (202, 403)


def test_a_key_that_cannot_teach_makes_no_model(http, raw, key_for):
    response = http.post("/v1/models/typo/predict", json={"text": "a"}, headers=key_for("*", "predict"))
    assert (response.status_code, response.json()["code"], raw.keys("*typo*")) == (404, "unknown_model", [])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--can", "predict"], "--model"),
        (["--model", "a b", "--can", "learn"], "a b"),
        (["--model", "a", "--can", "all"], "review"),
    ],
)
def test_a_bad_key_is_not_made(redis_url, raw, options, reason):
    assert reason in command(redis_url, "keys", "create", *options, check=False).stderr
    assert not raw.keys()


def test_keys_and_erasure_on_a_cluster(serving, tmp_path):
    with cluster(tmp_path, 3, "--save", "") as servers, Worker(servers[0].url, "shop-*").running():
        http = serving(servers[1].url)
        secret = http.post("/v1/keys", json={"pattern": "shop-*", "can": ["admin"]}).json()["key"]
        http.headers["Authorization"] = f"Bearer {secret}"
        for model in ("shop-1", "shop-2", "shop-3"):
            assert http.post(f"/v1/models/{model}/learn", json=EXAMPLE | {"id": 1}).json()["status"] == "learned"
            http.post(f"/v1/models/{model}/predict", json={"text": "hello"})
            assert http.post(f"/v1/models/{model}/erase", json={"id": 1}).json()["count"] == 1
        assert http.get("/v1/models").json() == ["shop-1", "shop-2", "shop-3"]


def test_only_review_sees_the_neighbours_of_an_explanation(http, trained, key_for):
    def explanation(can):
        asked = [{"text": "card declined", "explain": True}, {"text": "parcel"}]
        return http.post("/v1/models/default/predict", json=asked, headers=key_for("*", can)).json()[0]["explanation"]

    whole = explanation("predict,review")
    assert whole["neighbours"][0]["text"] == "my card was declined"
    assert explanation("admin") == whole
    assert explanation("predict") == explanation("predict,learn") == whole | {"neighbours": []}


def test_a_key_lifts_no_limit_by_a_rollback(http, trained, key_for):
    def roll_back(snapshot):
        answer = http.post("/v1/models/default/rollback", json={"snapshot": snapshot, "keep": []}, headers=key)
        return answer.json().get("code"), http.get("/v1/models/default/status").json()["settings"]

    key = key_for("*", "admin")
    first = http.post("/v1/models/default/rebuild", json={"settings": {"capacity": 20}, "switch": True}).json()
    second = http.post("/v1/models/default/rebuild", json={"settings": {"method": "knn"}, "switch": True}).json()
    code, settings = roll_back(second["undo"])
    assert (code, settings["method"]) == (None, "blend")
    assert roll_back(first["undo"]) == ("forbidden", settings)
