"""Each operation through Redis does what it does in the library."""

import copy
import re
import shlex

import pytest
from click.testing import CliRunner

import streamclf
from streamclf import Classifier, Client, InputError
from streamclf.cli import main
from streamclf.store.training import log, snapshots
from streamclf.worker import Worker
from streamclf.worker.edits import admin, jobs
from tests.examples import stream
from tests.examples import trained as teach
from tests.servers import eventually
from tests.service import assert_serves, command, examples, key, link, read, saved, train, trained

GOOD, MORE, LATER = (examples(60, seed) for seed in range(3))
CARELESS = (examples(20, seed=5)[0], ["billing"] * 20)


def test_several_labels_are_rejected_alone_by_a_model_of_one(client, worker):
    outcomes = client.send("train", [{"text": "a", "labels": labels} for labels in (["x"], ["x", "y"], [], ["y"])])
    assert [each.get("code") for each in outcomes] == [None, "bad_labels", "bad_labels", None]
    assert "method=tags" in outcomes[1]["reason"]


def test_rename_retire_and_allowed_labels(redis_url, raw, client, worker):
    model = trained(GOOD)
    train(raw, *GOOD)
    command(redis_url, "labels", "rename", "billing", "payments")
    raw.xadd(key("train"), {"op": "retire", "label": "account"})
    model.rename("billing", "payments")
    model.retire("account")
    for target in model, client:
        target.learn("my voucher", "billing")
    assert_serves(client, model)
    client.wait()
    assert command(redis_url, "labels", "--json") == model.report().labels
    assert "billing leads to payments" in command(redis_url, "labels").stdout
    assert "nothing" in command(redis_url, "labels", "retire", "nothing", check=False).stderr
    command(redis_url, "config", "allowed_labels=payments,shipping", "thresholds.payments=0.95")
    with pytest.raises(InputError, match="shipping"):
        client.learn("late", "shiping", wait=True)
    assert admin.current(link(redis_url)).settings.thresholds == {"payments": 0.95}


def test_examples_are_searched_and_paged_and_suspects_listed(redis_url, client, worker, monkeypatch):
    texts, labels = examples(300)
    texts[150], labels[150] = "card invoice refund payment", "shipping"
    model = Classifier()
    for target in model, client:
        target.learn_many(texts, labels, ids=range(300), source=["ana", "bo"] * 150)
    expected = list(model.examples(label="billing", source="ana", words="card"))
    found, offset = [], 0
    while offset is not None:
        page = client.examples(label="billing", source="ana", words="card", offset=offset, limit=7)
        found, offset = found + page, page.next
    assert (found, page.total) == (expected, len(expected))
    assert len(expected) > 7
    monkeypatch.setattr("streamclf.worker.serving.search.MAX_PAGE_BYTES", 1)
    assert client.suspects(3) == model.suspects(3)
    assert command(redis_url, "suspects", "-n", 1, "--json")[0]["id"] == "150"
    assert "card invoice refund payment" in command(redis_url, "examples", "--id", 150).stdout
    assert "no model" in command(redis_url, "examples", "--model", "typo", check=False).stderr


def small(*batches):
    model = Classifier(capacity=30)
    for batch in batches:
        model.learn_many(*batch)
    return model


def test_forgetting_a_source_reaches_evicted_examples_survives_a_drop_and_can_be_undone(redis_url, raw, client):
    client.configure(capacity=30)
    with Worker(redis_url).running():
        client.learn_many(*GOOD)
        client.learn_many(*CARELESS, source="bob")
        more = train(raw, *MORE)
        printed = command(redis_url, "forget", "--source", "bob").stdout
        assert "Forgot 20 labels" in printed
        assert "None lay beyond" in printed
        train(raw, *LATER)
        assert_serves(client, small(GOOD, MORE, LATER))
        command(redis_url, "rollback", "--drop", f"{more[0]}..{more[-1]}")
        assert_serves(client, small(GOOD, LATER))
        command(redis_url, "rollback", "--drop", printed.partition("--drop")[2].split()[0])
        assert_serves(client, small(GOOD, CARELESS, LATER))
        assert "No label has" in command(redis_url, "forget", "--source", "nobody", check=False).stderr


