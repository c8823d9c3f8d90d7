"""Each message counts once, whatever fails."""

import logging
import signal
import time

import pytest

from streamclf import Client, StreamclfError
from streamclf.messages import Form, decode
from streamclf.messages.outgoing import Outbox
from streamclf.models import Model
from streamclf.store.serving import commit
from streamclf.store.serving.requests import Requests
from streamclf.store.training import configuration
from streamclf.store.training.log import Position
from streamclf.worker import Worker
from tests.servers import RedisServer, eventually
from tests.service import (
    PROBES,
    LossyProxy,
    WorkerProcess,
    ask,
    assert_serves,
    examples,
    key,
    link,
    read,
    train,
    trained,
)


def answered(raw, at_least):
    return sorted(answer["request"] for answer in read(raw, "predictions", at_least))


def test_workers_share_the_requests_and_hold_the_same_model(redis_url, raw, client):
    with Worker(redis_url).running(), Worker(redis_url).running(), Worker(redis_url).running():
        train(raw, *examples(500))
        requests = [request for _ in range(100) for request in ask(raw, PROBES)]
        assert answered(raw, 3000) == sorted(requests)
        assert len(raw.xinfo_consumers(key("predict"), "workers")) == len(client.status().workers) == 3
    assert len({(answer["confidence"], answer["learned"]) for answer in read(raw, "predictions")}) <= len(PROBES)


def test_what_a_silent_worker_held_is_answered_by_another_and_not_again_when_it_wakes(redis_url, raw, monkeypatch):
    monkeypatch.setattr("streamclf.store.space._IDLE_CONSUMER_MILLISECONDS", 0)
    requests = ask(raw, PROBES)
    with link(redis_url) as connection:
        configuration.configure(connection, {})
        taken, _ = Requests(connection, "silent", 60).take(20, "", Position())
        with Worker(redis_url, claim_after=1, snapshot_every=0.05).running():
            assert answered(raw, len(requests)) == sorted(requests)
            eventually(
                lambda: b"silent" not in [each["name"] for each in raw.xinfo_consumers(key("predict"), "workers")]
            )
        late = Outbox()
        late.add("predictions", Form.PLAIN, [{"request": "again"}])
        entries = [decode("predict", entry).entry for entry in taken["predict"]]
        assert not commit.acknowledge(connection, "predict", entries, late)
    assert answered(raw, 0) == sorted(requests)


def test_a_paused_worker_doubles_nothing_and_sigterm_saves_the_model(redis_url, raw, client, tmp_path):
    with WorkerProcess(redis_url, tmp_path / "log") as paused:
        paused.serving()
        train(raw, *examples(200))
        requests = []
        while not requests or not raw.xpending(key("predict"), "workers")["pending"]:
            paused.send_signal(signal.SIGCONT)
            requests += ask(raw, PROBES * 50)
            paused.send_signal(signal.SIGSTOP)
            time.sleep(0.05)
        with Worker(redis_url, claim_after=0.2).running():
            eventually(lambda: raw.xlen(key("predictions")) >= len(requests))
        paused.send_signal(signal.SIGCONT)
        train(raw, *examples(50, seed=1))
        assert_serves(client, trained(examples(200), examples(50, seed=1)))
        paused.terminate()
        assert paused.wait() == 0
    assert answered(raw, 0) == sorted(requests)
    status = client.status()
    assert (status.snapshots[-1].learned, status.workers) == (250, [])


@pytest.mark.parametrize(
    ("marker", "in_reply"),
    [(b"a request", True), (b"a lesson", True), (b"confidence", False), (b"bad_label", False), (b"_feedback", False)],
    ids=["taking", "reading the log", "answering", "rejecting", "feedback"],
)
def test_a_lost_reply_loses_and_doubles_nothing(redis_server, raw, client, marker, in_reply):
    with LossyProxy(redis_server.port) as proxy, Worker(proxy.url).running():
        proxy.lose_reply(marker, in_reply=in_reply)
        raw.xadd(key("train"), {"text": "a lesson", "label": "x"})
        raw.xadd(key("train"), {"text": "no label"})
        requests = ask(raw, ["a request"] * 3)
        read(raw, "predictions", 3)
        client.correct(requests[0], "y")
        status = client.wait()
        assert proxy.lost == 1
    assert answered(raw, 3) == requests
    assert (status.learned, status.counters["trained"], raw.xlen(key("rejected"))) == (2, 2, 1)


