import doctest
import pickle
from functools import partial
from itertools import permutations
from warnings import catch_warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import streamclf.sklearn
from streamclf import NONE, Classifier, InputError
from streamclf.sklearn import StreamClassifier
from tests.examples import saved, stream

TEXTS, LABELS = stream(400, signal=0.5)


@parametrize_with_checks([StreamClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_scikit_learns_check_of_column_names():
    check_dataframe_column_names_consistency("StreamClassifier", StreamClassifier())


POINTS, KINDS = make_blobs(300, 3, centers=3, random_state=4)
TABLES = [np.asarray, np.ndarray.tolist, pd.DataFrame, partial(pd.DataFrame, columns=[*"abc"]), pl.DataFrame]


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("fitted_on", TABLES)
@pytest.mark.parametrize("asked_with", TABLES[:4])
def test_a_frame_and_an_array_of_the_same_numbers_get_the_same_answers(fitted_on, asked_with):
    fitted = StreamClassifier().fit(fitted_on(POINTS), KINDS)
    if fitted_on is pl.DataFrame and asked_with is TABLES[3]:
        with pytest.raises(ValueError, match="feature names should match"):
            fitted.predict(asked_with(POINTS))
    else:
        assert (fitted.predict_proba(asked_with(POINTS)) == fitted.predict_proba(fitted_on(POINTS))).all()


@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_a_frame_of_texts_may_be_asked_as_an_array_or_as_dicts():
    tickets = pd.DataFrame({"body": TEXTS, "seats": [None, 1.5] * 200})
    fitted = StreamClassifier().fit(tickets, LABELS)
    for other in (tickets.to_numpy(), tickets.to_dict("records")):
        assert (fitted.predict_proba(other) == fitted.predict_proba(tickets)).all()


@pytest.mark.parametrize("forms", [*permutations([TEXTS[:300], pd.DataFrame({"body": TEXTS[:300]}), POINTS], 2)])
def test_rows_in_a_form_that_it_never_learnt_are_refused_until_it_is_fitted_again(forms):
    fitted = StreamClassifier().fit(forms[0], LABELS[:300])
    with (
        pytest.raises(ValueError, match=r"in that form|2D array|features|convert string"),
        catch_warnings(action="ignore"),
    ):
        fitted.predict(forms[1])
    assert len(fitted.fit(forms[1], LABELS[:300]).predict(forms[1])) == 300


def test_the_docstring_runs():
    assert doctest.testmod(streamclf.sklearn) == (0, 2)


def test_it_learns_and_answers_like_the_plain_model():
    plain = Classifier()
    plain.learn_many(TEXTS[:300], LABELS[:300])
    fitted, stepwise = StreamClassifier().fit(TEXTS[:300], LABELS[:300]), StreamClassifier()
    for start in range(0, 300, 100):
        stepwise.partial_fit(np.array(TEXTS[start : start + 100]), pd.Series(LABELS[start : start + 100]))
    assert saved(fitted.model_) == saved(stepwise.model_) == saved(plain)
    expected = plain.predict_many(TEXTS[300:])
    assert fitted.predict(TEXTS[300:]).tolist() == [next(iter(answer.scores)) for answer in expected]
    np.testing.assert_allclose(fitted.predict_proba(TEXTS[300:]).sum(axis=1), 1)
    assert pickle.loads(pickle.dumps(fitted)).score(TEXTS[300:], LABELS[300:]) > 0.9


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_goes_through_a_pipeline_a_search_and_cross_validation(frame):
    tickets = frame({"body": TEXTS, "seats": list(range(400))})
    pipeline = make_pipeline(FunctionTransformer(), StreamClassifier())
    grid = {"streamclassifier__method": ["blend", "bayes"], "streamclassifier__capacity": np.array([1000])}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="f1_macro", error_score="raise").fit(tickets, LABELS)
    assert search.best_score_ > 0.85
    probabilities = cross_val_predict(pipeline, tickets, LABELS, cv=2, method="predict_proba")
    assert np.mean(search.classes_[probabilities.argmax(axis=1)] == LABELS) > 0.85


@pytest.mark.parametrize("classes", [["A", "a"], ["", " "], [1.0, 2.0], [False, True], ["x" * 300, "y"], [NONE, "a"]])
def test_any_classes_stay_distinct_and_come_back_as_given(classes):
    fitted = StreamClassifier().fit(["card declined", "app crashes"] * 20, classes * 20)
    assert fitted.classes_.tolist() == fitted.predict(["card declined", "app crashes"]).tolist() == classes


def test_empty_and_missing_texts_are_passed_over():
    fitted = StreamClassifier().fit(pd.Series(["card declined", " ", None, "app crashes"]), ["a", "a", "b", "b"])
    assert fitted.model_.learned == 2
    np.testing.assert_allclose(fitted.predict_proba(["", None]), 0.5)


def test_classes_may_be_declared_or_arrive_late():
    model = StreamClassifier().partial_fit(["card declined"], ["m"], classes=["m", "z"])
    assert model.predict_proba(["card"]).tolist() == [[1, 0]]
    model.partial_fit(["app crashes"], ["a"])
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert model.predict(["crashes", "card"]).tolist() == ["a", "m"]


def test_rows_that_are_grouped_by_label_are_shuffled():
    labels, texts = zip(*sorted(zip(LABELS, TEXTS, strict=True)), strict=True)
    by_default, mixed, kept = (StreamClassifier(shuffle=asked).fit(texts, labels) for asked in (None, True, False))
    assert saved(by_default.model_) == saved(mixed.model_) != saved(kept.model_)


def test_tags_are_answered_in_the_form_in_which_they_were_given():
    texts = [f"{one} {other}" for one, other in zip(TEXTS, TEXTS[::-1], strict=True)]
    tags = [sorted({one, other}) for one, other in zip(LABELS, LABELS[::-1], strict=True)]
    matrix = MultiLabelBinarizer().fit_transform(tags)
    from_lists = StreamClassifier().fit(texts, tags)
    assert from_lists.score(texts, tags) > 0.8
    expected = MultiLabelBinarizer(classes=from_lists.classes_).fit_transform(from_lists.predict(texts))
    for y in (matrix, sparse.csr_matrix(matrix), pd.DataFrame(matrix), matrix.tolist()):
        fitted = clone(from_lists).fit(texts, y)
        assert np.mean(fitted.predict(texts) == expected) > 0.97
    assert cross_val_predict(StreamClassifier("tags"), texts, matrix, cv=2, method="predict_proba").shape == (400, 4)


@pytest.mark.parametrize(
    ("texts", "labels", "cause"),
    [
        (["a", "b"], ["x"], "2 samples and y has 1"),
        (["a", "b"], ["x", None], "Unknown label type"),
        (["a", "b"], [0.5, 1.5], "Unknown label type"),
        (sparse.eye(2).tocsr(), ["x", "y"], "needs no vectoriser"),
        ("ab", ["x", "y"], "not str"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_estimator_as_it_was(texts, labels, cause):
    model = StreamClassifier().partial_fit(["card", "app"], ["x", "y"] if isinstance(labels[0], str) else [0, 1])
    before = saved(model.model_), model.classes_.tolist()
    with pytest.raises((InputError, ValueError), match=cause):
        model.partial_fit(texts, labels)
    assert (saved(model.model_), model.classes_.tolist()) == before


def test_rows_of_numbers_are_vectors_for_several_labels_too():
    X, blob = make_blobs(300, n_features=4, random_state=0)
    y = np.column_stack([blob == 0, blob < 2]).astype(int)
    model = streamclf.sklearn.StreamClassifier().fit(X[:200], y[:200])
    assert model.model_.report().dimensions == 4
    assert (model.predict(X[200:]) == y[200:]).mean() > 0.95
