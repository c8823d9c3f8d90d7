"""What sentence vectors add while labels are few, and what they cost."""

import resource
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from streamclf.encoders.sentence import Encoder

from benchmarks.accuracy import fewer_errors
from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from benchmarks.timing import batches, rate
from streamclf.models import Classifier
from streamclf.settings import Settings

ROWS, REFIT_EVERY = 1000, 100
REGULARISATIONS = (1, 10, 100)
QUERIES = 1000


def run(corpora: list[Corpus], name: str) -> None:
    warnings.filterwarnings("ignore", "The number of unique classes")  # Many labels in few rows is the point here.
    before, start = _resident_megabytes(), time.perf_counter()
    encoder = Encoder(name)
    print(f"`{name}` loads in {time.perf_counter() - start:.1f} s and takes {_resident_megabytes() - before:.0f} MB.\n")
    heads = [corpus[:ROWS] for corpus in corpora if len(corpus) > REFIT_EVERY]
    vectors: dict[str, np.ndarray] = {}

    def row(head: Corpus) -> list[object]:
        speed = rate(len(head), lambda: vectors.update({head.name: encoder.encode(head.texts)}))
        plain, helped = (
            Classifier().rehearse(head.texts, head.labels, vectors=given).labels for given in (None, vectors[head.name])
        )
        words, both, later = head.score(plain), head.score(helped), head[REFIT_EVERY:]
        regression = max(later.score(_refitted(head, vectors[head.name], c)) for c in REGULARISATIONS)
        return [head.name, words, both, fewer_errors(both, words), later.score(helped[REFIT_EVERY:]), regression, speed]

    for title, is_english in (("English files", True), ("Other scripts", False)):
        if chosen := [head for head in heads if _is_english(head) == is_english]:
            print_table(
                f"{title}. Online accuracy over the first {ROWS:,} rows. The logistic regression has the same vectors, "
                f"is refitted every {REFIT_EVERY} rows, and has the best of three regularisations for that file. "
                "It has no answer before its first fit, so those rows are left out of that comparison.",
                {"file": "", "words": ".1f", "words and vectors": ".1f", "fewer errors": ".1%"}
                | {f"after row {REFIT_EVERY}: words and vectors": ".1f", "logistic regression": ".1f"}
                | {"texts encoded a CPU second": ".0f"},
                map(row, chosen),
                MEAN,
            )
    shortest = min(heads, key=lambda head: head.mean_length)
    print_table(
        f"CPU time of a query against a full memory of {encoder.dimensions}-dimension vectors, in a batch of "
        f"{QUERIES:,}. The memory holds noisy copies of {shortest.name}'s first rows.",
        {"query": "", "remembered": ",d", "learn, ms": ".3f", "predict, ms": ".3f"},
        (_full_memory(shortest, vectors[shortest.name], with_text) for with_text in (False, True)),
    )


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def _is_english(corpus: Corpus) -> bool:
    text = "".join(corpus.texts)
    return len(text.encode("ascii", "ignore")) > 0.99 * len(text)


def _refitted(corpus: Corpus, vectors: np.ndarray, regularisation: float) -> Iterator[str | None]:
    for start in range(REFIT_EVERY, len(corpus), REFIT_EVERY):
        seen, ahead = corpus.labels[:start], vectors[start : start + REFIT_EVERY]
        if len(set(seen)) < 2:
            yield from [None] * len(ahead)
        else:
            yield from LogisticRegression(C=regularisation, max_iter=1000).fit(vectors[:start], seen).predict(ahead)


def _full_memory(corpus: Corpus, vectors: np.ndarray, with_text: bool) -> list[object]:
    chance = np.random.default_rng(0)
    capacity = Settings().capacity
    rows = chance.integers(len(corpus), size=capacity + QUERIES)
    noisy = vectors[rows] + chance.standard_normal((len(rows), vectors.shape[1]), np.float32) * vectors.std() * 0.5
    picked = corpus.pick(rows)
    texts = picked.texts if with_text else [None] * len(rows)
    model = Classifier()

    def learn() -> None:
        for batch in batches(range(capacity), 1000):
            part = slice(batch.start, batch.stop)
            model.learn_many(texts[part], picked.labels[part], vectors=noisy[part])

    learning = rate(capacity, learn)
    predicting = rate(QUERIES, lambda: model.predict_many(texts[capacity:], vectors=noisy[capacity:]))
    return ["text and vector" if with_text else "vector", model.report().remembered, 1000 / learning, 1000 / predicting]
