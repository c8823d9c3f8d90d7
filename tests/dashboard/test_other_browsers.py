"""The main ways through the dashboard, in a stock Firefox and in WebKitGTK. Playwright drives only its own builds of
those, so this speaks WebDriver: to Firefox by its Marionette socket, and to WebKit over HTTP."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager

import httpx
import pytest

from streamclf.store.serving import claims
from tests.dashboard.site import THREE, TOKEN
from tests.servers import eventually, free_port

ENTER, CONTROL, LEFT, RIGHT, DELETE = "\ue007", "\ue009", "\ue012", "\ue014", "\ue017"
ROUTES = {
    "Navigate": "url",
    "FindElement": "element",
    "ElementClick": "element/{id}/click",
    "ElementSendKeys": "element/{id}/value",
    "ExecuteScript": "execute/sync",
    "PerformActions": "actions",
    "DeleteAllCookies": "cookie",
}


class Browser:
    """`do` carries out one of the `ROUTES`."""

    def __init__(self, do):
        self.do = do

    def _find(self, selector):
        eventually(lambda: self._run("return document.querySelector(arguments[0]) !== null", selector))
        return self.do("FindElement", using="css selector", value=selector)

    def _run(self, script, *arguments):
        return self.do("ExecuteScript", script=script, args=arguments)

    def click(self, selector):
        self.do("ElementClick", id=next(iter(self._find(selector).values())))

    def double_click(self, selector):
        steps = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")] * 2
        move = {"type": "pointerMove", "origin": self._find(selector), "x": 0, "y": 0}
        self.do("PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": [move, *steps]}])

    def fill(self, selector, text):
        self.do("ElementSendKeys", id=next(iter(self._find(selector).values())), text=text)

    def type(self, keys, holding=""):
        """Wherever the focus is."""
        pressed = [(kind, key) for key in keys for kind in ("keyDown", "keyUp")]
        steps = [*(("keyDown", key) for key in holding), *pressed, *(("keyUp", key) for key in holding)]
        actions = [{"type": kind, "value": key} for kind, key in steps]
        self.do("PerformActions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])

    def expect(self, selector, words):
        script = "return document.querySelector(arguments[0])?.innerText"
        eventually(lambda: words in (self._run(script, selector) or ""))

    def shows(self, text):
        self.expect("#review-text:not([inert])", text)


def installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


@contextmanager
def started(command, port, folder):
    """A connection to the program, which runs in a group of its own so that its children end with it."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": os.environ | {"HOME": str(folder)}}
    with subprocess.Popen(command, start_new_session=True, **quiet) as process, socket.socket() as connection:
        try:
            eventually(lambda: connection.connect_ex(("127.0.0.1", port)) == 0, timeout=120)
            yield connection
        finally:
            os.killpg(process.pid, signal.SIGTERM)


