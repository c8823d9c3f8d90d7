import asyncio
import inspect
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

from streamclf import AsyncClient, Client, InputError
from streamclf.client import NoWorkerError, UnavailableError
from streamclf.worker import Worker
from tests.servers import free_port
from tests.service import PROBES, LossyProxy, ask, assert_serves, examples, key, read, trained


def test_the_client_loads_neither_numpy_nor_numba():
    code = "import sys; from streamclf import Client; sys.exit(bool({'numpy', 'numba'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_both_clients_have_the_same_calls():
    def calls(kind):
        return {name: list(inspect.signature(call).parameters) for name, call in vars(kind).items() if name[0] != "_"}

    assert calls(Client) == calls(AsyncClient)


def test_many_batches_keep_their_order(worker, client, raw):
    texts, labels = examples(9500)
    client.learn_many(iter(texts), np.array(labels), wait=True)
    answers = client.predict_many(texts, ids=range(9500))
    assert answers.labels == trained((texts, labels)).predict_many(texts).labels
    assert [answer.id for answer in answers] == [str(index) for index in range(9500)]
    assert sum(raw.xlen(name) for name in raw.keys(key("reply:*"))) == 0
    assert client.predict_many([]) == []


def test_learn_replace_forget_and_explain(worker, client):
    model = trained(examples(60))
    client.learn_many(*examples(60))
    for target in model, client:
        target.learn("voucher", "billing", id="a")
        target.learn(["coupon"], "shipping", id="b", via="correction")
        target.learn("voucher", "account", id="a")
        target.forget("b")
    assert_serves(client, model)
    assert (
        client.predict("my voucher", explain=True).explanation == model.predict("my voucher", explain=True).explanation
    )
    with pytest.raises(InputError) as raised:
        client.forget("b")
    assert raised.value.code == "unknown_id"


@pytest.mark.parametrize(
    ("texts", "labels", "reason"),
    [
        (["a", ""], ["x", "y"], "Item 1: The text is empty"),
        (["a", "b\ud800"], ["x", "y"], "Item 1: .*UTF-8"),
        (["a", "b"], ["x", float("nan")], "Item 1: Bad label"),
        (["a", b"b"], ["x", "y"], "Item 1: Bad text"),
        (["a", np.array([np.inf])], ["x", "y"], "Item 1: .*finite"),
        (["a", "b"], ["x"], "2 texts but 1 labels"),
        ("ab", ["x", "y"], "must be a list"),
    ],
)
def test_nothing_is_sent_if_any_item_is_malformed(client, raw, texts, labels, reason):
    with pytest.raises(InputError, match=reason):
        client.learn_many(texts, labels)
    assert not raw.keys()


def test_send_gives_an_outcome_for_each_item(worker, client):
    lesson = {"text": "a", "label": 1, "id": 5, "reply": "elsewhere", "origin": "email", "_feedback": "1-1"}
    outcomes = client.send(
        "train", [lesson, "nonsense", {"text": "b", "id": 6}, lesson, {"op": "relabel", "id": "z", "label": 1}]
    )
    assert [(each["status"], each.get("id"), each.get("code")) for each in outcomes] == [
        ("learned", "5", None),
        ("rejected", None, "bad_message"),
        ("rejected", "6", "bad_label"),
        ("replaced", "5", None),
        ("rejected", "z", "unknown_id"),
    ]
    assert [(each.stream, each.code, each.item) for each in client.rejected()] == [("train", "unknown_id", 2)]


@pytest.mark.parametrize("count", [1, 25_000])
def test_a_write_repeated_after_a_lost_reply_is_appended_once(redis_server, raw, count):
    texts, labels = examples(count)
    texts[-1] = "the last words"
    with LossyProxy(redis_server.port) as proxy, Client(proxy.url) as client:
        proxy.lose_reply(b"the last words")
        client.learn_many(texts, labels)
        assert proxy.lost == 1
    assert [item["text"] for batch in read(raw, "train") for item in batch] == texts


def test_an_answer_whose_delivery_is_lost_is_read_again(redis_server, worker):
    with LossyProxy(redis_server.port) as proxy, Client(proxy.url) as client:
        proxy.lose_reply(b"untrained", in_reply=True)
        assert client.predict("a").abstain == "untrained"
        assert proxy.lost == 1


def test_no_redis_and_no_worker_each_name_the_cure(redis_url):
    with pytest.raises(UnavailableError, match="--redis-url") as raised:
        Client(f"redis://:hunter2@127.0.0.1:{free_port()}").learn("a", "b")
    assert "hunter2" not in str(raised.value)
    with (
        Client(redis_url, "m", timeout=0.1) as client,
        pytest.raises(NoWorkerError, match="streamclf worker --model m"),
    ):
        client.predict("a")


def test_all_labels_of_a_call_stay_queued_when_no_worker_answers(redis_url):
    with Client(redis_url, timeout=0.1) as client:
        with pytest.raises(NoWorkerError):
            client.learn_many([f"text {n}" for n in range(10_000)], ["a", "b"] * 5000, wait=True)
        assert client.status().queued["train"] == 10_000


@pytest.mark.parametrize("url", ["localhost", "redis://:hunter2@h:port", "redis://:hunter2/x@h", "redis://h?hunter2=1"])
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="URL is not valid") as raised:
        Client(url)
    assert "hunter2" not in str(raised.value)


