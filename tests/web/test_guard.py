import pytest

from streamclf import InputError
from streamclf.web import create_app

PATHS = ["/", "/docs", "/openapi.json", "/metrics", "/static/main.js", "/v1/models", "/v1/models/default/status"]
LEARN = "/v1/models/default/learn?wait=false"
LESSON = {"text": "hello", "label": "greeting"}


def test_only_health_is_open_without_the_token(http, raw):
    assert [http.get(path).status_code for path in PATHS] == [200] * len(PATHS)
    token = http.headers.pop("Authorization").split()[1]
    for given in (None, "Bearer", "Bearer wrong", f"Bearer {token}x", f"Basic {token}", "Bearer clé".encode()):
        headers = {"Authorization": given} if given else {}
        assert [http.get(path, headers=headers).status_code for path in PATHS] == [401] * len(PATHS)
        assert http.post(LEARN, json=LESSON, headers=headers).status_code == 401
    assert http.get("/metrics", params={"token": token}).status_code == 401
    assert http.get("/healthz").json() == {"status": "ok"}
    assert not raw.exists("streamclf:{default}:train")


def test_the_link_gives_a_cookie_that_other_sites_cannot_write_with(http, link):
    token = http.headers.pop("Authorization").split()[1]
    assert "set-cookie" not in http.get("/?token=wrong").headers

    cookie = http.get(link).raise_for_status().headers["set-cookie"]

    assert "HttpOnly" in cookie
    assert token not in cookie
    assert http.get("/v1/models/default/status").status_code == 200
    assert http.post(LEARN, json=LESSON).status_code == 401
    assert http.post(LEARN, json=LESSON, headers={"X-Requested-With": "streamclf"}).status_code == 202


@pytest.mark.parametrize("token", ["", "two words", "clé", "line\n"])
def test_a_token_that_no_header_could_carry_is_refused(token):
    with pytest.raises(InputError, match="printable ASCII"):
        create_app("redis://127.0.0.1", "default", token)


def test_signing_in_and_out(http):
    token = http.headers.pop("Authorization").split()[1]
    assert http.post("/session", json={"token": "wrong"}).status_code == 401
    assert http.post("/session", json={"token": token}).status_code == 204
    assert http.get("/v1/me").json()["administrator"]
    assert http.get("/?token=an-old-one").status_code == 401
    assert http.delete("/session").status_code == 204
    assert http.get("/v1/me").status_code == 401
