"""Texts a CPU second in one process, every contender in turn on the same rows, best of a few rounds."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from river.feature_extraction import TFIDF
from river.neighbors import KNNClassifier, LazySearch
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

from benchmarks import peers
from benchmarks.corpus import Corpus
from benchmarks.tables import GEOMETRIC_MEAN, print_table
from benchmarks.timing import batches, rate
from streamclf.models import KNN, Classifier, Model, NaiveBayes

ROUNDS = 3
BATCH = 1000
MOST_ROWS, MOST_CHARACTERS = 12_500, 4_000_000
KNN_EXAMPLES, KNN_QUERIES, RIVER_QUERIES = 5000, 500, 20


class Rates(NamedTuple):
    learn: float | None
    predict: float


@dataclass
class Workload:
    """Rows to learn and rows to predict: raw for us, and already cleaned for the peers."""

    corpus: Corpus

    def __post_init__(self) -> None:
        rows = self.corpus[: min(MOST_ROWS, int(MOST_CHARACTERS / self.corpus.mean_length))]
        self.train, self.test = rows.split()
        asked = min(KNN_QUERIES, len(self.test))
        self.memory, self.queries = self.corpus[:-asked][:KNN_EXAMPLES], self.corpus[-asked:]
        clean = peers.cleaned(rows)
        self.clean_train, self.clean_test = clean.split()
        self.classes = clean.classes
        self.wabbit_options = f"--oaa {len(self.classes)} --ngram 2"

    @cached_property
    def fasttext(self) -> Any:
        return peers.train_fasttext(self.clean_train, epochs=1)


def run(corpora: list[Corpus]) -> None:
    results = {corpus.name: _measure(Workload(corpus)) for corpus in corpora}
    names = list(next(iter(results.values())))
    for task in Rates._fields:
        rates = {file: {name: getattr(each[name], task) for name in names} for file, each in results.items()}
        print_table(
            f"Thousands of texts {'learnt' if task == 'learn' else 'predicted'} a CPU second, in batches of {BATCH:,} "
            "where there is a batch call. streamclf reads raw text; cleaning it for the peers is not timed. "
            f"Both kNNs hold up to {KNN_EXAMPLES:,} examples.",
            {"file": ""} | dict.fromkeys(names, ",.2f"),
            ([file, *(value and value / 1000 for value in row.values())] for file, row in rates.items()),
            GEOMETRIC_MEAN,
        )
    ratios = {
        "NaiveBayes / fastest peer": ("NaiveBayes", ["Vowpal Wabbit", "fastText", "scikit-learn"]),
        "NaiveBayes / Wabbit's file": ("NaiveBayes", ["Wabbit, own file"]),
        "Classifier / Wabbit": ("Classifier", ["Vowpal Wabbit"]),
        "one a call / Wabbit": ("Classifier, one a call", ["Vowpal Wabbit"]),
        "KNN / River": ("KNN", ["River kNN"]),
    }
    print_table(
        "How many times as fast.",
        {"file": ""} | {f"{name}: {task}": ",.2f" for name in ratios for task in Rates._fields},
        ([file, *(x for pair in ratios.values() for x in _ratios(each, *pair))] for file, each in results.items()),
        GEOMETRIC_MEAN,
    )


def _ratios(results: dict[str, Rates], ours: str, rivals: list[str]) -> list[float]:
    columns = zip(results[ours], *(results[rival] for rival in rivals), strict=True)
    return [mine / max(filter(None, theirs)) for mine, *theirs in columns]


def _measure(work: Workload) -> dict[str, Rates]:
    contenders: dict[str, Callable[[], Rates]] = {
        "NaiveBayes": partial(_batched, NaiveBayes, work.train, work.test),
        "Classifier": partial(_batched, Classifier, work.train, work.test),
        "Classifier, one a call": partial(_one_a_call, work),
        "Vowpal Wabbit": partial(_wabbit, work),
        "Wabbit, own file": partial(_wabbit_file, work),
        "fastText": partial(_fasttext, work),
        "scikit-learn": partial(_scikit, work),
        "KNN": partial(_batched, KNN, work.memory, work.queries),
    }
    rounds = [{name: contend() for name, contend in contenders.items()} for _ in range(ROUNDS)]
    best = {
        name: Rates(
            *(max(filter(None, values), default=None) for values in zip(*(r[name] for r in rounds), strict=True))
        )
        for name in contenders
    }
    return best | {"River kNN": _river_knn(peers.cleaned(work.memory), work.queries)}


def _each(call: Callable[..., object], *columns: Iterable[Any]) -> Callable[[], None]:
    def work() -> None:
        for arguments in zip(*columns, strict=True):
            call(*arguments)

    return work


def _batched(make: Callable[[], Model], train: Corpus, test: Corpus) -> Rates:
    model = make()
    return Rates(
        rate(len(train), _each(model.learn_many, batches(train.texts, BATCH), batches(train.labels, BATCH))),
        rate(len(test), _each(lambda texts: model.predict_many(texts).labels, batches(test.texts, BATCH))),
    )


def _one_a_call(work: Workload) -> Rates:
    model = Classifier()
    return Rates(
        rate(len(work.train), _each(model.learn, work.train.texts, work.train.labels)),
        rate(len(work.test), _each(model.predict, work.test.texts)),
    )


def _wabbit(work: Workload) -> Rates:
    lessons, queries = peers.wabbit_lines(work.clean_train), [f"| {text}" for text in work.clean_test.texts]
    with peers.wabbit(work.wabbit_options) as model:
        return Rates(rate(len(lessons), _each(model.learn, lessons)), rate(len(queries), _each(model.predict, queries)))


def _wabbit_file(work: Workload) -> Rates:
    """Its native loop, with no Python between rows. Starting it is not timed."""
    with tempfile.TemporaryDirectory() as folder:
        train, test, saved = (Path(folder, name) for name in ("train", "test", "model"))
        train.write_text("\n".join(peers.wabbit_lines(work.clean_train)), "utf-8", "replace")
        queries = work.clean_test.texts * 10  # Enough to dwarf the loading of its model.
        test.write_text("\n".join(f"| {text}" for text in queries), "utf-8", "replace")

        def reading(options: str, path: Path, rows: int) -> float:
            start = min(1 / rate(1, partial(_run_wabbit, options)) for _ in range(2))
            return rows / max(1 / rate(1, partial(_run_wabbit, f"{options} -d {path}")) - start, 1e-9)

        learn = reading(work.wabbit_options, train, len(work.train))
        _run_wabbit(f"{work.wabbit_options} -d {train} -f {saved}")
        return Rates(learn, reading(f"-t -i {saved}", test, len(queries)))


def _run_wabbit(options: str) -> None:
    with peers.wabbit(options):
        pass


def _fasttext(work: Workload) -> Rates:
    return Rates(None, rate(len(work.test), _each(work.fasttext.predict, batches(work.clean_test.texts, BATCH))))


def _scikit(work: Workload) -> Rates:
    counts = HashingVectorizer(n_features=2**18, ngram_range=(1, 2), alternate_sign=False, norm=None)
    counts.set_params(tokenizer=str.split, token_pattern=None, lowercase=False)
    bayes = MultinomialNB()

    def learn(batch: Corpus) -> None:
        bayes.partial_fit(counts.transform(batch.texts), batch.labels, classes=work.classes)

    return Rates(
        rate(len(work.train), _each(learn, batches(work.clean_train, BATCH))),
        rate(
            len(work.test),
            _each(lambda texts: bayes.predict(counts.transform(texts)), batches(work.clean_test.texts, BATCH)),
        ),
    )


def _river_knn(clean: Corpus, test: Corpus) -> Rates:
    def distance(a: dict[str, float], b: dict[str, float]) -> float:
        return max(0.0, 1 - sum(a[word] * b[word] for word in a.keys() & b.keys()))  # TFIDF gives unit vectors.

    search = LazySearch(window_size=KNN_EXAMPLES, dist_func=distance)
    model = TFIDF(strip_accents=False, tokenizer=str.split) | KNNClassifier(engine=search)
    queries = peers.cleaned(test[:RIVER_QUERIES]).texts
    return Rates(
        rate(len(clean), _each(model.learn_one, clean.texts, clean.labels)),
        rate(len(queries), _each(model.predict_one, queries)),
    )