def test_threads_and_forked_children_share_a_client(worker, client):
    client.learn_many(*examples(50))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: client.predict("card", id=n).id, range(100))) == list(map(str, range(100)))
    if (child := os.fork()) == 0:
        try:
            client.learn("from the child", "billing")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    client.learn("from the parent", "billing")
    assert client.wait().learned == 52


def test_the_async_client_serves_many_tasks_and_survives_cancellation(worker, redis_url):
    async def scenario():
        async with AsyncClient(redis_url) as client:
            await client.learn_many(*examples(80))
            doomed = asyncio.create_task(client.predict("parcel"))
            await asyncio.sleep(0)
            doomed.cancel()
            answers = await asyncio.gather(*(client.predict(text) for text in PROBES * 5))
            await client.send("predict", [{"text": "card"}], wait=False)
            return answers, [each.label async for each in client.predictions("app", idle=0.5)]

    answers, streamed = asyncio.run(scenario())
    assert [answer.label for answer in answers] == trained(examples(80)).predict_many(PROBES * 5).labels
    assert streamed == ["billing"]


def test_the_predictions_iterator_hands_on_what_was_not_finished(worker, client, raw):
    client.learn_many(*examples(50))
    requests = ask(raw, PROBES)
    requests += [each["request"] for each in client.send("predict", [{"text": "a"}, {"text": "b"}], wait=False)]
    read(raw, "predictions", len(PROBES) + 1)
    first = client.predictions("app")
    assert [each.request for each in islice(first, 5)] == requests[:5]
    first.close()
    assert [each.request for each in client.predictions("app", idle=0)] == requests[4:]
    assert raw.xpending(key("predictions"), "app")["pending"] == 0


def test_a_review_item_can_be_labelled_after_its_request_is_trimmed(worker, client, raw):
    client.learn_many(*examples(50))
    client.send("predict", [{"text": "zebra", "review": False}])
    client.predict_many(["voucher", "coupon"], ids=["v", "c"], top=0)
    queue = {item.id: item for item in client.review()}
    assert {name: item.text for name, item in queue.items()} == {"v": "voucher", "c": "coupon"}
    assert len(queue["v"].scores) == 3
    raw.xtrim(key("predict"), maxlen=0, approximate=False)
    client.correct(queue["v"], "offers")
    assert client.dismiss(queue["c"])
    assert (client.review(), client.dismiss(queue["c"]), client.wait().labels["offers"]) == ([], False, 1)
    with pytest.raises(InputError, match="not retained"):
        client.correct(queue["c"], "offers")


def test_status_counts_what_happened(redis_url, client, raw):
    assert not client.status().exists
    client.learn_many(*examples(40))
    ask(raw, ["card", ""])
    assert client.status().backlog == {"train": 1, "predict": 2, "feedback": 0}
    with Worker(redis_url).running() as worker:
        read(raw, "predictions", 2)
        status = client.wait()
    report = trained(examples(40)).report()
    assert (status.labels, status.accuracy, status.per_label) == (report.labels, report.accuracy, report.per_label)
    assert status.backlog == {"train": 0, "predict": 0, "feedback": 0}
    assert {name: n for name, n in status.counters.items() if n} == {"answered": 2, "abstained": 1, "trained": 40}
    assert status.latency.buckets[-1][1] == status.latency.count == 2
    assert [(each.name, each.lag) for each in status.workers] == [(worker.name, 0)]
    assert (client.status().workers, client.models()) == ([], ["default"])


def test_containers_mean_what_they_mean_to_the_library(client, raw):
    frame = pytest.importorskip("pandas").DataFrame({"text": ["a", "b"], "n": [1.5, None], "label": ["x", "y"]})
    client.learn_many(frame["text"], frame[["label"]], source=frame["label"])
    client.learn_many(frame[["text", "n"]], (label for label in "xy"), ids=frame.index)
    client.learn_many(frame[["text"]].values, [{"y", "x"}, np.array(["x"])])
    assert read(raw, "train") == [
        [{"text": "a", "label": "x", "source": "x"}, {"text": "b", "label": "y", "source": "y"}],
        [
            {"fields": {"text": "a", "n": 1.5}, "id": "0", "label": "x"},
            {"fields": {"text": "b", "n": None}, "id": "1", "label": "y"},
        ],
        [{"text": "a", "labels": ["x", "y"]}, {"text": "b", "labels": ["x"]}],
    ]
    for texts, labels in [
        ({"a", "b"}, ["x", "y"]),
        ({"a": 1, "b": 2}, ["x", "y"]),
        (["a", "b"], {"x", "y"}),
        (["a", "b"], frame),
        (frame.values, ["x", "y"]),
        ([frame.iloc[0], frame], ["x", "y"]),
        ([frame["text"]], ["x"]),
        ([{"a", "b"}, "b"], ["x", "y"]),
        ([{"a": [1]}], ["x"]),
        ([{1: "a"}], ["x"]),
        ([{"a": 10**30}], ["x"]),
        (["a"], [{"x": 1}]),
        (["a"], None),
    ]:
        with pytest.raises(InputError):
            client.learn_many(texts, labels)
    assert raw.xlen(key("train")) == 3
