"""Late labels, and the operations on labels and examples, through a real Redis and one worker."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from benchmarks.corpus import Corpus
from benchmarks.tables import print_table
from benchmarks.timing import batches
from streamclf import Client
from streamclf.worker import Worker
from tests.servers import RedisServer

FEEDBACK_ROWS, REQUESTS = 4000, 20
EXAMPLES = 50_000


def run(corpora: list[Corpus]) -> None:
    print_table(
        f"Every request gets its label as plain feedback by the sender's id, {REQUESTS} at a time. The accuracy that "
        "`status` reports, beside that of the answers that were given to the same number of latest requests.",
        {"file": "", "samples": ",d", "reported": ".1f", "true": ".1f"},
        (_feedback(corpus[:FEEDBACK_ROWS]) for corpus in corpora),
    )
    corpus = max(corpora, key=len)
    print_table(
        f"Seconds for each call, by the wall clock, on a model of {EXAMPLES:,} examples made from {corpus.name}.",
        {"call": "", "seconds": ".3f"},
        _operations(corpus),
    )


@contextmanager
def _served() -> Iterator[Client]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder, "--save", "") as redis,
        Worker(redis.url).running(),
        Client(redis.url) as client,
    ):
        yield client


def _feedback(corpus: Corpus) -> list[object]:
    answers: list[object] = []
    with _served() as client:
        for batch in batches(corpus, REQUESTS):
            ids = range(len(answers), len(answers) + len(batch))
            answers += client.predict_many(batch.texts, ids=ids).labels
            client.send("feedback", [{"id": id, "label": label} for id, label in zip(ids, batch.labels, strict=True)])
        status = client.wait()
    latest = slice(-status.samples, None)
    return [
        corpus.name,
        status.samples,
        status.accuracy and 100 * status.accuracy,
        corpus[latest].score(answers[latest]),
    ]


def _operations(corpus: Corpus) -> Iterator[list[object]]:
    rows = corpus.pick(row % len(corpus) for row in range(EXAMPLES))
    texts = [f"{text} {row}" for row, text in enumerate(rows.texts)]
    first, second = corpus.classes[:2]
    with _served() as client:
        client.learn_many(
            texts, rows.labels, ids=range(EXAMPLES), source=[f"team-{row % 20}" for row in range(EXAMPLES)]
        )
        client.predict_many(texts, ids=range(EXAMPLES))
        calls: dict[str, Callable[[], object]] = {
            "`examples`, a page of all": lambda: client.examples(newest=True),
            "`examples`, by words": lambda: client.examples(words=texts[7]),
            "`suspects(100)`": lambda: client.suspects(100),
            "`relabel`, the model's first by id": lambda: client.relabel(5, first),
            "`rename`": lambda: client.rename(second, "another name"),
            "`forget_source`, of a twentieth": lambda: client.forget_source("team-3"),
            "`rebuild`, to compare": lambda: client.rebuild(method="bayes"),
            f"`erase`, with {EXAMPLES:,} requests kept": lambda: client.erase(id=9),
        }
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            yield [name, time.perf_counter() - started]
