"""One worker with thousands of small models. MODELS in the environment sets how many: 500 or more."""

import os
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import msgpack
import redis

from benchmarks import traffic
from benchmarks.corpus import Corpus
from benchmarks.tables import print_table
from streamclf.store.keys import order
from tests.servers import RedisServer, eventually
from tests.service import WorkerProcess, key

MODELS = int(os.environ.get("MODELS", 5000))
EXAMPLES = 300
REQUESTS = 40_000
SPREAD = 100


def run(corpora: list[Corpus]) -> None:
    corpus = min(corpora, key=lambda corpus: abs(corpus.mean_length - 60))
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder, "--save", "") as server,
        WorkerProcess(server.url, Path(folder, "log"), "--model", "m*") as worker,
    ):
        print_table(
            f"One worker with default options, and {MODELS:,} models of {EXAMPLES} examples from {corpus.name}.",
            {"measure": "", "value": ",.2f"},
            _measure(server, worker.serving().pid, corpus),
        )


def _measure(server: RedisServer, pid: int, corpus: Corpus) -> Iterator[tuple[str, float]]:
    raw, rng, names = server.connect(), random.Random(0), [f"m{number}" for number in range(MODELS)]
    lessons = [{"text": text, "label": label} for text, label in zip(corpus.texts, corpus.labels, strict=True)]
    started = time.perf_counter()
    for name in names:
        raw.xadd(key("train", name), {"msgpack": msgpack.packb(rng.sample(lessons, EXAMPLES))})
    for name in names:
        eventually(
            lambda name=name: traffic.counter(raw, "trained", name) + traffic.counter(raw, "rejected", name), 600
        )
    yield "seconds to learn them all", time.perf_counter() - started

    time.sleep(min(35, 3 + MODELS / 20))  # Each model has a turn of housekeeping after its last message.
    before = raw.info("stats")["total_commands_processed"]
    time.sleep(5)
    yield (
        "Redis commands a second when idle, with those in scripts",
        (raw.info("stats")["total_commands_processed"] - before) / 5,
    )
    yield "Redis's memory, MB", raw.info("memory")["used_memory"] / 1e6

    asleep, spread = names[:SPREAD], names[SPREAD : 2 * SPREAD]
    yield "a sleeping model's first answer, median ms", statistics.median(_round_trip(raw, name) for name in asleep)
    yield "an awake model's answer, median ms", statistics.median(_round_trip(raw, name) for name in asleep)
    yield "a new model's first answer, slowest of 10, ms", max(_round_trip(raw, f"m-new{n}") for n in range(10))

    one = max(_rate(server, corpus, asleep[:1]) for _ in range(2))
    yield "thousands of requests a second on one model", one / 1000
    yield f"spread over {SPREAD} sleeping models, as a share of that", _rate(server, corpus, spread) / one
    yield f"spread over {SPREAD} awake models", max(_rate(server, corpus, spread) for _ in range(2)) / one
    # So far, each model that made room had labels to save first.
    shares = [_rate(server, corpus, names[start : start + SPREAD]) / one for start in range(0, MODELS, SPREAD)[2:5]]
    yield "spread over sleeping models, when those that make room are saved already", statistics.median(shares)
    for stream in "predict", "train":
        yield (
            f"99th percentile of others during a flood on `{stream}`, ms",
            _beside_a_flood(server, corpus, stream, spread),
        )
    status = Path(f"/proc/{pid}/status").read_text()
    yield "the worker's peak memory, MB", int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _round_trip(raw: redis.Redis, model: str) -> float:
    last = raw.xrevrange(key("predictions", model), count=1)
    started = time.perf_counter()
    raw.xadd(key("predict", model), {"text": "where is my card"})
    assert raw.xread({key("predictions", model): last[0][0] if last else 0}, block=20_000)
    return 1000 * (time.perf_counter() - started)


def _rate(server: RedisServer, corpus: Corpus, models: list[str]) -> float:
    """Answers a second, from the first request to the last answer. Each request goes to the next model in turn."""
    raw, wire = server.connect(), traffic.connect(server.port)
    texts = islice(cycle(corpus.texts), REQUESTS)
    commands = [traffic.packed("predict", [{"text": text}], model)[0] for text, model in zip(texts, cycle(models))]
    goals = {model: traffic.counter(raw, "answered", model) + REQUESTS // len(models) for model in models}
    first = traffic.send(wire, commands)[0]
    for model, goal in goals.items():
        eventually(lambda model=model, goal=goal: traffic.counter(raw, "answered", model) >= goal, 120)
    last = max(_milliseconds(raw.xrevrange(key("predictions", model), count=1)[0][0]) for model in models)
    return 1000 * REQUESTS / (last - _milliseconds(first))


def _beside_a_flood(server: RedisServer, corpus: Corpus, stream: str, others: list[str]) -> float:
    """Requests go to the others, one at a time, for as long as the worker is behind with a backlog on one model."""
    raw, rows = server.connect(), zip(cycle(corpus.texts), cycle(corpus.labels))
    entries = [
        {"text": text, "label": label} if stream == "train" else {"text": text} for text, label in islice(rows, 200_000)
    ]
    traffic.send(traffic.connect(server.port), traffic.packed(stream, entries, "staged"))
    raw.rename(key(stream, "staged"), key(stream, flooded := f"m-flood-{stream}"))
    if stream == "predict":
        raw.xadd(
            key("train", flooded), {"msgpack": msgpack.packb([{"text": t, "label": y} for t, y in islice(rows, 5000)])}
        )
    counter, trips = {"train": "trained", "predict": "answered"}[stream], []
    for model in cycle(others):
        trips.append(_round_trip(raw, model))
        if traffic.counter(raw, counter, flooded) + traffic.counter(raw, "rejected", flooded) >= len(entries):
            break
    return statistics.quantiles(trips, n=100, method="inclusive")[-1]


def _milliseconds(entry: bytes) -> int:
    return order(entry.decode())[0]
