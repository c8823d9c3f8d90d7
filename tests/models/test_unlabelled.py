"""A young model with an encoder learns from the texts that it observes."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from streamclf import Classifier
from tests.encoders.folders import TOKENIZER, VOCABULARY, write_json
from tests.examples import accuracy, reloaded, saved

WORDS, TOPICS, AXES = 3000, 12, 48


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Each word lies near its topic, which is its number's remainder."""
    folder, chance = tmp_path_factory.mktemp("encoder"), np.random.default_rng(0)
    table = chance.normal(size=(TOPICS, AXES))[np.arange(WORDS) % TOPICS] + 3.5 * chance.normal(size=(WORDS, AXES))
    save_file({"embeddings": np.float32(np.vstack([table, np.zeros(AXES)]))}, folder / "model.safetensors")
    vocabulary = {f"w{number}": number for number in range(WORDS)} | {"[UNK]": WORDS}
    write_json(folder / "tokenizer.json", TOKENIZER | {"model": VOCABULARY | {"vocab": vocabulary}})
    return str(folder)


def rows(count, seed):
    chance = np.random.default_rng(seed)
    labels = chance.integers(TOPICS, size=count).tolist()
    words = [TOPICS * chance.integers(WORDS // TOPICS, size=5) + label for label in labels]
    return [" ".join(f"w{number}" for number in each) for each in words], labels


EXAMPLES, (TRAFFIC, _), (PROBES, TRUTH) = rows(60, 1), rows(1300, 2), rows(500, 3)


def young(encoder, traffic=()):
    model = Classifier(encoder=encoder)
    model.learn_many(*EXAMPLES)
    model.observe(traffic)
    return model


def score(model):
    return accuracy(model.predict_many(PROBES), TRUTH)


def test_observed_texts_make_up_for_examples_whichever_come_first(encoder):
    (early := Classifier(encoder=encoder)).observe(TRAFFIC)
    early.learn_many(*EXAMPLES)
    assert min(score(young(encoder, TRAFFIC)), score(early)) > score(young(encoder)) + 0.05


def test_neither_batches_nor_saving_make_a_difference(encoder):
    whole, parts = young(encoder, TRAFFIC), young(encoder)
    for start in range(0, len(TRAFFIC), 330):
        (parts := reloaded(parts)).observe(TRAFFIC[start : start + 330])
    for model in (whole, parts := reloaded(parts)):
        model.learn_many(*rows(40, 4))
    assert saved(whole) == saved(parts)


def test_the_figures_stay_true_through_a_replay(encoder):
    model = young(encoder, TRAFFIC)
    model.learn_many(*rows(60, 4), ids=range(60))
    for id in range(3):
        model.forget(id)
    assert model.report().accuracy < score(model)


def test_a_label_that_has_ended_is_not_answered(encoder):
    model = young(encoder, TRAFFIC)
    model.retire(0)
    model.rename(1, 2)
    model.learn(PROBES[0], "new")
    predictions = reloaded(model).predict_many(PROBES[1:])
    assert not {0, 1} & set(predictions.labels)
    assert predictions.labels.count("new") < 20
    assert predictions.probabilities.sum(axis=1) == pytest.approx(1)


def test_nothing_is_left_after_an_erasure_in_a_file_without_examples_or_once_it_is_mature(encoder, tmp_path):
    def holds(content, text):
        return np.float16(model.open_encoder().encode([text])).tobytes() in content

    model = young(encoder, TRAFFIC)
    assert holds(saved(model), TRAFFIC[0])
    model.save(tmp_path / "bare", examples=False)
    assert not holds((tmp_path / "bare").read_bytes(), TRAFFIC[0])
    for each in (model, plain := young(encoder)):
        each.erase(items=TRAFFIC[:1])
    assert score(model) == score(plain)
    model.observe(TRAFFIC)
    assert not holds(saved(model), TRAFFIC[0])
    assert holds(saved(model), TRAFFIC[1])
    model.learn_many(*rows(1100, 5))
    assert not holds(saved(model), TRAFFIC[1])


@pytest.mark.parametrize("traffic", [["w1 w2"] * 500, ["", "unknown words"] * 250])
def test_a_flood_of_one_text_changes_no_answer(encoder, traffic):
    assert score(young(encoder, traffic)) == score(young(encoder))
