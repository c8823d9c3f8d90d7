"""Workers observe the requests by themselves, through summaries in the log."""

import random
import time

import msgspec
import pytest

from streamclf import Client
from streamclf.messages.summaries import Summary, is_summary
from streamclf.models import Classifier
from streamclf.worker import Worker
from streamclf.worker.edits import admin
from streamclf.worker.serving.traffic import STRETCH
from tests.examples import stream
from tests.servers import RedisServer, eventually
from tests.service import command, key, link, saved
from tests.stored import stored_bytes

TEXTS, LABELS = stream(12_000, signal=0.3)
LESSONS, USUAL = (TEXTS[:1500], LABELS[:1500]), TEXTS[1500:]


def changed(count, seed=0):
    """Three in ten are about a new topic."""
    chance = random.Random(seed)
    new = (f"voucher coupon expired{chance.randrange(10**6)} {text.split()[0]}" for text in USUAL)
    return [next(new) if chance.random() < 0.3 else chance.choice(USUAL) for _ in range(count)]


def serve(client, texts, size=STRETCH, **options):
    """Returns the status once it has all the summaries."""
    for start in range(0, len(texts), size):
        client.predict_many(texts[start : start + size], **options)
    client.examples(limit=0)  # A summary is written after its last answer, and before the next.
    return client.wait()


def summaries(raw):
    entries = [(name, [part for pair in fields.items() for part in pair]) for name, fields in raw.xrange(key("train"))]
    return [Summary.of(entry) for entry in entries if is_summary(entry)]


@pytest.fixture
def trained(client):
    client.configure(precision=0.9)
    client.learn_many(*LESSONS)
    return client


def test_slow_traffic_is_observed_as_the_library_would_and_is_no_lesson(trained, worker, redis_url):
    model, texts = Classifier(precision=0.9), changed(600)
    model.learn_many(*LESSONS)
    for start in range(0, len(texts), STRETCH):
        model.observe(texts[start : start + STRETCH])
    status = serve(trained, texts, size=20)
    assert saved(admin.current(link(redis_url))) == saved(model)
    assert (status.traffic.requests, status.traffic.changed, status.routing.promised) == (600, True, False)
    assert (status.learned, status.counters["trained"], status.backlog["train"]) == (1500, 1500, 0)
    assert {"voucher", "coupon"} <= set(status.traffic.words)
    assert "New words: " + ", ".join(status.traffic.words) in command(redis_url, "status").stdout


def test_fast_traffic_leaves_little_in_the_log_and_its_change_is_seen_as_soon(trained, worker, raw):
    status = serve(trained, USUAL)
    assert not status.traffic.changed
    assert status.traffic.requests > len(USUAL) / 2
    assert sum(len(each.observations) for each in summaries(raw)) < len(USUAL) / 4
    assert serve(trained, changed(500)).traffic.changed
    assert not serve(trained, USUAL[:1500]).traffic.changed


def test_fast_traffic_is_still_observed_while_labels_come(trained, worker, raw):
    for start in range(1500, 4500, STRETCH):
        trained.learn(TEXTS[start], LABELS[start], via="audit")
        trained.predict_many(TEXTS[start : start + STRETCH])
    eventually(lambda: sum(len(each.observations) for each in summaries(raw)) > 2500)


def test_replicas_agree_and_edits_replay_the_summaries(trained, redis_url, raw):
    with Worker(redis_url).running(), Worker(redis_url).running():
        trained.learn("a slip", LABELS[0], source="ana")
        serve(trained, changed(1000))
        trained.forget_source("ana")
        model = Classifier(precision=0.9)
        model.learn_many(*LESSONS)
        for summary in summaries(raw):
            model.observe_summary(summary.observations, summary.requests)
        assert model.report().traffic.changed
        assert saved(admin.current(link(redis_url))) == saved(model)
        for _ in range(10):
            outcomes = trained.send("predict", [{"text": text, "counted": False} for text in USUAL[:50]])
            assert [each["label"] or None for each in outcomes] == model.predict_many(USUAL[:50]).labels

        trained.rollback(trained.status().snapshots[0].name)
        assert trained.wait().traffic.requests == 0


def test_summaries_alone_cause_no_snapshot(trained, redis_url, monkeypatch):
    with Worker(redis_url, snapshot_every=0.05).running():
        eventually(lambda: trained.status().snapshots[-1].learned == 1500)
        before = trained.status().snapshots
        assert serve(trained, USUAL[:300]).counters["summaries"] == 3
        time.sleep(0.3)
    assert trained.status().snapshots == before
    monkeypatch.setattr("streamclf.worker.housekeeping._MOST_SUMMARIES", 2)
    with Worker(redis_url, snapshot_every=0.05).running():
        eventually(lambda: trained.status().snapshots[-1].position.count == trained.status().appended)


def test_a_model_that_sleeps_between_requests_still_observes_them(trained, redis_url, monkeypatch):
    monkeypatch.setattr("streamclf.worker.scheduling.scheduler._IDLE_SECONDS_PER_BYTE", 0)
    with Worker(redis_url, "*", memory=1).running():
        trained.predict_many(USUAL[:7])
        eventually(lambda: trained.status().traffic.requests == 7)


def test_private_and_erased_requests_are_not_quoted(trained, worker, raw):
    assert serve(trained, changed(500), review=False).traffic.changed
    assert trained.status().traffic.examples == []
    secret = "voucher coupon zzsecretzz"
    trained.predict(secret, id="t")
    eventually(lambda: secret in serve(trained, [secret] * STRETCH).traffic.examples)
    trained.predict(secret)  # This one is still with the worker, waiting for its summary.
    trained.erase("t")
    serve(trained, changed(STRETCH, seed=1))
    assert b"zzsecretzz" not in b" ".join(stored_bytes(raw).values())


def test_a_full_redis_costs_a_summary_and_no_answer(tmp_path):
    with RedisServer(tmp_path, "--save", "") as server, Client(server.url) as client, server.connect() as raw:
        client.learn_many(*LESSONS)
        for start in range(0, 300, STRETCH):
            raw.xadd(
                key("predict"), {"msgpack": msgspec.msgpack.encode([{"text": x} for x in USUAL[start:][:STRETCH]])}
            )
        raw.xgroup_create(key("predict"), "workers", "0")
        raw.xgroup_create(key("feedback"), "workers", "0", mkstream=True)
        raw.config_set("maxmemory", 1)
        with Worker(server.url).running():
            eventually(lambda: raw.hget(key("counters"), "answered") == b"300")
            assert summaries(raw) == []
            raw.config_set("maxmemory", 0)


def test_a_forged_summary_is_rejected_and_the_model_goes_on(trained, worker, raw):
    for content in b"junk", msgspec.msgpack.encode([-1, []]), msgspec.msgpack.encode([1, [["a"]]]):
        raw.xadd(key("train"), {"op": "observe", "summary": content})
    assert trained.predict(USUAL[0]).learned == 1500
    assert [each.code for each in trained.rejected()] == ["bad_op"] * 3


def test_vectors_and_tags_are_observed(client, worker):
    client.rebuild(method="tags", switch=True)
    client.learn_many([None] * 40, [["a"], ["b"]] * 20, vectors=[[row % 2, row / 40] for row in range(40)])
    assert serve(client, [[row % 3, 9.0] for row in range(200)], size=10).traffic.requests == 200
