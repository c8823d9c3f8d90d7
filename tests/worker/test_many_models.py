"""One worker for many models: finding them, dividing them, their sleep, and deleting them."""

import gc
import threading
import time
import weakref

import pytest

from streamclf import Client, InputError
from streamclf.models import Model
from streamclf.settings import Settings
from streamclf.store import catalog, registry
from streamclf.store.connection.link import BlockingLink, finish
from streamclf.worker import Worker
from streamclf.worker.edits import admin
from streamclf.worker.learning.replica import DeletedError, Replica
from streamclf.worker.scheduling.lanes import Lane
from tests.servers import eventually
from tests.service import PROBES, WorkerProcess, ask, assert_serves, examples, key, link, read, train, trained

FIRST, SECOND = examples(40), examples(40, seed=1)


def awake(worker):
    return set(worker._scheduler._awake)


def assert_each_serves(url, expected):
    for name, model in expected.items():
        with Client(url, name) as client:
            assert_serves(client, model)


def fill(raw, count):
    """Each model gets other examples."""
    for number in range(count):
        train(raw, *examples(20, number), model=f"shop-{number}")
    return {f"shop-{number}": trained(examples(20, number)) for number in range(count)}


def test_a_pattern_serves_the_models_that_match_whenever_they_appear(redis_url, raw):
    expected = fill(raw, 3)
    train(raw, *FIRST, model="other")
    with Worker(redis_url, "shop-*", settings={"capacity": 500}).running():
        ask(raw, ["a"], model="shop-new")
        assert read(raw, "predictions", 1, model="shop-new")[0]["abstain"] == "untrained"
        assert_each_serves(redis_url, expected)
        assert Client(redis_url, "shop-1").wait().settings.capacity == 500
        assert [len(Client(redis_url, name).status().workers) for name in ("shop-2", "other")] == [1, 0]
    assert Client(redis_url).models() == [*expected, "shop-new"]


@pytest.mark.parametrize("pattern", ["", "a b", "a{*", "[ab*", "x" * 65])
def test_a_bad_pattern_is_refused(redis_url, pattern):
    with pytest.raises(InputError, match="cannot name"):
        Worker(redis_url, pattern)


def test_idle_models_are_saved_sleep_and_wake_whole(redis_url, raw):
    expected = fill(raw, 8)
    with Worker(redis_url, "shop-*", memory=int(2.5 * expected["shop-0"].nbytes)).running() as worker:
        eventually(lambda: all(Client(redis_url, name).status().learned for name in expected))
        eventually(lambda: len(awake(worker)) <= 4)
        for name in expected.keys() - awake(worker):
            raw.xtrim(key("train", name), maxlen=0, approximate=False)
        for name, model in expected.items():
            train(raw, *SECOND, model=name)
            model.learn_many(*SECOND)
        assert_each_serves(redis_url, expected)


def test_a_model_that_only_wakes_to_answer_is_neither_reported_nor_observed_without_limit(redis_url, raw, monkeypatch):
    monkeypatch.setattr("streamclf.worker.serving.traffic._ROUTINE_BURST", len(PROBES))
    monkeypatch.setattr("streamclf.worker.serving.traffic._ROUTINE_RATE", 0)
    train(raw, *FIRST, model="shop-1")
    with Worker(redis_url, "shop-*", memory=1).running() as worker:
        for round in 1, 2, 3:
            ask(raw, PROBES, model="shop-1")
            read(raw, "predictions", round * len(PROBES), model="shop-1")
            eventually(lambda: not awake(worker))
            monkeypatch.setattr(Model, "report", None)
    assert raw.xlen(key("train", "shop-1")) == len(FIRST[0]) + 1
    assert not raw.hexists(key("meta", "shop-1"), "failure")


def test_a_lone_request_takes_one_round_trip_and_needs_no_notification(redis_url, raw, monkeypatch):
    with Worker(redis_url, "*").running() as worker:
        ask(raw, ["the first"])
        read(raw, "predictions", 1)
        time.sleep(0.6)  # Longer than one wait in Redis.
        sent, transmit = [], BlockingLink._transmit
        monkeypatch.setattr(worker._scheduler, "notify", lambda changes: False)
        monkeypatch.setattr(worker._scheduler, "check", lambda names=None: None)
        monkeypatch.setattr(BlockingLink, "_transmit", lambda *given: sent.append(given[2]) or transmit(*given))
        for text in PROBES:
            last = raw.xinfo_stream(key("predictions"))["last-generated-id"]
            ask(raw, [text])
            assert raw.xread({key("predictions"): last}, block=5000)
    assert any("confidence" in first and rest[0][0] == "XREADGROUP" for first, *rest in sent if rest)


