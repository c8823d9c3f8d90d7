"""Replicas with a slow encoder compute its vectors for each other."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from streamclf import Classifier
from streamclf.settings import Settings
from streamclf.store import catalog, status
from streamclf.store.connection.link import finish
from streamclf.store.training import vectors
from streamclf.worker import Worker
from streamclf.worker.learning import sharing
from streamclf.worker.learning.replica import Replica
from tests.examples import stream, trained
from tests.models.test_encoder import count_encodings, word_table
from tests.service import key, link, saved, train


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "_SECONDS_ALONE", 0)
    return word_table(tmp_path, slow=True)


def replicas(url, encoder, count):
    made = [Replica(link(url), Settings(encoder=encoder)) for _ in range(count)]
    for number, replica in enumerate(made):
        replica.catch_up()
        status.beat(link(url), f"worker{number}", status.Beat("serving", 0, 0, 0), replica.epoch, None)
    return made


def stored(raw):
    return raw.hgetall(key("vectors"))


def digests_of(replica, texts):
    return {sharing._digest(replica.model.open_encoder(), text) for text in texts}


def test_replicas_in_step_divide_the_work_and_agree(redis_url, raw, encoder, monkeypatch):
    monkeypatch.setattr(sharing, "_LEAST_PATIENCE", 30)
    team, lessons = replicas(redis_url, encoder, 3), stream(300)
    expected = trained(Classifier(encoder=encoder), *lessons)
    encoded = count_encodings(team[0].model, monkeypatch)  # One encoder serves the whole process.
    train(raw, *lessons)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Replica.catch_up, team))
    assert {saved(replica.model) for replica in team} == {saved(expected)}
    assert 200 < len(encoded) == len(set(encoded))


@pytest.mark.parametrize("mishap", ["lost", "claimed by the dead", "cut", "refused"])
def test_no_vector_is_needed(redis_url, raw, encoder, mishap, monkeypatch):
    monkeypatch.setattr(sharing, "_LEAST_PATIENCE", 0)
    first, second = replicas(redis_url, encoder, 2)
    train(raw, *stream(40))
    first.catch_up()
    digests = list(stored(raw))
    if mishap in ("lost", "refused"):
        raw.delete(key("vectors"))
        raw.set(key("vectors" if mishap == "refused" else "other"), "no hash")
    else:
        raw.hset(key("vectors"), mapping=dict.fromkeys(digests[::2], b"abcd" if mishap == "cut" else b""))
    second.catch_up()
    assert digests
    assert saved(second.model) == saved(first.model)


def test_they_are_bounded_and_a_lone_worker_stores_none(redis_url, raw, encoder, monkeypatch):
    monkeypatch.setattr(vectors, "_MOST_VECTORS", 20)
    [replica] = replicas(redis_url, encoder, 1)
    train(raw, *stream(50))
    replica.catch_up()
    assert not raw.keys("*vectors*")
    replicas(redis_url, encoder, 2)
    train(raw, *stream(50, seed=1))
    replica.catch_up()
    assert len(stored(raw)) == raw.llen(key("vectors:queue")) == 20
    assert raw.ttl(key("vectors")) > 0 or raw.zscore(key("expiring"), key("vectors"))


def test_erasure_and_deletion_remove_them_for_good(redis_url, raw, client, encoder):
    with Worker(redis_url, settings={"encoder": encoder}).running():
        [lagging] = replicas(redis_url, encoder, 1)
        place, (texts, labels) = (lagging.epoch, lagging.position.entry), stream(30)
        client.learn_many(texts, labels, ids=range(30), wait=True)
        assert stored(raw).keys() >= digests_of(lagging, texts)
        client.erase(0)
        sharing.SharedEncoding(link(redis_url)).encode(place, lagging.model.open_encoder(), texts)
        assert not raw.keys("*vectors*")
        replicas(redis_url, encoder, 1)
        client.learn_many(*stream(5, seed=1), wait=True)
        assert stored(raw).keys() >= digests_of(lagging, stream(5, seed=1)[0])
    assert finish(catalog.delete(link(redis_url)))
    sharing.SharedEncoding(link(redis_url)).encode(place, lagging.model.open_encoder(), texts)
    assert not raw.keys("*vectors*")