def test_what_others_did_to_a_forgotten_sources_labels_stays(redis_url, raw, client, worker):
    first = train(raw, *GOOD)
    texts = ["my voucher", {"body": "the courier"}, "a fax", "my bill"]
    client.learn_many(texts, ["account", "account", "fax", "bills"], ids=["T-1", None, None, None], source="vendor")
    client.relabel("T-1", "billing", "ana")
    client.relabel(client.examples(source="vendor")[0].handle, "shipping", "ana")
    client.retire("fax")
    client.rename("bills", "billing")
    later = [{"text": "one more", "label": label, "source": "bo"} for label in ("fax", "bills")]
    client.send("train", [{"op": "retire", "label": "typo"}, *later])

    def assert_kept(others):
        kept = [(each.text, each.label, each.source) for each in client.examples(offset=others)]
        assert kept == [(texts[0], "billing", "ana"), (texts[1], "shipping", "ana"), ("one more", "billing", "bo")]
        assert client.wait().aliases == {"fax": None, "bills": "billing"}

    client.forget_source("vendor")
    assert_kept(60)
    command(redis_url, "rollback", "--drop", first[0])
    assert_kept(59)


def test_a_null_is_no_unknown_field(client, worker):
    client.send("predict", [{"text": "late", "source": None, "subject": "parcel"}])
    eventually(lambda: client.status().unknown_fields)
    assert client.status().unknown_fields == {"subject": 1}


def trim_history(url):
    connection = link(url)
    listed = snapshots.listing(connection)
    assert snapshots.discard(connection, log.extent(connection).epoch, listed, listed[:-1])


def test_what_lies_beyond_the_log_is_reported(redis_url, raw, client):
    client.configure(capacity=30)
    with Worker(redis_url).running():
        first = train(raw, *GOOD)
        client.learn_many(*examples(50, seed=6), source="bob", wait=True)
    trim_history(redis_url)
    assert "trimmed" in command(redis_url, "rollback", "--drop", f"{first[0]}..{first[9]}", check=False).stderr
    with Worker(redis_url).running():
        client.learn_many(*CARELESS, source="bob")
        train(raw, *MORE)
        [outcome] = client.send("train", [{"op": "forget", "source": "bob"}])
    assert (outcome["count"], outcome["beyond"]) == (50, 80)


def test_rebuild_compares_switches_only_when_told_and_rollback_returns(redis_url, client, worker):
    model = trained(GOOD, MORE)
    client.learn_many(GOOD[0] + MORE[0], GOOD[1] + MORE[1])
    printed = command(redis_url, "rebuild", "method=bayes").stdout
    assert f"live {model.report().accuracy:.1%}" in printed
    assert "add --switch" in printed
    assert_serves(client, model)
    comparison = client.rebuild(method="bayes", switch=True)
    assert (comparison.examples, comparison.lost, client.status().settings.method) == (120, 0, "bayes")
    assert_serves(client, model.rebuilt(method="bayes"))
    client.rollback(next(each.name for each in client.status().snapshots if each.kind == "before"))
    assert_serves(client, model)
    with pytest.raises(InputError, match="capacity"):
        client.rebuild(capacity=0)


def teach_a_drift(client):
    """Returns the sound labels that came before it."""
    texts, labels = stream(1600, labels=2)
    client.learn_many(texts[:1000], labels[:1000])
    client.learn_many(
        texts[1000:], [{"label0": "label1"}.get(label, "label0") for label in labels[1000:]], source="bob"
    )
    assert client.wait().drifts
    return texts[:1000], labels[:1000]


def test_a_drift_is_taken_back_with_its_source_even_after_rebuilds(redis_url, raw, client, worker):
    model = trained(teach_a_drift(client)).rebuilt(method="bayes")
    command(redis_url, "rebuild", "method=bayes", "--switch")
    train(raw, *GOOD)
    client.rebuild(capacity=5000, switch=True)
    more = train(raw, *MORE)
    assert "still stands" not in command(redis_url, "forget", "--source", "bob").stdout
    model.learn_many(*GOOD)
    model = model.rebuilt(capacity=5000)
    assert_serves(client, teach(copy.deepcopy(model), *MORE))
    command(redis_url, "rollback", "--drop", f"{more[0]}..{more[-1]}")
    assert saved(admin.current(link(redis_url))) == saved(model)


def test_forgetting_says_so_if_a_drift_lies_beyond_its_reach(redis_url, client, worker):
    teach_a_drift(client)
    client.rebuild(capacity=5000, switch=True)
    trim_history(redis_url)
    assert "still stands" in command(redis_url, "forget", "--source", "bob").stdout


def test_labels_sent_after_a_rollback_stay_however_late_it_is_done(redis_url, raw, client):
    client.configure(capacity=1000)
    [empty] = client.status().snapshots
    train(raw, *GOOD)
    rollback = {"op": "rollback", "snapshot": empty.name}
    client.send("train", [{"text": "before", "label": "a"}, rollback, {"text": "after", "label": "b"}], wait=False)
    train(raw, *LATER)
    with Worker(redis_url).running():
        eventually(lambda: any(each.kind == "rollback" for each in client.status().snapshots), timeout=60)
        assert [each.text for each in client.examples(limit=200)] == ["after", *LATER[0]]


