"""config, export, import and rollback, through the command line, with workers running."""

import json
import socket

import pytest

from streamclf import InputError
from streamclf.models import Classifier, NaiveBayes
from streamclf.worker import Worker
from streamclf.worker.edits import admin
from streamclf.worker.edits.history import History
from tests.encoders.folders import lookup_model
from tests.servers import eventually
from tests.service import PROBES, assert_serves, command, examples, key, link, saved, train, trained

GOOD, MORE, LATER = (examples(60, seed) for seed in range(3))
WRONG = (examples(80, seed=5)[0], ["nonsense"] * 80)


def undo(url, result):
    return command(url, "rollback", "--to", result.stdout.partition("--to ")[2].split()[0])


def test_a_changed_setting_reaches_every_replica_at_one_place_in_the_log(redis_url, raw, client, worker):
    train(raw, *GOOD)
    assert command(redis_url, "config", "capacity=20", "min-confidence=0.1", "--json")["capacity"] == 20
    train(raw, *MORE)
    model = trained(GOOD)
    model.reconfigure(model.settings.changed(capacity=20, min_confidence=0.1))
    model.learn_many(*MORE)
    assert_serves(client, model)
    assert saved(admin.current(link(redis_url))) == saved(model)
    assert "only by retraining" in command(redis_url, "config").stdout


@pytest.mark.parametrize(
    ("change", "reason"), [("method=knn", "retraining"), ("capacity=0", "capacity"), ("algorithm=2", "NAME=VALUE")]
)
def test_a_setting_that_cannot_change_is_refused(redis_url, raw, change, reason):
    command(redis_url, "config", "method=bayes")
    assert reason in command(redis_url, "config", change, check=False).stderr
    assert not raw.xlen(key("train"))


@pytest.mark.parametrize("has_encoder", [True, False])
def test_a_mistyped_encoder_is_put_right_as_the_error_says_and_no_label_is_lost(
    redis_url, client, tmp_path, has_encoder
):
    encoder = lookup_model(tmp_path) if has_encoder else ""
    client.configure(encoder=str(tmp_path / "mistyped"), capacity=70)
    client.learn_many(*GOOD)
    with Worker(redis_url, "*").running():
        assert "streamclf config encoder=" in eventually(lambda: client.status().problem)
        command(redis_url, "config", f"encoder={encoder}")
        eventually(lambda: not client.status().problem)
        model = Classifier(encoder=encoder, capacity=70)
        model.learn_many(*GOOD)
        assert_serves(client, model)
        with pytest.raises(InputError, match="retraining"):
            client.configure(encoder=str(tmp_path / "mistyped"))


def test_a_worker_that_asks_for_other_settings_is_told_and_does_not_diverge(redis_url, client, caplog):
    command(redis_url, "config", "method=bayes", "capacity=70")
    with pytest.raises(InputError, match=r"has method=bayes.*asks for knn"):
        Worker(redis_url, settings={"method": "knn"}).run()
    with Worker(redis_url, settings={"capacity": 5}).running():
        client.learn_many(*GOOD)
        assert client.wait().remembered == 60
    assert "streamclf config capacity=5" in caplog.text


def test_export_gives_the_file_that_a_notebook_loads_and_the_examples(redis_url, client, tmp_path):
    assert "no model" in command(redis_url, "export", tmp_path / "none", check=False).stderr
    model = trained(GOOD)
    client.learn_many(*GOOD)
    for target in model, client:
        target.learn(["ready", "tokens"], "billing", id="t")
    command(redis_url, "export", tmp_path / "model")
    assert saved(Classifier.load(tmp_path / "model")) == saved(model)
    lines = command(redis_url, "export", "--examples", "-").stdout.splitlines()
    assert [json.loads(line)["text"] for line in lines[:-1]] == GOOD[0]
    assert json.loads(lines[-1]) == {"tokens": ["ready", "tokens"], "label": "billing", "id": "t", "via": "sample"}
    command(redis_url, "export", "--no-examples", tmp_path / "model")
    assert GOOD[0][0].encode() not in (tmp_path / "model").read_bytes()
    assert Classifier.load(tmp_path / "model").predict_many(PROBES).labels == model.predict_many(PROBES).labels


