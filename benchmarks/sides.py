"""Two workers to compare, each with a Redis of its own: ours, and one of Vowpal Wabbit and a batched redis-py loop."""

import gc
import multiprocessing
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import redis

from benchmarks import traffic
from benchmarks.corpus import Corpus
from benchmarks.peers import wabbit
from benchmarks.timing import batches
from streamclf.store.keys import order
from tests.servers import RedisServer, eventually
from tests.service import WorkerProcess, key

Messages = Sequence[dict[str, str]]

_TICK_SECONDS = 0.005


class Side(NamedTuple):
    server: RedisServer
    pid: int

    def drain(self, stream: str, messages: Messages, batch: int = 0) -> float:
        """Messages a second, from when the worker is let loose on them."""
        raw, counter = self.server.connect(), {"train": "trained", "predict": "answered"}[stream]
        entries: Any = [{"msgpack": msgpack.packb(part)} for part in batches(messages, batch)] if batch else messages
        done, wire = ("HMGET", key("counters"), counter, "rejected"), traffic.connect(self.server.port)
        goal = sum(int(count or 0) for count in raw.execute_command(*done)) + len(messages)
        os.kill(self.pid, signal.SIGSTOP)
        traffic.send(wire, traffic.packed(stream, entries))
        started = time.perf_counter()
        os.kill(self.pid, signal.SIGCONT)
        while sum(int(count or 0) for count in raw.execute_command(*done)) < goal:
            time.sleep(0.004)
        return len(messages) / (time.perf_counter() - started)

    def round_trips(self, texts: Sequence[str], pause: float = 0) -> list[float]:
        """In milliseconds, one request at a time."""
        raw, trips = self.server.connect(), []
        last = raw.xinfo_stream(key("predictions"))["last-generated-id"]
        for text in texts:
            if pause:
                time.sleep(pause)
            started = time.perf_counter()
            raw.xadd(key("predict"), {"text": text})
            last = raw.xread({key("predictions"): last}, block=20_000)[0][1][-1][0]
            trips.append(1000 * (time.perf_counter() - started))
        return trips

    def waits(self, texts: Sequence[str], seconds: float, labels: Messages = ()) -> list[int]:
        """Send requests and labels at a steady rate. The entries' ids say how many milliseconds each answer took."""
        raw, wire = self.server.connect(), traffic.connect(self.server.port)
        raw.xgroup_create(key("predictions"), "waits", "$", mkstream=True)  # So that none is trimmed.
        before, ticks = raw.xinfo_stream(key("predictions")), round(seconds / _TICK_SECONDS)
        streams = traffic.packed("predict", ({"text": text} for text in texts)), traffic.packed("train", labels)
        parts = [
            b"".join(b"".join(each[len(each) * tick // ticks : len(each) * (tick + 1) // ticks]) for each in streams)
            for tick in range(ticks)
        ]
        wire.send_command("CLIENT", "REPLY", "OFF")  # Reading replies would take a core from the worker.
        gc.collect()
        started = time.perf_counter()
        for tick, part in enumerate(parts):
            time.sleep(max(0, started + tick * _TICK_SECONDS - time.perf_counter()))
            wire.send_packed_command([part])
        goal = before["entries-added"] + len(texts)
        eventually(lambda: raw.xinfo_stream(key("predictions"))["entries-added"] >= goal, 120)
        answers = raw.xrange(key("predictions"), b"(" + before["last-generated-id"])
        raw.xgroup_destroy(key("predictions"), "waits")
        return [order(entry.decode())[0] - order(fields[b"id"].decode())[0] for entry, fields in answers]


def lessons(corpus: Corpus) -> list[dict[str, str]]:
    return [{"text": text, "label": label} for text, label in zip(corpus.texts, corpus.labels, strict=True)]


def repeated(corpus: Corpus, count: float) -> list[str]:
    return list(islice(cycle(corpus.texts), int(count)))


def requests(texts: Sequence[str]) -> list[dict[str, str]]:
    return [{"text": text, "id": str(number)} for number, text in enumerate(texts)]


def percentile_99(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


@contextmanager
def empty_redis() -> Iterator[RedisServer]:
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder, "--save", "") as server:
        yield server


@contextmanager
def our_worker(server: RedisServer, *options: str) -> Iterator[Side]:
    with WorkerProcess(server.url, Path(tempfile.mkdtemp(dir=server.directory), "log"), *options) as worker:
        yield Side(server, worker.serving().pid)
        worker.terminate(), worker.wait()


@contextmanager
def peer(labels: int) -> Iterator[Side]:
    with empty_redis() as server:
        process = multiprocessing.get_context("fork").Process(target=_serve_wabbit, args=(server.port, labels))
        process.start()
        try:
            eventually(lambda: server.connect().exists(key("predict")))
            yield Side(server, process.pid)
        finally:
            process.kill(), process.join()


def _serve_wabbit(port: int, labels: int) -> None:
    gc.freeze()  # The benchmark's own objects are no burden of the peer's.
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
