"""Edits that follow one another, each through the public interfaces."""

import shutil
import time

import pytest

from streamclf import Classifier, Client, InputError
from streamclf.worker import Worker
from tests.encoders.folders import lookup_model
from tests.history.episodes import BROWSER, FUTURE, SERVER_OPTIONS
from tests.servers import RedisServer, eventually
from tests.service import assert_serves, command, examples, key, read, train, trained
from tests.stored import stored_bytes

GOOD, MORE, LATER = (examples(50, seed) for seed in range(3))
SECRET = "Wilhelmina Quixley wants a refund on card DE4450010517"


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), *SERVER_OPTIONS) as server:
        yield server


def holders(raw):
    return [name for name, content in stored_bytes(raw).items() if b"Quixley" in content]


def texts(client):
    return [each.text for each in client.examples(limit=1000)]


def saved_snapshot(url, client):
    """A worker saves what it has learnt when it stops."""
    with Worker(url).running():
        client.wait()
    return client.status().snapshots[-1].name


def test_a_drop_that_ends_in_the_future_takes_no_later_label(redis_url, raw, client, worker):
    client.learn_many(*GOOD, source="ana")
    command(redis_url, "rollback", "--drop", f"{train(raw, *MORE)[0]}..{FUTURE}")
    client.learn_many(*LATER)
    client.forget_source("ana")
    assert_serves(client, trained(LATER))


def test_a_source_is_forgotten_again_after_that_was_undone(redis_url, raw, client, worker):
    client.learn_many(*GOOD, ids=range(50), source="ana")
    client.learn_many(*MORE, ids=range(40, 90), source="bob")
    for _ in range(2):
        printed = command(redis_url, "forget", "--source", "bob").stdout
        assert "Forgot 50 labels" in printed
        assert texts(client) == GOOD[0]
        command(redis_url, "rollback", "--drop", printed.partition("--drop")[2].split()[0])
        assert texts(client) == GOOD[0][:40] + MORE[0]


@pytest.mark.parametrize("kept", [0, 10])
def test_a_source_is_forgotten_right_after_the_log_was_trimmed(raw, client, worker, kept):
    train(raw, *GOOD)
    client.learn_many(*MORE, source="bob", wait=True)
    raw.xtrim(key("train"), maxlen=kept, approximate=False)
    assert client.forget_source("bob") == 50
    assert texts(client) == GOOD[0]


@pytest.mark.parametrize("is_trimmed", [False, True])
def test_a_rollback_keeps_the_settings(redis_url, raw, client, is_trimmed):
    train(raw, *GOOD)
    snapshot = saved_snapshot(redis_url, client)
    settings = client.configure(precision=0.9, thresholds={"billing": 0.8}, allowed_labels=["billing"], max_labels=5)
    train(raw, *MORE)
    saved_snapshot(redis_url, client)
    if is_trimmed:
        raw.xtrim(key("train"), maxlen=1, approximate=False)
    command(redis_url, "rollback", "--to", snapshot)
    with Worker(redis_url).running():
        assert (texts(client), client.wait().settings) == (GOOD[0], settings)


def test_a_rollback_brings_back_what_a_mistaken_limit_evicted(redis_url, raw, client):
    train(raw, *GOOD)
    snapshot = saved_snapshot(redis_url, client)
    with Worker(redis_url).running():
        for capacity in 5, 5000:
            client.configure(capacity=capacity)
        assert len(texts(client)) == 5
        client.rollback(snapshot)
        assert texts(client) == GOOD[0]


def test_rows_that_follow_an_erasure_of_their_source_stay(client, worker):
    client.learn(SECRET, "billing", source="crm")
    rows = [{"text": text, "label": label, "source": "crm"} for text, label in zip(*GOOD, strict=True)]
    outcomes = client.send("train", [{"op": "erase", "source": "crm"}, *rows])
    assert [each["status"] for each in outcomes] == ["erased"] + ["learned"] * 50
    assert texts(client) == GOOD[0]
    assert {each["status"] for each in client.send("train", rows)} == {"learned"}


