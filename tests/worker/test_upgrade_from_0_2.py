"""A Redis that version 0.2.0 wrote opens whole, and later edits respect the ones that it made.

write_layout2.py made layout2.json.gz: the DUMP of every key, the encoder's files, and what 0.2.0 made of each model.
"""

import base64
import gzip
import json
from pathlib import Path

import msgpack
import msgspec
import pytest

from streamclf import Client
from streamclf.common.fingerprints import fingerprint
from streamclf.store.training.layout import LAYOUT
from streamclf.worker import Worker
from streamclf.worker.edits import admin
from tests.service import PROBES, command, key, link, read
from tests.worker.write_layout2 import ANAS, BOBS, COLOURS, FIRST, LAST, SECRET

STORED = json.loads(gzip.decompress(Path(__file__).with_name("layout2.json.gz").read_bytes()))
each_edited_model = pytest.mark.parametrize("name", ["default", "tags"])


@pytest.fixture(autouse=True)
def released(raw, tmp_path, monkeypatch):
    for name, dump in STORED["keys"].items():
        raw.restore(name, 0, base64.b64decode(dump))
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "encoder").mkdir()
    for name, content in STORED["encoder"].items():
        (folder / name).write_bytes(base64.b64decode(content))


def upgraded(raw, url, name):
    """Without the pause that lets the earlier version's workers stop."""
    command(url, "config", "--model", name, "max_labels=999")
    raw.delete(key("lease", name))
    return Worker(url, name, keep_requests=1e9).running()


def texts(client):
    return [each.text for each in client.examples(limit=1000)]


@pytest.mark.parametrize("name", STORED["models"])
def test_it_opens_whole_and_reading_changes_nothing(redis_url, raw, name):
    expected, before = STORED["models"][name], raw.hgetall(key("meta", name))
    model = admin.current(link(redis_url, name))
    assert [[each.text, each.label, each.id, each.source] for each in model.examples()] == expected["examples"]
    settings = msgspec.json.decode(msgspec.json.encode(model.settings))
    assert {each: settings[each] for each in expected["settings"]} == expected["settings"] | {
        "algorithm": model.algorithm
    }
    answers = model.predict_many(COLOURS if name == "colours" else PROBES).labels
    assert sum(ours == theirs for ours, theirs in zip(answers, expected["answers"], strict=True)) >= 0.9 * len(answers)
    assert (model.learned, raw.hgetall(key("meta", name))) == (expected["learned"], before)


def test_a_worker_takes_it_over_and_finishes_the_job_that_was_waiting(redis_url, raw):
    epoch = raw.hget(key("meta", "colours"), "epoch")
    with Worker(redis_url, "colours").running(), Client(redis_url, "colours") as client:
        assert [(each["status"], each["count"]) for each in read(raw, "reply:me", 1, "colours")] == [("forgotten", "1")]
        found = [[each.text, each.label, each.id, each.source] for each in client.examples()]
    assert found == STORED["models"]["colours"]["examples"]
    layout, new_epoch = raw.hmget(key("meta", "colours"), "format", "epoch")
    assert (int(layout), new_epoch != epoch) == (LAYOUT, True)  # Either stops a worker of 0.2.0.


@each_edited_model
def test_a_new_edit_passes_the_old_ones_and_can_undo_them(redis_url, raw, name):
    with upgraded(raw, redis_url, name), Client(redis_url, name) as client:
        assert client.forget_source("ana") == 30
        assert (texts(client), client.status().settings.capacity) == (FIRST[0] + LAST[0], 1000)
        command(redis_url, "rollback", "--model", name, "--drop", STORED["forgettings"][name])
        assert texts(client) == FIRST[0] + BOBS[0] + LAST[0]
        client.relabel("asked", "shipping")
        assert client.send("train", [{"text": SECRET, "label": "billing"}])[0]["code"] == "erased"


@each_edited_model
def test_its_snapshots_are_erased_from_and_returned_to(redis_url, raw, name):
    with upgraded(raw, redis_url, name), Client(redis_url, name) as client:
        client.erase(id=1)
        client.rollback(next(each.name for each in client.status().snapshots if each.kind == "drop"))
        assert texts(client) == FIRST[0][1:] + ANAS[0]


def test_an_erasure_that_it_left_half_done_is_finished(redis_url, raw, client):
    entry = raw.xadd(key("train"), {"op": "erase", "id": "no longer known", "reply": "me"}).decode()
    raw.set(key("erasure"), msgpack.packb([entry, [fingerprint("my parcel is late")]]))
    with upgraded(raw, redis_url, "default"):
        assert read(raw, "reply:me", 1)[0]["status"] == "erased"
    assert "my parcel is late" not in repr(raw.xrange(key("predict")))
