"""A Redis that version 0.1 wrote opens whole, and that version's workers stop before they could misread anything.

layout1.json.gz holds the DUMP of every key that 0.1 left, and what 0.1 itself made of them. It had learnt 600 of
`examples` with a capacity of 40 and trimmed the log, and was then sent entries with names that it did not know.
"""

import base64
import gzip
import json
from pathlib import Path

import msgpack
import pytest

from streamclf import StreamclfError
from streamclf.settings import ALGORITHM
from streamclf.store.connection.link import finish
from streamclf.store.serving.sender import Sender
from streamclf.store.training import layout, log
from streamclf.worker import Worker
from streamclf.worker.edits import admin
from tests.servers import eventually
from tests.service import assert_serves, command, examples, key, link, saved, train

STORED = json.loads(gzip.decompress(Path(__file__).with_name("layout1.json.gz").read_bytes()))


@pytest.fixture(autouse=True)
def released(raw):
    for name, dump in STORED["keys"].items():
        raw.restore(name, 0, base64.b64decode(dump))


def seen_by_a_released_worker(raw):
    """It applies the log while the epoch stays the same. When that changes it reads the format, and stops unless 1."""
    return raw.hmget(key("meta"), "epoch", "format")


def assert_whole(model):
    texts, labels = examples(300, seed=7)
    right = sum(map(str.__eq__, map(str, model.predict_many(texts).labels), labels))
    assert (model.learned, model.report().labels) == (STORED["learned"], STORED["labels"])
    assert [[each.text, each.label, each.id] for each in model.examples()] == STORED["examples"]
    assert {each.source for each in model.examples()} == {None}
    assert right / 300 >= STORED["accuracy"] - 0.005
    assert (model.settings.min_confidence, model.settings.allowed_labels) == (0.1, ())


def test_reading_changes_nothing(redis_url, raw, client):
    before = raw.hgetall(key("meta"))
    assert_whole(admin.current(link(redis_url)))
    status = client.status()
    assert (status.settings.algorithm, len(status.snapshots), status.learned) == (ALGORITHM, 2, 600)
    assert raw.hgetall(key("meta")) == before


@pytest.mark.parametrize("pattern", ["default", "*"])
def test_workers_take_it_over_whole_and_go_on_learning(redis_url, raw, client, pattern):
    expected = admin.current(link(redis_url))
    with Worker(redis_url, pattern, snapshot_every=0.1).running(), Worker(redis_url, pattern).running():
        eventually(lambda: raw.hget(key("meta"), "format") == b"3")
        assert_whole(admin.current(link(redis_url)))
        train(raw, *examples(50, seed=2))
        expected.learn_many(*examples(50, seed=2))
        for _ in range(4):
            assert_serves(client, expected)
        raw.delete(key("lease"))
    status = client.status()
    assert [each.kind for each in status.snapshots if each.kind != "periodic"] == []
    assert (status.snapshots[-1].learned, status.counters["rejected"]) == (expected.learned, STORED["rejected"])
    assert saved(admin.current(link(redis_url))) == saved(expected)


def test_an_old_snapshot_can_be_returned_to(redis_url, client):
    command(redis_url, "rollback", "--to", client.status().snapshots[0].name)
    assert admin.current(link(redis_url)).learned == 400


def test_released_workers_are_stopped_in_the_same_step_that_upgrades(redis_url, raw):
    (epoch, _), last = seen_by_a_released_worker(raw), log.extent(link(redis_url)).last
    assert [layout.upgrade(link(redis_url)) for _ in range(2)] == [True, False]
    new_epoch, stored_layout = seen_by_a_released_worker(raw)
    assert (new_epoch != epoch, stored_layout) == (True, b"3")
    assert len(raw.xrange(key("train"), f"({last}")) == 1  # So that one looks at the epoch before it answers again.


def test_a_client_stops_them_only_for_what_they_would_misread(redis_url, raw, client):
    before = seen_by_a_released_worker(raw)
    client.learn("my card", "billing", id="plain")
    assert seen_by_a_released_worker(raw) == before
    command(redis_url, "config", "drift=report")
    assert seen_by_a_released_worker(raw)[1] == b"3"
    assert admin.current(link(redis_url)).settings.drift == "report"


@pytest.mark.parametrize(
    ("stream", "item"),
    [
        ("train", {"text": "a", "label": "b", "source": "ana"}),
        ("train", {"op": "retire", "label": "b"}),
        ("feedback", {"id": "ticket", "label": "b"}),
    ],
)
def test_new_fields_enter_the_log_only_after_the_upgrade(redis_url, raw, stream, item):
    entry = finish(Sender(link(redis_url)).append(stream, packed := msgpack.packb([item])))
    extent = log.extent(link(redis_url))
    assert extent.layout == 3
    if stream == "train":
        assert extent.translated([(entry.encode(), [b"msgpack", packed])])[0][1][1] == packed


def test_a_later_layout_is_named_before_anything_else_is_decoded(redis_url, raw, client):
    raw.hset(key("meta"), mapping={"format": 4, "settings": "not JSON"})
    raw.hset(key("snapshots"), "new", "something else")
    for call in client.status, Worker(redis_url).run, lambda: admin.current(link(redis_url)):
        with pytest.raises(StreamclfError, match="later version"):
            call()
