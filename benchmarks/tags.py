"""The tagger beside Vowpal Wabbit and a batch SVM, on the files of FOLDER/tags: one {"text", "labels"} a line.

The peers are favoured. They know the labels in advance, and their threshold, and whether they always give their best
label, are chosen in hindsight on the rows that they are scored on.
"""

import copy
import json
import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks import peers
from benchmarks.tables import GEOMETRIC_MEAN, MEAN, print_table
from benchmarks.timing import batches, rate
from streamclf import Tagger
from streamclf.models import warm_up

TIMED, BATCH, ROUNDS = 6000, 1000, 2
TRAINED, TESTED = 4000, 1000
_SHORT = 200  # Characters. Mishaps are run on the files of short texts, to save time.
_WABBIT_OPTIONS = ("-l 2", "-l 8", "-l 2 --ngram 2", "-l 8 --ngram 2")
_AWAY = "Out of office: I am travelling until the {} and will reply when I am back. Ticket {}."


@dataclass
class Tagged:
    name: str
    texts: list[str]
    tags: list[list[str]]

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open(encoding="utf-8") as lines:
            rows = list(map(json.loads, lines))
        return cls(path.stem, [row["text"] for row in rows], [row["labels"] for row in rows])

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> "Tagged":
        return Tagged(self.name, self.texts[rows], self.tags[rows])

    def taken(self, rows: list[int]) -> "Tagged":
        return Tagged(self.name, [self.texts[row] for row in rows], [self.tags[row] for row in rows])

    def split(self) -> tuple["Tagged", "Tagged"]:
        return self[: len(self) * 4 // 5], self[len(self) * 4 // 5 :]


def run(_: object, folder: Path, peers_file: Path | None) -> None:
    """The peers' F1 is kept in tags.jsonl, beside `peers_file`."""
    files = [Tagged.read(path) for path in sorted(folder.glob("tags/*.jsonl"))]
    if not files:
        print(f"There is no {folder / 'tags' / '*.jsonl'}.\n")
        return
    known_peers = peers_file and peers_file.with_name("tags.jsonl")
    warm_up("tags")
    columns = ["online", "Wabbit", "gap closed, %", "held out", "SVM"]
    print_table(
        "Micro F1 in %, and the calibration error of the held-out probabilities above 0.05.",
        {"file": ""} | dict.fromkeys(columns, ".1f") | {"calibration error": ".3f"},
        (_accuracy(each, known_peers) for each in files),
        MEAN,
    )
    columns = [f"{who}: {task}" for who in ("Wabbit", "times as fast", "one a call") for task in ("learn", "predict")]
    print_table(
        f"Wabbit's thousands of texts a CPU second, and how many times as fast Tagger is in batches of {BATCH:,}.",
        {"file": ""} | dict.fromkeys(columns, ".1f"),
        (_speed(each[:TIMED]) for each in files),
        GEOMETRIC_MEAN,
    )
    files = [each for each in files if fmean(map(len, each.texts)) < _SHORT]
    found = [dict(mishaps(each)) for each in files]
    print_table(
        f"Points of held-out F1 that a mishap costs after {TRAINED:,} rows.",
        {"mishap": ""} | {each.name: ".1f" for each in files},
        ([name, *(costs[name] for costs in found)] for name in next(iter(found), ())),
    )


def micro_f1(answers: list[list[Any]], truth: list[list[str]]) -> float:
    hits = sum(len(set(answer) & set(labels)) for answer, labels in zip(answers, truth, strict=True))
    return 200 * hits / (sum(map(len, answers)) + sum(map(len, truth)))


def _accuracy(data: Tagged, known_peers: Path | None) -> list[object]:
    model, (train, test), scores = Tagger(), data.split(), _peer_scores(data, known_peers)
    first, held_out = model.rehearse(train.texts, train.tags), model.predict_many(test.texts)
    online = micro_f1(first.labels + model.rehearse(test.texts, test.tags).labels, data.tags)
    likely = held_out.probabilities > 0.05
    truth = np.array([[name in labels for name in held_out.classes] for labels in test.tags])[likely]
    probabilities = held_out.probabilities[likely]
    error = abs(np.bincount((10 * probabilities).astype(int), probabilities - truth)).sum() / len(truth)
    wabbit, svm = scores["online"]["vw_best"], scores["held_out"]["svm"]
    closed = 100 * (online - wabbit) / (100 - wabbit)
    return [data.name, online, wabbit, closed, micro_f1(held_out.labels, test.tags), svm, error]


def _peer_scores(data: Tagged, known: Path | None) -> Any:
    rows = list(map(json.loads, known.read_text().splitlines())) if known and known.exists() else []
    for row in rows:
        if row["name"] == data.name:
            return row
    online = max(_wabbit_online(data, options) for options in _WABBIT_OPTIONS)
    row = {"name": data.name, "online": {"vw_best": online}, "held_out": {"svm": _svm_held_out(data)}}
    if known:
        known.write_text("".join(f"{json.dumps(each)}\n" for each in [*rows, row]))
    return row


def _f1_in_hindsight(scores: Any, truth: Any) -> float:
    forced, best = scores.copy(), 0.0
    forced[np.arange(len(scores)), scores.argmax(axis=1)] = np.inf
    for each in (scores.ravel(), forced.ravel()):
        order = np.argsort(-each, kind="stable")[: 5 * truth.sum()]
        f1 = 200 * np.cumsum(truth.ravel()[order]) / (np.arange(1, len(order) + 1) + truth.sum())
        best = max(best, f1[:-1][each[order][:-1] != each[order][1:]].max())  # No threshold parts equal scores.
    return round(float(best), 2)


def _for_wabbit(data: Tagged) -> tuple[str, list[str], list[str], Any]:
    """Options, lessons, queries and the truth. One more label is always on, so that a row with none is learnt."""
    truth = MultiLabelBinarizer().fit_transform(data.tags).astype(bool)
    count, queries = truth.shape[1], [f"| {' '.join(peers.pieces(text))}" for text in data.texts]
    heads = [",".join(map(str, [*np.flatnonzero(row), count])) for row in truth]
    options = f"--multilabel_oaa {count + 1} --probabilities --loss_function logistic -b 26"
    return options, [f"{head} {query}" for head, query in zip(heads, queries, strict=True)], queries, truth


def _wabbit_online(data: Tagged, more_options: str) -> float:
    (options, lessons, queries, truth), scores = _for_wabbit(data), []
    with peers.wabbit(f"{options} {more_options}") as model:
        for lesson, query in zip(lessons, queries, strict=True):
            scores.append(model.predict(query)[-truth.shape[1] - 1 : -1])  # A reused example holds older scores too.
            model.learn(lesson)
    return _f1_in_hindsight(np.array(scores), truth)


def _svm_held_out(data: Tagged) -> float:
    words = TfidfVectorizer(tokenizer=peers.pieces, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
    model = make_pipeline(make_union(words, letters), OneVsRestClassifier(LinearSVC(C=0.5, random_state=0)))
    (train, test), truth = data.split(), MultiLabelBinarizer().fit_transform(data.tags).astype(bool)
    seen, scores = truth[: len(train)].any(axis=0), np.full(truth[len(train) :].shape, -np.inf)
    scores[:, seen] = model.fit(train.texts, truth[: len(train), seen]).decision_function(test.texts)
    return _f1_in_hindsight(scores, truth[len(train) :])


def _speed(data: Tagged) -> list[object]:
    """Against its fastest options, which take no word pairs."""
    (train, test), (options, lessons, queries, _) = data.split(), _for_wabbit(data)

    def rates(learn: Callable[[], object], predict: Callable[[], object]) -> list[float]:
        return [rate(len(train), learn), rate(len(test), predict)]

    def one_round() -> list[float]:
        with peers.wabbit(f"{options} -l 2") as wabbit:
            found = rates(
                lambda: list(map(wabbit.learn, lessons[: len(train)])),
                lambda: list(map(wabbit.predict, queries[len(train) :])),
            )
        batched, single = Tagger(), Tagger()
        found += rates(
            lambda: [batched.learn_many(part.texts, part.tags) for part in batches(train, BATCH)],
            lambda: [batched.predict_many(part).labels for part in batches(test.texts, BATCH)],
        )
        return found + rates(
            lambda: (list(map(single.learn, train.texts, train.tags)), single.learned),
            lambda: [single.predict(text).labels for text in test.texts],
        )

    best = np.max([one_round() for _ in range(ROUNDS)], axis=0).reshape(3, 2)
    return [data.name, *(best[0] / 1000), *(best[1:] / best[0]).ravel()]


def _taught(data: Tagged, base: Tagger | None = None, **options: Any) -> Tagger:
    model = copy.deepcopy(base) if base else Tagger()
    model.learn_many(data.texts, data.tags, **options)
    return model


def mishaps(data: Tagged, seed: int = 0) -> Iterator[tuple[str, float]]:
    """A burst is measured against the model before it, a clean-up against one that never met the bad labels."""
    chance = random.Random(seed)
    data = data.taken(chance.sample(range(len(data)), len(data)))
    size, tested = min(TRAINED, len(data) // 2), min(TESTED, len(data) // 5)
    train, spare, test = data[:size], data[size:-tested][:2000], data[-tested:]
    names, base, rows = sorted({name for row in train.tags for name in row}), _taught(train), partial(Tagged, data.name)

    def f1(model: Tagger, truth: Tagged = test) -> float:
        return micro_f1(model.predict_many(truth.texts).labels, truth.tags)

    def at_random(texts: list[str]) -> Tagged:
        return rows(texts, [chance.sample(names, chance.randint(1, 2)) for _ in texts])

    answers, away = base.predict_many(spare.texts).labels, [_AWAY.format(at % 28, at) for at in range(2500)]
    mistakes = spare.taken([row for row, answer in enumerate(answers) if set(answer) != set(spare.tags[row])])
    [(commonest, _)] = Counter(name for row in train.tags for name in row).most_common(1)
    bursts = {
        "50 wrong in a row": at_random(spare.texts[:50]),
        "up to 2,000 wrong in a row": at_random(spare.texts),
        "as many with one label": rows(spare.texts, [train.tags[0][:1] or names[:1]] * len(spare)),
        "as many with no label": rows(spare.texts, [[]] * len(spare)),
        "as many with the commonest label": rows(spare.texts, [[commonest]] * len(spare)),
        "as many with only their first label": rows(spare.texts, [row[:1] for row in spare.tags]),
        "its own mistakes, rightly labelled": mistakes,
        "2,500 auto-replies, any labels": at_random(away),
        "2,500 auto-replies, one label": rows(away, [names[:1]] * len(away)),
        "one example 5,000 times": spare.taken([0] * 5000),
    }
    for name, burst in bursts.items():  # The worse of the two ways to send it.
        yield name, f1(base) - min(f1(_taught(burst, base, via=via)) for via in ("sample", "correction"))
    yield "rows sorted by label", f1(base) - f1(_taught(train.taken(sorted(range(size), key=train.tags.__getitem__))))

    careless = set(chance.sample(range(size), size // 5))
    noise = at_random(train.texts).tags
    noisy = rows(train.texts, [noise[row] if row in careless else train.tags[row] for row in range(size)])
    model = _taught(noisy, ids=range(size), source=["careless" if row in careless else "" for row in range(size)])
    corrected = _taught(train.taken(sorted(careless)), model, ids=sorted(careless))
    model.forget_source("careless")
    yield "a careless fifth, forgotten", f1(_taught(train.taken(sorted({*range(size)} - careless)))) - f1(model)
    yield "a careless fifth, corrected", f1(base) - f1(corrected)

    following = dict(zip(names, [*names[1:], names[0]], strict=True))
    after, truth = (
        rows(x.texts, [[following.get(name, name) for name in row] for row in x.tags]) for x in (spare, test)
    )
    lags = [f1(_taught(after[:stop]), truth) - f1(_taught(after[:stop], base), truth) for stop in (500, 1000)]
    yield "all labels rotate: behind a restart, 500 and 1,000 rows on", fmean(lags)
