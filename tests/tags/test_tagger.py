import copy
import io
import random

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

import streamclf
from streamclf import InputError, Tagger
from streamclf.models import load
from tests.tags.tickets import COMMON, file_of, held_out_f1, micro_f1, taught, tickets, words_of


@pytest.fixture(scope="module")
def trained():
    return taught(*tickets(2000), ids=range(2000))


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


def test_it_is_as_good_as_a_batch_svm(model):
    (texts, tags), (test, truth) = tickets(2000), tickets(600, seed=999)
    words, columns = TfidfVectorizer(), MultiLabelBinarizer()
    svm = OneVsRestClassifier(LinearSVC()).fit(words.fit_transform(texts), columns.fit_transform(tags))
    assert held_out_f1(model) > micro_f1(truth, columns.inverse_transform(svm.predict(words.transform(test)))) - 0.015


def test_probabilities_are_calibrated():
    model, (texts, tags) = taught(*tickets(4000, stray=0.9)), tickets(3000, seed=1, stray=0.9)
    answers = model.predict_many(texts)
    truth = np.array([[name in row for name in answers.classes] for row in tags])
    likely = answers.probabilities > 0.05
    bins, errors = (10 * answers.probabilities[likely]).astype(int), (answers.probabilities - truth)[likely]
    assert abs(np.bincount(bins, errors)).sum() / len(errors) < 0.06
    assert answers.probabilities[~likely].mean() == pytest.approx(truth[~likely].mean(), abs=0.005)


def test_an_answer_agrees_with_itself(model):
    answers = model.predict_many([*tickets(50, seed=5)[0], "qqqq"])
    for row, answer in enumerate(answers):
        assert answer.labels == answers.labels[row] == list(answer.scores)[: len(answer.labels)]
        assert answer.scores == dict(zip(answers.classes, answers.probabilities[row], strict=True))
        assert list(answer.scores.values()) == sorted(answer.scores.values(), reverse=True)
        assert answer.label == next(iter(answer.labels), None) and 0 <= answers.margins[row] <= 1
        if answer.labels:
            assert answer.confidence == answer.scores[answer.label]
    assert answers.to_frame()["labels"].tolist() == answers.labels


def test_no_label_is_an_answer_and_an_unknown_text_is_not(model):
    none, unknown = model.predict(" ".join(COMMON[:5])), model.predict("qqqq xxxx")
    assert (none.labels, none.abstain) == ([], None) and none.confidence > 0.9
    assert (unknown.labels, unknown.abstain, unknown.confidence) == ([], "unknown", 0)
    assert Tagger().predict("anything").abstain == "untrained"


def test_a_new_label_is_learnt_from_its_first_examples(model):
    for at in range(4):
        model.learn(f"{COMMON[at]} parcel lost {words_of('t1')[at]} {COMMON[at + 9]}", ["t1", "parcel"])
    assert model.predict(f"lost parcel {COMMON[50]}").labels == ["parcel"]
    assert not any("parcel" in row for row in model.predict_many(tickets(600, seed=3)[0]).labels)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (("a", "b"), ["a", "b"]),
        ({"b", "a"}, ["a", "b"]),
        (np.array([3, 4]), [3, 4]),
        (["a", "A ", "a"], ["a"]),
        ("one label", ["one label"]),
        ([streamclf.NONE], []),
        ([streamclf.NONE, "a"], ["a"]),
    ],
)
def test_forms_of_labels(given, kept):
    model = Tagger()
    model.learn("some text", given)
    assert [example.label for example in model.examples()] == [kept]


def test_labels_may_be_columns_of_flags():
    model = taught(["one", "two", "three"], pd.DataFrame({"a": [1, 0, 1], "b": [1, 0, 0]}))
    assert [example.label for example in model.examples()] == [["a", "b"], [], ["a"]]


@pytest.mark.parametrize("bad", [None, 1.5, [None], [""], [["a"]], {"a": 0}, b"a", list(range(101))])
def test_bad_labels_refuse_the_whole_batch(bad):
    model = Tagger()
    with pytest.raises(InputError, match="Row 1"):
        model.learn_many(["one", "two"], [["a"], bad])
    assert model.learned == 0
    assert model.learn_each(["one", "two"], [["a"], bad])[0] == "learned"


def test_limits_and_what_it_does_not_take():
    model = taught(["one", "two"], [["billing", "bug"], [streamclf.NONE]], max_labels=2)
    with pytest.raises(InputError, match="max_labels"):
        model.learn("three", ["bug", "more"])
    with pytest.raises(InputError, match="nearest is 'billing'"):
        Tagger(allowed_labels=["billing", "bug"]).learn("text", ["bug", "biling"])
    with pytest.raises(InputError, match="several labels"):
        model.rebuilt(method="blend")


def test_a_label_can_have_its_own_threshold(model):
    texts = tickets(300, seed=4)[0]
    before = model.predict_many(texts)
    model.thresholds = {"T1": 0.97, "t2": 0.02}
    for old, new in zip(before, model.predict_many(texts), strict=True):
        assert ("t1" in new.labels, "t2" in new.labels) == (old.scores["t1"] >= 0.97, old.scores["t2"] >= 0.02)
        assert set(old.labels) - {"t1", "t2"} == set(new.labels) - {"t1", "t2"}
        assert (new.abstain == "unsure") == bool(old.labels and not new.labels)


