"""Through a real Redis, beside a worker made of Vowpal Wabbit and a batched redis-py loop."""

import gc
import multiprocessing
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import msgpack
import redis

from benchmarks import traffic
from benchmarks.corpus import Corpus
from benchmarks.peers import cleaned, wabbit
from benchmarks.tables import GEOMETRIC_MEAN, print_table
from benchmarks.timing import batches
from streamclf import Classifier, Client
from streamclf.store.keys import order
from streamclf.worker.edits import admin
from tests.servers import RedisServer, eventually
from tests.service import WorkerProcess, key, link

SHORT_TEXT = 100  # Characters, on average.
REQUESTS = 40_000
ROUND_TRIPS = 1000
REPEATS = 3
LOAD_SECONDS = 6


def run(corpora: list[Corpus]) -> None:
    short = [corpus for corpus in corpora if corpus.mean_length <= SHORT_TEXT] or corpora
    rows = {corpus.name: _compare(corpus) for corpus in short}
    print_table(
        f"Thousands of messages a second from a waiting backlog, by the wall clock, and the median round trip of one "
        f"request on an idle worker; the best of {REPEATS} runs. The peer gets cleaned text, as plain entries.",
        {"file": ""}
        | dict.fromkeys(["peer: train", "plain", "msgpack", "peer: predict", "plain ", "msgpack "], ".1f")
        | dict.fromkeys(["peer: trip, ms", "ours, ms"], ".2f"),
        ([name, *row] for name, row in rows.items()),
    )
    print_table(
        "The same as ratios to the peer. For the round trip, lower is better.",
        {"file": ""} | dict.fromkeys(["train", "train, msgpack", "predict", "predict, msgpack", "round trip"], ".2f"),
        ([name, r[1] / r[0], r[2] / r[0], r[4] / r[3], r[5] / r[3], r[7] / r[6]] for name, r in rows.items()),
        GEOMETRIC_MEAN,
    )
    print_table("A worker with a full model.", {"measure": "", "value": ",.1f"}, _with_a_full_model(short[0]))


def _compare(corpus: Corpus) -> list[float]:
    clean, runs = cleaned(corpus), []
    for _ in range(REPEATS):
        with _redis() as server, _peer(server, len(corpus.classes)) as pid:
            peer = _measure(server, pid, clean, batch=0)
        with _redis() as server, _worker(server) as worker:
            plain = _measure(server, worker.pid, corpus, batch=0)
        with _redis() as server, _worker(server) as worker:
            packed = _measure(server, worker.pid, corpus, batch=500)
        runs.append([peer[0], plain[0], packed[0], peer[1], plain[1], packed[1], -peer[2], -plain[2]])
    return [abs(max(column)) for column in zip(*runs, strict=True)]


def _measure(server: RedisServer, pid: int, corpus: Corpus, batch: int) -> tuple[float, float, float]:
    lessons = [{"text": text, "label": label} for text, label in zip(corpus.texts, corpus.labels, strict=True)]
    training = _drain(server, pid, "train", lessons, batch)
    answering = _drain(server, pid, "predict", _requests(corpus, REQUESTS), batch)
    raw, trips = server.connect(), []
    last = raw.xinfo_stream(key("predictions"))["last-generated-id"]
    for text in corpus.texts[: 1 if batch else ROUND_TRIPS]:
        started = time.perf_counter()
        raw.xadd(key("predict"), {"text": text})
        last = raw.xread({key("predictions"): last}, block=2000)[0][1][-1][0]
        trips.append(1000 * (time.perf_counter() - started))
    return training / 1000, answering / 1000, statistics.median(trips)


def _requests(corpus: Corpus, count: int) -> list[dict[str, str]]:
    return [{"text": text, "id": str(number)} for number, text in enumerate(islice(cycle(corpus.texts), count))]


def _drain(server: RedisServer, pid: int, stream: str, messages: list[dict[str, str]], batch: int) -> float:
    """Messages a second, from when the worker is let loose on them."""
    raw, counter = server.connect(), {"train": "trained", "predict": "answered"}[stream]
    entries: Any = [{"msgpack": msgpack.packb(part)} for part in batches(messages, batch)] if batch else messages
    goal = traffic.counter(raw, counter) + len(messages)
    os.kill(pid, signal.SIGSTOP)
    traffic.send(traffic.connect(server.port), traffic.packed(stream, entries))
    started = time.perf_counter()
    os.kill(pid, signal.SIGCONT)
    while traffic.counter(raw, counter) + traffic.counter(raw, "rejected") < goal:
        time.sleep(0.004)
    return len(messages) / (time.perf_counter() - started)


