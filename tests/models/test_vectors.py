import math

import numpy as np
import pytest

from streamclf import KNN, Classifier, InputError, NaiveBayes
from tests.examples import accuracy, reloaded, saved, stream, trained


def blobs(rows, dimensions, labels, spread):
    chance = np.random.default_rng(0)
    columns = chance.integers(labels, size=rows)
    return chance.normal(size=(labels, dimensions))[columns] + spread * chance.normal(size=(rows, dimensions)), columns


@pytest.mark.parametrize("make", [Classifier, NaiveBayes, KNN])
@pytest.mark.parametrize("dimensions", [8, 700])
def test_points_alone(make, dimensions):
    points, labels = blobs(500, dimensions, 4, 0.5)
    assert accuracy(trained(make(), points[:400], labels[:400]).predict_many(points[400:]), labels[400:]) > 0.95


def test_rings_with_axes_in_very_different_units():
    points = np.random.default_rng(0).normal(size=(1500, 2))
    labels, points = (np.hypot(*points.T) < 1.2).astype(int), points * [1e-3, 1e5] + [0, 1e6]
    model = trained(Classifier(), points[:1000], labels[:1000])
    assert accuracy(model.predict_many(points[1000:]), labels[1000:]) > 0.93


@pytest.mark.parametrize(("spread", "least_gain"), [(3, 0.1), (1000, -0.02)])
def test_vectors_beside_texts_are_trusted_as_far_as_they_help(spread, least_gain):
    texts, labels = stream(1500, signal=0.15)
    chance = np.random.default_rng(0)
    centres = {label: chance.normal(size=64) for label in sorted(set(labels))}
    vectors = [
        centres[label] + spread * chance.normal(size=64) if row % 5 else None for row, label in enumerate(labels)
    ]
    alone, helped = (accuracy(Classifier().rehearse(texts, labels, vectors=given), labels) for given in (None, vectors))
    assert helped - alone > least_gain


def test_a_handful_of_long_vectors_gives_no_certainty():
    points, _ = blobs(30, 384, 2, 3)
    assert max(trained(Classifier(), points[:4], [0, 1, 0, 1]).predict_many(points[4:]).confidences) < 0.99


def test_a_large_memory_still_finds_the_nearest_point():
    points, labels = blobs(5000, 256, 10, 1)
    model = trained(KNN(), points, labels, ids=range(5000))
    queries = points[:20] + 0.3 * np.random.default_rng(1).normal(size=(20, 256))
    for row, prediction in enumerate(model.predict_many(queries, explain=True)):
        nearest = prediction.explanation.neighbours[0]
        assert (nearest.id, nearest.distance) == (str(row), pytest.approx(math.dist(points[row], queries[row]), 1e-4))


@pytest.mark.parametrize(
    ("vector", "reason"),
    [
        ([1, 2, 3], "has 3 dimensions, but this model's have 2"),
        ([1, math.inf], "finite"),
        ([1, 1e300], "finite"),
        ([[1, 2]], "flat list"),
        ([1, [2]], "flat list"),
        ([1, None], "flat list"),
        ([0] * 5000, "1 to 4,096"),
    ],
)
def test_a_bad_vector_is_refused_with_the_reason(vector, reason):
    model = trained(Classifier(), [[0, 0], [1, 1]], ["a", "b"])
    with pytest.raises(InputError, match=reason):
        model.learn("text", "a", vector=vector)
    with pytest.raises(InputError, match=reason):
        model.predict(vector)


def test_extreme_but_legal_vectors_leave_the_model_sound():
    points = [[0, 0], [0, 0], [1e-30, 0], [1e15, -1e15], [1e-10, 1], [-1e15, 1e15]] * 20
    predictions = Classifier().rehearse(points, ["a", "b", "a"] * 40)
    assert predictions.probabilities[2:].sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("row", [0, 5, 390])
@pytest.mark.parametrize("size", [1e3, 1e12])
def test_one_outlier_leaves_no_dent_and_can_be_forgotten(row, size):
    points, labels = blobs(900, 32, 4, 2)
    clean = accuracy(trained(NaiveBayes(), points[:400], labels[:400]).predict_many(points[400:]), labels[400:])
    points[row] *= size
    model = trained(NaiveBayes(), points[:400], labels[:400], ids=range(400))
    assert accuracy(model.predict_many(points[400:]), labels[400:]) > clean - 0.02
    model.forget(row)
    assert accuracy(model.predict_many(points[400:]), labels[400:]) > clean - 0.01


@pytest.mark.parametrize("seed", range(3))
def test_early_drift_is_noticed_and_not_masked_by_the_vectors(seed):
    texts, labels = stream(660, labels=2, signal=0.6, seed=seed)
    vectors = [[len(text), int(label[-1])] for text, label in zip(texts, labels, strict=True)]
    swapped = [f"label{1 - int(label[-1])}" for label in labels]
    model = trained(Classifier(), texts, labels[:200] + swapped[200:], vectors=vectors)
    assert model.report().drifts
    assert accuracy(model.predict_many(texts), swapped) > 0.95


@pytest.mark.parametrize(("others", "forgotten"), [(0, False), (60, False), (60, True)])
def test_an_erased_vector_leaves_no_trace(others, forgotten):
    points, spaces = np.random.default_rng(0).normal(size=(others + 2, 64)), []
    for secret in points[-2:]:
        model = Classifier()
        model.learn("secret", 0, id="secret", vector=secret)
        model.learn_many(points[:others], np.arange(others) % 2)
        if forgotten:
            model.forget("secret")
        model.erase(id="secret", items=["secret"])
        spaces.append(reloaded(model)._engine.state.space)
    assert np.array_equal(*(space.vector_index.pivots for space in spaces))
    assert all(
        np.allclose(*(getattr(space, part) for space in spaces)) for part in ("centre", "scale", "factor", "sums")
    )


def test_the_search_of_a_large_memory_is_the_same_after_evictions_and_a_save():
    points, labels = blobs(7000, 128, 30, 1)
    model = trained(KNN(capacity=4000), points[:6000], labels[:6000])
    copy = reloaded(model)
    for each in (model, copy):
        each.learn_many(points[6000:], labels[6000:])
    assert saved(copy) == saved(model)
    assert accuracy(copy.predict_many(points[:500]), labels[:500]) > 0.99
