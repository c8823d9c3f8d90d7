"""Texts a second in one process, every contender in turn on the same rows, best of a few rounds."""

import gc
import json
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from river.feature_extraction import TFIDF
from river.neighbors import KNNClassifier, LazySearch
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

from benchmarks import peers
from benchmarks.corpus import Corpus
from benchmarks.misspellings import is_chinese
from benchmarks.tables import GEOMETRIC_MEAN, print_table
from benchmarks.timing import batches
from streamclf.common.threads import thread_count
from streamclf.core.text.items import encode_item, readable
from streamclf.models import KNN, Classifier, Model, NaiveBayes

ROUNDS = 3
BATCH = 1000
MOST_ROWS, MOST_CHARACTERS = 12_500, 4_000_000
KNN_EXAMPLES, KNN_QUERIES, RIVER_QUERIES = 5000, 500, 20
LONG = 500  # Characters a text, on average.
JOINED, JOINED_ROWS = 25, 2500  # Texts of one label that make one long text, and how many of those to make.
STREAM_ROWS, STREAM_CHARACTERS, PARTS = 300_000, 120_000_000, 4
RATIOS = {
    "Classifier / Wabbit": ("Classifier", ["Vowpal Wabbit"]),
    "Classifier / Wabbit's file": ("Classifier", ["Wabbit, own file"]),
    "one a call / Wabbit": ("Classifier, one a call", ["Vowpal Wabbit"]),
    "NaiveBayes / fastest peer": ("NaiveBayes", ["Vowpal Wabbit", "fastText", "scikit-learn"]),
    "KNN / River": ("KNN", ["River kNN"]),
}


class Rate(NamedTuple):
    """Texts a second."""

    wall: float
    cpu: float


class Rates(NamedTuple):
    learn: Rate | None
    predict: Rate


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


def run(corpora: list[Corpus], folder: Path) -> None:
    corpora = [*corpora, *_more_long_texts(corpora, folder)]
    for group, is_long in ("Short", False), ("Long", True):
        chosen = [corpus for corpus in corpora if (corpus.mean_length > LONG) == is_long]
        if chosen:
            print(f"### {group} texts\n")
            _print_tables({corpus.name: _measure(Workload(corpus)) for corpus in chosen})
    print("### A long stream\n")
    print_table(
        f"How many times as fast `Classifier` learns as Vowpal Wabbit from Python, over the second half of up to "
        f"{STREAM_ROWS:,} rows. Each is spliced from {PARTS} texts of one label, so the memory is full and the "
        "vocabulary keeps growing.",
        {"file": "", "thousands a second": ",.1f", "by the wall clock": ".2f", "in CPU time": ".2f"},
        map(_long_stream, corpora),
        GEOMETRIC_MEAN,
    )


def _texts_by_label(corpus: Corpus) -> dict[str, list[str]]:
    texts_of: dict[str, list[str]] = {label: [] for label in corpus.classes}
    for text, label in zip(corpus.texts, corpus.labels, strict=True):
        texts_of[label].append(text)
    return texts_of


