"""Snapshots, and what a replica does when the log does not continue from where it stands."""

import io
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from streamclf import Client, StreamclfError
from streamclf.models import load
from streamclf.settings import Settings
from streamclf.store import space
from streamclf.store.errors import UnavailableError
from streamclf.store.lease import Lease
from streamclf.store.training import snapshots
from streamclf.worker import Worker
from streamclf.worker.capacity import Capacity
from streamclf.worker.edits import admin
from streamclf.worker.housekeeping import Housekeeper
from streamclf.worker.learning import recovery
from streamclf.worker.learning.capture import capture
from streamclf.worker.learning.prefetch import Prefetcher
from streamclf.worker.learning.recovery import GapError
from streamclf.worker.learning.replica import Replica
from streamclf.worker.options import Options
from tests.servers import RedisServer, eventually, require
from tests.service import assert_serves, command, examples, key, link, read, saved, train, trained

FIRST, SECOND, THIRD = (examples(60, seed) for seed in range(3))


def replica(url, prefetcher=None):
    """A replica that moves only when the test says so."""
    made = Replica(link(url), Settings(), prefetcher)
    made.catch_up()
    return made


def snapshot(url):
    Housekeeper(link(url), Options("test"), Capacity(1 << 30)).save(replica(url))
    return snapshots.listing(link(url))[-1]


def assert_holds(holder, *batches):
    holder.catch_up()
    assert saved(holder.model) == saved(trained(*batches))


@pytest.mark.parametrize("forks", [True, False])
def test_a_capture_is_the_model_at_the_moment_it_began(forks, monkeypatch):
    monkeypatch.setattr("streamclf.worker.learning.capture._WORTH_A_FORK", 0)
    if not forks:
        monkeypatch.delattr(os, "fork")
    model = trained(FIRST)
    with capture(model) as chunks:
        model.learn_many(*SECOND)
        assert saved(load(io.BytesIO(b"".join(chunks)))) == saved(trained(FIRST))


def test_a_capture_does_not_wait_for_another_model_that_is_in_use(monkeypatch):
    monkeypatch.setattr("streamclf.worker.learning.capture._WORTH_A_FORK", 0)
    model, other = trained(FIRST), trained(SECOND)

    def captured():
        with capture(model) as chunks:
            return b"".join(chunks)

    with ThreadPoolExecutor(1) as pool, other._lock:
        assert pool.submit(captured).result(timeout=30) == saved(model)


def test_recovery_is_the_newest_snapshot_plus_the_log_after_it(redis_url, raw, monkeypatch):
    monkeypatch.setattr("streamclf.worker.learning.capture.CHUNK_BYTES", 1000)
    train(raw, *FIRST)
    assert snapshot(redis_url).chunks > 1
    raw.xtrim(key("train"), maxlen=0, approximate=False)
    train(raw, *SECOND)
    assert_holds(replica(redis_url), FIRST, SECOND)


@pytest.mark.parametrize("damage", ["changed", "missing"])
def test_a_damaged_snapshot_falls_back_to_the_one_before(redis_url, raw, damage, caplog):
    train(raw, *FIRST)
    sound = snapshot(redis_url)
    train(raw, *SECOND)
    chunks = key(f"snapshot:{snapshot(redis_url).name}")
    raw.hset(chunks, 0, raw.hget(chunks, 0)[:-1] + b"?") if damage == "changed" else raw.delete(chunks)
    assert_holds(replica(redis_url), FIRST, SECOND)
    assert "damaged" in caplog.text
    assert snapshots.listing(link(redis_url))[-1] == sound


def test_a_snapshot_that_a_newer_version_wrote_is_passed_over_and_kept(redis_url, raw):
    train(raw, *FIRST)
    running = replica(redis_url)
    description = recovery.describe(running.model, "periodic", running.position)
    snapshots.keep(link(redis_url), snapshots.upload(link(redis_url), description, [b"a later format"]), running.epoch)
    assert_holds(replica(redis_url), FIRST)
    assert len(snapshots.listing(link(redis_url))) == 2