def test_a_later_request_with_an_erased_id_can_be_labelled(redis_url, raw, client):
    client.learn(SECRET, "billing", id="T-7")
    raw.xadd(key("train"), {"op": "erase", "id": "T-7", "reply": "me"})
    time.sleep(0.002)
    raw.xadd(key("predict"), {"text": "my parcel is late", "id": "T-7"})
    with Worker(redis_url).running():
        read(raw, "reply:me", 1)
        client.relabel("T-7", "shipping")
        assert (texts(client), holders(raw)) == (["my parcel is late"], [])


def test_one_erasure_does_not_blind_the_next(raw, client, worker):
    client.learn_many([SECRET, "other", "third"], ["billing"] * 3, ids=[1, 2, 3], source=["crm", None, "crm"])
    client.relabel(1, "shipping", "ana")
    client.erase(id=2)
    client.erase(source="crm")
    assert (texts(client), holders(raw)) == ([], [])


def test_a_text_that_only_an_old_snapshot_holds_is_erased_there(redis_url, raw, client):
    client.learn_many([SECRET, "stays"], ["billing"] * 2, ids=[1, 2])
    snapshot = saved_snapshot(redis_url, client)
    client.send("train", [{"op": "forget", "id": 1}], wait=False)
    train(raw, *GOOD)
    saved_snapshot(redis_url, client)
    raw.xtrim(key("train"), maxlen=1, approximate=False)
    with Worker(redis_url).running():
        client.erase(id=1)
        assert holders(raw) == []
        client.rollback(snapshot)
        assert texts(client) == ["stays"]


def test_an_erasure_costs_no_history_and_nothing_brings_the_text_back(redis_url, raw, client, tmp_path):
    client.configure(capacity=60)
    first = train(raw, *GOOD)
    client.learn(SECRET, "billing", id="T-7")
    snapshot = saved_snapshot(redis_url, client)
    command(redis_url, "export", tmp_path / "model")
    client.learn_many(*MORE, source="bob")
    client.learn_many(*LATER)
    with Worker(redis_url).running():
        assert client.erase(id="T-7") == 0
        never_met_it = Classifier(capacity=60)
        for batch in GOOD, MORE, LATER:
            never_met_it.learn_many(*batch)
        assert client.predict(SECRET[19:]).scores == never_met_it.predict(SECRET[19:]).scores
        assert client.forget_source("bob") == 50
        client.rollback(snapshot)
        assert texts(client) == GOOD[0]
        command(redis_url, "rollback", "--drop", f"{first[0]}..{first[9]}")
        assert texts(client) == GOOD[0][10:]
        command(redis_url, "import", tmp_path / "model")
        assert (texts(client), holders(raw)) == (GOOD[0], [])
        assert client.send("train", [{"text": SECRET, "label": "billing"}])[0]["code"] == "erased"


def test_requests_that_only_share_a_long_field_with_an_erased_one_stay(client, worker):
    client.learn_many(*GOOD)
    client.learn({"body": "Quixley", "browser": BROWSER}, "billing", id="T-7")
    others = client.predict_many([{"body": text, "browser": BROWSER} for text in MORE[0]])
    client.send("train", [{"fields": {"body": "no label is allowed", "browser": BROWSER}, "labels": []}])
    client.erase(id="T-7")
    assert {
        each["status"] for each in client.send("feedback", [{"request": x.request, "label": "a"} for x in others])
    } == {"learned"}
    assert BROWSER in client.rejected()[0].message


def test_a_request_that_has_an_erased_text_as_a_field_goes(raw, client, worker):
    client.learn(SECRET, "billing", id="T-7")
    client.predict({"body": SECRET, "tier": "gold"})
    client.erase(id="T-7")
    assert holders(raw) == []


@pytest.mark.parametrize("by", ["handle", "text"])
def test_a_forgotten_example_without_an_id_is_erased(raw, client, worker, by):
    client.learn_many([SECRET, "stays"], ["billing"] * 2)
    client.forget(handle := client.examples()[0].handle)
    [outcome] = client.send("train", [{"op": "erase"} | ({"id": handle} if by == "handle" else {"text": SECRET})])
    assert (outcome["status"], texts(client), holders(raw)) == ("erased", ["stays"], [])


def test_an_erased_vector_is_refused(client, worker):
    client.learn_many([None] * 2, ["a", "b"], vectors=[[0.1, 0.7], [0.3, 0.2]], ids=[1, 2])
    client.erase(id=1)
    assert client.send("train", [{"vector": [0.1, 0.7], "label": "a"}])[0]["code"] == "erased"