def test_precision_is_kept():
    model, (texts, tags) = taught(*tickets(3000, stray=0.9)), tickets(2000, seed=1, stray=0.9)

    def precision():
        pairs = zip(model.predict_many(texts).labels, tags, strict=True)
        return np.mean([name in truth for answer, truth in pairs for name in answer])

    assert precision() < 0.9
    model.precision = 0.95
    assert 0.93 < precision() < 0.98 and model.report().routing.promised


def test_the_report_is_what_was_predicted():
    model, (texts, tags) = Tagger(), tickets(1000, stray=0.6)
    answers, report = model.rehearse(texts, tags).labels, model.report()
    assert report.labels["t3"] == sum("t3" in row for row in tags)
    tags, answers = tags[-500:], answers[-500:]  # Before that, the model was far less sure.
    assert report.samples == 500 and report.accuracy == pytest.approx(micro_f1(tags, answers))
    assert report.per_label["t3"].support == sum("t3" in row for row in tags)
    assert report.curve[-1] == (1000, pytest.approx(micro_f1(tags[-20:], answers[-20:])))
    top = report.confusions[0]
    pairs = [(set(truth) - set(answer), set(answer) - set(truth)) for truth, answer in zip(tags, answers, strict=True)]
    assert top.count == sum(top.label in missed and top.predicted in wrong for missed, wrong in pairs)


def test_each_label_is_explained_by_its_own_words(model):
    first, second = words_of("t1")[:2], words_of("t2")[:2]
    answer = model.predict(" ".join([*first, COMMON[0], "qqqq", *second]), explain=True)
    for label, words in ("t1", first), ("t2", second):
        assert {
            each.text for each in [each for each in answer.explanation.supporting if each.label == label][:2]
        } == set(words)
    assert answer.explanation.unknown == ["qqqq"]
    assert {"t1", "t2"} & set(answer.explanation.neighbours[0].label)


def test_fields_count_and_are_named():
    texts, tags = tickets(600)
    items = [{"body": text, "tier": "gold" if at % 3 else "free"} for at, text in enumerate(texts)]
    model = taught(items, [row + ["vip"] * (item["tier"] == "gold") for item, row in zip(items, tags, strict=True)])
    answer = model.predict({"body": " ".join(COMMON[:4]), "tier": "gold"}, explain=True)
    assert answer.labels == ["vip"] and answer.explanation.supporting[0].field == "tier"


@pytest.mark.parametrize("seed", range(4))
def test_the_model_depends_on_its_messages_alone(seed):
    """Batches, predictions and saving change nothing, with every limit in reach."""
    chance, (texts, tags) = random.Random(seed), tickets(1500, seed, labels=[6, 70][seed % 2])
    settings = {"capacity": chance.choice([40, 700]), "max_features": chance.choice([1000, 50_000])}
    tags[500:1000] = [[f"t{(int(name[1:]) + 1) % 6}" for name in row] for row in tags[500:1000]]
    tags[::50] = [[f"rare{at}"] for at in range(30)]
    ids = [chance.choice([None, None, chance.randrange(200)]) for _ in texts]
    texts[::7] = chance.choices(texts, k=len(texts[::7]))
    whole, pieces = Tagger(**settings), Tagger(**settings)
    for start in range(0, 1500, 300):
        rows = slice(start, start + 300)
        rehearsed = whole.rehearse(texts[rows], tags[rows], ids=ids[rows])
        for text, labels, id, expected in zip(texts[rows], tags[rows], ids[rows], rehearsed.labels, strict=True):
            if chance.random() < 0.05 and id is None:
                assert pieces.predict(text, explain=True).labels == expected
            pieces.learn(text, labels, id=id)
        pieces.suspects()
        pieces = load(io.BytesIO(file_of(pieces)))
        names = list(whole.report().labels)
        for each in (whole, pieces):
            each.rename(names[-1], names[0]) if start % 600 else each.retire(names[-1]) if "rare" in names[-1] else None
        assert file_of(pieces) == file_of(whole)


def test_several_labels_in_one_string_are_refused():
    with pytest.raises(InputError, match="several labels in one string"):
        Tagger().learn("my card was declined twice", "billing,card")
    (model := Tagger()).learn("my card was declined twice", ["billing, card"])
    assert model.report().labels == {"billing, card": 1}


@pytest.mark.parametrize("matrix", [[[0, 1, 1], [1, 0, 0]], [[0, 1], [1, 0]]])
@pytest.mark.parametrize("form", [list, np.array, lambda rows: list(np.array(rows, float)), csr_matrix])
def test_an_indicator_matrix_is_not_read_as_the_tags_0_and_1(matrix, form):
    with pytest.raises(InputError, match="indicator matrix"):
        Tagger().learn_many(["my card", "late parcel"], form(matrix))


def test_0_and_1_can_still_be_tags():
    model = Tagger()
    for tags in [0], [0, 1], [1, 0]:
        model.learn("my card", tags)
    for flags in [0, 1, 1], ["0", "1", "1"]:
        with pytest.raises(InputError, match="indicator matrix"):
            model.learn("late parcel", flags)
    model.learn_many(["a", "b", "c"], [[0, 1], [1], []])
    assert model.report().labels == {0: 4, 1: 4}