def _with_a_full_model(corpus: Corpus) -> Iterator[tuple[str, float]]:
    model, source = Classifier(), traffic.endless()
    while model.report().features < 0.9 * model.settings.max_features and model.learned < 10**6:
        model.learn_many(*traffic.take(source, 10_000))
    model.learn_many(corpus.texts, corpus.labels)
    with _redis() as server:
        for name in "seconds from start to the first answer, with a new model", "the same, with the full model":
            started = time.perf_counter()
            with WorkerProcess(server.url, server.directory / name), Client(server.url) as client:
                client.predict("a")
                yield name, time.perf_counter() - started
            if not client.status().learned:
                yield "snapshot, MB", _import(server, model)
        server.connect().delete(key("lease"))
        with _worker(server) as worker:
            half = _drain(server, worker.pid, "predict", _requests(corpus, REQUESTS), 0) / 2
            yield "half load, thousands of plain requests a second", half / 1000
            yield "99th percentile at half load, ms", _slow_tail(server, corpus, half)
            worker.terminate(), worker.wait()
        with _worker(server, "--snapshot-every", "0.01") as worker:
            yield "the same, while snapshots are taken back to back", _slow_tail(server, corpus, half)
            yield "snapshots finished meanwhile", worker.log.read_text().count("Snapshot")


def _import(server: RedisServer, model: Classifier) -> float:
    admin.import_model(link(server.url), model)
    return Client(server.url).status().snapshots[-1].size / 1e6


def _slow_tail(server: RedisServer, corpus: Corpus, rate: float) -> float:
    """Send at a steady rate, with a trickle of labels. The entries' ids say how long each answer took."""
    raw, wire, group = server.connect(), traffic.connect(server.port), f"since-{time.time()}"
    raw.xgroup_create(key("predictions"), group, "$")  # So that none is trimmed.
    first, tick = raw.xinfo_stream(key("predictions"))["last-generated-id"], 0.005
    commands = traffic.packed("predict", _requests(corpus, int(rate * LOAD_SECONDS)))
    lesson = traffic.packed("train", [{"text": corpus.texts[0], "label": corpus.labels[0], "id": "trickle"}])
    wire.send_command("CLIENT", "REPLY", "OFF")  # Reading replies would take a core from the worker.
    gc.collect()
    goal, started = traffic.counter(raw, "answered") + len(commands), time.perf_counter()
    for number, part in enumerate(batches(commands, int(rate * tick))):
        time.sleep(max(0, started + number * tick - time.perf_counter()))
        wire.send_packed_command([b"".join(part + lesson * (number % 20 == 0))])
    eventually(lambda: traffic.counter(raw, "answered") >= goal)
    answers = raw.xrange(key("predictions"), b"(" + first)
    delays = [order(entry.decode())[0] - order(fields[b"request"].decode())[0] for entry, fields in answers]
    return statistics.quantiles(delays, n=100)[-1]


@contextmanager
def _redis() -> Iterator[RedisServer]:
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder, "--save", "") as server:
        yield server


def _worker(server: RedisServer, *options: str) -> WorkerProcess:
    return WorkerProcess(server.url, Path(tempfile.mkdtemp(dir=server.directory), "log"), *options).serving()


@contextmanager
def _peer(server: RedisServer, labels: int) -> Iterator[int]:
    process = multiprocessing.get_context("fork").Process(target=_serve_wabbit, args=(server.port, labels))
    process.start()
    try:
        eventually(lambda: server.connect().exists(key("predict")))
        yield process.pid
    finally:
        process.kill(), process.join()


def _serve_wabbit(port: int, labels: int) -> None:
    raw, train, predict, predictions = redis.Redis("127.0.0.1", port), key("train"), key("predict"), key("predictions")
    with wabbit(f"--oaa {labels} --ngram 2") as workspace:
        for stream in train, predict:
            raw.xgroup_create(stream, "peer", "0", mkstream=True)
        while True:
            for stream, entries in raw.xreadgroup("peer", "peer", {train: ">", predict: ">"}, count=1000, block=1000):
                pipeline = raw.pipeline(transaction=False)
                if learning := stream.decode() == train:
                    for _, fields in entries:
                        workspace.learn(f"{fields[b'label'].decode()} | {fields[b'text'].decode()}")
                else:
                    for entry, fields in entries:
                        label = workspace.predict(f"| {fields[b'text'].decode()}")
                        pipeline.xadd(predictions, {"id": fields.get(b"id", entry), "label": label})
                pipeline.xack(stream, "peer", *(entry for entry, _ in entries))
                if len(entries) > 1 or learning or b"id" in entries[0][1]:  # The round trip is spared the count.
                    pipeline.hincrby(key("counters"), "trained" if learning else "answered", len(entries))
                pipeline.execute()