def test_a_redis_restart_with_aof_is_waited_out_and_logged_once(tmp_path, caplog):
    with RedisServer(tmp_path, "--appendonly", "yes") as server, Worker(server.url).running():
        raw, client = server.connect(), Client(server.url)
        client.learn_many(*examples(300))
        requests = ask(raw, PROBES * 100)
        caplog.clear()
        server.kill()
        time.sleep(0.7)
        server.start()
        raw = server.connect()
        client.learn_many(*examples(100, seed=1))
        assert_serves(client, trained(examples(300), examples(100, seed=1)))
        assert answered(raw, len(requests)) == sorted(requests)
        eventually(lambda: "is back" in caplog.text)
    assert len([record for record in caplog.records if record.levelno >= logging.WARNING]) == 2


@pytest.mark.parametrize("loss", ["group", "stream"])
def test_a_lost_group_resumes_where_it_was_with_no_hot_loop(raw, worker, loss):
    requests = ask(raw, PROBES)
    read(raw, "predictions", len(requests))
    before = raw.info("stats")["total_commands_processed"]
    raw.xgroup_destroy(key("predict"), "workers") if loss == "group" else raw.delete(key("predict"))
    time.sleep(0.3)
    assert raw.info("stats")["total_commands_processed"] - before < 300
    requests += ask(raw, PROBES)
    assert answered(raw, len(requests)) == sorted(requests)


def test_a_request_is_not_acknowledged_while_its_answer_cannot_be_written(raw, worker, caplog):
    raw.set(key("predictions"), "not a stream")
    requests = ask(raw, ["a"])
    eventually(lambda: "WRONGTYPE" in caplog.text)
    raw.delete(key("predictions"))
    assert answered(raw, 1) == requests


def test_a_server_that_evicts_is_refused_with_the_cure(tmp_path):
    with RedisServer(tmp_path, "--maxmemory-policy", "allkeys-lru") as server:
        with pytest.raises(StreamclfError, match="CONFIG SET maxmemory-policy noeviction"):
            Worker(server.url).run()
        assert not server.connect().keys()


def test_a_request_that_breaks_the_model_is_rejected_alone(raw, worker, monkeypatch):
    predict_many = Model.predict_many
    monkeypatch.setattr(
        Model, "predict_many", lambda *given, **more: predict_many(*given, **more) if "bad" not in given[1] else 1 / 0
    )
    first, _, last = ask(raw, ["a", "bad", "b"])
    assert answered(raw, 2) == [first, last]
    assert read(raw, "rejected", 1)[0]["code"] == "internal"


def test_a_model_that_fails_while_learning_is_not_saved(redis_url, raw, client, monkeypatch):
    def half_learn(model, texts, labels, **options):
        model.learn(texts[0], labels[0])
        raise MemoryError

    with pytest.raises(MemoryError), Worker(redis_url).running():
        client.learn_many(*examples(10), wait=True)
        monkeypatch.setattr(Model, "learn_each", half_learn)
        train(raw, *examples(10, seed=1))
        eventually(lambda: not client.status().workers)
    monkeypatch.undo()
    with Worker(redis_url).running():
        assert_serves(client, trained(examples(10), examples(10, seed=1)))


def test_a_worker_stopped_just_after_redis_was_emptied_leaves_the_model_behind(redis_url, raw, client):
    with Worker(redis_url).running():
        client.learn_many(*examples(30), wait=True)
        raw.flushall()
    with Worker(redis_url).running():
        assert_serves(client, trained(examples(30)))


def test_scripts_that_redis_forgets_between_requests_lose_and_delay_none(raw, worker):
    """An answer travels with the read of the next requests, which must not be repeated with it."""
    requests = []
    for text in PROBES:
        requests += ask(raw, [text, text])
        raw.script_flush()
        time.sleep(0.002)
    eventually(lambda: raw.xlen(key("predictions")) >= len(requests), timeout=5)  # Less than `claim_after`.
    assert answered(raw, 0) == sorted(requests)
