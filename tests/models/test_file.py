import gzip
import io
import json
import random
import struct
import zlib
from enum import IntEnum, StrEnum
from functools import cache
from pathlib import Path

import msgpack
import numpy as np
import pytest

from streamclf import KNN, Classifier, InputError, ModelFileError, Tagger
from streamclf.models import load
from tests.examples import ROUNDS, accuracy, reloaded, saved, stream, trained

HEADER = 24
FORMAT_1 = Path(__file__).with_name("format1")


@cache
def full_file():
    """With vectors, sources, forgotten examples, a switch, and labels that are under trial."""
    texts, labels = stream(680, labels=2, signal=0.6)
    swapped = [f"label{1 - int(label[-1])}" for label in labels]
    vectors = [[len(text), int(label[-1])] for text, label in zip(texts, labels, strict=True)]
    given = labels[:130] + swapped[130:600] + labels[600:]
    model = trained(Classifier(), texts, given, ids=range(680), vectors=vectors, source="import")
    model.learn("我的卡被拒了", 7, id="zh")
    model.forget(3)
    assert model.drifts
    assert model.report().stale
    return saved(model)


def released(name):
    """A file that version 0.1.0 wrote. `expected.json` has what that version reported of it."""
    return load(io.BytesIO(gzip.decompress((FORMAT_1 / f"{name}.sclf.gz").read_bytes())))


def with_body(whole, body):
    return io.BytesIO(whole[: HEADER - 4] + struct.pack("<I", zlib.crc32(body)) + body)


def test_a_saved_model_learns_on_like_the_original(tmp_path):
    model = load(io.BytesIO(full_file()))
    model.save(tmp_path / "model")
    copy = Classifier.load(tmp_path / "model")
    assert saved(trained(copy, *stream(300))) == saved(trained(model, *stream(300)))


def test_format_1_opens_with_its_features_and_examples():
    model = released("drifting")
    assert (model.report().remembered, model.report().drifts != []) == (160, True)
    assert model.predict("我的卡被拒了").label == 7
    features = model.report().features
    model.learn_many(*zip(*((example.text, example.label) for example in model.examples()), strict=True))
    assert model.report().features == features  # Today's features of those texts are the ones that it stored.
    model.forget("zh")


@pytest.mark.parametrize("method", ["blend", "bayes", "knn"])
def test_format_1_opens_whole_with_most_examples_evicted_and_learns_on(method):
    model, expected = released(method), json.loads((FORMAT_1 / "expected.json").read_text())[method]
    report, (texts, labels) = model.report(), stream(1000, labels=3, signal=0.25, seed=1)
    assert (report.labels, report.learned) == (dict(expected["labels"]), expected["learned"])
    assert (report.features, report.accuracy) == (expected["features"], expected["accuracy"])
    assert [example.id for example in model.examples()] == expected["ids"]
    assert accuracy(model.predict_many(texts), labels) >= expected["held_out"] - 0.005
    for name in expected["ids"][:10]:
        model.forget(name)
    model = trained(reloaded(model), *stream(500, labels=3, signal=0.25, seed=2))
    assert accuracy(model.predict_many(texts), labels) >= expected["held_out"] - 0.03


def test_what_an_earlier_file_lacks_starts_out_blank():
    model = trained(Classifier(), *stream(50))
    parts = msgpack.unpackb((whole := saved(model))[HEADER:])
    del parts["settings"]["drift"], parts["erased"], parts["state"]["centre"]
    head = parts["state"]["header"]
    head["type"], head["data"] = head["type"][:-1], head["data"][:-8]
    assert saved(load(with_body(whole, msgpack.packb(parts)))) == whole


class Colour(StrEnum):
    RED = "red"


class Level(IntEnum):
    HIGH = 3


@pytest.mark.parametrize("kind", [Classifier, Tagger])
@pytest.mark.parametrize("label", [True, np.False_, Colour.RED, Level.HIGH, np.int8(-3), 2**64 - 1, -(2**63), "退款"])
def test_every_label_that_can_be_learnt_comes_back_from_the_file(kind, label):
    model = trained(kind(), ["my card", "the app", "a parcel"], [[label] if kind is Tagger else label, "bug", "old"])
    model.rename("old", label)
    copy = reloaded(model)
    assert copy.report() == model.report()
    assert str(copy.predict("my card").label) == str(model.predict("my card").label) == str(label)


def test_a_label_that_no_file_could_hold_is_refused():
    with pytest.raises(InputError, match="64 bits"):
        Classifier().learn("my card", 2**64)


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Classifier().save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda whole: b"", "not a streamclf model"),
        (lambda whole: b"text,label\n" * 10, "not a streamclf model"),
        (lambda whole: whole[:-1], "checksum"),
        (lambda whole: whole[:16] + b"\4" + whole[17:], "format 4.*Upgrade"),
        (lambda whole: with_body(whole, whole[HEADER:].replace(b"algorithm\3", b"algorithm\4")).read(), "algorithm 4"),
        (lambda whole: with_body(whole, whole[HEADER:].replace(b"capacity", b"whatever")).read(), "not know.*Upgrade"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(change, reason):
    with pytest.raises(ModelFileError, match=reason):
        load(io.BytesIO(change(saved(Classifier()))))


def test_another_method_is_named():
    with pytest.raises(ModelFileError, match="holds a KNN"):
        Classifier.load(io.BytesIO(saved(KNN())))


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_a_crafted_file_is_refused_or_works(seed):
    chance, whole, refused = random.Random(seed), full_file(), 0
    texts, labels = stream(40, labels=3)
    for _ in range(25):
        parts = msgpack.unpackb(whole[HEADER:])
        arrays = chance.choice([parts["state"], parts["state"], parts["scoreboard"]])
        array = chance.choice([array for array in arrays.values() if array["data"]])
        data = bytearray(array["data"])
        for _ in range(chance.choice([1, 1, 4])):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([1] * 9 + [3])] = [chance.choice([0, 1, 2, 127, 255, data[at] ^ 1])]
        array["data"] = bytes(data)
        try:
            model = load(with_body(whole, msgpack.packb(parts)))
        except ModelFileError:
            refused += 1
            continue
        model.predict_many(texts[:2], vectors=[[1, 2], None], explain=True)
        model.learn_many(texts, sorted(labels), ids=range(40))
        for name in range(100, 120):
            try:
                model.forget(name)
            except InputError as error:
                assert error.code == "unknown_id"
        assert model.report().remembered == len(list(model.examples()))
    assert 0 < refused < 25
