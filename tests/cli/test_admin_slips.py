"""The commands that look after a model say what is so, and do what their arguments mean to people."""

import csv
import shutil
from datetime import datetime, timedelta

import openpyxl
import pytest

from streamclf import Classifier, Client, InputError
from streamclf.worker import Worker
from streamclf.worker.edits import stretches
from tests.encoders.folders import lookup_model
from tests.service import command, key

SECRET = "Wilhelmina Quixley wants a refund"


@pytest.mark.parametrize(
    ("end", "beyond"),
    [
        ("2026-01-31", "2026-02-01T00:00"),
        ("2026-01-31T14", "2026-01-31T15:00"),
        ("2026-01-31 14:20", "2026-01-31T14:21"),
        ("20260131T1420", "2026-01-31T14:21"),
        ("2026-01-31T14:20+05:30", "2026-01-31T14:21+05:30"),
        ("2026-01-31T14:20:05", "2026-01-31T14:20:06"),
        ("2026-01-31T14:20:05.123", "2026-01-31T14:20:05.124"),
    ],
)
def test_a_stretch_takes_in_the_whole_of_its_last_time(end, beyond):
    first, last = (int(entry.split("-")[0]) for entry in stretches.parse_stretch(f"{end}..{end}"))
    assert [first, last + 1] == [round(1000 * datetime.fromisoformat(each).timestamp()) for each in (end, beyond)]


def test_a_minute_is_dropped_and_an_empty_one_is_named_as_it_was_given(redis_url, raw, client, worker):
    client.learn("my card", "billing", wait=True)
    client.learn("my parcel", "shipping", wait=True)
    [(entry, _)] = raw.xrevrange(key("train"), count=1)
    sent = datetime.fromtimestamp(int(entry.split(b"-")[0]) / 1000)
    later = f"{sent + timedelta(days=1):%Y-%m-%dT%H:%M}"
    said = command(redis_url, "rollback", "--drop", f"{later}..{later}", check=False).stderr
    assert f"no entry in {later}..{later}" in said and f"{sent:%Y-%m-%dT%H:%M}" in said
    command(redis_url, "rollback", "--drop", f"{entry.decode()}..{sent:%Y-%m-%dT%H:%M}")
    assert client.wait().labels == {"billing": 1}


@pytest.mark.parametrize("kept", ["remembered", "forgotten", "asked", "nowhere"])
def test_erasing_a_text_succeeds_only_if_it_was_kept_and_always_bars_it(client, worker, kept):
    client.learn_many(["my card", "my parcel"], ["billing", "shipping"], wait=True)
    if kept in ("remembered", "forgotten"):
        client.learn(SECRET, "billing", id="T-1")
    if kept == "forgotten":
        client.forget("T-1")
    if kept == "asked":
        client.predict(SECRET)
    [outcome] = client.send("train", [{"op": "erase", "text": SECRET}])
    assert outcome.get("code", outcome["status"]) == ("unknown_text" if kept == "nowhere" else "erased")
    with pytest.raises(InputError, match="was erased"):
        client.learn(SECRET, "billing", wait=True)


def test_a_refused_operation_counts_as_a_rejection_only_if_nobody_is_told(redis_url, raw, client, worker):
    client.learn("my card", "billing", wait=True)
    for words in ["drift", "--undo"], ["labels", "retire", "fax"], ["erase", "--id", "7"], ["forget", "--id", "7"]:
        assert command(redis_url, *words, check=False).exit_code == 1
    assert (client.wait().rejections, client.status().counters["trained"], client.rejected()) == ({}, 2, [])
    raw.xadd(key("train"), {"op": "undo_drift"})
    client.send("train", [{"op": "relabel", "id": "7", "label": "billing"}])
    assert client.wait().rejections == {"no_drift": 1, "unknown_id": 1}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl.gz", ".bak"])
def test_examples_are_exported_in_the_format_that_is_named_and_can_be_taught_again(redis_url, client, tmp_path, suffix):
    client.configure(method="tags")
    texts, tags = ['my card, "again"', "退款\nnow", "hello"], [["billing", "urgent"], ["billing"], []]
    client.learn_many(texts, tags, ids=["T-1", None, "T-3"], source=[None, "ana", None])
    command(redis_url, "export", "--examples", path := tmp_path / f"examples{suffix}")
    if suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            assert [row["labels"] for row in csv.DictReader(file)] == ["billing; urgent", "billing", ""]
    with Worker(redis_url, "copy", settings={"method": "tags"}).running(), Client(redis_url, "copy") as copy:
        command(redis_url, "train", path, "--model", "copy")
        found = [(each.text, sorted(each.label), each.id, each.source) for each in copy.examples()]
    assert found == list(zip(texts, tags, ["T-1", None, "T-3"], [None, "ana", None], strict=True))


def test_named_fields_are_exported_as_columns_and_a_model_is_no_table(redis_url, client, tmp_path):
    client.configure()
    client.learn_many([{"subject": "=1+1", "tier": 2}, "hello"], ["billing", "other"])
    assert "add --examples" in command(redis_url, "export", tmp_path / "a.xlsx", check=False).stderr
    command(redis_url, "export", "--examples", tmp_path / "a.xlsx")
    header, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx").active.values
    first, second = (dict(zip(header, row, strict=True)) for row in rows)
    assert (first["fields.subject"], first["fields.tier"], second["text"]) == ("=1+1", 2, "hello")


def test_a_model_whose_encoder_is_gone_never_replaces_one_that_answers(redis_url, client, worker, tmp_path):
    (folder := tmp_path / "encoder").mkdir()
    model = Classifier(encoder=lookup_model(folder))
    model.learn_many(["red", "green"], ["warm", "cool"])
    model.save(path := tmp_path / "model.sclf")
    shutil.move(folder, moved := tmp_path / "moved")
    client.learn_many(["my card", "my parcel"], ["billing", "shipping"], wait=True)
    assert "--encoder" in command(redis_url, "import", path, check=False).stderr
    assert client.predict("card").label == "billing"

    command(redis_url, "import", path, "--encoder", moved)
    undo = command(redis_url, "rebuild", "encoder=", "--switch", "--json")["undo"]
    shutil.rmtree(moved)
    assert "Cannot load the encoder" in command(redis_url, "rollback", "--to", undo, check=False).stderr
    assert client.predict("red").label == "warm"
