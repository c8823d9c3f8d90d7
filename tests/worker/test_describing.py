"""Descriptions in the service."""

import pytest

from streamclf import Classifier, InputError
from tests.servers import eventually
from tests.service import assert_serves, command, examples

MEANINGS = {"billing": "charges, invoices and refunds", "bug": "crashes or errors", "shipping": ""}


def test_they_make_a_model_that_answers_as_the_librarys_does(worker, client):
    client.describe(MEANINGS)
    assert client.predict("it crashed").label == "bug"
    assert (client.wait().descriptions, client.status().learned) == (MEANINGS, 0)
    client.learn_many(*examples(30), wait=True)
    (model := Classifier()).describe(MEANINGS)
    model.learn_many(*examples(30))
    assert_serves(client, model)
    client.retire("bug")
    for meanings, code in ({"bug": "again"}, "retired_label"), ({"bug": "x" * 2001}, "too_large"):
        with pytest.raises(InputError) as refused:
            client.describe(meanings)
        assert refused.value.code == code


def test_they_survive_every_edit_of_the_history(worker, client):
    client.describe(MEANINGS)
    client.rebuild(capacity=500, switch=True)
    client.learn_many(*examples(30), source="ana", wait=True)
    client.learn(MEANINGS["bug"], "bug", id="same", wait=True)
    entry = client.operate("describe", label="bug", text="a slip").entry
    client.operate("rollback", drop=entry)
    client.erase("same")
    client.forget_source("ana")
    assert client.wait().descriptions == MEANINGS
    assert client.wait().labels == dict.fromkeys(MEANINGS, 0)
    assert client.predict("it crashed").label == "bug"


def test_a_worker_puts_them_back_if_redis_loses_them(worker, client, raw):
    client.describe(MEANINGS)
    raw.flushall()
    assert client.predict("it crashed").label == "bug"
    eventually(lambda: client.status().descriptions == MEANINGS)


def test_the_command_takes_a_label_or_a_file(redis_url, worker, client, tmp_path):
    (path := tmp_path / "labels.txt").write_text("billing: charges, invoices and refunds\nshipping\n")
    assert "no encoder" in command(redis_url, "labels", "describe", "--file", path).stderr
    command(redis_url, "labels", "describe", "bug", "crashes or errors")
    assert client.wait().descriptions == MEANINGS
    assert "bug: crashes or errors" in command(redis_url, "labels").stdout