@contextmanager
def firefox(folder):
    command = [installed("firefox-esr", "firefox"), "--headless", "--marionette", "--profile", folder]
    preferences = {
        "marionette.port": (port := free_port()),
        "network.dns.disabled": True,
    }  # It reaches only our server.
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items())
    (folder / "user.js").write_text("\n".join(lines))

    def receive():
        length = b"".join(iter(lambda: wire.read(1) or b":", b":"))
        return json.loads(wire.read(int(length)))

    def do(command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        wire.write(b"%d:%s" % (len(message), message))
        wire.flush()
        _, _, error, result = receive()
        assert not error, error
        return (result or {}).get("value")

    with started(command, port, folder) as connection, connection.makefile("rwb") as wire:
        receive()  # The greeting.
        do("NewSession")
        yield Browser(do)


@contextmanager
def webkit(folder):
    command = [
        installed("xvfb-run"),
        "--auto-servernum",
        installed("WebKitWebDriver"),
        f"--port={(port := free_port())}",
    ]

    def post(path, body):
        response = http.delete(path) if path.endswith("/cookie") else http.post(path, json=body)
        assert response.is_success, response.text
        return response.json()["value"]

    options = {"base_url": f"http://127.0.0.1:{port}", "timeout": 60, "trust_env": False}
    with started(command, port, folder), httpx.Client(**options) as http:
        session = post("/session", {"capabilities": {}})["sessionId"]
        yield Browser(lambda command, **body: post(f"/session/{session}/{ROUTES[command].format(**body)}", body))


@pytest.fixture(scope="module", params=[firefox, webkit])
def running_browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def other(running_browser):
    """Signed out, and on no page that still asks for its model."""
    yield running_browser
    running_browser.do("DeleteAllCookies")
    running_browser.do("Navigate", url="about:blank")


@contextmanager
def slow(monkeypatch, name):
    """Within the block, the server does not get on with one of the calls of `claims`. The block awaits that call."""
    call, reached, released = getattr(claims, name), threading.Event(), threading.Event()

    async def waiting(*arguments, **options):
        reached.set()
        await asyncio.to_thread(released.wait, 60)
        return await call(*arguments, **options)

    monkeypatch.setattr(claims, name, waiting)
    try:
        yield
        assert reached.wait(20)
    finally:
        released.set()


def sign_in(browser, site):
    browser.do("Navigate", url=f"{site.address}&token={TOKEN}")


def test_signing_in_reviewing_trying_and_uploading(other, trained, tmp_path):
    first, second, third = trained.queue(*THREE)
    other.do("Navigate", url=trained.address)
    other.fill("[name=token]", TOKEN + ENTER)
    other.shows(first)
    other.type(f"urgent{ENTER}")
    other.expect("#review-outcome", f"Learnt “{first}” as urgent")
    for key, text in (RIGHT, third), (LEFT, second), (DELETE, third):
        other.expect("#review-dismiss:enabled", "Dismiss")
        other.type(key)
        other.shows(text)
    other.double_click("#review-undo")
    other.shows(second)
    assert trained.label_of(first) == "urgent"
    other.type("z", holding=CONTROL)
    other.shows(first)

    other.fill("#trial-text", "parcel tracking")
    other.expect("#trial .answer", "shipping")
    (tmp_path / "more.csv").write_text("text,label\n我要退款,账单\n")
    other.click("nav [href='#files']")
    other.fill("#file", str(tmp_path / "more.csv"))
    other.click("#upload-start:enabled")
    other.expect("#upload-progress", "Learnt 1 row")
    other.click("nav [href='#examples']")
    other.expect("#example-list", "我要退款")


def test_typing_ahead_and_a_double_click_on_a_slow_line(other, crowded, monkeypatch):
    first, second, third = crowded.queue(*THREE)
    sign_in(other, crowded)
    other.shows(first)
    with slow(monkeypatch, "decide"):
        other.type(f"billing{ENTER}exchange{ENTER}")
    other.shows(second)
    other.expect("#review-outcome", f"Learnt “{first}” as billing")
    assert crowded.label_of(second) is None  # Nobody had read it.
    other.type(ENTER)
    other.expect("#review-outcome", f"Learnt “{second}” as exchange")

    other.shows(third)
    with slow(monkeypatch, "reopen"):
        other.double_click("#review-undo")
        other.click("#review-undo")
    other.shows(second)
    assert (crowded.label_of(first), crowded.label_of(second)) == ("billing", None)


def test_tags_are_typed_ahead(other, crowded_tags, monkeypatch):
    first, second = crowded_tags.queue("qqq one", "zzz two")
    sign_in(other, crowded_tags)
    other.shows(first)
    with slow(monkeypatch, "decide"):
        other.type(f"billing{ENTER}{ENTER}account{ENTER}urgent{ENTER}")
    other.shows(second)
    other.type(ENTER)
    other.expect("#review-outcome", f"Learnt “{second}”")
    assert [sorted(crowded_tags.label_of(text)) for text in (first, second)] == [["billing"], ["account", "urgent"]]


def test_beside_a_colleague(other, crowded):
    first, second, third = crowded.queue(*THREE)
    colleague = f"{crowded.api}/reviewers/ben"
    assert crowded.http.post(f"{colleague}/claim", json={}).json()["item"]["text"] == first
    sign_in(other, crowded)
    other.shows(second)
    other.type(f"billing{ENTER}")
    other.expect("#review-outcome", f"Learnt “{second}”")
    other.shows(third)

    [example] = crowded.client.examples(words=second)
    crowded.client.relabel(example.id, "shipping")
    other.type("z", holding=CONTROL)
    other.expect("#review-outcome", "Not undone")
    assert crowded.label_of(second) == "shipping"
