"""A worker logs what a model decides by itself, once, with a command that takes it back."""

import re

from streamclf.worker import Worker
from tests.servers import eventually
from tests.service import TOPICS, command, examples, train

ROTATED = dict(zip(TOPICS, [*TOPICS][1:] + [*TOPICS][:1], strict=True))


def rotated(count):
    texts, labels = examples(count, seed=1)
    return texts, [ROTATED[label] for label in labels]


def advised(caplog, option):
    return eventually(lambda: re.search(f"streamclf (drift {option} --model default)", caplog.text))[1].split()


def test_a_switch_and_its_undoing_are_logged_and_a_replay_is_not(redis_url, raw, client, caplog):
    train(raw, *examples(2000))
    with Worker(redis_url).running():
        train(raw, *rotated(1000))
        command(redis_url, *advised(caplog, "--undo"))
        eventually(lambda: "has undone" in caplog.text)
        assert client.predict("refund invoice").label == "billing"
        caplog.clear()
        with Worker(redis_url).running():
            client.learn("refund invoice", "billing", wait=True)
            eventually(lambda: {each.lag for each in client.status().workers} == {0})
    assert "drift" not in caplog.text


def test_holding_labels_back_is_logged(redis_url, raw, client, caplog):
    client.configure(drift="report")
    train(raw, *examples(2000))
    with Worker(redis_url).running():
        train(raw, *rotated(350))
        advice = advised(caplog, "--teach-held")
        [hold] = client.wait().holds
        assert f"`streamclf examples --hold {hold.number} --model default`" in caplog.text
        assert "Their texts speak against them. The model agreed with" in caplog.text
        command(redis_url, *advice)
        assert not client.wait().held
