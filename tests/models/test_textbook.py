"""The textbook variants against independent implementations."""

import random
from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import pairwise_distances
from sklearn.naive_bayes import MultinomialNB

from streamclf import KNN, NaiveBayes
from tests.examples import ROUNDS, reloaded, trained

SEEDS = range(10 * ROUNDS)


def documents(chance, count):
    return [[f"w{int(60 * chance.random() ** 2)}" for _ in range(chance.randint(1, 30))] for _ in range(count)]


def majority(labels):
    return {label: count / len(labels) for label, count in Counter(labels).items()}


def voted(prediction):
    return {label: share for label, share in prediction.scores.items() if share}


@pytest.mark.parametrize("seed", SEEDS)
def test_multinomial_bayes_equals_scikit_learn_also_after_forgetting(seed):
    chance = random.Random(seed)
    alpha, texts, queries = chance.choice([0.01, 1.0, 3.0]), documents(chance, 80), documents(chance, 20)
    labels = [chance.randrange(5) for _ in texts]
    model = trained(NaiveBayes(variant="multinomial", alpha=alpha), texts, labels, ids=range(80))
    for row in range(50, 80):
        model.forget(row)
    counts = CountVectorizer(analyzer=list).fit(texts[:50])
    oracle = MultinomialNB(alpha=alpha).fit(counts.transform(texts[:50]), labels[:50])
    for query, expected in zip(queries, oracle.predict_proba(counts.transform(queries)), strict=True):
        assert model.predict(query).scores == pytest.approx(dict(zip(oracle.classes_, expected, strict=True)), abs=1e-9)


def test_multinomial_bayes_equals_scikit_learn_with_hundreds_of_labels():
    chance = random.Random(0)
    texts, queries = documents(chance, 1500), documents(chance, 5)
    labels = [chance.randrange(400) for _ in texts]
    model = reloaded(trained(NaiveBayes(variant="multinomial"), texts[:1000], labels[:1000]))
    model.learn_many(texts[1000:], labels[1000:])
    counts = CountVectorizer(analyzer=list).fit(texts)
    oracle = MultinomialNB().fit(counts.transform(texts), labels)
    for query, expected in zip(queries, oracle.predict_proba(counts.transform(queries)), strict=True):
        assert model.predict(query).scores == pytest.approx(dict(zip(oracle.classes_, expected, strict=True)), abs=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_textbook_knn_equals_brute_force(seed):
    chance = random.Random(seed)
    k, texts, queries = chance.choice([1, 3, 7]), documents(chance, 900), documents(chance, 30)
    labels = [row % 3 for row in range(900)]
    model = KNN(k=k, capacity=120, weighting="tf", vote="majority")
    for start in range(0, 900, 100):
        model.learn_many(texts[start : start + 100], labels[start : start + 100])
    assert [example.text for example in model.examples()] == texts[-120:]
    counts = CountVectorizer(analyzer=list).fit(texts + queries)
    distances = pairwise_distances(counts.transform(queries), counts.transform(texts[-120:]), metric="cosine")
    for query, row in zip(queries, distances, strict=True):
        order, prediction = np.argsort(row), model.predict(query, explain=True)
        similarities = [neighbour.similarity for neighbour in prediction.explanation.neighbours]
        assert similarities == pytest.approx([1 - row[at] for at in order[:5] if row[at] < 1])
        if row[order[k]] - row[order[k - 1]] > 1e-9:  # Else either of two neighbours is right.
            assert voted(prediction) == pytest.approx(majority([labels[-120:][at] for at in order[:k]]))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dimensions", [2, 70, 600])
def test_textbook_knn_on_points_equals_brute_force(metric, dimensions):
    chance = np.random.default_rng(dimensions)
    points, queries = np.split(chance.normal(size=(620, dimensions)).astype(np.float32), [600])
    labels = chance.integers(4, size=600)
    model = trained(KNN(k=5, vote="majority", metric=metric), points, labels)
    distances = pairwise_distances(queries.astype(float), points.astype(float), metric=metric)
    for prediction, row in zip(model.predict_many(queries), distances, strict=True):
        assert voted(prediction) == pytest.approx(majority(labels[np.argsort(row)[:5]].tolist()))


@pytest.mark.parametrize("options", [{"metric": "euclidean", "vote": "majority"}, {"metric": "euclidean"}, {}])
def test_four_points(options):
    model = trained(KNN(k=3, **options), [(1, 1.1), (1, 1), (0, 0), (0, 0.1)], ["A", "A", "B", "B"])
    assert model.predict((0.2, 0.2)).label == "B"


@pytest.mark.parametrize("labels", [("a", "z"), ("z", "a")])
def test_a_tied_vote_goes_to_the_newer_example_whatever_the_spelling(labels):
    prediction = trained(KNN(k=2, weighting="tf", vote="majority"), ["same text"] * 2, labels).predict("same text")
    assert (prediction.label, next(iter(prediction.scores)), prediction.confidence) == (labels[1], labels[1], 0.5)
