from unittest.mock import Mock

import pytest

from streamclf.engine import core
from tests.tags.tickets import taught, tickets


@pytest.fixture
def passes(monkeypatch):
    monkeypatch.setattr(core, "helpers_for", lambda *_: 0)
    monkeypatch.setattr(core, "predict_rows", counted := Mock(wraps=core.predict_rows))
    return counted


def test_a_batch_with_many_likely_labels_is_scored_once(passes):
    taught(*tickets(1000, labels=200)).predict_many(tickets(200, seed=1, labels=200)[0])
    assert passes.call_count == 1


def test_a_batch_that_runs_out_of_room_gets_the_same_answers(passes, monkeypatch):
    model, texts = taught(*tickets(1000, labels=200)), tickets(200, seed=1, labels=200)[0]
    expected = list(model.predict_many(texts))
    monkeypatch.setattr("streamclf.heads.tags.head._SPARE_SCORES", 0)
    monkeypatch.setattr("streamclf.heads.tags.head._SCORES_A_ROW", 1)
    assert list(model.predict_many(texts)) == expected and passes.call_count == 3
