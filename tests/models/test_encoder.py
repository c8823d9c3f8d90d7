import io

import numpy as np
import pytest
from safetensors.numpy import save_file

from streamclf import Classifier
from streamclf.engine.core import Engine
from tests.encoders.folders import MINILM, TOKENIZER, VOCABULARY, from_hub, lookup_model, write_json
from tests.examples import accuracy, reloaded, saved, stream, trained, word


def test_a_model_with_an_encoder_answers_a_text_whose_words_it_has_not_seen(tmp_path):
    model = Classifier(encoder=lookup_model(tmp_path, table=[[1, 1, 1], [3, 0, 0], [0, 4, 0], [0, 4, 1]]))
    model.learn_many(["red", "green", "red red", "green green"], ["warm", "cool"] * 2)
    model.write(file := io.BytesIO())
    file.seek(0)
    assert model.predict("blue").label == Classifier.load(file).predict("blue").label == "cool"


def word_table(folder, slow):
    """An encoder for the made-up streams, whose vectors tell as much of the label as the words do."""
    words = ["[UNK]", *dict.fromkeys(map(word, range(5100)))]
    table = np.random.default_rng(0).normal(size=(len(words), 3)).astype(np.float32)
    lookup_model(folder, table=table, limit=20) if slow else save_file(
        {"embeddings": table}, folder / "model.safetensors"
    )
    vocabulary = VOCABULARY | {"vocab": {each: number for number, each in enumerate(words)}}
    write_json(folder / "tokenizer.json", TOKENIZER | {"model": vocabulary})
    return str(folder)


def count_encodings(model, monkeypatch):
    encoder, texts = model.open_encoder(), []
    encode = encoder.encode
    monkeypatch.setattr(encoder, "encode", lambda batch: texts.extend(batch) or encode(batch))
    return texts


def test_a_slow_encoder_is_spared_easy_texts_and_repeats(tmp_path, monkeypatch):
    model, (texts, labels) = Classifier(encoder=word_table(tmp_path, slow=True)), stream(3000, signal=0.5)
    encoded = count_encodings(model, monkeypatch)
    model.learn_many(texts, labels, ids=range(3000))
    assert 1000 <= len(encoded) < 1800
    assert set(texts[:100]) <= set(encoded)

    encoded.clear()
    model.predict_many(texts[:100])
    model.relabel(0, labels[1])
    assert not encoded
    assert accuracy(model.predict_many(stream(300, seed=1, signal=0.5)[0]), stream(300, seed=1, signal=0.5)[1]) > 0.95
    assert 0 < len(encoded) < 150


@pytest.mark.parametrize("slow", [True, False])
def test_what_is_encoded_does_not_depend_on_batches_and_a_rehearsal_cannot_peek(tmp_path, slow):
    name, (texts, labels) = word_table(tmp_path, slow), stream(1400, signal=0.5, leak=0.1)
    whole, single = Classifier(encoder=name), Classifier(encoder=name)
    for text, label, rehearsed in zip(texts, labels, whole.rehearse(texts, labels), strict=True):
        assert single.predict(text).confidence == rehearsed.confidence
        single.learn(text, label)
    assert saved(single) == saved(whole)


def test_an_encoder_that_fails_leaves_a_sound_model(tmp_path, monkeypatch):
    model, (texts, labels) = Classifier(encoder=word_table(tmp_path, slow=True)), stream(200)
    model.learn_many(texts[:100], labels[:100])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(model.open_encoder(), "encode", lambda _: 1 / 0)
        model.learn_many(texts[100:], labels[100:])
    model.learn_many(texts[model.learned :], labels[model.learned :])
    assert saved(model) == saved(trained(Classifier(encoder=str(tmp_path)), texts, labels))


QUESTIONS = ["When does the shop open?", "Who runs the shop?", "When is the train?", "Who drives the train?"]


def test_inner_views_stay_inside_and_given_vectors_need_none():
    own = from_hub(MINILM).encode(["the manager"])[0, :384]
    model = Classifier(encoder=MINILM)
    model.learn_many([own, *QUESTIONS, "staff"], ["who", *["when", "who"] * 2, "who"], vectors=[None] * 5 + [own])
    model = reloaded(model)
    assert model.report().dimensions == 384
    assert [example.vector for example in model.examples() if not example.text] == [own.tolist()]
    assert model.predict_many(["Whom should I ask?", own]).labels == ["who", "who"]
    assert model.predict("the manager", explain=True).explanation.neighbours[0].distance == 0


def test_a_model_that_began_without_inner_views_goes_on_without_them(monkeypatch):
    plain, labels = from_hub(MINILM).encode(QUESTIONS)[:, :384], ["when", "who"] * 2
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "views", 1)
        old = trained(Classifier(encoder=MINILM), QUESTIONS[:2], labels[:2], vectors=plain[:2])
    given = trained(reloaded(old), QUESTIONS[2:], labels[2:], vectors=plain[2:])
    assert saved(trained(reloaded(old), QUESTIONS[2:], labels[2:])) == saved(given)


def test_a_labels_name_counts_until_its_examples_say_more(tmp_path):
    table = [[1, 1, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1]]  # Blue has nothing in common with red or green.
    for other, texts in ("red", ["red", "green"]), ("green", ["green", "red"]):
        model = trained(Classifier(encoder=lookup_model(tmp_path, table=table)), texts, [other, "blue_7"])
        assert reloaded(model).predict("blue").label == "blue_7"
    for count in range(2, 22):
        model.learn_many(["blue " * count, "red " * count], ["green", "blue_7"])
    assert model.predict("blue").label == "green"
