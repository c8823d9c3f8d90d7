"""After an erasure, no key of a real Redis holds the text."""

import json
import threading
from contextlib import ExitStack

import msgpack
import pytest

from streamclf import Client, InputError
from streamclf.demo.server import throwaway_redis
from streamclf.store.training import snapshots
from streamclf.worker import Worker
from streamclf.worker.edits import admin, erasure, jobs
from tests.servers import RedisServer, eventually
from tests.service import WorkerProcess, command, examples, key, link, read
from tests.stored import stored_bytes

SECRET = "Wilhelmina Quixley wants a refund on card DE4450010517"


@pytest.fixture
def server(tmp_path):
    """Its dumps are not compressed, so that they can be searched."""
    with RedisServer(tmp_path / "redis", "--save", "", "--rdbcompression", "no") as started:
        yield started


def holders(server, word="Quixley"):
    with server.connect() as raw:
        return sorted(name for name, content in stored_bytes(raw).items() if word.lower().encode() in content.lower())


def spread(raw, client):
    """Put the text everywhere that it can get to. Returns the answers to a batch that held it."""
    client.learn_many(*examples(90), ids=range(90))
    raw.xadd(key("train"), {"text": SECRET, "label": "billing", "id": "T-7"})
    raw.xadd(key("train"), {"text": SECRET})
    raw.xadd(key("predict"), {"text": SECRET, "explain": 1})
    raw.xadd(key("predict"), {"text": "a refund on my card", "explain": 1, "reply": "elsewhere"})
    raw.xadd(
        key("predict"), {"msgpack": msgpack.packb([{"text": "wants a refund", "explain": True}, {"text": "late"}])}
    )
    raw.xadd(key("predict"), {"search": json.dumps({"words": "Quixley"}), "reply": "search"})
    raw.xadd(key("predict"), {"text": SECRET, "label": "oops"})
    raw.xadd(key("feedback"), {"request": "1-1", "label": "billing", "text": SECRET})
    return client.predict_many(["my voucher expired", SECRET, "the courier is late"], ids=["V", "T-7", "C"])


def test_the_text_is_in_no_key_with_three_workers_and_kills_in_between(server, tmp_path):
    with ExitStack() as stack:
        raw, client = stack.enter_context(server.connect()), stack.enter_context(Client(server.url, timeout=180))

        def start(number):
            options = ("--snapshot-every", "0.5", "--claim-after", "1")
            return stack.enter_context(WorkerProcess(server.url, tmp_path / f"{number}.log", *options))

        workers = [worker.serving() for worker in [start(number) for number in range(3)]]
        spread(raw, client)
        eventually(lambda: any("snapshot:" in name for name in holders(server)), timeout=60)
        workers[0].kill()
        start(3)
        client.learn_many(*examples(100, seed=1), ids=range(100, 200))
        erasing = threading.Thread(target=lambda: client.erase(id="T-7"))
        erasing.start()
        eventually(lambda: raw.xlen(key("jobs")) or not erasing.is_alive(), timeout=60)
        workers[1].kill()
        client.learn_many(*examples(100, seed=2), ids=range(200, 300))
        erasing.join()
        assert holders(server) == []

        client.wait()
        assert client.examples(limit=1).total == 290
        assert "Quixley" not in command(server.url, "export", "--examples", "-").stdout
        assert len({json.dumps(client.predict("a refund").scores) for _ in range(20)}) == 1
        client.learn("one more", "billing")
        eventually(lambda: snapshots.listing(link(server.url))[-1].kind == "periodic", timeout=60)
        assert holders(server) == []