def test_erasures_that_wait_together_are_done_in_one_pass(client, worker):
    client.learn_many(*examples(300), ids=range(300))
    outcomes = client.send("train", [{"op": "erase", "id": id} for id in [*range(200), "typo"]])
    assert [each["status"] for each in outcomes] == ["erased"] * 200 + ["rejected"]
    assert [each.kind for each in client.status().snapshots] == ["new", "erase"]


def test_many_erasures_leave_few_snapshots_and_all_stay_in_force(redis_url, raw, client):
    client.configure()
    [empty] = client.status().snapshots
    client.learn_many(*GOOD, ids=range(50))
    with Worker(redis_url, snapshot_every=0.05).running():
        for id in range(8):
            client.erase(id=id)
        eventually(lambda: len(client.status().snapshots) <= 6)  # One more if the hour has changed.
        client.rollback(empty.name)
        outcomes = client.send("train", [{"text": text, "label": "a"} for text in GOOD[0][:9]])
    assert [each.get("code") for each in outcomes] == ["erased"] * 8 + [None]


def test_an_erasure_is_done_even_if_the_log_needs_an_encoder_that_is_gone(redis_url, raw, client, tmp_path):
    client.configure(encoder=lookup_model(tmp_path / "encoder"))
    with Worker(redis_url).running():
        client.learn_many([SECRET, "red", "green"], ["a", "b", "a"], ids=range(3))
        client.rebuild(encoder="", switch=True)
    shutil.rmtree(tmp_path / "encoder")
    with Worker(redis_url).running():
        assert (client.erase(id=0), texts(client), holders(raw)) == (1, ["red", "green"], [])


def test_the_oldest_history_goes_if_redis_has_no_room_to_copy_the_log(tmp_path):
    with RedisServer(tmp_path, *SERVER_OPTIONS) as server, server.connect() as raw, Client(server.url) as client:
        client.learn(SECRET, "billing", id="T-7")
        for text, label in zip(*GOOD, strict=True):
            raw.xadd(key("train"), {"text": text, "label": label, "padding": "x" * 200_000})
        saved_snapshot(server.url, client)
        with Worker(server.url).running():
            raw.config_set("maxmemory", limit := raw.info("memory")["used_memory"] + (7 << 20))
            client.erase(id="T-7")
            assert (texts(client), holders(raw)) == (GOOD[0], [])
        assert raw.info("memory")["used_memory_peak"] < limit


@pytest.mark.parametrize(
    ("options", "expected"), [((), "rewritten"), (("--rename-command", "BGREWRITEAOF", ""), "kept")]
)
def test_the_outcome_says_whether_redis_rewrote_its_aof(tmp_path, options, expected):
    options = (*SERVER_OPTIONS, "--appendonly", "yes", *options)
    with RedisServer(tmp_path, *options) as server, Client(server.url) as client, Worker(server.url).running():
        client.learn(SECRET, "billing", id="T-7")
        [outcome] = client.send("train", [{"op": "erase", "id": "T-7"}])
        on_disk = b"".join(file.read_bytes() for file in (tmp_path / "appendonlydir").iterdir())
    assert (outcome.get("aof"), b"Quixley" in on_disk) == (expected, expected == "kept")


def test_a_rollback_that_must_keep_a_setting_is_refused_if_it_would_not(client, worker):
    client.learn_many(*GOOD)
    [rebuilt] = client.send("train", [{"op": "rebuild", "settings": {"capacity": 20}, "switch": True}])
    rollback = {"op": "rollback", "snapshot": rebuilt["undo"]}
    assert client.send("train", [rollback | {"keep": ["capacity"]}])[0]["code"] == "forbidden"
    assert len(texts(client)) == 20
    client.send("train", [rollback | {"keep": ["encoder"]}])
    assert (texts(client), client.status().settings.capacity) == (GOOD[0], 50_000)


def test_a_stretch_before_an_import_cannot_be_dropped(redis_url, raw, client, worker, tmp_path):
    first = train(raw, *GOOD)[0]
    trained(MORE).save(tmp_path / "model")
    command(redis_url, "import", tmp_path / "model")
    assert "replaced the model" in command(redis_url, "rollback", "--drop", first, check=False).stderr
    with pytest.raises(InputError, match="no snapshot"):
        client.rollback("typo")
