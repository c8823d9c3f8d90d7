"""What a frame or an estimator costs beside the plain call, and how fast the new formats are read."""

import base64
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
from pyarrow import parquet

from benchmarks.corpus import Corpus
from benchmarks.tables import print_table
from benchmarks.timing import rate
from streamclf import Classifier, river, sklearn
from streamclf.files import Layout, open_table, read_examples

SIZES = (100, 5000)
_FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "Arrow": pa.table}
_ROUNDS = 5

Work = Callable[[], object]


def run(corpora: list[Corpus]) -> None:
    corpus = min(corpora, key=lambda each: (len(each) < 2 * SIZES[-1], each.mean_length))  # Short texts cost most.
    results: dict[str, list[float]] = {}
    for size in SIZES:
        for name, plain, wrapped in _cases(corpus[:size], corpus[-size:]):
            results.setdefault(name, []).append(100 * (_ratio(plain, wrapped, max(1, 1000 // size)) - 1))
    print_table(
        f"CPU time beyond the plain call on lists, in percent, on {corpus.name}.",
        {"Interface": "", **{f"{size:,} rows": "+.0f" for size in SIZES}},
        ([name, *costs] for name, costs in results.items()),
    )
    print_table(
        "Rows read and checked a CPU second.",
        {"Format": "", **{f"{size:,} rows": ",.0f" for size in SIZES}},
        ([name, *(_reading_rate(write, corpus[:size]) for size in SIZES)] for name, write in _FORMATS.items()),
    )


def _ratio(plain: Work, wrapped: Work, repeats: int) -> float:
    """Of the least times that each took, in turns, so that both meet the same machine."""
    times: tuple[list[float], list[float]] = [], []
    for _ in range(_ROUNDS):
        for work, taken in zip((plain, wrapped), times, strict=True):
            start = time.process_time()
            for _ in range(repeats):
                work()
            taken.append(time.process_time() - start)
    return min(times[1]) / min(times[0])


def _learnt(items: object, labels: object) -> Classifier:
    model = Classifier()
    model.learn_many(items, labels)
    return model


def _cases(train: Corpus, test: Corpus) -> Iterator[tuple[str, Work, Work]]:
    def fields(corpus: Corpus) -> dict[str, list[object]]:
        return {"body": corpus.texts, "tier": [f"tier {len(text) % 3}" for text in corpus.texts]}

    texts, labels, queries = train.texts, train.labels, test.texts
    records, asked = (pl.DataFrame(fields(corpus)).to_dicts() for corpus in (train, test))
    model, with_fields = _learnt(texts, labels), _learnt(records, labels)

    def for_library(name: str, make: Callable[..., object]) -> Iterator[tuple[str, Work, Work]]:
        frame, inbox, column = make(fields(train)), make(fields(test)), make({"label": labels})["label"]
        body, query = frame["body"], inbox["body"]
        yield f"{name} column, learn", lambda: _learnt(texts, labels), lambda: _learnt(body, column)
        yield (
            f"{name} column, predict",
            lambda: model.predict_many(queries).labels,
            lambda: model.predict_many(query).labels,
        )
        yield f"{name} frame, learn", lambda: _learnt(records, labels), lambda: _learnt(frame, column)
        yield (
            f"{name} frame, predict into a frame",
            lambda: _columns(with_fields.predict_many(asked)),
            lambda: with_fields.predict_many(inbox).to_frame(inbox),
        )

    for library in _FRAMES.items():
        yield from for_library(*library)
    fitted = sklearn.StreamClassifier().fit(texts, labels)
    yield "scikit-learn, fit", lambda: _learnt(texts, labels), lambda: sklearn.StreamClassifier().fit(texts, labels)
    yield "scikit-learn, predict", lambda: model.predict_many(queries).labels, lambda: fitted.predict(queries)
    yield "scikit-learn, predict_proba", lambda: model.predict_many(queries), lambda: fitted.predict_proba(queries)

    def plain_loop() -> None:
        online = Classifier()
        for text, label in zip(texts, labels, strict=True):
            _ = online.predict(text).scores
            online.learn(text, label)

    def river_loop() -> None:
        online = river.StreamClassifier()
        for text, label in zip(texts, labels, strict=True):
            online.predict_proba_one(text)
            online.learn_one(text, label)

    yield "River, predict_proba_one and learn_one", plain_loop, river_loop


def _columns(answers: object) -> object:
    return answers.labels, answers.confidences, answers.abstentions, answers.familiarities


def _write_parquet(corpus: Corpus, folder: Path) -> Path:
    parquet.write_table(pa.table({"text": corpus.texts, "label": corpus.labels}), folder / "rows")
    return folder / "rows"


def _write_mailboxes(corpus: Corpus, folder: Path) -> Path:
    start = b"From someone\nFrom: someone@example.com\nContent-Type: text/html\nContent-Transfer-Encoding: base64\n\n"
    numbers = {label: number for number, label in enumerate(corpus.classes)}
    for text, label in zip(corpus.texts, corpus.labels, strict=True):
        with (folder / f"{numbers[label]}.mbox").open("ab") as box:
            box.write(start + base64.encodebytes(f"<p>{text}</p>".encode()) + b"\n")
    return folder


_FORMATS = {"Parquet": _write_parquet, "mbox, HTML in base64": _write_mailboxes}


def _reading_rate(write: Callable[[Corpus, Path], Path], corpus: Corpus) -> float:
    def read() -> None:
        with open_table(str(path), Layout()) as table, read_examples(table, Layout()) as examples:
            for _ in examples.batches():
                pass

    with tempfile.TemporaryDirectory() as folder:
        path = write(corpus, Path(folder))
        return max(rate(len(corpus), read) for _ in range(2))