def test_nothing_else_is_lost_and_the_text_cannot_come_back(server, monkeypatch):
    monkeypatch.setattr("streamclf.worker.serving.review.DOUBTFUL_MARGIN", 2)
    with server.connect() as raw, Client(server.url) as client, Worker(server.url).running():
        voucher, secret, _ = spread(raw, client)
        raw.xgroup_create(key("predictions"), "router", "0")
        before = [entry for entry, _ in raw.xrange(key("predictions"))]
        streams = {name.rpartition("}:")[2] for name in holders(server)}
        assert streams >= {"train", "predict", "predictions", "review", "rejected", "reply:elsewhere", "reply:search"}

        assert client.erase(id="T-7") == 1

        assert holders(server) == []
        assert [entry for entry, _ in raw.xrange(key("predictions"))] == before
        assert len(list(client.predictions("router", idle=0))) == 3
        assert "my voucher expired" in [item.text for item in client.review()]
        client.correct(voucher, "offers")
        client.relabel("C", "shipping")
        assert client.examples(limit=1).total == 92
        for late, code in (
            (lambda: client.correct(secret, "x"), "unknown_request"),
            (lambda: client.relabel("T-7", "x"), "unknown_id"),
        ):
            with pytest.raises(InputError) as raised:
                late()
            assert raised.value.code == code
        assert holders(server) == []
        assert client.send("train", [{"text": SECRET, "label": "billing"}])[0]["code"] == "erased"
        assert holders(server) == [key("train")]


@pytest.mark.parametrize("fate", ["forgotten", "evicted", "only asked", "only rejected"])
def test_a_text_that_the_model_no_longer_holds_is_found_by_its_id(server, fate):
    with server.connect() as raw, Client(server.url) as client, Worker(server.url, settings={"capacity": 50}).running():
        if fate == "only asked":
            client.predict(SECRET, id=7)
        else:
            example = {"text": SECRET, "id": 7} | ({} if fate == "only rejected" else {"label": "billing"})
            raw.xadd(key("train"), {"msgpack": msgpack.packb(example)})
        if fate == "forgotten":
            client.forget(7)
        client.learn_many(*examples(60))
        assert "Erased 7" in command(server.url, "erase", "--id", 7).stdout
        assert holders(server) == []
        assert client.send("train", [{"text": SECRET, "label": "billing"}])[0]["code"] == "erased"


@pytest.mark.parametrize("method", ["blend", "tags"])
def test_a_source_of_named_fields_and_tokens_is_erased_and_shared_values_stay(server, method):
    ticket = {"subject": "Quixley", "body": SECRET, "tier": "gold"}
    with Client(server.url) as client, Worker(server.url, settings={"method": method}).running():
        client.learn_many([ticket, ["Quixley", "card"]], ["billing"] * 2, source="import")
        client.learn_many([{"body": text, "tier": "gold"} for text in examples(30)[0]], examples(30)[1])
        client.predict_many([ticket, ["Quixley", "card"], SECRET], explain=True)
        other = client.predict({"body": "my card", "tier": "gold"})
        assert client.erase(source="import") == 2
        assert holders(server) == []
        client.correct(other, "billing")
        assert client.examples(limit=1).total == 31


@pytest.mark.parametrize("owner", [{"id": "T-7"}, {"source": "import"}])
@pytest.mark.parametrize(
    "content",
    [
        {"text": SECRET},
        {"fields": json.dumps({"name": "Quixley"})},
        {"tokens": '["Quixley"]'},
        {"text": SECRET, "fields": "[1]"},
    ],
)
def test_a_rejected_message_is_erased_with_its_copies_after_the_log_has_gone(server, owner, content):
    with server.connect() as raw, Client(server.url) as client, Worker(server.url).running():
        raw.xadd(key("train"), content | owner)
        raw.xadd(key("predict"), content)
        client.learn_many(*examples(10), ids=range(10))
        client.erase(id=0)
        assert holders(server)
        client.erase(**owner)
        assert holders(server) == []


def test_copies_that_differ_in_spacing_or_case_are_erased_and_cannot_come_back(server):
    copies = [f"{SECRET} ", SECRET.replace(" ", "\r\n"), SECRET.replace(" ", "\xa0"), SECRET.upper()]
    with server.connect() as raw, Client(server.url) as client, Worker(server.url).running():
        client.learn_many(*examples(30))
        client.learn(SECRET, "billing", id="T-7")
        client.learn_many(copies, ["billing"] * 4)
        client.predict_many(copies, explain=True)
        raw.xadd(key("train"), {"text": copies[1]})
        assert client.erase(id="T-7") == 5
        assert holders(server) == []
        outcomes = client.send("train", [{"text": f"\t{copy}", "label": "billing"} for copy in copies])
        assert [each["code"] for each in outcomes] == ["erased"] * 4


