"""However many models have slow work, the others go on, and the worker can stop."""

import threading
import time

import msgpack
import pytest

from streamclf import Client
from streamclf.common import turns
from streamclf.models import Model
from streamclf.store.api_keys import DEFAULT_MAX_MODELS
from streamclf.worker import Worker
from streamclf.worker.edits import replay
from streamclf.worker.scheduling import lanes
from tests.servers import eventually
from tests.service import ask, assert_serves, examples, key, read, train, trained


@pytest.mark.parametrize(
    ("method", "item"), [("forget", {"op": "forget", "id": "x"}), ("_checked", {"text": "slow", "label": "wrong"})]
)
def test_slow_logs_hold_up_neither_a_neighbour_nor_the_end(redis_url, raw, monkeypatch, method, item):
    real, busy = getattr(Model, method), set()

    def slowly(model, *arguments):
        if model.settings.allowed_labels:
            busy.add(id(model))
            time.sleep(0.05)
        return real(model, *arguments)

    names = [f"slow-{number}" for number in range(20)]  # More than any lane has threads.
    with monkeypatch.context() as patch, Worker(redis_url, "*").running():
        patch.setattr(Model, method, slowly)
        for name in names:
            with Client(redis_url, name) as client:
                client.configure(allowed_labels=["right"])
            raw.xadd(key("train", name), {"msgpack": msgpack.packb([item] * 2000)})  # 100 s of work, or more.
            ask(raw, ["waits for its model"], name)
        eventually(lambda: len(busy) == len(names))
        with Client(redis_url, "neighbour", timeout=10) as client:
            client.learn_many(*examples(30), wait=True)
            assert_serves(client, trained(examples(30)))
        stopping = time.monotonic()
    assert time.monotonic() - stopping < 10

    with Worker(redis_url, "slow-0").running():  # What was cut short is done again, once.
        assert len(read(raw, "rejected", 2000, "slow-0")) == 2000


@pytest.mark.parametrize(("models", "long_seconds"), [(DEFAULT_MAX_MODELS, turns.LONG_SECONDS), (3, 600)])
def test_one_keys_rebuilds_do_not_hold_up_a_neighbours_erasure(redis_url, raw, monkeypatch, models, long_seconds):
    """A few do not even until they count as long."""
    monkeypatch.setattr(lanes, "LONG_SECONDS", long_seconds)
    rebuilt, begun, released = replay.rebuilt, [], threading.Event()
    monkeypatch.setattr(replay, "rebuilt", lambda *given: (begun.append(1), released.wait(60), rebuilt(*given))[2])
    with Worker(redis_url, "*").running(), Client(redis_url, "neighbour") as client:
        try:
            for name in (f"slow-{number}" for number in range(models)):
                train(raw, *examples(5), name)
                raw.xadd(key("train", name), {"op": "rebuild", "settings": '{"capacity": 100}'})
            eventually(lambda: len(begun) == models)
            client.learn("a secret", "billing", id="7")
            assert client.erase("7") == 1
            assert all(raw.xlen(key("jobs", f"slow-{number}")) for number in range(models))
        finally:
            released.set()


def test_a_series_of_short_jobs_counts_as_slow(worker, client, monkeypatch):
    rebuilt, was_slow = replay.rebuilt, []

    def slowly(*given):
        was_slow.append("default" in turns.slow_owners())
        time.sleep(turns.LONG_SECONDS / 4)
        return rebuilt(*given)

    monkeypatch.setattr(replay, "rebuilt", slowly)
    client.learn_many(*examples(5))
    client.send("train", [{"op": "rebuild", "settings": {"capacity": 100}}] * 8)
    assert was_slow[4:] == [True] * 4


def test_a_worker_that_is_stopped_in_mid_entry_saves_nothing_of_it(redis_url, raw, monkeypatch):
    texts, labels = examples(60)
    items = [
        item
        for text, label in zip(texts, labels, strict=True)
        for item in ({"text": text, "label": label}, {"op": "forget", "id": "unknown"})
    ]
    forget, begun = Model.forget, threading.Event()
    with monkeypatch.context() as patch, Worker(redis_url).running():
        patch.setattr(Model, "forget", lambda *arguments: (begun.set(), time.sleep(0.2), forget(*arguments)))
        train(raw, *examples(10, seed=1))
        raw.xadd(key("train"), {"msgpack": msgpack.packb(items)})
        assert begun.wait(20)
    assert not raw.exists(key("rejected"))
    with Worker(redis_url).running(), Client(redis_url) as client:
        assert_serves(client, trained(examples(10, seed=1), (texts, labels)))


@pytest.mark.parametrize("seconds", [0.02, 0.16])
def test_long_turns_together_use_one_core_but_small_ones_never_sleep(seconds):
    """A real sleep is replaced by its request, so that the machine's load does not matter."""
    together, slept, used = threading.Barrier(4), [], []

    class Stopping:
        def wait(self, seconds):
            slept.append(seconds)

    def work(name):
        with turns.turn(name, Stopping()):
            time.sleep(turns.LONG_SECONDS)
            turns.give_way()
            together.wait()
            started = time.thread_time()
            while time.thread_time() - started < seconds:
                pass
            time.sleep(turns.LONG_SECONDS)
            used.append(max(0, time.thread_time() - started - turns.LONG_SECONDS))
            turns.give_way()
            together.wait()

    threads = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(slept) == pytest.approx(3 * sum(used), rel=0.3)
    assert not turns.slow_owners()