def _long_stream(corpus: Corpus) -> list[object]:
    chance, texts_of = Random(0), _texts_by_label(corpus)
    labels = chance.choices(corpus.labels, k=min(STREAM_ROWS, int(STREAM_CHARACTERS / corpus.mean_length)))

    def spliced(label: str) -> str:
        texts = enumerate(chance.choices(texts_of[label], k=PARTS))
        return "".join(text[len(text) * at // PARTS : len(text) * (at + 1) // PARTS] for at, text in texts)

    rows = Corpus(corpus.name, list(map(spliced, labels)), labels)
    rows, model = rows.pick(row for row, text in enumerate(rows.texts) if text.strip()), Classifier()
    halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    _, ours = (_learning_rate(model, half) for half in halves)
    theirs = _wabbit(Workload(halves[1])).learn
    assert theirs
    return [corpus.name, ours.wall / 1000, ours.wall / theirs.wall, ours.cpu / theirs.cpu]


def _more_long_texts(corpora: list[Corpus], folder: Path) -> Iterator[Corpus]:
    """The long files of `tags/` by their first label, those of `fields/` as one text, and joined Chinese."""
    for path in sorted([*folder.glob("tags/*.jsonl"), *folder.glob("fields/*.jsonl")]):
        with path.open(encoding="utf-8") as lines:
            rows = [row for row in map(json.loads, lines) if row.get("label") or row.get("labels")]
        texts = [readable(encode_item(row.get("fields") or row["text"])) for row in rows]
        corpus = Corpus(path.stem, texts, [str(row.get("label") or row["labels"][0]) for row in rows])
        if corpus.mean_length > LONG:
            yield corpus.pick(row for row, text in enumerate(texts) if text.strip())
    chinese = [each for each in corpora if 2 * sum(map(is_chinese, each.texts[:100])) > 100]
    if corpus := max(chinese, key=lambda each: each.mean_length, default=None):
        chance, texts_of = Random(0), _texts_by_label(corpus)
        labels = corpus.labels[:JOINED_ROWS]
        yield Corpus(
            f"{corpus.name}, joined", [" ".join(chance.choices(texts_of[each], k=JOINED)) for each in labels], labels
        )


def _print_tables(results: dict[str, dict[str, Rates]]) -> None:
    names = list(next(iter(results.values())))
    for task in Rates._fields:
        rates = {file: [getattr(each[name], task) for name in names] for file, each in results.items()}
        print_table(
            f"Thousands of texts {'learnt' if task == 'learn' else 'predicted'} a second by the wall clock, in batches "
            f"of {BATCH:,} where there is a batch call. streamclf reads raw text, with up to {thread_count()} threads; "
            f"cleaning it for the peers is not timed. Both kNNs hold up to {KNN_EXAMPLES:,} examples.",
            {"file": ""} | dict.fromkeys(names, ",.2f"),
            ([file, *(each and each.wall / 1000 for each in row)] for file, row in rates.items()),
            GEOMETRIC_MEAN,
        )
    for clock, said in ("wall", "by the wall clock"), ("cpu", "in CPU time, of all threads"):
        print_table(
            f"How many times as fast, {said}.",
            {"file": ""} | {f"{name}: {task}": ",.2f" for name in RATIOS for task in Rates._fields},
            (
                [file, *(x for pair in RATIOS.values() for x in _ratios(each, *pair, clock))]
                for file, each in results.items()
            ),
            GEOMETRIC_MEAN,
        )


def _ratios(results: dict[str, Rates], ours: str, rivals: list[str], clock: str) -> list[float]:
    columns = zip(results[ours], *(results[rival] for rival in rivals), strict=True)
    return [getattr(mine, clock) / getattr(_best(theirs), clock) for mine, *theirs in columns]


def _best(rates: Iterable[Rate | None]) -> Rate | None:
    """By each clock."""
    taken = list(filter(None, rates))
    return Rate(*map(max, zip(*taken, strict=True))) if taken else None


def _seconds(work: Callable[[], object]) -> tuple[float, float]:
    gc.collect()
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def rate(texts: int, work: Callable[[], object], less: Iterable[float] = (0, 0)) -> Rate:
    return Rate(*(texts / max(taken - spared, 1e-9) for taken, spared in zip(_seconds(work), less, strict=True)))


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
    best = {name: Rates(*map(_best, zip(*(each[name] for each in rounds), strict=True))) for name in contenders}
    return best | {"River kNN": _river_knn(peers.cleaned(work.memory), work.queries)}


def _each(call: Callable[..., object], *columns: Iterable[Any]) -> Callable[[], None]:
    def work() -> None:
        for arguments in zip(*columns, strict=True):
            call(*arguments)

    return work


def _learning_rate(model: Model, rows: Corpus) -> Rate:
    return rate(len(rows), _each(model.learn_many, batches(rows.texts, BATCH), batches(rows.labels, BATCH)))


def _batched(make: Callable[[], Model], train: Corpus, test: Corpus) -> Rates:
    model = make()
    return Rates(
        _learning_rate(model, train),
        rate(len(test), _each(lambda texts: model.predict_many(texts).labels, batches(test.texts, BATCH))),
    )


def _one_a_call(work: Workload) -> Rates:
    model = Classifier()
    learn = _each(model.learn, work.train.texts, work.train.labels)
    return Rates(
        rate(len(work.train), lambda: (learn(), model.learned)),  # Reading the model ends what it has deferred.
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

        def reading(options: str, path: Path, rows: int) -> Rate:
            start = map(min, *(_seconds(partial(_run_wabbit, options)) for _ in range(2)))
            return rate(rows, partial(_run_wabbit, f"{options} -d {path}"), less=list(start))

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
