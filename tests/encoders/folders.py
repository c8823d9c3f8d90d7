"""Small encoders whose vectors can be worked out by hand, and real ones from the hub."""

import json
import os

import numpy as np
import onnx
import onnx.parser
import pytest

from streamclf import InputError
from streamclf.core.encoders import open_encoder
from streamclf.settings import Settings

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["[UNK]", "red", "green", "blue"]
TABLE = np.array([[1, 1, 1], [3, 0, 0], [0, 4, 0], [0, -1, 2]], np.float32)
VOCABULARY = {"type": "WordLevel", "vocab": {word: n for n, word in enumerate(WORDS)}, "unk_token": "[UNK]"}
TOKENIZER = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": VOCABULARY}
TEXTS = ["my card was declined", "", "今天是个阴天 👍", "the payment did not go through " * 80, "is it going to rain?"]


def encoder_at(name, **settings):
    return open_encoder(Settings(encoder=str(name), **settings))[0]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def lookup_model(folder, pooling=None, table=TABLE, limit=8, modules=()):
    """An encoder whose state for a word is its row of the table, so that its vectors can be worked out by hand."""
    write_json(folder / "tokenizer.json", TOKENIZER)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": limit})
    if pooling:
        write_json(folder / "modules.json", [{"path": kind, "type": f"a.{kind}"} for kind in ("Pooling", *modules)])
        write_json(folder / "Pooling/config.json", pooling)
    network = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]>'
        "lookup (int64[1, n] input_ids) => (float[1, n, 3] states) { states = Gather (table, input_ids) }"
    )
    network.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(table), "table"))
    onnx.save(network, folder / "model.onnx")
    return str(folder)


def from_hub(name):
    try:
        return encoder_at(name)
    except InputError as error:
        if os.environ.get("CI") == "true" or "Hugging Face did not serve it" not in str(error):
            raise
        pytest.skip("Hugging Face cannot be reached")