def test_a_sleeping_model_is_freed_without_a_garbage_collection(redis_url, raw, monkeypatch):
    models, open_encoder = [], Model.open_encoder
    monkeypatch.setattr(Model, "open_encoder", lambda model: models.append(weakref.ref(model)) or open_encoder(model))
    with Worker(redis_url, "shop-*", memory=1).running():
        gc.disable()
        try:
            train(raw, *FIRST, model="shop-1")
            ask(raw, PROBES, model="shop-1")
            read(raw, "predictions", len(PROBES), model="shop-1")
            eventually(lambda: models and not any(model() for model in models))
        finally:
            gc.enable()


def test_idle_models_cost_no_commands_threads_or_connections(redis_url, raw):
    threads = threading.active_count()
    for number in range(100):
        train(raw, ["a"], ["b"], model=f"shop-{number}")
    with Worker(redis_url, "shop-*", memory=1).running() as worker:
        eventually(lambda: len(raw.keys("*:report")) == 100 and not awake(worker), timeout=60)

        def commands_in_a_second():
            before = raw.info("stats")["total_commands_processed"]
            time.sleep(1)
            return raw.info("stats")["total_commands_processed"] - before

        eventually(lambda: commands_in_a_second() < 200)
        assert threading.active_count() - threads < 45


def test_workers_divide_the_models_and_take_over(redis_url, raw, tmp_path):
    with (
        WorkerProcess(redis_url, tmp_path / "log", "--model", "shop-*") as doomed,
        Worker(redis_url, "shop-*", claim_after=1).running() as survivor,
    ):
        doomed.serving()
        expected = fill(raw, 20)
        assert_each_serves(redis_url, expected)
        eventually(lambda: 0 < len(awake(survivor)) < 20)
        doomed.kill()
        for name, model in expected.items():
            train(raw, *SECOND, model=name)
            model.learn_many(*SECOND)
        assert_each_serves(redis_url, expected)


def test_the_division_is_even_stable_and_leaves_no_worker_idle():
    def team(size, models, **more):
        said = {"pattern": "m*", "state": "serving", "uptime": 0, "memory": 0, "models": models}
        return [registry.Member(name=f"w{number}", **said, **more) for number in range(size)]

    three, four = ([registry.serving(team(size, 900), f"m{n}")[0].name for n in range(900)] for size in (3, 4))
    assert all(250 < three.count(f"w{number}") < 350 for number in range(3))
    assert all(after in (before, "w3") for before, after in zip(three, four, strict=True))
    assert [len(registry.serving(team(4, models), "m0")) for models in (1, 2, 4, 900)] == [4, 2, 1, 1]
    assert [len(registry.serving(team(4, 900, busy=("m0",)), name)) for name in ("m0", "m1", "x")] == [4, 1, 0]


def test_others_help_with_a_model_that_one_worker_cannot_keep_up_with(redis_url, raw, monkeypatch):
    predict_many = Model.predict_many

    def slowly(model, texts, **options):
        time.sleep(0.005 * len(texts))
        return predict_many(model, texts, **options)

    monkeypatch.setattr(Model, "predict_many", slowly)
    monkeypatch.setattr("streamclf.worker.scheduling.scheduler._BUSY_AFTER", 0.2)
    fill(raw, 4)
    with (
        Worker(redis_url, "shop-*", claim_after=1).running() as one,
        Worker(redis_url, "shop-*", claim_after=1).running() as other,
    ):

        def copies():
            return ["shop-0" in awake(worker) for worker in (one, other)].count(True)

        eventually(
            lambda: len(awake(one)) + len(awake(other)) <= 4 and len(one._scheduler) == len(other._scheduler) == 4
        )
        eventually(lambda: len(registry.serving(finish(registry.members(link(redis_url))), "shop-0")) == 1)
        eventually(lambda: copies() <= 1)
        ask(raw, PROBES * 200, model="shop-0")
        eventually(lambda: copies() == 2)


