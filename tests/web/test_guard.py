import pytest

from streamclf import InputError
from streamclf.web import create_app
from tests.servers import RedisServer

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


def signed_in(http, token):
    """The header of a browser that has just signed in."""
    cookie = http.post("/session", json={"token": token}).headers["set-cookie"].partition(";")[0]
    http.cookies.clear()
    return {"Cookie": cookie}


@pytest.mark.parametrize("by_key", [False, True])
def test_a_copy_of_a_cookie_ends_at_sign_out_on_every_server(http, serving, redis_url, key_for, by_key):
    other = serving(redis_url)
    token = (key_for("*", "review") if by_key else http.headers)["Authorization"].split()[1]
    del http.headers["Authorization"], other.headers["Authorization"]
    ended, colleague = signed_in(http, token), signed_in(http, token)
    assert other.get("/v1/models", headers=ended).status_code == 200

    http.delete("/session", headers=ended)

    assert [server.get(path, headers=ended).status_code for server in (http, other) for path in PATHS] == [401] * 14
    assert other.get("/v1/models", headers=colleague).status_code == 200


def test_a_cookie_expires_and_cannot_be_extended(http, monkeypatch):
    token = http.headers.pop("Authorization").split()[1]
    monkeypatch.setattr("streamclf.web.sessions.SESSION_SECONDS", -1)
    cookie = signed_in(http, token)["Cookie"]
    start, expires, signature = cookie.rsplit(".", 2)
    for given in cookie, f"{start}.{int(expires) + 1000}.{signature}":
        assert http.get("/v1/me", headers={"Cookie": given}).status_code == 401


def test_a_full_redis_still_begins_and_ends_a_session(serving, tmp_path):
    with RedisServer(tmp_path) as server, server.connect() as raw:
        http = serving(server.url)
        raw.config_set("maxmemory", 1)
        cookie = signed_in(http, http.headers.pop("Authorization").split()[1])
        assert http.get("/v1/me", headers=cookie).status_code == 200
        assert http.delete("/session", headers=cookie).status_code == 204
        assert http.get("/v1/me", headers=cookie).status_code == 401


def test_the_cookie_is_secure_behind_any_proxy(http):
    def is_secure(headers):
        return "Secure" in http.post("/session", headers=headers).headers["set-cookie"]

    assert is_secure({"X-Forwarded-Proto": "https, http"})  # From two proxies, which uvicorn does not read.
    assert is_secure({"Forwarded": 'for=_hidden;proto="https"'})
    assert is_secure({"Origin": "https://example.com"})
    assert not is_secure({"Origin": "http://example.com", "X-Forwarded-Proto": "http"})


def test_a_cookie_that_was_signed_out_stays_out_when_redis_loses_its_data(serving, tmp_path):
    with RedisServer(tmp_path) as server, server.connect() as raw:
        http = serving(server.url)
        cookie = signed_in(http, token := http.headers.pop("Authorization").split()[1])
        http.delete("/session", headers=cookie)
        raw.flushall()
        assert http.get("/v1/me", headers=cookie).status_code == 401
        assert http.get("/v1/me", headers=signed_in(http, token)).status_code == 200


def test_only_a_keys_newest_sessions_are_kept(http, key_for, monkeypatch):
    monkeypatch.setattr("streamclf.store.api_keys._MOST_SESSIONS", 2)
    key = key_for("*", "review")["Authorization"].split()[1]
    administrator = signed_in(http, http.headers.pop("Authorization").split()[1])
    cookies = [signed_in(http, key) for _ in range(4)]
    assert sum(http.get("/v1/me", headers=cookie).is_success for cookie in cookies) == 2
    assert http.get("/v1/me", headers=administrator).is_success