def test_erasing_a_blank_request_leaves_the_rejections_of_others(raw, client, worker):
    raw.xadd(key("train"), {"text": "my card", "label": ""})
    client.predict(" ", id="T-7")
    client.erase(id="T-7")
    assert "my card" in client.rejected()[0].message


def test_an_unknown_id_is_an_error_and_costs_no_history(redis_url, raw, client, worker):
    client.learn_many(*examples(30), wait=True)
    for _ in range(2):  # The first attempt's rejection has that id too.
        with pytest.raises(InputError, match="typo") as raised:
            client.erase(id="typo")
    assert (raised.value.code, len(read(raw, "train"))) == ("unknown_id", 3)


@pytest.mark.parametrize("step", ["_blank_snapshots", "_blank_log", "_switch", "scrub"])
def test_an_erasure_that_is_interrupted_is_finished_by_the_next_worker(server, monkeypatch, step):
    with server.connect() as raw, Client(server.url) as client:
        with Worker(server.url).running():
            spread(raw, client)
        raw.xadd(key("train"), {"op": "erase", "id": "T-7", "reply": "me"})
        admin.current(link(server.url))
        original = getattr(erasure, step)

        def dying(*arguments):
            original(*arguments)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(erasure, step, dying)
            jobs.run(link(server.url))
        with Worker(server.url).running():
            assert [(each["status"], each["count"]) for each in read(raw, "reply:me", 1)] == [("erased", "1")]
            assert client.examples(limit=1).total == 90
        assert holders(server) == []


def test_a_rollback_just_before_does_not_bring_the_text_back(server):
    with server.connect() as raw, Client(server.url) as client:
        with Worker(server.url).running():
            client.learn(SECRET, "billing", id="T-7", wait=True)
        raw.xadd(key("train"), {"op": "rollback", "snapshot": client.status().snapshots[-1].name})
        raw.xadd(key("train"), {"op": "erase", "id": "T-7", "reply": "me"})
        with Worker(server.url).running():
            assert read(raw, "reply:me", 1)[0]["status"] == "erased"
        assert holders(server) == []


def test_an_erasure_works_on_the_demos_stand_in_for_redis(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with throwaway_redis() as (url, _), Client(url) as client, Worker(url).running():
        client.learn_many([SECRET, "late", "card"], ["a", "b", "a"], ids=range(3))
        client.predict_many([SECRET, "late"], explain=True)
        assert client.erase(id=0) == 1
        assert [example.text for example in client.examples()] == ["late", "card"]


@pytest.mark.parametrize(
    "fields",
    [
        {"txt": SECRET},
        {"fields": json.dumps({"body": SECRET, "parts": [1]})},
        {"tokens": SECRET},
        {"op": "relabel", "text": SECRET},
    ],
)
def test_a_text_that_was_sent_wrongly_is_erased_by_its_id(server, fields):
    with server.connect() as raw, Client(server.url) as client, Worker(server.url).running():
        if "op" in fields:
            client.learn("an earlier wording", "shipping", id="T-7")
        raw.xadd(key("train"), fields | {"label": "billing", "id": "T-7"})
        client.erase(id="T-7")
        assert holders(server) == []
        with pytest.raises(InputError, match="Nothing that is kept"):
            client.erase(id="T-7")


def test_the_commands_take_every_id_and_source_that_is_given(server):
    with Client(server.url) as client, Worker(server.url).running():
        for name in "abcdefg":
            client.learn(f"text {name}", "billing", id=name, source=name)
        failed = command(server.url, "erase", "--id", "a", "--id", "typo", "--id", "b", check=False)
        assert (failed.exit_code, failed.stdout.count("Erased")) == (1, 2)
        assert "'typo'" in failed.stderr
        command(server.url, "forget", "--id", "c", "--id", "d")
        failed = command(server.url, "forget", "--source", "typo", "--source", "e", "--source", "f", check=False)
        assert (failed.exit_code, failed.stdout.count("To undo")) == (1, 2)
        assert [example.id for example in client.examples()] == ["g"]