def test_a_stuck_or_broken_model_does_not_hold_up_the_others(redis_url, raw, monkeypatch, caplog):
    release, learn_each = threading.Event(), Model.learn_each

    def troubled(model, texts, *more, **options):
        if texts == ["stuck"]:
            release.wait()
        return 1 / 0 if texts == ["broken"] else learn_each(model, texts, *more, **options)

    monkeypatch.setattr(Model, "learn_each", troubled)
    with Worker(redis_url, "shop-*").running():
        try:
            for number in range(4):
                train(raw, ["stuck"], ["x"], model=f"shop-stuck{number}")
                ask(raw, ["a"], model=f"shop-stuck{number}")
            train(raw, ["broken"], ["x"], model="shop-broken")
            raw.set(key("predict", "shop-wrong"), "not a stream")
            assert_each_serves(redis_url, fill(raw, 2))
            broken = Client(redis_url, "shop-broken")
            assert "ZeroDivisionError" in eventually(lambda: broken.status().problem)
        finally:
            release.set()
        monkeypatch.undo()
        eventually(lambda: broken.status().learned == 1 and not broken.status().problem)
    assert caplog.text.count("'shop-broken' is not served") == 1


def test_a_lane_gives_turns_in_rotation():
    turns = []
    lane = Lane(lambda name: turns.append(name) or (0 if name == "flood" and len(turns) < 200 else None), 1, 1)
    for name in "flood", "a", "b", "a":
        lane.add(name)
    lane.tick()
    eventually(lambda: len(turns) == 200)
    lane.close()
    assert turns[:5] == ["flood", "a", "b", "flood", "flood"]


@pytest.mark.parametrize("pattern", ["default", "*"])
def test_a_deleted_model_stays_deleted_and_its_name_can_be_used_again(redis_url, raw, pattern):
    def workers():
        return Worker(redis_url, pattern, snapshot_every=0.05).running()

    with workers() as first, workers() as second:
        with Client(redis_url) as client:
            client.learn_many(*FIRST)
            assert_serves(client, trained(FIRST))
        assert finish(catalog.delete(link(redis_url)))
        eventually(lambda: not awake(first) and not awake(second))
        assert not finish(catalog.delete(link(redis_url)))
    with workers(), Client(redis_url) as client:
        assert (raw.keys(key("*")), client.models()) == ([], [])
        client.learn_many(*SECOND)
        assert_serves(client, trained(SECOND))


def test_a_worker_that_was_paused_through_a_deletion_does_not_bring_the_model_back(redis_url, raw):
    train(raw, *FIRST)
    (paused := Replica(link(redis_url), Settings())).catch_up()
    finish(catalog.delete(link(redis_url)))
    train(raw, ["a"], ["b"])
    assert admin.current(link(redis_url)).learned == 1
    for _ in range(2):
        with pytest.raises(DeletedError):
            paused.catch_up()
    assert [each.kind for each in Client(redis_url).status().snapshots] == ["new"]


@pytest.mark.parametrize("asleep", [False, True])
def test_models_are_put_back_into_an_emptied_redis(redis_url, raw, asleep):
    expected = fill(raw, 3)
    with Worker(redis_url, "shop-*", memory=1 if asleep else 1 << 30).running() as worker:
        assert_each_serves(redis_url, expected)
        eventually(lambda: not asleep or not awake(worker))
        with raw.pipeline() as at_once:  # One has a new label before the worker can notice.
            at_once.flushall().xadd(key("train", "shop-0"), {"text": "a voucher", "label": "offers"}).execute()
        expected["shop-0"].learn("a voucher", "offers")
        eventually(lambda: Client(redis_url).models() == list(expected))
        assert_each_serves(redis_url, expected)


def test_no_copy_brings_back_what_was_deleted_or_erased_while_it_slept(redis_url, raw):
    expected = fill(raw, 3)
    with Worker(redis_url, "shop-*", memory=1).running() as worker, Client(redis_url, "shop-1") as client:
        client.learn("Wilhelmina Quixley", "billing", id="T-7", wait=True)
        assert_each_serves(redis_url, {"shop-0": expected["shop-0"], "shop-2": expected["shop-2"]})
        eventually(lambda: not awake(worker))
        Client(redis_url, "shop-0").delete_model()
        client.erase(id="T-7")
        client.wait()
        eventually(lambda: not awake(worker) and len(worker._scheduler) == 2)
        raw.flushall()
        eventually(lambda: client.models() == ["shop-1", "shop-2"])
        assert (client.examples().total, client.examples(words="Quixley").total) == (20, 0)
