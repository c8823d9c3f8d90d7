"""The other classifiers, set up in their favour: text split for any script, and every label declared in advance."""

import json
import re
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fasttext
import vowpalwabbit
from river.feature_extraction import BagOfWords
from river.naive_bayes import MultinomialNB
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.corpus import Corpus

WABBIT_TUNINGS = [
    f"{features} {step}"
    for features in ("", "--ngram 2")
    for step in ("", "-l 0.15", "--loss_function logistic -l 2", "--loss_function hinge")
]

_THAI_KANA_HAN = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# A word of a spaced script, or any other single mark but the two that Vowpal Wabbit reserves.
_PIECE = re.compile(rf"[^\W{_THAI_KANA_HAN}]+|[^\s:|]")


def pieces(text: str) -> list[str]:
    return _PIECE.findall(unicodedata.normalize("NFKC", text).lower())


def cleaned(corpus: Corpus) -> Corpus:
    """The corpus as the peers want it: lower-case pieces between spaces, and labels numbered from 1."""
    numbered = corpus.relabelled({label: str(number) for number, label in enumerate(corpus.classes, 1)})
    return Corpus(corpus.name, [" ".join(pieces(text)) for text in corpus.texts], numbered.labels)


@contextmanager
def wabbit(options: str) -> Iterator[Any]:
    workspace = vowpalwabbit.Workspace(f"--quiet {options}")
    try:
        yield workspace
    finally:
        workspace.finish()


def wabbit_lines(clean: Corpus) -> list[str]:
    return [f"{label} | {text}" for text, label in zip(clean.texts, clean.labels, strict=True)]


def wabbit_online(clean: Corpus, options: str) -> Iterator[Any]:
    """Its answer to each row, given before it learns that row."""
    with wabbit(f"-b 24 {options}") as workspace:
        for text, line in zip(clean.texts, wabbit_lines(clean), strict=True):
            yield workspace.predict(f"| {text}")
            workspace.learn(line)


def river_online(corpus: Corpus, bag: BagOfWords, alpha: float) -> Iterator[dict[str, float]]:
    """Its Naive Bayes' probabilities for each row, given before it learns that row."""
    bayes = MultinomialNB(alpha=alpha)
    for text, label in zip(corpus.texts, corpus.labels, strict=True):
        counts = bag.transform_one(text)
        yield bayes.predict_proba_one(counts)
        bayes.learn_one(counts, label)


def river_bag(longest: int) -> BagOfWords:
    """Counts of the n-grams of cleaned text."""
    return BagOfWords(strip_accents=False, tokenizer=str.split, ngram_range=(1, longest))


def train_fasttext(clean: Corpus, epochs: int) -> Any:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace") as file:
        file.writelines(f"__label__{label} {text}\n" for text, label in zip(clean.texts, clean.labels, strict=True))
        file.flush()
        return fasttext.train_supervised(file.name, dim=50, wordNgrams=2, lr=0.5, epoch=epochs, thread=1, verbose=0)


def accuracies(corpus: Corpus, cache: Path | None) -> dict[str, Any]:
    """The peers' accuracy on a corpus, from the cache if it is there, and otherwise measured and added to it."""
    if cache and cache.exists():
        for row in map(json.loads, cache.read_text(encoding="utf-8").splitlines()):
            if (row["name"], row["rows"]) == (corpus.name, len(corpus)):
                return row
    row = {"name": corpus.name, "rows": len(corpus), "labels": len(corpus.classes)}
    row |= {"online": _online(corpus), "held_out": _held_out(corpus)}
    if cache:
        with cache.open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)
    return row


def _online(corpus: Corpus) -> dict[str, float]:
    def river(rows: Corpus, bag: BagOfWords, alpha: float) -> float:
        return rows.score(max(scores, key=scores.get, default=None) for scores in river_online(rows, bag, alpha))

    clean = cleaned(corpus)
    runs = (wabbit_online(clean, f"--oaa {len(clean.classes)} {tuning}") for tuning in WABBIT_TUNINGS)
    return {
        "river_default": river(corpus, BagOfWords(), 1.0),
        "river_bigrams": river(clean, river_bag(2), 0.1),
        "vw_best": max(clean.score(map(str, run)) for run in runs),
    }


def trained_svm(train: Corpus) -> Pipeline:
    features = FeatureUnion(
        [
            ("words", TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), tokenizer=pieces, token_pattern=None)),
            ("letters", TfidfVectorizer(sublinear_tf=True, ngram_range=(2, 5), analyzer="char_wb", min_df=2)),
        ]
    )
    return make_pipeline(features, LinearSVC(C=0.5, random_state=0)).fit(train.texts, train.labels)


def _held_out(corpus: Corpus) -> dict[str, float]:
    train, test = corpus.split()
    clean_train, clean_test = cleaned(corpus).split()
    answers, _ = train_fasttext(clean_train, epochs=25).predict(clean_test.texts)
    return {
        "svm": test.score(trained_svm(train).predict(test.texts).tolist()),
        "fasttext": clean_test.score(best.removeprefix("__label__") for (best,) in answers),
    }
