"""Files that version 0.2.0 wrote, and the steps that a file takes. `test_file.py` opens those of 0.1.0."""

import gzip
import io
import json
import pickle
import struct
import zlib

import msgpack
import pytest

from streamclf import InputError, ModelFileError
from streamclf.models import load, migrations, serialization
from streamclf.models.migrations.maps import with_fields
from tests.encoders.folders import lookup_model
from tests.examples import reloaded, saved
from tests.models.format2.write import ERASED, HERE, answers, probes, summary

EXPECTED = json.loads(gzip.decompress((HERE / "expected.json.gz").read_bytes()))


def content_of(name, folder="format2"):
    return gzip.decompress((HERE.with_name(folder) / f"{name}.sclf.gz").read_bytes())


@pytest.fixture
def released(tmp_path):
    return lambda name: load(io.BytesIO(content_of(name)), encoder=name == "encoder" and lookup_model(tmp_path))


def assert_as_released(name, model):
    assert summary(model) == EXPECTED[name]["summary"]
    for (label, confidence), (then, as_sure) in zip(answers(name, model), EXPECTED[name]["answers"], strict=True):
        assert (label, type(label), confidence) == (then, type(then), pytest.approx(as_sure, abs=1e-3))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_file_opens_whole_and_predicts_as_it_did(released, name):
    assert_as_released(name, model := released(name))
    assert_as_released(name, reloaded(model))


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"booleans"}))
def test_a_released_model_learns_on_and_keeps_its_edits(released, name):
    model, (items, keywords, labels) = released(name), probes(name, 100, seed=5)
    with pytest.raises(InputError, match="erased"):
        model.learn(ERASED, "account")
    with pytest.raises(InputError, match="retired"):
        model.learn("another offer", "spam")
    if name.startswith("drifted"):
        model.undo_drift()
    model.learn_many(items, labels, **keywords)
    items, keywords, labels = probes(name)
    truth = [str(label).replace("billing", "payments") for label in labels]
    given = map(str, model.predict_many(items, **keywords).labels)
    assert sum(ours == theirs for ours, theirs in zip(given, truth, strict=True)) >= 0.95 * len(truth)


@pytest.mark.parametrize("name", ["blend", "tagger"])
def test_held_labels_can_still_be_taught(released, name):
    assert released(name).teach_held() == EXPECTED[name]["summary"]["held"] > 0


@pytest.mark.parametrize("name", ["vectors", "both", "tagger"])
def test_a_later_algorithm_does_not_repeat_an_earlier_step(released, monkeypatch, name):
    later = migrations.ALGORITHM + 1
    monkeypatch.setattr(migrations, "ALGORITHM", later)
    assert_as_released(name, model := released(name))
    assert model.settings.algorithm == later


@pytest.mark.parametrize(("folder", "name"), [("format1", "blend"), ("format2", "both"), ("format2", "tagger")])
def test_a_new_step_gets_the_map_of_every_earlier_file(monkeypatch, folder, name):
    def step(file):
        file["settings"]["min_confidence"] = 0.25
        file["scoreboard"]["header"]["learned"] += 5
        file["state"]["header"] = with_fields(with_fields(file["state"]["header"], "spare:i8"), "", without="spare")

    before = load(io.BytesIO(content_of(name, folder)))
    monkeypatch.setitem(migrations.RESHAPE, serialization.FORMAT, step)
    for module in (migrations, serialization):
        monkeypatch.setattr(module, "FORMAT", module.FORMAT + 1)
    after = load(io.BytesIO(content_of(name, folder)))
    assert (after.learned, after.min_confidence) == (before.learned + 5, 0.25)
    assert list(after.examples()) == list(before.examples())
    assert saved(reloaded(after)) == saved(after)


@pytest.mark.parametrize("part", ["logbook", "names", "state"])
def test_an_earlier_file_that_lacks_a_part_is_called_damaged(part):
    whole = content_of("knn", "format1")
    body = msgpack.packb(msgpack.unpackb(whole[24:]) | {part: None})
    with pytest.raises(ModelFileError, match="damaged"):
        load(io.BytesIO(whole[:20] + struct.pack("<I", zlib.crc32(body)) + body))


@pytest.mark.parametrize(
    ("name", "place"), [("blend", "models.classifiers\nClassifier"), ("tagger", "tagging.tagger\nTagger")]
)
def test_a_released_pickle_opens(name, place):
    content = content_of(name, "format2")
    state = pickle.BINBYTES + struct.pack("<I", len(content)) + content
    pickled = f"cstreamclf.{place}\n".encode() + pickle.EMPTY_TUPLE + pickle.NEWOBJ + state + pickle.BUILD + pickle.STOP
    assert saved(pickle.loads(pickled)) == saved(load(io.BytesIO(content)))
