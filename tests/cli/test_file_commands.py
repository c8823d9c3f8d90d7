import csv
import io
import json
import re
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from streamclf import Classifier, Client
from streamclf.cli import main
from streamclf.demo import SAMPLE
from streamclf.worker import Worker
from tests.examples import saved, stream, trained

with SAMPLE.open(encoding="utf-8", newline="") as sample:
    TEXTS, LABELS = map(list, zip(*list(csv.reader(sample))[1:], strict=True))


@pytest.fixture
def run(redis_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, input=None, status=0):
        environment = {"STREAMCLF_REDIS_URL": redis_url}
        result = CliRunner().invoke(main, list(map(str, arguments)), input, environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return command


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_a_trained_file_predicts_like_the_model_in_process(run, worker, client, monkeypatch):
    monkeypatch.setattr("streamclf.files.table.BATCH_ROWS", 70)
    assert "Learnt 300 rows" in run("train", SAMPLE).stdout
    model = Classifier()
    model.learn_many(TEXTS, LABELS)

    texts = [" ".join(text.split()[1:]) for text in TEXTS]  # Some become empty, and must keep their places.
    expected = model.predict_many(texts)
    inbox = io.StringIO()
    csv.writer(inbox).writerows([("Nr", "Message"), *enumerate(texts)])
    rows = list(csv.DictReader(io.StringIO(run("predict", "-", input=inbox.getvalue()).stdout)))
    assert [(row["Nr"], row["Message"]) for row in rows] == [(str(number), text) for number, text in enumerate(texts)]
    assert [row["label"] or None for row in rows] == expected.labels
    doubts = client.review()
    assert doubts
    assert all(item.scores for item in doubts if item.label)  # They are the choices that a reviewer is offered.
    for row, prediction in zip(rows, expected, strict=True):
        assert not row["label"] or float(row["confidence"]) == pytest.approx(prediction.confidence, abs=1e-4)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ('{"text": "cut', "line 6001"),
        ('{"text": "a"}', "--skip-unlabelled"),
        ("".join(f'{{"text": "a", "label": {n}}}\n' for n in range(1000)), "its limit is 1,000"),
    ],
    ids=["damaged", "unlabelled", "too many labels"],
)
def test_a_file_that_goes_bad_at_its_end_teaches_nothing(last, cause, run, worker, client):
    good = json_lines([{"text": "hello", "label": "a"}] * 6000)
    assert cause in run("train", "-", input=good + last, status=1).stderr
    assert client.status().lengths["train"] == 0


def test_vectors_that_do_not_fit_the_model_teach_nothing(run, worker, client):
    run("train", "-", input="x,y,label\n1,1.1,A\n1,1,A\n0,0,B\n0,0.1,B\n")
    assert run("predict", "-", input="x,y\n0.1,0.1\n").stdout.startswith("x,y,label,confidence\n0.1,0.1,B,")
    mixed = json_lines([{"text": "hello", "label": "A"}, {"vector": [1, 2, 3], "label": "B"}])
    assert "have 3 values" in run("train", "-", input=mixed, status=1).stderr
    assert client.wait().learned == 4


def test_a_corrected_sheet_replaces_its_rows(run, worker, client):
    run("train", "-", input="id,text,label\nT1,card declined,bug\nT2,app crashes,bug\n")
    again = run("train", "-", input="id,text,label\nT1,card declined,billing\nT2,app crashes,bug\n")
    assert "Learnt 1 row, 1 of them in place of" in again.stdout
    assert client.status().labels == {"billing": 1, "bug": 1}


def test_exported_examples_train_another_model(run, worker, client):
    client.learn_many(["one", ["ready", "tokens"], "three"], ["a", "b", "a"], ids=["x", "y", None], wait=True)
    exported = run("export", "--examples", "-").stdout
    run("train", "-", "--force", input=exported)
    assert client.status().labels == {"a": 3, "b": 1}


@pytest.mark.parametrize("ids", [None, [None] * 1299 + [7]], ids=["no ids", "one late id"])
def test_a_backup_of_examples_restores_the_same_model(run, redis_url, ids):
    texts, labels = stream(1300)
    columns = {"ids": ids, "via": ["sample", "sample", "review", "correction"] * 325}
    model = trained(Classifier(), texts, labels, source=[None] * 1200 + ["crm"] * 100, **columns)
    model.save("model.sclf")
    run("import", "model.sclf")
    run("export", "--examples", "examples.jsonl")
    with Worker(redis_url, "copy").running():
        run("train", "examples.jsonl", "--id", "id", "--model", "copy")
    run("export", "copy.sclf", "--model", "copy")
    assert saved(Classifier.load("copy.sclf")) == saved(model)


def test_columns_via_and_source_that_mean_something_else_are_left_alone(run, worker, client):
    run("train", "-", input="text,label,via,source\ncard declined,billing,email,web\napp crashes,bug,review,app\n")
    assert {(example.via, example.source) for example in client.examples()} == {("sample", None)}


def test_without_a_worker_rows_are_queued(run, client, monkeypatch):
    monkeypatch.setattr("streamclf.cli.train._WORKER_SECONDS", 0)
    result = run("train", SAMPLE)
    assert "Queued 300 rows" in result.stdout
    assert "streamclf worker" in result.stderr
    assert client.status().backlog["train"] > 0


def test_an_interrupted_train_says_how_far_it_came(run, worker, client, monkeypatch):
    send = Client.send

    def fail_after_one_batch(self, *arguments, **options):
        monkeypatch.setattr(Client, "send", Mock(side_effect=KeyboardInterrupt))
        return send(self, *arguments, **options)

    monkeypatch.setattr("streamclf.files.table.BATCH_ROWS", 70)
    monkeypatch.setattr(Client, "send", fail_after_one_batch)
    message = run("train", SAMPLE, status=1).stderr
    assert "after 70 of 300 rows" in message
    assert client.wait().learned == 70

    run(*re.search(r"streamclf (rollback .*)", message)[1].split())
    assert client.wait().labels == {}


