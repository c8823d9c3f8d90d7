"""A model with an encoder through Redis, beside the same model in this process."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks import sides, traffic
from benchmarks.corpus import Corpus
from benchmarks.service import REPEATS, short
from benchmarks.sides import Side
from benchmarks.tables import print_table, spread
from benchmarks.timing import rate
from streamclf import Classifier
from streamclf.worker.edits import admin
from tests.servers import eventually
from tests.service import link

TAUGHT, ROWS, TRIPS, MODELS = 500, 500, 30, 10


def run(corpora: list[Corpus], encoder: str) -> None:
    corpus = max(short(corpora), key=len)
    model = Classifier(encoder=encoder)
    model.learn_many(corpus.texts[:TAUGHT], corpus.labels[:TAUGHT])
    names = [f"d{number}" for number in range(MODELS)]
    with sides.empty_redis() as server:
        for name in "default", *names:
            admin.import_model(link(server.url, name), model)
        with sides.our_worker(server, "--model", "d*") as worker:
            _spread_over(worker, ["default", *names], corpus.texts[: MODELS + 1])  # This wakes them.
            rows = _unseen(corpus[TAUGHT:])
            runs = [dict(_measure(worker, model, names, rows)) for _ in range(REPEATS)]
    print_table(
        f"{encoder} on {corpus.name}, by the wall clock: the median of {REPEATS} runs, with their range.",
        {"measure": "", "value": ""},
        ([measure, spread([each[measure] for each in runs])] for measure in runs[0]),
    )


def _unseen(corpus: Corpus) -> Iterator[Corpus]:
    """Stretches in which no text recurs, or the encoder's cache would have it."""
    for number in range(10**6):
        rows = corpus.pick(row % len(corpus) for row in range(number * ROWS, (number + 1) * ROWS))
        yield Corpus(rows.name, [f"{text} {number}" for text in rows.texts], rows.labels)


def _measure(
    worker: Side, model: Classifier, names: list[str], unseen: Iterator[Corpus]
) -> Iterator[tuple[str, float]]:
    rows = next(unseen)
    own = rate(ROWS, lambda: model.predict_many(rows.texts), time.perf_counter)
    yield "predicted in the process, thousands a second", own / 1000
    yield "plain requests, as a share of that", (served := worker.drain("predict", sides.requests(rows.texts))) / own
    yield f"spread over {MODELS} models", _spread_over(worker, names, next(unseen).texts) / own
    yield "one request, median ms", median(worker.round_trips(next(unseen).texts[:TRIPS]))
    yield "99th percentile at half load, ms", sides.percentile_99(worker.waits(next(unseen).texts, 2 * ROWS / served))
    rows = next(unseen)
    own = rate(ROWS, lambda: model.learn_many(rows.texts, rows.labels), time.perf_counter)
    yield "learnt in the process, thousands a second", own / 1000
    yield "plain labels, as a share of that", worker.drain("train", sides.lessons(rows)) / own


def _spread_over(worker: Side, names: list[str], texts: list[str]) -> float:
    raw = worker.server.connect()
    commands = [
        traffic.packed("predict", [{"text": text}], names[row % len(names)])[0] for row, text in enumerate(texts)
    ]
    goal, started = sum(traffic.counter(raw, "answered", name) for name in names) + len(texts), time.perf_counter()
    traffic.send(traffic.connect(worker.server.port), commands)
    eventually(lambda: sum(traffic.counter(raw, "answered", name) for name in names) >= goal, 120)
    return len(texts) / (time.perf_counter() - started)
