"""Redis stays within bounds, and nothing that is still needed is trimmed."""

import contextlib
import time

import msgpack
import msgspec
import pytest
import redis

from streamclf import Client
from streamclf.settings import Settings
from streamclf.store.space import Memory, Size
from streamclf.store.training.log import Position
from streamclf.store.training.snapshots import Snapshot
from streamclf.worker import Worker, retention
from streamclf.worker.edits import admin
from tests.servers import RedisServer, eventually
from tests.service import PROBES, ask, assert_serves, examples, key, link, read, saved, train, trained

DEFAULTS = Settings()
HOUR, DAY = 3600, 86_400
PADDING = "x" * 2000  # An unknown field: it fills Redis and not the model.


def taken_at(time, kind="periodic", size=10):
    position = Position(f"{time}-0")
    return Snapshot(kind=kind, position=position, settings=DEFAULTS, learned=0, name=str(time), time=time, size=size)


def test_a_year_of_snapshots_is_thinned_to_recent_hourly_and_daily_ones():
    listed = [taken_at(0, "new"), taken_at(1, "before"), msgspec.structs.replace(taken_at(2, "import"), switch="2-1")]
    for now in range(1200, 365 * DAY, 1200):
        listed.append(taken_at(now))
        needless = {snapshot.name for snapshot in retention.thinned(listed, now)}
        listed = [snapshot for snapshot in listed if snapshot.name not in needless]
    ages = [now - snapshot.time for snapshot in listed]
    assert [snapshot.kind for snapshot in listed[:3]] == ["new", "before", "import"]
    assert ages[-3:] == [2400, 1200, 0]
    assert 24 <= sum(age < DAY for age in ages) <= 28
    assert 28 <= sum(DAY <= age < 30 * DAY for age in ages) <= 31
    assert len(listed) < 80


def test_snapshots_go_before_labels_and_the_fallback_only_when_redis_is_full():
    listed, roomy, full = [taken_at(time) for time in range(4)], Memory(0, 0, ""), Memory(99, 100, "")
    assert retention.next_to_evict(listed, Size(1, 5), roomy) == listed[1]
    assert retention.next_to_evict(listed, Size(1, 500), roomy) == listed[0]
    assert retention.next_to_evict(listed[2:], Size(1, 500), roomy) is None
    assert retention.next_to_evict(listed[2:], Size(1, 500), full) == listed[2]
    assert retention.next_to_evict(listed[3:], Size(1, 500), full) is None


@pytest.fixture
def short_streams(monkeypatch):
    for stream in retention.TRAFFIC:
        monkeypatch.setitem(retention.TRAFFIC, stream, retention.Allowance(200, 0.1))


def test_every_stream_levels_off_but_keeps_its_newest(short_streams, redis_url, raw):
    requests = ask(raw, PROBES * 50)
    with raw.pipeline(transaction=False) as pipeline:
        for _ in range(600):
            pipeline.xadd(key("feedback"), {"request": "1-1", "label": "x"})
        pipeline.execute()
    with Worker(redis_url, snapshot_every=0.05).running(), Client(redis_url) as client:
        eventually(lambda: not any(client.status().backlog.values()))
        eventually(lambda: max(client.status().lengths.values()) <= 300)
        status = client.status()
    assert (status.counters["answered"], status.counters["rejected"]) == (1500, 600)
    assert min(status.lengths[stream] for stream in ("predict", "predictions", "feedback", "rejected")) >= 200
    assert [answer["request"] for answer in read(raw, "predictions")][-200:] == requests[-200:]


def test_nothing_unanswered_or_unacknowledged_is_trimmed(short_streams, redis_url, raw, client, monkeypatch):
    monkeypatch.setattr("streamclf.store.status.STALLED_SECONDS", 0)
    raw.xgroup_create(key("predictions"), "app", "0", mkstream=True)
    raw.xgroup_create(key("predict"), "workers", "0", mkstream=True)
    requests = ask(raw, PROBES * 50)
    raw.xreadgroup("workers", "slow", {key("predict"): ">"}, count=1)
    with Worker(redis_url, snapshot_every=0.05, claim_after=600).running():
        read(raw, "predictions", 1499)
        raw.xreadgroup("app", "reader", {key("predictions"): ">"}, count=700)
        before = client.status().redis_bytes
        train(raw, *examples(5))
        eventually(lambda: len(client.status().snapshots) > 1 and client.status().redis_bytes != before)
        assert (raw.xlen(key("predict")), raw.xlen(key("predictions"))) == (1500, 1499)
        assert ("predictions", "app") in [(each.stream, each.group) for each in client.status().stalled]
        seen = [prediction.request for prediction in client.predictions("app", consumer="reader", idle=0)]
        assert seen == requests[1:]
        eventually(lambda: raw.xlen(key("predictions")) <= 300)


