"""Python's habits: odd containers and settings, interrupts, pickles and forks."""

import copy
import enum
import multiprocessing
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamclf import KNN, Classifier, InputError, NaiveBayes
from streamclf.settings import Settings
from tests.examples import ROUNDS, reloaded, saved, stream, trained

SCALARS = st.one_of(
    st.sampled_from(["a b", "c", "", "sample", "review", None, b"x", True, 2**70, -1, np.int8(3), np.str_("d"), pd.NA]),
    st.integers(-3, 3),
    st.floats(),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner, max_size=2),
    max_leaves=4,
)
WRAPPERS = [
    *(list, list, list, tuple, iter, pd.Series, pd.DataFrame, np.array, set, str),
    lambda values: np.array([values, values], object),
    lambda values: np.array(values, object)[::-1],
    lambda values: pd.DataFrame({"a": values, "b": values}),
    lambda values: pd.Series(values, index=range(7, 7 + len(values))),
    lambda values: pl.Series(values, strict=False),
    lambda values: dict(enumerate(values)),
]


@st.composite
def containers(draw, sound):
    """Often the sound values, so that calls get past the first check."""
    values = draw(st.just(sound) | st.just(sound) | st.lists(VALUES, min_size=1, max_size=3))
    try:
        return draw(st.sampled_from(WRAPPERS))(values)
    except Exception:  # The container itself refuses these values.
        return values


@settings(max_examples=300 * ROUNDS, deadline=None, derandomize=True)
@given(
    containers(["a b", "c d"]),
    containers(["x", "y"]),
    st.fixed_dictionaries(
        {},
        optional={
            "ids": containers([1, 2]),
            "vectors": containers([[1.0, 2.0], [0, 1]]),
            "via": containers(["sample", "review"]),
            "source": containers(["s", None]),
        },
    ),
)
def test_any_containers_are_learnt_row_for_row_or_refused(texts, labels, keywords):
    model = trained(Classifier(), ["a", "c"], ["x", "y"])
    before, rows = saved(model), len(texts) if hasattr(texts, "__len__") else None
    try:
        model.learn_many(texts, labels, **keywords)
    except InputError:
        assert saved(model) == before
    else:
        assert rows in (None, reloaded(model).learned - 2)
    try:
        answers = model.predict_many(texts, vectors=keywords.get("vectors"), explain=True)
    except InputError:
        return
    assert (rows in (None, len(answers)), np.isfinite(answers.probabilities).all()) == (True, True)


@settings(max_examples=200 * ROUNDS, deadline=None, derandomize=True)
@given(st.sampled_from([name for name in Settings.__struct_fields__ if "encoder" not in name]), VALUES)
def test_any_setting_is_taken_or_refused_however_it_is_given(name, value):
    model = trained(Classifier(), *stream(20))
    for change in (lambda: setattr(model, name, value), lambda: model.reconfigure(Settings(**{name: value}))):
        try:
            change()
        except InputError as error:
            assert error.code == "bad_setting"
    model.learn_each(*stream(20, seed=1))
    assert reloaded(model).settings == model.settings


def test_columns_of_a_frame_are_read_as_columns():
    texts, labels = stream(200)
    frame = pd.DataFrame({"text": texts, "label": labels}, index=range(400, 0, -2))
    model, expected = trained(Classifier(), frame["text"], frame[["label"]]), trained(Classifier(), texts, labels)
    assert saved(model) == saved(expected)
    unseen = pd.DataFrame({"text": stream(50, seed=1)[0]})
    for container in (unseen, unseen.values, unseen["text"]):
        assert model.predict_many(container).labels == expected.predict_many(list(unseen["text"])).labels


def test_assigning_a_setting_changes_it():
    model = trained(Classifier(), *stream(100, signal=0.1))
    model.min_confidence = 0.99
    assert (model.settings.min_confidence, model.predict(stream(1, seed=1, signal=0)[0][0]).abstain) == (0.99, "unsure")
    assert repr(model) == "<Classifier(min_confidence=0.99): 100 learnt, 4 labels>"
    with pytest.raises(InputError, match="cannot change without retraining"):
        KNN().k = 3


def test_an_error_in_a_batch_names_its_row():
    with pytest.raises(InputError, match=r"^Row 3: A label is"):
        Classifier().learn_many(list("abcde"), ["x", "y", "x", None, None])


@pytest.mark.parametrize("seed", range(12 * ROUNDS))
def test_an_interrupt_leaves_a_sound_model_that_has_learnt_a_prefix(seed):
    texts, labels = stream(6000, labels=40)
    model, previous = (
        Classifier(max_features=3000, capacity=500),
        signal.signal(signal.SIGALRM, signal.default_int_handler),
    )
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.0005 * 1.5 ** (seed % 12))
            while True:
                model.learn_many(texts, labels)
    finally:
        signal.signal(signal.SIGALRM, previous)
    rounds, rest = divmod(model.learned, 6000)
    expected = trained(
        Classifier(max_features=3000, capacity=500), texts * rounds + texts[:rest], labels * rounds + labels[:rest]
    )
    assert (saved(model), model.predict(texts[0])) == (saved(expected), expected.predict(texts[0]))


@pytest.mark.parametrize("make", [Classifier, NaiveBayes, KNN])
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_learns_on_like_the_original(make, duplicate):
    model = trained(make(), *stream(100))
    other = duplicate(model)
    assert (type(other), saved(trained(other, *stream(100, seed=1)))) == (
        make,
        saved(trained(model, *stream(100, seed=1))),
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_use_a_model_that_another_thread_was_using():
    texts, labels = stream(3000)
    model, done = trained(Classifier(), texts, labels), threading.Event()

    def keep_busy():
        while not done.wait(0.001):
            model.predict_many(texts)

    (thread := threading.Thread(target=keep_busy)).start()
    children = [
        multiprocessing.get_context("fork").Process(target=model.predict, args=["a"], daemon=True) for _ in range(8)
    ]
    for child in children:
        child.start()
    done.set()
    thread.join()
    for child in children:
        child.join(30)
    assert [child.exitcode for child in children] == [0] * 8


def test_a_small_model_is_small_also_after_a_huge_prediction():
    texts, labels = stream(300)
    huge = " ".join(map(str, range(150_000)))
    trained(Classifier(), texts, labels).predict(huge)  # Whatever belongs to the thread now exists.
    tracemalloc.start()
    try:
        model = trained(Classifier(), texts, labels)
        model.predict(huge)
        size = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert size / 2 < model.nbytes <= size <= 1.5e6


class Team(str, enum.Enum):  # noqa: UP042  # Unlike a StrEnum, it prints as its name.
    FIRST = "billing"


@pytest.mark.parametrize(
    ("given", "plain"),
    [(type("Text", (str,), {})("billing"), "billing"), (type("Number", (int,), {})(7), 7), (Team.FIRST, "billing")],
)
def test_a_subclass_of_str_or_int_stands_for_its_value(given, plain):
    model = Classifier()
    model.learn("card declined", given, id=given, source=given if isinstance(given, str) else "billing")
    model = reloaded(model)
    model.learn_many(["card refused", "app crashes"], [given, "bug"])
    assert [example.label for example in model.examples()] == [plain, plain, "bug"]
    assert [example.id for example in model.examples(id=plain, source="billing")] == [str(plain)]