def test_a_job_that_is_done_again_switches_and_replies_once(redis_url, raw, client, monkeypatch):
    client.configure()
    train(raw, *GOOD)
    raw.xadd(key("train"), {"op": "rollback", "snapshot": client.status().snapshots[0].name, "reply": "me"})
    admin.current(link(redis_url))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("streamclf.store.training.jobs.finish", lambda *_: 1 / 0)
        jobs.run(link(redis_url))
    train(raw, *MORE)
    with Worker(redis_url).running():
        eventually(lambda: client.status().jobs == 0)
    [receipt] = read(raw, "reply:me", 1)
    assert saved(admin.current(link(redis_url))) == saved(trained(MORE))
    command(redis_url, "rollback", "--to", receipt["undo"])
    assert saved(admin.current(link(redis_url))) == saved(trained(GOOD))


def test_an_import_keeps_the_policy_and_says_what_it_changes(redis_url, client, tmp_path):
    client.configure(min_confidence=0.6, precision=0.9, capacity=70)
    Classifier(precision=0.8).save(tmp_path / "model")
    printed = command(redis_url, "import", tmp_path / "model").stdout
    settings = admin.current(link(redis_url)).settings
    assert (settings.min_confidence, settings.precision, settings.capacity) == (0.6, 0.8, 50_000)
    assert "Kept min_confidence=0.6" in printed
    assert "precision is now 0.8; it was 0.9" in printed
    assert "capacity is now 50000" in printed


def test_a_label_by_id_falls_back_on_the_remembered_example(client, worker):
    client.learn_many(*examples(60), ids=range(60))
    client.relabel(7, "offers", source="ana")
    assert [(each.text, each.label, each.source) for each in client.examples(id=7)] == [
        (examples(60)[0][7], "offers", "ana")
    ]
    with pytest.raises(InputError, match="nobody") as raised:
        client.relabel("nobody", "offers")
    assert (raised.value.code, client.rejected()[0].stream) == ("unknown_id", "feedback")


def test_named_fields_in_every_form(raw, client, worker):
    tickets = [
        {"subject": text, "tier": label[:2], "amount": len(text), "vip": None}
        for text, label in zip(*GOOD, strict=True)
    ]
    model = Classifier()
    for target in model, client:
        target.learn_many(tickets, GOOD[1])
    raw.xadd(key("train"), {"text": "late again", "fields": '{"tier": "sh", "paid": true}', "label": "shipping"})
    model.learn({"text": "late again", "tier": "sh", "paid": True}, "shipping")
    query = {"subject": "my card", "tier": "sh", "amount": 12.5}
    ours, theirs = client.predict(query, explain=True), model.predict(query, explain=True)
    assert (ours.scores, ours.familiarity, ours.explanation) == (theirs.scores, theirs.familiarity, theirs.explanation)
    client.correct(ours, "billing")
    assert client.examples(newest=True, limit=1)[0].text == query


def test_tags_in_every_form(raw, redis_url):
    texts, tags = GOOD[0], [[label] + ["urgent"] * ("today" in text) for text, label in zip(*GOOD, strict=True)]
    model = streamclf.Tagger()
    with Client(redis_url) as client:
        client.configure(method="tags")
        with Worker(redis_url).running():
            for target in model, client:
                target.learn_many(texts, tags)
                target.learn("hello", [])
            raw.xadd(key("train"), {"text": "card today", "labels": '["billing", "urgent"]'})
            model.learn("card today", ["billing", "urgent"])
            assert client.predict_many(MORE[0]).labels == model.predict_many(MORE[0]).labels
            raw.xadd(key("predict"), {"text": "card invoice today", "id": "t"})
            assert next(client.predictions("g")).labels == model.predict("card invoice today").labels != []
            client.relabel("t", {"shipping", "urgent"})
            assert sorted(client.examples(id="t")[0].label) == ["shipping", "urgent"]
    assert '"labels":["billing","urgent"]' in command(redis_url, "export", "--examples", "-").stdout


def test_none_of_these_comes_back_as_out_of_scope(client, worker):
    client.learn_many(*GOOD)
    client.learn_many(["sing me a song", "sing a long song", "a song please"], [streamclf.NONE] * 3)
    answer = client.predict("sing me a song")
    assert (answer.label, answer.abstain) == (None, "out_of_scope")


def test_a_suggested_undo_reaches_the_same_model_and_server(redis_url):
    def undo(result):
        undone = CliRunner().invoke(main, shlex.split(result.stdout.partition("To undo: streamclf ")[2]))
        assert undone.exit_code == 0, undone.output
        return undone

    with Client(redis_url, "shop") as client, Worker(redis_url, "shop").running():
        client.learn_many(*GOOD, source="ana", wait=True)
        forgotten = command(redis_url, "forget", "--source", "ana", "--model", "shop")
        assert f"--redis-url {redis_url}" in forgotten.stdout
        restored = undo(forgotten)
        assert client.examples().total == 60
        undo(restored)
        assert client.examples().total == 0


