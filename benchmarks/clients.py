"""What each client delivers, with Redis, the worker and the HTTP server in their own processes."""

import asyncio
import contextlib
import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from benchmarks.corpus import Corpus
from benchmarks.tables import print_table
from benchmarks.timing import batches, rate
from streamclf import AsyncClient, Client
from tests.servers import RedisServer, eventually

BATCH = 1000
MOST_ROWS = 10_000
ROUND_TRIPS = 300

Learn = Callable[[Corpus], object]
Predict = Callable[[list[str]], object]
PredictOne = Callable[[str], object]


def run(corpora: list[Corpus]) -> None:
    by_length = sorted(corpora, key=lambda corpus: corpus.mean_length)
    chosen = {corpus.name: corpus[:MOST_ROWS] for corpus in (by_length[len(by_length) // 2], by_length[-1])}
    print_table(
        f"Through a real Redis and one worker, by the wall clock. Texts a second in calls of {BATCH:,}, each call "
        "waiting for its outcomes; and the round trip of one text.",
        {
            "file": "",
            "client": "",
            "learn": ",.0f",
            "predict": ",.0f",
            "median, ms": ".2f",
            "99th percentile, ms": ".2f",
        },
        (_row(corpus, name, connect) for corpus in chosen.values() for name, connect in _CLIENTS.items()),
    )


def _row(corpus: Corpus, name: str, connect: Any) -> list[object]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder, "--save", "") as redis,
        _running("worker", redis.url),
        Client(redis.url) as watcher,
        connect(redis.url) as calls,
    ):
        eventually(lambda: any(worker.state == "serving" for worker in watcher.status().workers), timeout=120)
        return [corpus.name, name, *_measure(corpus, *calls)]


def _measure(corpus: Corpus, learn: Learn, predict: Predict, predict_one: PredictOne) -> list[float]:
    predict_one("connect")
    clock = time.perf_counter
    learning = rate(len(corpus), lambda: [learn(batch) for batch in batches(corpus, BATCH)], clock)
    predicting = rate(len(corpus), lambda: [predict(batch) for batch in batches(corpus.texts, BATCH)], clock)
    trips = []
    for text in corpus.texts[:ROUND_TRIPS]:
        start = clock()
        predict_one(text)
        trips.append(1000 * (clock() - start))
    return [learning, predicting, statistics.median(trips), statistics.quantiles(trips, n=100)[-1]]


@contextlib.contextmanager
def _running(command: str, url: str, *options: str) -> Iterator[subprocess.Popen[str]]:
    arguments = [sys.executable, "-m", "streamclf", command, "--redis-url", url, *options]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def _blocking(url: str) -> Iterator[tuple[Learn, Predict, PredictOne]]:
    with Client(url) as client:
        yield lambda rows: client.learn_many(rows.texts, rows.labels, wait=True), client.predict_many, client.predict


@contextlib.contextmanager
def _asynchronous(url: str) -> Iterator[tuple[Learn, Predict, PredictOne]]:
    with asyncio.Runner() as runner:
        client, wait = AsyncClient(url), runner.get_loop().run_until_complete
        yield (
            lambda rows: wait(client.learn_many(rows.texts, rows.labels, wait=True)),
            lambda texts: wait(client.predict_many(texts)),
            lambda text: wait(client.predict(text)),
        )
        wait(client.close())


@contextlib.contextmanager
def _over_http(url: str) -> Iterator[tuple[Learn, Predict, PredictOne]]:
    with _running("serve", url, "--port", "0") as server:
        link = urlsplit(server.stdout.readline().split()[-1])
        headers = {"Authorization": f"Bearer {parse_qs(link.query)['token'][0]}"}

        def post(route: str, content: object) -> Any:
            connection.request("POST", f"/v1/models/default/{route}", json.dumps(content).encode(), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(response.read())
            return json.load(response)

        with contextlib.closing(http.client.HTTPConnection(link.netloc)) as connection:
            yield (
                lambda rows: post(
                    "learn", [{"text": x, "label": y} for x, y in zip(rows.texts, rows.labels, strict=True)]
                ),
                lambda texts: post("predict", [{"text": text} for text in texts]),
                lambda text: post("predict", {"text": text}),
            )


_CLIENTS = {"Client": _blocking, "AsyncClient": _asynchronous, "HTTP": _over_http}
