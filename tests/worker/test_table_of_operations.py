"""Every interface follows from the table of operations."""

import json

import pytest

from streamclf import InputError
from tests.service import command, examples


@pytest.fixture
def taught(worker, client):
    client.learn_many(*examples(30), ids=range(30), source="ana", wait=True)
    return client


def test_the_client_does_any_operation_and_names_a_mistake(taught):
    assert taught.operate("rename", label="billing", to="shipping").merged
    for op, fields, code in [
        ("renaem", {}, "bad_op"),
        ("retire", {"lable": "account"}, "bad_message"),
        ("retire", {}, "bad_label"),
        ("rename", {"label": "account", "to": "shipping", "merge": False}, "label_exists"),
    ]:
        with pytest.raises(InputError) as refused:
            taught.operate(op, **fields)
        assert refused.value.code == code


def test_the_command_takes_texts_flags_and_json(redis_url, taught):
    def operate(*words):
        return json.loads(command(redis_url, "operate", *words).stdout)

    assert operate("relabel", "--id", 3, "--labels", '["spam"]')["status"] == "replaced"
    assert [example.id for example in taught.examples(label="spam")] == ["3"]
    merging = ["operate", "rename", "--label", "spam", "--to", "billing"]
    assert "already" in command(redis_url, *merging, "--no-merge", check=False).stderr
    assert operate("rebuild", "--settings", '{"capacity": 100}', "--switch")["status"] == "switched"
    assert taught.wait().settings.capacity == 100
    assert "not the JSON" in command(redis_url, "operate", "rebuild", "--settings", "a=b", check=False).stderr
