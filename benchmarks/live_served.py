"""The cases of `live` through Redis, and what observing the traffic costs a worker."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median
from typing import Any
from unittest.mock import patch

from benchmarks import live
from benchmarks.corpus import Corpus
from benchmarks.tables import print_table
from streamclf import Client, Prediction
from streamclf.worker import Worker
from streamclf.worker.serving.traffic import Observer
from tests.servers import RedisServer

REPEATS = 5
LOADS = {1: 10_000, 20: 50_000, 1000: 200_000}  # Requests in a call, and in all.


class Service(live.Library):
    def __init__(self, client: Client) -> None:
        self.client = client

    def serve(self, texts: list[str]) -> Sequence[Prediction]:
        return self.client.predict_many(texts)

    def teach(self, rows: list[tuple[str, str, str, bool]]) -> None:
        if rows:
            texts, labels, via, machine = map(list, zip(*rows, strict=True))
            self.client.learn_many(texts, labels, via=via, machine=machine)

    def report(self) -> Any:
        self.client.examples(limit=0)  # A summary is written after its last answer, and before the next.
        return self.client.wait()


@contextmanager
def through_redis(**settings: Any) -> Iterator[Service]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder, "--save", "") as server,
        Client(server.url) as client,
    ):
        client.configure(**settings)
        with Worker(server.url).running():
            yield Service(client)


def run(corpora: list[Corpus]) -> None:
    live.run(corpora, through_redis)
    corpus = max(corpora, key=len)
    print_table(
        f"A new worker answers requests from {corpus.name}, observing them or not. The client shares its process. "
        f"Times are the median of {REPEATS} runs.",
        {"requests in a call": ",d", "requests": ",d", "not observing, s": ".2f", "observing, s": ".2f", "cost": ".1%"},
        (_cost(corpus, size, count) for size, count in LOADS.items()),
    )


def _cost(corpus: Corpus, size: int, count: int) -> list[object]:
    runs = []
    for _ in range(REPEATS):
        with patch.object(Observer, "note", lambda *_: None):
            without = _seconds(corpus, size, count)
        runs.append((without, _seconds(corpus, size, count)))
    without, observing = map(median, zip(*runs, strict=True))
    return [size, count, without, observing, observing / without - 1]


def _seconds(corpus: Corpus, size: int, count: int) -> float:
    train, test = corpus.split()
    texts = (test.texts * (count // len(test) + 1))[:count]
    with through_redis() as service:
        service.client.learn_many(train.texts, train.labels, wait=True)
        started = time.perf_counter()
        for start in range(0, count, size):
            service.serve(texts[start : start + size])
        return time.perf_counter() - started