def tickets(rows):
    """The tier alone gives the label, so that a model which ignores it cannot be right."""
    tiers = [["gold", "free"][bin(row).count("1") % 2] for row in range(rows)]
    return "Body,Tier,Team\n" + "".join(f"help me with {row},{tier},{tier} desk\n" for row, tier in enumerate(tiers))


def test_predict_takes_the_fields_that_the_model_was_taught(run, worker, client):
    run("train", "-", "--field", "body", "--field", "tier", "--label", "team", "--source", "ana", input=tickets(80))
    assert client.status().sources["ana"].examples == 80
    result = run("predict", "-", "--details", input="TIER,body\nfree,help\ngold,help\n,\n")
    assert "fields from 'body', 'TIER'" in result.stderr
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [row["label"] for row in rows] == ["free desk", "gold desk"]
    assert all(0 <= float(row["familiarity"]) <= 1 for row in rows)
    shown = run("predict", "help", "--field", "tier=gold", "--explain").stdout
    assert shown.startswith("gold desk")
    assert "tier: gold" in shown
    assert "Familiarity" in shown


def test_a_tagger_is_made_taught_and_asked(run, worker, client):
    rows = "card declined,billing\napp crashes,bug\ncard declined and app crashes,billing; bug\nhello,\n" * 30
    client.wait()
    assert "micro F1" in run("train", "-", "--method", "tags", input="text,tags\n" + rows).stdout
    run("train", "-", input="text,tags\napp crashes,bug|crash\n")
    assert set(client.status().labels) == {"billing", "bug", "crash"}
    answered = csv.DictReader(io.StringIO(run("predict", "-", input="card declined and app crashes\nhello").stdout))
    assert [set(row["labels"].split("; ")) for row in answered] == [{"billing", "bug"}, {""}]
    assert run("predict", "card declined").stdout.startswith("Tags: billing\n")
    assert "has the method tags, not knn" in run("train", SAMPLE, "--method", "knn", status=1).stderr


def test_train_makes_a_model_of_the_method_that_it_is_given(run, client, monkeypatch):
    monkeypatch.setattr("streamclf.cli.train._WORKER_SECONDS", 0)
    run("train", SAMPLE, "--method", "knn")
    assert client.status().settings.method == "knn"


def test_a_label_that_is_not_allowed_teaches_nothing_and_gets_the_nearest(run, worker, client):
    client.configure(allowed_labels=["billing", "bug"])
    refusal = run("train", "-", input="text,label\na,bug\nb,biling\n", status=1).stderr
    assert "Is 'biling' meant to be 'billing'?" in refusal
    assert client.wait().learned == 0


def test_a_retired_label_teaches_nothing(run, worker, client):
    rows = "text,label\ncard declined,billing\nsend a fax,Fax\n"
    run("train", "-", input=rows)
    client.retire("fax")
    learned = client.wait().learned
    assert "retired: 'Fax'" in run("train", "-", input=rows, status=1).stderr
    assert client.wait().learned == learned


def test_train_says_what_the_accuracy_is_worth_and_what_the_model_did(run, worker):
    def train(texts, labels, *options):
        rows = json_lines({"text": text, "label": label} for text, label in zip(texts, labels, strict=True))
        return run("train", "-", *options, input=rows).stdout

    texts, labels = stream(4000, signal=0.6)
    rotated = [f"label{(int(label[-1]) + 1) % 4}" for label in labels]
    assert "needs two" in train(texts[:1], labels[:1])
    assert "accuracy on its last" in train(texts[1:1500], labels[1:1500])
    assert re.search("accuracy is (old|unknown)", train(texts[:1500], labels[:1500], "--force"))
    assert "held back" in train(texts[1500:1700], rotated[1500:1700])
    switched = train(texts[1700:], rotated[1700:])
    assert "The model was switched" in switched
    run(*re.search(r"streamclf (drift .*)", switched)[1].split())


def test_a_text_is_predicted_and_explained_without_its_control_characters(run, worker, client):
    assert "streamclf train" in run("predict", "card declined").stdout
    client.learn_many(["card \x1b[2J declined", "app crashes"] * 3, ["[red]bill\x9bing", "bug"] * 3, wait=True)
    shown = run("predict", "card declined", "--explain").stdout
    assert shown.startswith(r"[red]bill\x9bing")
    assert r"card \x1b[2J declined" in shown
    assert re.search(r"scorers +words \(\+[\d.]+\), prior", shown)
    printed = run("predict", "card declined", "--json").stdout
    assert "\x9b" not in printed
    assert json.loads(printed)["label"] == "[red]bill\x9bing"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "missing.csv"], "missing.csv: No such file"),
        (["predict", "my inbox.xlsx"], "my inbox.xlsx: No such file"),
        (["predict", SAMPLE, "-o", "nowhere/out.csv"], "nowhere/out.csv: No such file"),
        (["predict", SAMPLE, "-o", "out.doc"], "End it in .csv"),
        (["train", SAMPLE, "--redis-url", "unix:///nowhere/redis.sock"], "Redis"),
        (["eval", SAMPLE, "--capacity", "none"], "capacity"),
        (["eval", SAMPLE, "--plot", "plot.doc"], "End it in .png"),
        (["eval", "\x1b[2J.csv"], r"\x1b[2J.csv"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause, run):
    result = run(*arguments, status=1)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert cause in result.stderr
