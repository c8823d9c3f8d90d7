import pytest

from streamclf import KNN, Classifier, InputError, StreamclfError
from tests.examples import accuracy, saved, stream, trained


def test_ever_new_words_level_off_and_frequent_ones_survive():
    texts, labels = stream(12_000, signal=0.5)
    texts = [f"{text} order {row * 7919} ref{row}x" for row, text in enumerate(texts)]
    model, sizes = Classifier(max_features=10_000, capacity=200), []
    for start in range(0, 11_000, 500):
        model.learn_many(texts[start : start + 500], labels[start : start + 500])
        sizes.append(len(saved(model)))
        assert model.report().features <= 10_000
    assert max(sizes[11:]) < 1.3 * max(sizes[:11])
    assert accuracy(model.predict_many(texts[11_000:]), labels[11_000:]) > 0.97


def test_examples_can_be_forgotten_after_their_features_were_pruned():
    texts, labels = stream(1000)
    model = trained(Classifier(max_features=1000), texts, labels, ids=range(1000))
    for name in range(1000):
        model.forget(name)
    assert (model.report().features, model.report().labels, model.report().remembered) == (0, {}, 0)


def test_a_full_memory_keeps_a_rare_label_and_frees_its_index():
    texts, labels = stream(3000, labels=2)
    model = trained(KNN(capacity=100), ["unusual request", "gone soon", *texts], ["rare", "label0", *labels])
    assert model.report().remembered == sum(model.report().labels.values()) == 100
    assert model.predict_many(["unusual request", "gone soon"]).labels == ["rare", None]


def test_the_blend_keeps_what_it_learnt_from_examples_that_left_the_memory():
    texts, labels = stream(100)
    model = trained(Classifier(capacity=10), ["gone soon", *texts], ["label0", *labels], ids=range(101))
    assert model.predict("gone soon").label == "label0"
    with pytest.raises(InputError):
        model.forget(0)
    assert model.learn_each(["gone soon"], ["label0"], ids=[0]) == ["learned"]


def test_the_memory_keeps_to_its_bytes():
    texts, labels = stream(50)
    model = trained(Classifier(memory_bytes=100_000), [text * 100 for text in texts], labels)
    assert 50_000 < sum(len(example.text) for example in model.examples()) < 100_000


def test_bounds_can_change_and_the_method_cannot():
    model = trained(Classifier(), *stream(500))
    model.reconfigure(model.settings.changed(capacity=50))
    assert model.report().remembered == 50
    with pytest.raises(InputError, match="method cannot change without retraining"):
        model.reconfigure(model.settings.changed(method="knn"))


def test_a_model_that_ran_out_of_memory_in_the_middle_of_pruning_refuses_to_go_on(monkeypatch):
    def fail(*_):
        raise MemoryError

    model = Classifier(max_features=1000)
    monkeypatch.setattr("streamclf.core.scorers.counts.retained", fail)
    with pytest.raises(MemoryError):
        model.learn_many(*stream(500))
    with pytest.raises(StreamclfError, match="middle of a change"):
        model.predict("anything")
