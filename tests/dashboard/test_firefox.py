"""The main ways through the dashboard, in a stock Firefox. Playwright drives only its own build, so this speaks
Marionette, Firefox's WebDriver protocol."""

import json
import shutil
import socket
import subprocess

import pytest

from tests.dashboard.site import TOKEN
from tests.servers import eventually, free_port

ENTER = "\ue007"


class Firefox:
    def __init__(self, connection):
        self._wire = connection.makefile("rwb")
        self._receive()  # The greeting.
        self.do("NewSession", timeouts={"implicit": 20_000})

    def _receive(self):
        length = b"".join(iter(lambda: self._wire.read(1) or b":", b":"))
        return json.loads(self._wire.read(int(length)))

    def do(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._wire.write(b"%d:%s" % (len(message), message))
        self._wire.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return (result or {}).get("value")

    def _find(self, selector):
        [element] = self.do("FindElement", using="css selector", value=selector).values()
        return element

    def click(self, selector):
        self.do("ElementClick", id=self._find(selector))

    def type(self, selector, text):
        self.do("ElementSendKeys", id=self._find(selector), text=text)

    def expect(self, selector, words):
        script = "return document.querySelector(arguments[0])?.innerText ?? ''"
        eventually(lambda: words in self.do("ExecuteScript", script=script, args=[selector]))


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("Firefox is not installed")
    port = free_port()
    preferences = {"marionette.port": port, "network.dns.disabled": True}  # So that it reaches only our server.
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items())
    (tmp_path / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--profile", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            with socket.socket() as connection:
                eventually(lambda: connection.connect_ex(("127.0.0.1", port)) == 0, timeout=120)
                yield Firefox(connection)
        finally:
            process.terminate()


def test_signing_in_reviewing_trying_and_uploading(firefox, trained, tmp_path):
    [text] = trained.queue("the card is late")
    firefox.do("Navigate", url=trained.address)
    firefox.type("[name=token]", TOKEN + ENTER)
    firefox.expect("#review-text", text)
    firefox.type("#review-text", f"ship{ENTER}")
    firefox.expect("#review-outcome", f"Learnt “{text}” as shipping")
    firefox.click("#review-undo")
    firefox.expect("#review-outcome", "Undone")
    firefox.type("#trial-text", "parcel 快递")
    firefox.expect("#trial .answer", "shipping")

    (tmp_path / "more.csv").write_text("text,label\n我要退款,账单\n")
    firefox.click("nav [href='#files']")
    firefox.type("#file", str(tmp_path / "more.csv"))
    firefox.click("#upload-start:enabled")
    firefox.expect("#upload-progress", "Learnt 1 row")
    firefox.click("nav [href='#examples']")
    firefox.expect("#example-list", "我要退款")