def test_an_upload_that_is_cut_short_never_shows_and_expires(redis_url, raw):
    description = snapshot(redis_url)

    def chunks():
        yield b"half"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        snapshots.upload(link(redis_url), description, chunks())
    assert snapshots.listing(link(redis_url)) == [description]
    [chunks] = raw.keys(key("snapshot:*"))
    assert 0 < space.purge(link(redis_url)) <= 30
    raw.zadd(key("expiring"), {chunks: 1})
    assert space.purge(link(redis_url)) is None
    assert not raw.exists(chunks)


def test_only_the_holder_of_the_lease_takes_snapshots(redis_url, raw):
    train(raw, *FIRST)
    replica(redis_url)
    with Lease(link(redis_url), "another").taken() as held:
        assert held and snapshot(redis_url).kind == "new"
    assert snapshot(redis_url).kind == "periodic"


@pytest.mark.parametrize("tail_is_lost", [False, True])
def test_a_page_that_was_read_ahead_yields_to_what_the_log_holds_now(redis_url, raw, tail_is_lost, monkeypatch):
    monkeypatch.setattr("streamclf.worker.pacing._QUICK_BYTES", 0)  # The second page is as short as the first.
    with ThreadPoolExecutor(1) as pool:
        follower = replica(redis_url, prefetcher := Prefetcher(link(redis_url), pool))
        first = FIRST[0][:16], FIRST[1][:16]  # A replica's first page.
        train(raw, *first)
        shorter = raw.dump(key("train"))
        train(raw, *SECOND)
        follower.step()
        assert len(prefetcher._reading.result()[0].entries) == 16
        if tail_is_lost:
            raw.restore(key("train"), 0, shorter, replace=True)
        train(raw, *THIRD)
        assert_holds(follower, first, *([] if tail_is_lost else [SECOND]), THIRD)


def test_a_replica_that_was_trimmed_past_recovers_from_a_snapshot(redis_url, raw):
    behind = replica(redis_url)
    train(raw, *FIRST)
    snapshot(redis_url)
    raw.xtrim(key("train"), maxlen=5, approximate=False)
    train(raw, *SECOND)
    assert_holds(behind, FIRST, SECOND)


@pytest.mark.parametrize("loss", ["trimmed", "deleted", "key deleted"])
def test_a_gap_that_no_snapshot_covers_stops_the_worker_until_it_is_accepted(redis_url, raw, client, loss):
    train(raw, *FIRST)
    snapshot(redis_url)
    lost = train(raw, *SECOND)
    if loss == "key deleted":
        raw.delete(key("train"))
    train(raw, *THIRD)
    if loss == "trimmed":
        raw.xtrim(key("train"), maxlen=60, approximate=False)
    raw.xdel(key("train"), *lost) if loss == "deleted" else None
    with pytest.raises(GapError, match="rollback --accept-gap"):
        Worker(redis_url).run()
    command(redis_url, "rollback", "--accept-gap")
    with Worker(redis_url).running():
        assert_serves(client, trained(FIRST, THIRD))


def test_an_entry_deleted_after_it_was_learnt_is_covered_by_a_prompt_snapshot(redis_url, raw, client, worker):
    entries = train(raw, *FIRST)
    client.wait()
    raw.xdel(key("train"), entries[10], entries[-1])
    eventually(lambda: len(client.status().snapshots) == 2)
    assert_holds(replica(redis_url), FIRST)


def test_running_workers_put_the_model_back_into_an_emptied_redis(redis_url, raw, client):
    with Worker(redis_url).running(), Worker(redis_url).running():
        train(raw, *FIRST)
        eventually(lambda: {each.lag for each in client.wait().workers} == {0})
        raw.flushall()
        train(raw, *SECOND)
        for _ in range(4):
            assert_serves(client, trained(FIRST, SECOND))
    assert_holds(replica(redis_url), FIRST, SECOND)


