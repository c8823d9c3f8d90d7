import multiprocessing
import random
import threading

import numpy as np
import pytest

from streamclf import KNN, Classifier, NaiveBayes
from streamclf.common import threads
from tests.examples import saved, stream, trained


def long_and_short():
    texts, labels = stream(3000, labels=12)
    items = [" ".join([text, *texts[row : row + row % 90 : 3]]) for row, text in enumerate(texts)]
    return [{"subject": item[:30], "body": item} if row % 7 == 0 else item for row, item in enumerate(items)], labels


@pytest.mark.parametrize("make", [Classifier, NaiveBayes, KNN])
def test_the_number_of_threads_changes_nothing(make, monkeypatch):
    (items, labels), results = long_and_short(), []
    for count in "1", "2", "5":
        monkeypatch.setenv(threads.VARIABLE, count)
        model = trained(make(), items[:2500], labels[:2500])
        results.append((list(model.predict_many(items[2500:])), saved(model)))
    assert results[0] == results[1] == results[2]


def test_young_labels_are_scored_alike_by_any_number_of_threads(monkeypatch):
    texts, labels = stream(8000)
    model = trained(Classifier(), texts[:2000], [*labels[:1940], *(f"young {row // 2}" for row in range(60))])
    results = []
    for count in "1", "4":
        monkeypatch.setenv(threads.VARIABLE, count)
        results.append(model.predict_many(texts).probabilities)
    assert np.array_equal(*results)


def test_pruning_in_the_middle_of_a_batch_does_not_mislead_the_reader(monkeypatch):
    (items, labels), results = long_and_short(), []
    for count in "1", "2":
        monkeypatch.setenv(threads.VARIABLE, count)
        results.append(saved(trained(Classifier(max_features=3000), items[:600], labels[:600])))
    assert results[0] == results[1]


def test_threads_that_search_for_neighbours_do_not_disturb_each_other(monkeypatch):
    points, results = np.random.default_rng(0).normal(size=(5000, 100)), []
    model = trained(Classifier(), points[:3000], (points[:3000, 0] > 0).astype(int))
    for count in "1", "4":
        monkeypatch.setenv(threads.VARIABLE, count)
        results.append(list(model.predict_many(points[3000:])))
    assert results[0] == results[1]


def test_texts_with_more_terms_than_can_be_read_ahead_are_learnt_alike(monkeypatch):
    chance, results = random.Random(0), []
    texts = [
        {"body": "".join(chance.choices("abcdefghijklmnopqrstuvwxyz0123456789", k=120)).replace("", "-")}
        for _ in range(2000)
    ]
    for count in "1", "2":
        monkeypatch.setenv(threads.VARIABLE, count)
        results.append(saved(trained(Classifier(), texts, [row % 2 for row in range(len(texts))])))
    assert results[0] == results[1]


def learns_with_threads(count):
    trained(Classifier(), *stream(2000)).predict_many(stream(2000, seed=1)[0])
    assert (threading.active_count() > 1) == (count > 1)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("count", [1, 2])
def test_a_forked_child_starts_threads_of_its_own_if_it_may(count, monkeypatch):
    monkeypatch.setenv(threads.VARIABLE, "2")
    learns_with_threads(2)
    monkeypatch.setenv(threads.VARIABLE, str(count))
    child = multiprocessing.get_context("fork").Process(target=learns_with_threads, args=(count,))
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_bad_count_is_reported(monkeypatch, caplog):
    monkeypatch.setenv(threads.VARIABLE, "many")
    assert threads.thread_count() == 1
    assert "STREAMCLF_THREADS is 'many'" in caplog.text


@pytest.mark.parametrize(
    ("memberships", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, float("inf")),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        (
            "3:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            0.5,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, float("inf")),
    ],
)
def test_the_quota_of_a_container_is_found(tmp_path, memberships, files, cores):
    for name, content in {"memberships": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert threads.cpu_quota(tmp_path / "memberships", tmp_path) == cores
