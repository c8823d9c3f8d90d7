import shutil
import threading
import time

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from streamclf import InputError
from streamclf.common import turns
from streamclf.core.encoders.files import locate
from tests.encoders.folders import MINILM, TABLE, TEXTS, encoder_at, from_hub, lookup_model

T5 = '{"model_type": "t5"}'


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
    encoder = encoder_at(lookup_model(tmp_path, pooling))
    assert encoder.dimensions == len(direction)
    assert encoder.encode(["red green blue"])[0] == pytest.approx(direction / np.linalg.norm(direction))


def test_a_text_is_read_up_to_the_models_limit(tmp_path):
    encoder = encoder_at(lookup_model(tmp_path, limit=2))
    assert encoder.encode(["red green" + " blue" * 200_000])[0] == pytest.approx([0.6, 0.8, 0])


def test_the_digest_follows_what_shapes_the_vectors_and_not_the_folder(tmp_path):
    variants = [{}, {"table": TABLE + 1}, {"limit": 9}, {"pooling": {"pooling_mode": "cls"}}]
    digests = [encoder_at(lookup_model(tmp_path / str(n), **variant)).digest for n, variant in enumerate(variants)]
    assert len(set(digests)) == len(variants)
    assert encoder_at(lookup_model(tmp_path / "elsewhere")).digest == digests[0]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "model.onnx").unlink(), "no table of tokens"),
        (lambda folder: (folder / "model.onnx").replace(folder / "config.json").write_text(T5), "Export it to ONNX"),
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
        encoder_at(str(tmp_path))
    assert "\n" not in str(caught.value)


def test_our_bert_graph_agrees_with_an_export_from_pytorch(minilm):
    exported = from_hub("Xenova/all-MiniLM-L6-v2")
    short = [text[:500] for text in TEXTS]  # The export does not carry the original's limit of 256 tokens.
    ours = minilm.encode(short)[:, : minilm.dimensions]
    assert (ours * exported.encode(short)).sum(axis=1).min() > 0.97  # Ours is rounded to 8 bits.


def test_meaning_counts_without_a_shared_word(minilm):
    texts = ["my card was declined", "the payment failed", "is it going to rain?"]
    card, payment, rain = minilm.encode(texts)[:, : minilm.dimensions]
    assert card @ payment > card @ rain + 0.3


def test_odd_batches_and_texts_are_encoded(minilm):
    assert minilm.encode([]).shape == (0, 3 * 384)
    views = minilm.encode(["lone \ud83d surrogate", "\0", " "]).reshape(9, 384)
    assert np.linalg.norm(views, axis=1) == pytest.approx(1)


def test_the_opening_tells_what_is_asked_and_the_last_layer_the_topic(minilm):
    texts = ["When was the Eiffel Tower built?", "When did my parcel leave?", "Who built the Eiffel Tower?"]
    query, same_question, same_topic = minilm.encode(texts).reshape(3, 3, 384)
    assert query[0] @ same_topic[0] > query[0] @ same_question[0] + 0.3
    assert query[2] @ same_question[2] > query[2] @ same_topic[2] + 0.1


def test_a_row_has_the_same_bits_in_any_batch(minilm):
    def afresh(texts):
        minilm._cache.clear()
        return minilm.encode(texts)

    together = afresh(TEXTS)
    assert together.dtype == np.float32
    assert together.tobytes() == minilm.encode(TEXTS).tobytes()
    assert together.tobytes() == b"".join(afresh([text]).tobytes() for text in TEXTS)
    assert together.tobytes() == afresh(TEXTS[::-1])[::-1].tobytes()


def test_a_repeat_is_not_encoded_again(tmp_path, monkeypatch):
    encoder, runs = encoder_at(lookup_model(tmp_path)), []
    run = encoder._run
    monkeypatch.setattr(encoder, "_run", lambda tokens: runs.append(tokens) or run(tokens))
    encoder.encode(["red", "green", "red"])
    assert encoder.encode(["green", " red ", "blue"])[:2].tolist() == [[0, 1, 0], [1, 0, 0]]
    assert len(runs) == 3


def test_the_cache_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("streamclf.core.encoders.transformer._CACHE_BYTES", 24)
    encoder = encoder_at(lookup_model(tmp_path))
    assert encoder.encode(["red", "green", "blue", "red"])[[0, 3]].tolist() == [[1, 0, 0]] * 2
    assert len(encoder._cache) == 2


def test_a_checkpoint_with_the_older_names_is_the_same_encoder(minilm, tmp_path):
    shutil.copytree(locate(MINILM, "").root, tmp_path, dirs_exist_ok=True)
    weights = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in load_file(tmp_path / "model.safetensors").items()
    }
    save_file(weights, tmp_path / "model.safetensors")
    assert encoder_at(tmp_path, encoder_digest=minilm.digest).encode(TEXTS).tobytes() == minilm.encode(TEXTS).tobytes()

    del weights["bert.encoder.layer.5.output.dense.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks the weights 'encoder\.layer\.5\.output\.dense\.bias'"):
        encoder_at(tmp_path)


def test_a_long_batch_ends_when_its_turn_is_stopped(tmp_path, monkeypatch):
    encoder, stopping, ran = encoder_at(lookup_model(tmp_path)), threading.Event(), []
    run = encoder._run
    monkeypatch.setattr(encoder, "_run", lambda tokens: (ran.append(time.sleep(0.05)), run(tokens))[1])
    monkeypatch.setattr(encoder, "_tokens", lambda text: np.zeros(len(text), np.int64).tobytes())
    monkeypatch.setattr(turns, "_GRACE_SECONDS", 0)
    stopping.set()
    with pytest.raises(turns.Stopped), turns.turn("model", stopping):
        encoder.encode(["a" * length for length in range(1, 1000)])
    assert len(ran) < 500