@pytest.mark.parametrize("lost", ["train", "meta"])
def test_a_running_replica_outlives_the_loss_of_one_key(redis_url, raw, lost):
    train(raw, *FIRST)
    running = replica(redis_url)
    raw.delete(key(lost))
    train(raw, *SECOND), train(raw, *THIRD)
    assert_holds(running, FIRST, SECOND, THIRD)
    assert_holds(replica(redis_url), FIRST, SECOND, THIRD)


def test_the_only_copy_wins_over_a_new_worker_that_reached_the_empty_redis_first(redis_url, raw):
    train(raw, *FIRST)
    old = replica(redis_url)
    raw.flushall()
    train(raw, *SECOND)
    raw.xadd(key("train"), {"text": "no label"})
    new = replica(redis_url)
    assert_holds(old, FIRST, SECOND)
    assert_holds(new, FIRST, SECOND)
    assert len(read(raw, "rejected")) == 1


def test_a_setting_that_reached_the_empty_redis_first_holds_for_the_copy(redis_url, raw, client):
    train(raw, *FIRST)
    running = replica(redis_url)
    raw.flushall()
    client.configure(min_confidence=0.9)
    for _ in range(2):
        running.catch_up()
    assert (running.model.learned, running.model.settings.min_confidence) == (len(FIRST[0]), 0.9)


def test_the_copy_that_knew_most_wins_when_redis_is_emptied(redis_url, raw):
    train(raw, *FIRST)
    behind = replica(redis_url)
    train(raw, *SECOND)
    ahead = replica(redis_url)
    raw.flushall()
    train(raw, *THIRD)
    behind.catch_up()
    assert_holds(ahead, FIRST, SECOND, THIRD)
    assert_holds(behind, FIRST, SECOND, THIRD)
    assert_holds(ahead, FIRST, SECOND, THIRD)


@pytest.mark.parametrize("same_ids", [False, True])
def test_when_the_log_loses_its_tail_replicas_follow_it_and_keep_their_copy_aside(tmp_path, same_ids):
    with RedisServer(tmp_path, "--save", "") as server:
        raw = server.connect()
        train(raw, *FIRST)
        running = replica(server.url)
        raw.save()
        lost = train(raw, *SECOND)
        running.catch_up()
        server.kill()
        raw = server.start().connect()
        for entry, text, label in zip(lost, *THIRD, strict=True):
            raw.xadd(key("train"), {"text": text, "label": label}, id=entry if same_ids else "*")
        with suppress(UnavailableError):
            running.step()
        assert_holds(running, FIRST, THIRD)
        assert_holds(replica(server.url), FIRST, THIRD)
        [copy] = [each for each in snapshots.listing(link(server.url)) if each.kind == "rescued"]
        admin.roll_back(link(server.url), copy.name)
        assert_holds(running, FIRST, SECOND)


@pytest.mark.parametrize(("field", "value"), [("format", "4"), ("settings", '{"new": 1, "algorithm": 999}')])
def test_a_worker_that_cannot_follow_the_model_stops_and_says_why(redis_url, raw, field, value):
    replica(redis_url)
    raw.hset(key("meta"), field, value)
    with pytest.raises(StreamclfError, match="version"):
        Worker(redis_url).run()


def test_both_kinds_of_backup_restore_onto_an_empty_redis(redis_server, raw, tmp_path):
    train(raw, *FIRST)
    snapshot(redis_server.url)
    train(raw, *SECOND)
    command(redis_server.url, "export", tmp_path / "model.sclf")
    backup = [require("redis-cli"), "-p", str(redis_server.port), "--rdb", tmp_path / "backup.rdb"]
    raw.config_set("repl-diskless-sync-delay", 0)
    subprocess.run(backup, check=True, capture_output=True)

    from_export, from_dump = RedisServer(tmp_path / "export"), RedisServer(tmp_path / "dump")
    shutil.copy(tmp_path / "backup.rdb", from_dump.directory / "dump.rdb")
    with from_export, from_dump:
        command(from_export.url, "import", tmp_path / "model.sclf")
        assert command(from_export.url, "status", "--json")["learned"] == 120
        for server in from_export, from_dump:
            with Worker(server.url).running(), Client(server.url) as client:
                assert_serves(client, trained(FIRST, SECOND))
