import json
import os
import subprocess
import sys

import huggingface_hub
import numpy as np
import onnx
import onnx.parser
import pytest

from streamclf import InputError
from streamclf.encoders.sentence import Encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["[UNK]", "red", "green", "blue"]
TABLE = np.array([[1, 1, 1], [3, 0, 0], [0, 4, 0], [0, -1, 2]], np.float32)
TEXTS = ["my card was declined", "", "今天是个阴天 👍", "the payment did not go through " * 80, "is it going to rain?"]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def lookup_model(folder, pooling=None, table=TABLE, limit=8, modules=()):
    """An encoder whose state for a word is its row of the table, so that its vectors can be worked out by hand."""
    vocabulary = {"type": "WordLevel", "vocab": {word: n for n, word in enumerate(WORDS)}, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": vocabulary}
    write_json(folder / "tokenizer.json", tokenizer)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": limit})
    if pooling:
        write_json(folder / "modules.json", [{"path": kind, "type": f"a.{kind}"} for kind in ("Pooling", *modules)])
        write_json(folder / "Pooling/config.json", pooling)
    network = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]>'
        "lookup (int64[1, n] input_ids) => (float[1, n, 3] states) { states = Gather (table, input_ids) }"
    )
    network.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(network, folder / "model.onnx")
    return str(folder)


def from_hub(name):
    try:
        return Encoder(name)
    except InputError as error:
        if os.environ.get("CI") == "true" or "Hugging Face did not serve it" not in str(error):
            raise
        pytest.skip("Hugging Face cannot be reached")


@pytest.fixture(scope="module")
def minilm():
    return from_hub(MINILM)


@pytest.mark.parametrize(
    ("pooling", "direction"),
    [
        (None, [3, 3, 2]),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, [3, 3, 2]),
        ({"pooling_mode_cls_token": True}, [1, 0, 0]),
        ({"pooling_mode_max_tokens": True}, [3, 4, 2]),
        ({"pooling_mode": "lasttoken"}, [0, -1, 2]),
        ({"pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}, [3, 0, 0, 3, 4, 2]),
    ],
)
def test_pooling_is_what_the_model_says(tmp_path, pooling, direction):
    encoder = Encoder(lookup_model(tmp_path, pooling))
    assert encoder.dimensions == len(direction)
    assert encoder.encode(["red green blue"])[0] == pytest.approx(direction / np.linalg.norm(direction))


def test_a_text_is_read_up_to_the_models_limit(tmp_path):
    encoder = Encoder(lookup_model(tmp_path, limit=2))
    assert encoder.encode(["red green" + " blue" * 200_000])[0] == pytest.approx([0.6, 0.8, 0])


def test_the_digest_follows_what_shapes_the_vectors_and_not_the_folder(tmp_path):
    variants = [{}, {"table": TABLE + 1}, {"limit": 9}, {"pooling": {"pooling_mode": "cls"}}]
    digests = [Encoder(lookup_model(tmp_path / str(n), **variant)).digest for n, variant in enumerate(variants)]
    assert len(set(digests)) == len(variants)
    assert Encoder(lookup_model(tmp_path / "elsewhere")).digest == digests[0]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "model.onnx").unlink(), "Export it to ONNX"),
        (lambda folder: (folder / "model.onnx").write_bytes(b"half a download"), "model.onnx"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda folder: lookup_model(folder, {"pooling_mode": "weightedmean"}), "its pooling"),
        (lambda folder: lookup_model(folder, {"pooling_mode": "mean"}, modules=["Dense"]), "Dense module"),
    ],
)
def test_a_model_that_cannot_run_as_trained_is_refused_in_one_line(tmp_path, damage, cause):
    lookup_model(tmp_path)
    damage(tmp_path)
    with pytest.raises(InputError, match=cause) as caught:
        Encoder(str(tmp_path))
    assert "\n" not in str(caught.value)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent.*not a folder"):
        Encoder(str(tmp_path / "absent"))


def test_without_the_extra_the_error_names_it():
    script = "import sys; sys.modules['onnxruntime'] = None; import streamclf.encoders.sentence"
    assert "streamclf[encoder]" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def test_our_bert_graph_agrees_with_an_export_from_pytorch(minilm):
    exported = from_hub("Xenova/all-MiniLM-L6-v2")
    short = [text[:500] for text in TEXTS]  # The export does not carry the original's limit of 256 tokens.
    assert minilm.encode(short) == pytest.approx(exported.encode(short), abs=1e-5)


def test_a_row_has_the_same_bits_in_any_batch(minilm):
    together = minilm.encode(TEXTS)
    assert together.dtype == np.float32
    assert together.tobytes() == b"".join(minilm.encode([text]).tobytes() for text in TEXTS)
    assert together.tobytes() == minilm.encode(TEXTS[::-1])[::-1].tobytes()


def test_meaning_counts_without_a_shared_word(minilm):
    card, payment, rain = minilm.encode(["my card was declined", "the payment failed", "is it going to rain?"])
    assert card @ payment > card @ rain + 0.3


def test_odd_batches_and_texts_are_encoded(minilm):
    assert minilm.encode([]).shape == (0, 384)
    assert np.linalg.norm(minilm.encode(["lone \ud83d surrogate", "\0", " "]), axis=1) == pytest.approx(1)


def test_a_downloaded_model_loads_without_the_hub(minilm, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    assert Encoder(MINILM).digest == minilm.digest
