import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from streamclf.client import queue_teacher
from streamclf.client.queue_teacher import QueueTeacher
from streamclf.llm import ChatTeacher
from streamclf.store.connection.server import Server
from streamclf.store.errors import UnavailableError
from streamclf.store.serving.allowance import Limits
from tests.servers import eventually
from tests.service import command, key
from tests.teacher.chat_server import HANG_UP, RATE_LIMIT, TOO_LONG, completion
from tests.test_compose import services

TEXTS = {f"ticket number {n}": ("billing", "bug")[n % 2] for n in range(12)}


@pytest.fixture(autouse=True)
def queue(worker, client, chat, monkeypatch):
    monkeypatch.setattr(queue_teacher, "POLL_SECONDS", 0.01)
    client.configure(audit=0, min_confidence=0.99)
    client.describe({"billing": "charges", "bug": "crashes"})
    client.predict_many(list(TEXTS))
    chat.answers.update(TEXTS)
    assert len(client.review()) == len(TEXTS)


@pytest.fixture
def teaching(chat, client, redis_url):
    @contextmanager
    def running(at_once=1, per_day=100):
        ask, stopping = ChatTeacher(chat.url, "small", retries=0).for_model(client), threading.Event()
        teacher = QueueTeacher(Server(redis_url, "default"), client, ask, "small", Limits(at_once, per_day), stopping)
        thread = threading.Thread(target=teacher.run)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            chat.open.set()
            thread.join()

    return running


def assert_all_learnt_once(client):
    eventually(lambda: len(client.examples()) == len(TEXTS) and not client.review())
    taught = [(each.text, each.label, each.machine, each.source) for each in client.examples()]
    assert sorted(taught) == sorted((*pair, True, "small") for pair in TEXTS.items())
    assert client.wait().counters["feedback"] == len(TEXTS)


def test_teachers_share_the_limit_on_calls_at_once(teaching, chat, client):
    chat.open.clear()
    with teaching(at_once=3), teaching(at_once=3):
        eventually(lambda: chat.at_once == 3)
        threading.Event().wait(0.2)
        chat.open.set()
        assert_all_learnt_once(client)
    assert (chat.most_at_once, len(chat.calls)) == (3, len(TEXTS))


def test_the_limit_on_calls_a_day_holds_across_restarts_until_the_next_day(teaching, chat, client, raw, caplog):
    for _ in range(2):
        caplog.clear()
        with teaching(at_once=2, per_day=5), teaching(at_once=2, per_day=5):
            eventually(lambda: "5 calls are used up" in caplog.text)
        assert len(chat.calls) == 5
    raw.hincrby(key("teacher:spent"), "day", -1)
    with teaching(per_day=7):
        assert_all_learnt_once(client)


def test_what_it_cannot_label_is_left_for_a_person_and_not_asked_again(teaching, chat, client, caplog):
    chat.script += [completion("Perhaps a bug?"), TOO_LONG, RATE_LIMIT, HANG_UP]
    with teaching():
        eventually(lambda: len(client.examples()) == len(TEXTS) - 2)
    with teaching():
        threading.Event().wait(0.1)
    assert {item.text for item in client.review()} == set(chat.texts[:2])
    assert len(chat.calls) == len(TEXTS) + 2
    assert all(words in caplog.text for words in ("named no label", "too long", "429", "left for a person"))


def test_an_outage_uses_few_calls(teaching, chat, client):
    chat.always = RATE_LIMIT
    with teaching(at_once=4):
        eventually(lambda: chat.calls)
        threading.Event().wait(0.5)
    assert len(chat.calls) <= 4 + 7  # The pauses double from a hundredth of a second.
    assert len(client.review()) == len(TEXTS)


def test_a_slow_call_keeps_its_request(teaching, chat, client, monkeypatch):
    for module in "claims", "allowance":
        monkeypatch.setattr(f"streamclf.store.serving.{module}.CLAIM_SECONDS", 0.6)
    chat.open.clear()
    with teaching(), teaching():
        eventually(lambda: chat.calls)
        threading.Event().wait(1)
        assert len(chat.calls) == 1


def test_a_killed_teacher_loses_and_doubles_nothing(teaching, chat, client, redis_url):
    """The command runs with claims that lapse in a second."""
    start = (
        "from streamclf.store.serving import claims; claims.CLAIM_SECONDS = 1; from streamclf.cli import main; main()"
    )
    arguments = ["teacher", "--llm-url", chat.url, "--llm", "small", "--redis-url", redis_url]
    chat.open.clear()
    with subprocess.Popen([sys.executable, "-c", start, *arguments], env=os.environ) as process:
        try:
            eventually(lambda: chat.at_once == 4, timeout=60)
        finally:
            process.kill()
    chat.open.set()
    with teaching(at_once=4):
        assert_all_learnt_once(client)


def test_the_compose_service_teaches_and_leaves_people_their_audits(chat, client, redis_url):
    client.configure(audit=1)
    client.predict("an audit")
    service = services(**{"redis://redis:6379": redis_url})["teacher"]
    assert service["profiles"] == ["teacher"]
    given = iter([chat.url, "small"])
    arguments = [sys.executable, "-m", "streamclf", *(part or next(given) for part in service["command"])]
    variables = {name: value or "" for name, value in service["environment"].items()}
    with subprocess.Popen(arguments, env=os.environ | variables) as process:
        try:
            eventually(lambda: [item.via for item in client.review()] == ["audit"], timeout=60)
        finally:
            process.terminate()
    assert (process.returncode, sorted(chat.texts)) == (0, sorted(TEXTS))


def test_the_command_needs_a_url(redis_url):
    assert "Give both --llm-url and --llm" in command(redis_url, "teacher", "--llm", "small", check=False).output


def test_an_erased_text_that_comes_again_is_not_sent_and_uses_no_call(teaching, chat, client, raw):
    client.learn("my secret ticket", "bug", id="t")
    client.erase("t")
    client.predict("My  secret ticket")
    assert len(client.review()) == len(TEXTS) + 1
    with teaching():
        eventually(lambda: raw.zcard(key("teacher:asked")) == len(TEXTS) + 1)
    assert (sorted(chat.texts), int(raw.hget(key("teacher:spent"), "calls"))) == (sorted(TEXTS), len(TEXTS))


def test_a_turn_that_finds_no_worker_uses_no_call(teaching, chat, client, monkeypatch):
    outages, has_erased = [UnavailableError("No worker answered.")] * 3, type(client).has_erased

    def after_an_outage(*arguments):
        if outages:
            raise outages.pop()
        return has_erased(*arguments)

    monkeypatch.setattr(type(client), "has_erased", after_an_outage)
    with teaching(per_day=len(TEXTS)):
        assert_all_learnt_once(client)
