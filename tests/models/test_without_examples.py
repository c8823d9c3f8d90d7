import io

import msgpack
import numpy as np
import pytest
from sklearn.datasets import load_digits

from streamclf import KNN, Classifier, InputError, NaiveBayes, Tagger
from streamclf.models import load
from tests.encoders.folders import lookup_model
from tests.examples import accuracy, saved, stream, trained


def without_examples(model):
    model.write(file := io.BytesIO(), examples=False)
    return file.getvalue()


def stripped(model):
    return load(io.BytesIO(without_examples(model)))


@pytest.mark.parametrize("kind", [Classifier, NaiveBayes, Tagger, "encoder"])
def test_no_part_of_an_example_is_in_the_file(kind, tmp_path):
    model = Classifier(encoder=lookup_model(tmp_path)) if kind == "encoder" else kind()
    texts, labels = stream(100)
    model.learn_many(texts, labels, ids=[f"ticket-{at}" for at in range(100)], source="the-crm")
    model.learn({"diagnosis": "influenza"}, "label0")
    model.learn(["passport", "number"], "label1")
    model.learn("a text to be erased", "label1", id="gone")
    model.erase(id="gone")
    before, secrets = saved(model), [*texts, "ticket-", "the-crm", "diagnosis", "influenza", "passport"]
    model.save(tmp_path / "model", examples=False)
    content = (tmp_path / "model").read_bytes()
    assert all(secret.encode() in before and secret.encode() not in content for secret in secrets)
    assert not msgpack.unpackb(content[24:])["erased"]
    report = load(tmp_path / "model").report()
    assert (report.remembered, report.sources, report.labels) == (0, {}, model.report().labels)
    assert saved(model) == before


@pytest.mark.parametrize("kind", [Classifier, NaiveBayes])
@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize("others", [0, 60])
def test_no_vector_is_in_the_file_nor_the_sum_of_a_label_that_has_only_one(kind, copies, others):
    vectors = np.random.default_rng(0).normal(size=(others + 1, 8)).astype(np.float32)
    model = trained(kind(), [vectors[0]] * copies + list(vectors[1:]), ["rare"] * copies + ["a", "b"] * (others // 2))
    state = msgpack.unpackb(without_examples(model)[24:])["state"]
    rows = np.vstack([np.frombuffer(state[name]["data"], state[name]["type"]).reshape(-1, 8) for name in SPACE])
    cosines = rows @ vectors.T / (np.linalg.norm(rows, axis=1)[:, None] * np.linalg.norm(vectors, axis=1) + 1e-9)
    assert cosines.max() < 0.99 and not any(state["pivots"]["data"])


SPACE = "points", "sums", "centre"


@pytest.mark.parametrize("make", [Classifier, NaiveBayes, lambda: NaiveBayes(variant="multinomial"), Tagger])
def test_a_model_of_texts_answers_as_before_and_learns_on(make):
    model, (texts, labels) = trained(make(), *stream(600, signal=0.2)), stream(500, seed=1, signal=0.2)
    copy = stripped(model)
    for ours, theirs in zip(copy.predict_many(texts), model.predict_many(texts), strict=True):
        assert ours.confidence == pytest.approx(theirs.confidence, abs=0.01)
    labels = [[label] for label in labels] if make is Tagger else labels
    for each in (model, copy):
        each.learn_many(*stream(300, labels=5, seed=2, signal=0.2), ids=range(300))
        each.forget(7)
        each.rename("label4", "label0")
    assert accuracy(copy.predict_many(texts), labels) > accuracy(model.predict_many(texts), labels) - 0.02


def test_a_model_of_vectors_stays_accurate_and_calibrated_while_its_memory_fills_again():
    vectors, labels = (each[np.random.default_rng(0).permutation(1797)] for each in load_digits(return_X_y=True))
    copy = stripped(trained(Classifier(), vectors[:800], labels[:800]))
    for start, stop in [(800, 800), (800, 801), (801, 805), (805, 820), (820, 1100)]:
        answers = trained(copy, vectors[start:stop], labels[start:stop]).predict_many(vectors[-400:])
        assert accuracy(answers, labels[-400:]) > 0.95 and np.mean([each.confidence for each in answers]) > 0.85


def test_knn_says_that_it_needs_its_examples_and_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="examples alone"):
        trained(KNN(), *stream(20)).save(tmp_path / "model", examples=False)
    assert not list(tmp_path.iterdir())
