import gzip
import io
import random
import struct
import zlib
from pathlib import Path

import msgpack
import pytest

from streamclf import KNN, Classifier, InputError, ModelFileError
from streamclf.models import load
from tests.examples import ROUNDS, saved, stream, trained

HEADER = 24


def full_model():
    """With vectors, forgotten examples, and a drift under trial."""
    texts, labels = stream(160, labels=2, signal=0.6)
    swapped = [f"label{1 - int(label[-1])}" for label in labels[130:]]
    vectors = [[len(text), int(label[-1])] for text, label in zip(texts, labels, strict=True)]
    model = trained(Classifier(), texts, labels[:130] + swapped, ids=range(160), vectors=vectors)
    model.learn("我的卡被拒了", 7, id="zh")
    model.forget(3)
    assert model.report().drifts
    return model


def with_body(whole, body):
    return io.BytesIO(whole[: HEADER - 4] + struct.pack("<I", zlib.crc32(body)) + body)


def test_a_saved_model_learns_on_like_the_original(tmp_path):
    model = full_model()
    model.save(tmp_path / "model")
    copy = Classifier.load(tmp_path / "model")
    assert saved(trained(copy, *stream(300))) == saved(trained(model, *stream(300)))


def test_format_1_opens_with_its_features_and_examples():
    model = load(io.BytesIO(gzip.decompress(Path(__file__).with_name("format1.model.gz").read_bytes())))
    assert (model.report().remembered, model.report().drifts != []) == (160, True)
    assert model.predict("我的卡被拒了").label == 7
    features = model.report().features
    model.learn_many(*zip(*((example.text, example.label) for example in model.examples()), strict=True))
    assert model.report().features == features  # Today's features of those texts are the ones that it stored.
    model.forget("zh")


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
        (lambda whole: whole[:16] + b"\2" + whole[17:], "format 2.*Upgrade"),
        (lambda whole: with_body(whole, whole[HEADER:].replace(b"algorithm\1", b"algorithm\2")).read(), "algorithm 2"),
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
    chance, whole, refused = random.Random(seed), saved(full_model()), 0
    texts, labels = stream(40, labels=3)
    for _ in range(60):
        parts = msgpack.unpackb(whole[HEADER:])
        arrays = chance.choice([parts["state"], parts["state"], parts["trial"]["before"], parts["logbook"]])
        name = chance.choice(list(arrays))
        data = bytearray(arrays[name])
        for _ in range(chance.choice([1, 1, 4])):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([1] * 9 + [3])] = [chance.choice([0, 1, 2, 127, 255, data[at] ^ 1])]
        arrays[name] = bytes(data)
        try:
            model = load(with_body(whole, msgpack.packb(parts)))
        except ModelFileError:
            refused += 1
            continue
        model.predict_many(texts[:2], vectors=[[1, 2], None], explain=True)
        model.learn_many(texts, sorted(labels), ids=range(40))
        for name in range(100, 160):
            try:
                model.forget(name)
            except InputError as error:
                assert error.code == "unknown_id"
        assert model.report().remembered == len(list(model.examples()))
    assert 0 < refused < 60