@pytest.mark.parametrize(
    "arguments", [["rollback", "--to", "nothing"], ["config", "method=knn"], ["predict", "my card"], ["status"]]
)
def test_every_suggested_command_names_the_model_and_the_server_once(redis_url, arguments):
    with Client(redis_url, "shop") as client, Worker(redis_url, "shop").running():
        for label in range(21 if arguments == ["status"] else 1):  # Too many to list, or too few to answer.
            client.learn("card", label)
        client.wait()
        printed = command(redis_url, *arguments, "--model", "shop", check=False).output
    [suggested] = re.findall(r"streamclf [^`\n]+", printed)
    assert suggested.endswith(f" --model shop --redis-url {redis_url}") and suggested.count("--model") == 1


def test_a_mistyped_model_is_pointed_out(redis_url, tmp_path):
    (file := tmp_path / "rows.csv").write_text("text,label\nmy card,billing\nlate,shipping\n")
    with Client(redis_url, "shop") as client, Worker(redis_url, "*").running():
        client.learn_many(*GOOD, wait=True)
        assert "Did you mean 'shop'?" in command(redis_url, "predict", "late", "--model", "shpo", check=False).stderr
        assert "no model" not in command(redis_url, "train", file, "--model", "shop").stderr
        assert client.models() == ["shop"]
        for arguments in ["train", file, "--model", "shpo"], ["config", "capacity=9", "--model", "Shop"]:
            printed = command(redis_url, *arguments).stderr
            assert "this makes one. Did you mean 'shop'?" in printed
            CliRunner().invoke(main, shlex.split(printed.partition("mistake: streamclf ")[2].splitlines()[0]))
            assert client.models() == ["shop"]


def test_a_threshold_without_a_label_is_pointed_out(redis_url, client, worker):
    client.learn_many(*GOOD)
    client.rename("account", "login")
    client.wait()
    assert not command(redis_url, "config", "thresholds.Billing=0.9", "thresholds.account=0.8").stderr
    expected = "no label 'shiping', so its threshold does nothing yet. Did you mean 'shipping'?"
    assert expected in command(redis_url, "config", "thresholds.shiping=0.9").stderr
    assert expected in command(redis_url, "status").stdout


def test_a_suggested_command_holds_no_password(redis_url):
    printed = command(redis_url.replace("//", "//default:hunter2@"), "status").stdout
    assert "streamclf worker --redis-url URL" in printed
    assert "hunter2" not in printed


def test_a_handle_means_the_same_example_after_a_replay(redis_url, raw, client, worker):
    first = train(raw, *GOOD)
    train(raw, *MORE)
    client.forget(client.examples(offset=70, limit=1)[0].handle)
    command(redis_url, "rollback", "--drop", f"{first[0]}..{first[9]}")
    assert [example.text for example in client.examples(limit=200)] == GOOD[0][10:] + MORE[0][:10] + MORE[0][11:]


def test_status_says_that_the_model_was_switched_and_one_command_takes_it_back(redis_url, client, worker):
    texts, labels = stream(3000, labels=2)
    swapped = dict(zip(sorted(set(labels)), sorted(set(labels), reverse=True), strict=True))
    client.learn_many(texts, labels[:2000] + [swapped[label] for label in labels[2000:]])
    client.wait()
    printed = command(redis_url, "status").stdout
    assert "was switched to their new meaning. To take that back: streamclf drift --undo" in printed
    assert [f"at {precision}%" in printed for precision in (89, 90, 95, 99)] == [False, True, True, True]
    before = client.predict_many(texts[:50], top=1)
    command(redis_url, "drift", "--undo")
    assert client.predict_many(texts[:50]).labels == [swapped[max(each.scores)] for each in before]
    assert "switched back" in command(redis_url, "drift").stdout
    assert "no switch" in command(redis_url, "drift", "--undo", check=False).stderr


def test_status_says_that_labels_are_held_and_figures_unknown(redis_url, client, worker):
    texts, labels = stream(6000, labels=2, signal=0.35, leak=0.2)
    client.learn_many(texts[:5000], labels[:3000] + labels[3001:5001])  # A column that has slipped by a row.
    held = client.wait().held
    printed = command(redis_url, "status").stdout
    assert f"{held:,} labels are held back" in printed
    assert "The accuracy is unknown" in printed
    assert f"Taught {held:,} labels" in command(redis_url, "drift", "--teach-held").stdout
    assert command(redis_url, "drift", "--json")["held"] == 0
