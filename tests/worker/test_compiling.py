"""A worker with an empty cache of kernels, and those who wait for it."""

import threading
import time
from contextlib import contextmanager

import pytest

from streamclf import Client
from streamclf.client import NoWorkerError
from streamclf.worker import Worker
from tests.servers import eventually
from tests.service import command


@contextmanager
def compiling_worker(url, monkeypatch, until):
    monkeypatch.setattr("streamclf.worker.service._warm_up_once", lambda method: eventually(until))
    worker = Worker(url)
    (thread := threading.Thread(target=worker.run)).start()
    try:
        with Client(url) as client:
            eventually(lambda: client.status().workers)
        yield
    finally:
        worker.stop()
        thread.join()


@pytest.mark.parametrize("name", ["predict", "train"])
def test_a_command_says_that_the_worker_is_compiling_and_outwaits_it(redis_url, monkeypatch, tmp_path, caplog, name):
    monkeypatch.setattr("streamclf.client.session.DEFAULT_TIMEOUT", 1.5)
    (tmp_path / "rows.csv").write_text("text,label\nmy card,billing\nthe app,bug\n")

    def a_timeout_has_passed_since_it_said_so():
        return any(
            "still compiling" in each.getMessage() and time.time() > each.created + 1.6 for each in caplog.records
        )

    with compiling_worker(redis_url, monkeypatch, a_timeout_has_passed_since_it_said_so):
        command(redis_url, name, tmp_path / "rows.csv")
    assert caplog.text.count("still compiling") == 1


def test_a_timeout_that_was_set_holds_and_names_the_cause(redis_url, monkeypatch):
    ended = []
    with compiling_worker(redis_url, monkeypatch, lambda: ended), Client(redis_url, timeout=0.1) as client:
        client.learn("my card", "billing")
        with pytest.raises(NoWorkerError, match="still compiling"):
            client.wait()
        ended.append(True)


@pytest.mark.parametrize(
    ("pattern", "settings", "needs_tags"),
    [("default", {}, True), ("*", {"method": "knn"}, True), ("default", {"method": "knn"}, False)],
)
def test_a_worker_serves_only_once_it_has_the_kernels_of_any_model_that_it_may_meet(
    redis_url, monkeypatch, pattern, settings, needs_tags
):
    worker, serving_by_then = Worker(redis_url, pattern, settings=settings), {}
    note = "streamclf.worker.service._warm_up_once"
    monkeypatch.setattr(note, lambda method: serving_by_then.setdefault(method, worker.serving.is_set()))
    with worker.running():
        assert ("tags" in serving_by_then, any(serving_by_then.values())) == (needs_tags, False)


def test_the_health_check_waits_for_a_worker_that_is_starting(redis_url, monkeypatch):
    notes = []
    with compiling_worker(redis_url, monkeypatch, lambda: notes):
        with monkeypatch.context() as impatient:
            impatient.setattr("streamclf.cli.admin._STARTING_SECONDS", -1)
            assert "still starting" in command(redis_url, "status", "--check", check=False).stderr
        monkeypatch.setattr("streamclf.cli.admin.note", notes.append)
        command(redis_url, "status", "--check")
    assert notes == ["The worker is starting. Waiting for it."]