def test_an_import_switches_all_workers_and_can_be_undone(redis_url, raw, client, worker, tmp_path):
    train(raw, *GOOD)
    model = NaiveBayes()
    model.learn_many(["card refund", "late parcel"], [1, 2])
    model.save(tmp_path / "model")
    with Worker(redis_url).running():
        result = command(redis_url, "import", tmp_path / "model")
        assert {tuple(client.predict("card refund").scores) for _ in range(10)} == {("1", "2")}
        assert (client.status().settings.method, client.wait().labels) == ("bayes", {"1": 1, "2": 1})
        undo(redis_url, result)
        train(raw, *MORE)
        for _ in range(4):
            assert_serves(client, trained(GOOD, MORE))
    assert not raw.xlen(key("rejected"))


def test_dropping_a_stretch_keeps_the_labels_after_it_and_earlier_drops(redis_url, raw, client, worker):
    train(raw, *GOOD)
    first = train(raw, *WRONG)
    train(raw, *MORE)
    second = train(raw, *WRONG)
    train(raw, *LATER)
    command(redis_url, "rollback", "--drop", f"{second[0]}..{second[-1]}")
    assert_serves(client, trained(GOOD, WRONG, MORE, LATER))
    result = command(redis_url, "rollback", "--drop", f"{first[0]}..{first[-1]}")
    assert_serves(client, trained(GOOD, MORE, LATER))
    assert command(redis_url, "rollback", "--list").stdout.count("drop") == 2
    undo(redis_url, result)
    assert_serves(client, trained(GOOD, WRONG, MORE, LATER))
    command(redis_url, "rollback", "--drop", f"{first[0]}..{first[-1]}")
    assert_serves(client, trained(GOOD, MORE, LATER))


def test_labels_that_arrive_during_a_rebuild_are_kept(redis_url, raw, client, worker, monkeypatch):
    train(raw, *GOOD)
    wrong = train(raw, *WRONG)
    original = History.replay

    def slow_replay(*arguments):
        train(raw, *MORE)
        client.wait()
        return original(*arguments)

    monkeypatch.setattr(History, "replay", slow_replay)
    admin.drop(link(redis_url), f"{wrong[0]}..{wrong[-1]}")
    train(raw, *LATER)
    assert_serves(client, trained(GOOD, MORE, LATER))
    assert saved(admin.current(link(redis_url))) == saved(trained(GOOD, MORE, LATER))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["rollback", "--to", "nothing"], "--list"),
        (["rollback", "--drop", "5..9"], "no entry"),
        (["rollback", "--drop", "2020-01-01..soon"], "neither"),
        (["rollback", "--accept-gap"], "no gap"),
        (["rollback"], "one of"),
        (["import", __file__], ""),
    ],
)
def test_a_mistake_changes_nothing(redis_url, raw, arguments, reason):
    train(raw, *GOOD)
    result = command(redis_url, *arguments, check=False)
    assert result.exit_code != 0
    assert reason in result.stderr
    assert raw.xlen(key("train")) == 60


def test_status_for_people_programs_and_health_checks(redis_url, client):
    assert "No worker is running" in command(redis_url, "status").stdout
    assert socket.gethostname() in command(redis_url, "status", "--check", check=False).stderr
    with Worker(redis_url).running():
        client.learn_many(*GOOD)
        client.learn("a", "\x1b[2Jlabel")
        client.wait()
        command(redis_url, "status", "--check")
        status, shown = command(redis_url, "status", "--json"), command(redis_url, "status").stdout
    assert (status["learned"], len(status["labels"]), len(status["workers"])) == (61, 4, 1)
    assert "61 learnt" in shown
    assert "\x1b" not in shown


def test_the_encoders_identity_is_stored_and_a_different_one_is_refused(redis_url, client, tmp_path):
    encoder = lookup_model(tmp_path)
    model, lessons = Classifier(encoder=encoder), (["red", "green", "red blue", "green blue"] * 10, ["r", "g"] * 20)
    model.learn_many(*lessons)
    with Worker(redis_url, settings={"encoder": encoder}).running():
        client.learn_many(*lessons, wait=True)
    with Worker(redis_url).running():
        assert client.predict("blue").scores == model.predict("blue").scores
    assert client.status().settings.encoder_digest == model.settings.encoder_digest != ""
    lookup_model(tmp_path, limit=9)
    with pytest.raises(InputError, match="not the one"):
        Worker(redis_url).run()


def test_the_health_check_takes_a_workers_pattern(redis_url):
    assert "No worker" in command(redis_url, "status", "--check", "--model", "*", check=False).stderr
    with Worker(redis_url, "*").running():
        command(redis_url, "status", "--check", "--model", "*")
