import numpy as np
import pytest
from safetensors.numpy import save_file

from streamclf import InputError
from tests.encoders.folders import TABLE, TOKENIZER, encoder_at, write_json


def model2vec(folder, **arrays):
    write_json(folder / "tokenizer.json", TOKENIZER)
    write_json(folder / "config.json", {"model_type": "model2vec", "normalize": True})
    save_file(arrays or {"embeddings": TABLE}, folder / "model.safetensors")
    return folder


def sentence_transformers(folder, path="0_StaticEmbedding"):
    write_json(folder / "modules.json", [{"path": path, "type": "sentence_transformers.models.StaticEmbedding"}])
    write_json(folder / path / "tokenizer.json", TOKENIZER)
    save_file({"embedding.weight": TABLE.astype(np.float16)}, folder / path / "model.safetensors")
    return folder


def test_every_layout_gives_the_mean_of_the_known_tokens(tmp_path):
    folders = (
        model2vec(tmp_path / "a"),
        sentence_transformers(tmp_path / "b"),
        sentence_transformers(tmp_path / "c", ""),
    )
    encoders = [encoder_at(folder) for folder in folders]
    for encoder in encoders:
        assert encoder.encode(["Red purple green", "red"]) == pytest.approx(np.array([[0.6, 0.8, 0], [1, 0, 0]]))
    assert len({encoder.digest for encoder in encoders}) == 1


def test_shared_rows_and_token_weights_are_applied(tmp_path):
    rows, mapping, weights = np.array([[1, 0], [0, 1]], np.int8), np.array([0, 1, 0, 1]), np.array([1.0, 1, 4, 2])
    encoder = encoder_at(model2vec(tmp_path, embeddings=rows, mapping=mapping, weights=weights))
    assert encoder.encode(["red green blue"])[0] == pytest.approx([0.8, 0.6])


def test_a_text_with_no_known_token_has_no_vector(tmp_path):
    encoder = encoder_at(model2vec(tmp_path))
    assert np.isnan(encoder.encode(["purple", "", "\ud83d"])).all()
    assert encoder.encode([]).shape == (0, 3)


def test_a_table_too_short_for_its_tokenizer_is_refused(tmp_path):
    with pytest.raises(InputError, match="more tokens than the 3 rows"):
        encoder_at(model2vec(tmp_path, embeddings=TABLE[:3]))