def test_the_log_is_trimmed_to_the_budget_and_only_behind_every_snapshot(redis_url, raw, client):
    texts, labels = examples(6000)
    with Worker(redis_url, snapshot_every=0.1, budget=6 << 20).running():
        for text, label in zip(texts, labels, strict=True):
            raw.xadd(key("train"), {"text": text, "label": label, "padding": PADDING})
        eventually(lambda: client.wait().snapshots[-1].learned == 6000 and raw.memory_usage(key("train"), 0) < 6 << 20)
    kept = client.status().snapshots
    assert len(kept) >= 2
    assert raw.xinfo_stream(key("train"))["first-entry"][0].decode() == kept[0].position.entry
    raw.delete(*(key(f"snapshot:{snapshot.name}") for snapshot in kept[1:]))
    assert saved(admin.current(link(redis_url))) == saved(trained((texts, labels)))


@pytest.mark.parametrize("stream", ["train", "predict"])
def test_a_redis_at_maxmemory_is_worked_free_with_nothing_lost(tmp_path, stream):
    with RedisServer(tmp_path, "--maxmemory", "12mb", "--save", "") as server:
        raw, client, sent = server.connect(), Client(server.url), 0
        texts, labels = examples(20_000)
        with contextlib.suppress(redis.OutOfMemoryError):
            for text, label in zip(texts, labels, strict=True):
                raw.xadd(
                    key(stream), {"text": text, "padding": PADDING} | ({"label": label} if stream == "train" else {})
                )
                sent += 1
        assert 0 < sent < len(texts)
        with Worker(server.url, snapshot_every=0.1).running():
            client.learn_many(*examples(100, seed=1))
            earlier = [(texts[:sent], labels[:sent])] if stream == "train" else []
            assert_serves(client, trained(*earlier, examples(100, seed=1)))
            eventually(lambda: raw.info("memory")["used_memory"] < 11 << 20)
            assert client.status().counters["answered"] == sent * (stream == "predict")


def test_a_reply_stream_in_steady_use_is_bounded(raw, worker):
    batch = msgpack.packb([{"text": "", "reply": "me", "id": "x" * 250, "review": False}] * 1000)
    for _ in range(260):
        raw.xadd(key("predict"), {"msgpack": batch})
    eventually(lambda: raw.hget(key("counters"), "answered") == b"260000")
    assert 100 <= raw.xlen(key("reply:me")) < 260


def days_ago(days):
    return f"{int(1000 * (time.time() - days * DAY))}-*"


def test_traffic_goes_after_30_days_even_from_a_sleeping_model_and_a_forgotten_group(redis_url, raw):
    with Worker(redis_url, "*").running():
        train(raw, *examples(5))
        eventually(lambda: raw.exists(key("report")))
    for days, text in (31, "old secret"), (29, "recent"):
        for stream in "predict", "predictions", "review", "rejected", "feedback":
            for _ in range(150):
                raw.xadd(key(stream), {"text": text}, days_ago(days))
    for stream in "predict", "feedback":  # As if they had been dealt with.
        raw.xgroup_destroy(key(stream), "workers")
        raw.xgroup_create(key(stream), "workers", "$")
        raw.xgroup_create(key(stream), "forgotten", "0")
    with Worker(redis_url, "*").running():
        eventually(lambda: {raw.xlen(key(stream)) for stream in retention.TRAFFIC} == {150})
    assert {entry["text"] for stream in retention.TRAFFIC for entry in read(raw, stream)} == {"recent"}
    assert raw.xlen(key("train")) == 5


def test_age_loses_no_request_or_label_that_waited_for_a_worker(redis_url, raw):
    raw.xgroup_create(key("predict"), "workers", "0", mkstream=True)
    answered = raw.xadd(key("predict"), {"text": "my card"}, days_ago(50))
    raw.xreadgroup("workers", "gone", {key("predict"): ">"}, noack=True)
    raw.xadd(key("predict"), {"text": "unanswered", "id": "waiting"}, days_ago(45))
    raw.xadd(key("feedback"), {"request": answered, "label": "billing"}, days_ago(40))
    with Worker(redis_url).running(), Client(redis_url) as client:
        assert read(raw, "predictions", 1)[0]["id"] == "waiting"
        eventually(lambda: not raw.xlen(key("predict")) and not raw.xlen(key("feedback")))
        assert [example.text for example in client.examples()] == ["my card"]
