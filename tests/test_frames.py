import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from streamclf import Classifier, InputError
from streamclf.frames import column_from, items_from, tags_from, to_frame, vectors_from

TEXTS = ["card declined", None, "应用闪退"]
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
COLUMNS = {
    "tuple": tuple,
    "generator": iter,
    "numpy": lambda values: np.array(values, object),
    "pandas": lambda values: pd.Series(values, index=[7, 3, 5]),
    "pandas object": lambda values: pd.Series(values, dtype=object).fillna(np.nan),
    "pandas string": lambda values: pd.Series(values, dtype="string"),
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "pandas values": lambda values: pd.Series(values, dtype="string").values,
    "values of a frame": lambda values: pd.DataFrame({"text": values}, dtype="string").values,
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
    "arrow chunks": lambda values: pa.chunked_array([values[:1], values[1:]]),
}
each_library = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_a_column_gives_its_values_with_none_for_the_missing(column):
    assert items_from(column(TEXTS)) == column_from(column(TEXTS), "labels") == TEXTS


@each_library
def test_a_frame_gives_named_fields(frame):
    columns = {
        "subject": ["card", None],
        "seats": [3, 4],
        "amount": [1.5, float("nan")],
        "fee": [Decimal("0.5"), None],
        "paid": [True, False],
        "day": [datetime.date(2024, 1, 2), None],
        "places": [["uk", "usa"], []],
    }
    assert items_from(frame(columns)) == [
        {"subject": "card", "seats": 3, "amount": 1.5, "fee": 0.5, "paid": True, "day": "2024-01-02"}
        | {"places": "uk, usa"},
        {"subject": None, "seats": 4, "amount": None, "fee": None, "paid": False, "day": None, "places": None},
    ]


@each_library
def test_a_frame_of_one_column_gives_labels_and_a_wider_one_is_refused(frame):
    assert column_from(frame({"label": [1, 2]}), "labels") == [1, 2]
    with pytest.raises(InputError, match="labels are a frame of 2 columns"):
        column_from(frame({"a": [1], "b": [2]}), "labels")


@each_library
def test_tags_come_from_lists_or_from_a_column_each(frame):
    expected = [["a", "b"], [], ["b"]]
    assert tags_from(frame({"tags": expected})) == tags_from(frame({"tags": expected})["tags"]) == expected
    assert tags_from(frame({"a": [1, 0, 0], "b": [True, False, True]})) == expected
    with pytest.raises(InputError, match="'b' holds something other than 0 and 1"):
        tags_from(frame({"a": [1, 0], "b": [2, 0]}))


@each_library
def test_vectors_come_from_a_matrix_a_frame_or_a_column(frame):
    rows = [[1.0, 2.0], [3.0, 4.0]]
    for container in (np.array(rows), frame({"x": [1, 3], "y": [2.0, 4.0]}), frame({"vector": rows})["vector"]):
        assert list(map(list, vectors_from(container))) == rows
    assert list(map(list, items_from(np.array(rows)))) == rows


@pytest.mark.parametrize(
    ("container", "cause"),
    [
        ("one text", "not str"),
        ({"text": ["a"]}, "not dict"),
        ({"a", "b"}, "not set"),
        (None, "not NoneType"),
        (np.array("a"), "shape"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.array([["a", "b"]]), "2 columns"),
        (sparse.eye(2).tocsr(), "needs no vectoriser"),
        (pl.LazyFrame({"text": ["a"]}), "Collect it"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "two columns of one name"),
    ],
)
def test_what_has_no_rows_of_items_is_refused(container, cause):
    with pytest.raises(InputError, match=cause):
        items_from(container)


@pytest.mark.parametrize("library", FRAMES)
def test_predictions_come_out_as_a_frame(library):
    model = Classifier()
    model.learn_many(["card declined", "app crashes"] * 3, ["billing", "bug"] * 3)
    texts = ["my card", "zzz", "it crashes"]
    answers = model.predict_many(texts)
    for predictions, like in [(answers, library), (list(answers), FRAMES[library]({"text": texts})["text"])]:
        frame = to_frame(predictions, like, scores=True)
        assert type(frame) is type(FRAMES[library]({}))
        assert column_from(frame["label"], "") == ["billing", None, "bug"]
        assert column_from(frame["abstain"], "") == [None, "unknown", None]
        assert column_from(frame["confidence"], "") == answers.confidences
        assert column_from(frame["score_bug"], "")[2] == answers[2].confidence


def test_a_pandas_index_is_kept_so_that_the_frames_join():
    inbox = pd.DataFrame({"text": ["a", "b"]}, index=["T-9", "T-2"])
    assert list(to_frame(Classifier().predict_many(["a", "b"]), inbox).index) == ["T-9", "T-2"]


def test_plain_containers_load_no_library():
    script = "import sys, streamclf.frames as f; f.items_from(('a',)); print({'narwhals', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
