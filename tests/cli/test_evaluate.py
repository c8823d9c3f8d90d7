import csv
import json
import math
import random
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import streamclf
from streamclf import KNN, Classifier, NaiveBayes
from streamclf.cli import main
from streamclf.demo import SAMPLE
from tests.examples import stream

with SAMPLE.open(encoding="utf-8", newline="") as sample:
    ROWS = list(csv.reader(sample))[1:]


def evaluate(rows, *arguments, status=0):
    keys = {str: "text", list: "vector", dict: "fields"}
    lines = "".join(json.dumps({keys[type(x)]: x, "label": y}) + "\n" for x, y in rows)
    result = CliRunner().invoke(main, ["eval", "-", *map(str, arguments)], lines, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize(("method", "make"), [("blend", Classifier), ("bayes", NaiveBayes), ("knn", KNN)])
def test_scores_equal_predicting_then_learning_one_row_at_a_time(method, make, monkeypatch):
    monkeypatch.setattr("streamclf.files.table.BATCH_ROWS", 70)
    model, right, losses = make(), 0, []
    for text, label in ROWS:
        answer = model.predict(text)
        right += answer.label == label
        if answer.label is not None and label in answer.scores:
            losses.append(-math.log(max(answer.scores[label], 1e-15)))
        model.learn(text, label)

    report = json.loads(evaluate(ROWS, "--json", "--method", method).stdout)
    assert (report["rows"], report["labels"], report["accuracy"]) == (300, 5, right / 300)
    assert report["log_loss"] == pytest.approx(sum(losses) / len(losses), rel=1e-4)
    assert json.loads(evaluate(ROWS, "--json", "--compare").stdout)["methods"][method]["accuracy"] == right / 300


def test_one_label_is_refused_for_its_cause():
    assert "a model needs two labels" in evaluate([("a", "x"), ("b", "x")], status=1).stderr


@pytest.mark.parametrize("options", [(), ("--min-confidence", 0.9)])
def test_the_share_that_can_be_automated_is_what_its_threshold_gives(options):
    texts, labels = stream(800, signal=0.2)
    answers = Classifier().rehearse(texts, labels)
    late = list(zip(answers.confidences, answers.labels, labels, strict=True))[400:]
    points = json.loads(evaluate(zip(texts, labels, strict=True), "--json", *options).stdout)["automation"]
    assert [point["precision"] for point in points] == [0.9, 0.95, 0.99]
    for point in points:
        right = [ours == true for confidence, ours, true in late if ours and confidence >= point["threshold"]]
        assert len(right) / 400 == point["share"] > 0
        assert sum(right) / len(right) >= point["precision"]


def test_rows_that_fit_no_label_are_right_when_the_model_says_so():
    texts, labels = stream(600, signal=0.6)
    report = json.loads(evaluate(zip(texts, labels, strict=True), "--json", "--none", "label3").stdout)
    assert report["per_label"]["__none__"]["recall"] > 0.8
    assert report["accuracy"] > 0.9


def test_tags_are_scored_as_scikit_learn_scores_the_taggers_answers(tmp_path):
    texts, labels = stream(400, signal=0.6)
    rows = [(f"{a} {b}", sorted({x, y})) for a, b, x, y in zip(texts, texts[::-1], labels, labels[::-1], strict=True)][
        :200
    ]
    answers = streamclf.Tagger().rehearse(*zip(*rows, strict=True)).labels
    truth, predicted = map(
        MultiLabelBinarizer(classes=sorted(set(labels))).fit_transform, ([y for _, y in rows], answers)
    )
    report = json.loads(evaluate(rows, "--json", "--method", "tags").stdout)
    assert report["micro_f1"] == pytest.approx(f1_score(truth, predicted, average="micro"))
    assert report["exact_match"] == pytest.approx(accuracy_score(truth, predicted))
    assert "micro F1" in evaluate(rows, "--method", "tags", "--plot", tmp_path / "plot.png").stdout


def test_a_file_sorted_by_label_does_not_flatter_the_model():
    chance = random.Random(0)
    noise = [(" ".join(chance.choices("abcdefgh", k=4)), row // 200) for row in range(400)]
    report = json.loads(evaluate(noise, "--json").stdout)
    assert report["shuffled"]
    assert report["accuracy"] < 0.6
    assert not json.loads(evaluate(noise, "--json", "--no-shuffle").stdout)["shuffled"]


def test_a_model_that_never_answers_is_scored_and_drawn(tmp_path):
    report = json.loads(evaluate([("alone", "a"), ("apart", "b")], "--json", "--plot", tmp_path / "plot.png").stdout)
    assert (report["accuracy"], report["abstained"], report["log_loss"]) == (0, 2, None)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def drawn_texts(rows, path, *options):
    evaluate(rows, "--plot", path, *options)
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    return [node.text.strip() for node in ElementTree.parse(path, parser).iter(ElementTree.Comment)]


def test_many_labels_are_drawn_as_their_commonest_confusions(tmp_path):
    rows = [(text, f"$\\{label}$ 类 {row % 4}") for row, (text, label) in enumerate(ROWS)]
    texts = drawn_texts(rows, tmp_path / "plot.svg")
    assert "How much can be automated" in texts
    assert sum(" → $\\" in text for text in texts) == 12


def test_points_are_drawn_with_their_regions(tmp_path):
    chance = random.Random(0)
    rows = [([chance.gauss(3 * (row % 2), 1), chance.gauss(0, 1)], "AB"[row % 2]) for row in range(60)]
    assert "Remembered points and decision regions" in drawn_texts(rows, tmp_path / "plot.svg")


def test_the_table_has_a_row_for_each_label():
    lines = [line.split() for line in evaluate(ROWS).stdout.splitlines()]
    assert {line[0] for line in lines if line[1:2] == ["60"]} == {label for _, label in ROWS}


def written(rows, path):
    path.write_text("".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows))
    return path


def test_a_held_out_file_is_scored_and_not_learnt(tmp_path):
    texts, labels = stream(900, signal=0.2)
    model = Classifier()
    model.learn_many(texts[:600], labels[:600])
    answers = [label or "" for label in model.predict_many(texts[600:]).labels]
    test = written(zip(texts[600:], map(str.upper, labels[600:]), strict=True), tmp_path / "test.jsonl")
    learnt = list(zip(texts[:600], labels[:600], strict=True))

    report = json.loads(evaluate(learnt, "--test", test, "--json").stdout)

    assert (report["rows"], report["automation_rows"], report["repeated"]) == (300, 300, 0)
    assert report["accuracy"] == accuracy_score(labels[600:], answers)
    assert report["macro_f1"] == pytest.approx(f1_score(labels[600:], answers, average="macro"))
    expected = binomtest(round(300 * report["accuracy"]), 300).proportion_ci(method="wilson")
    assert report["accuracy_interval"] == pytest.approx(expected, abs=1e-4)
    assert "Recall (300 held-out rows)" in drawn_texts(learnt, tmp_path / "plot.svg", "--test", test)


def test_an_unfair_test_is_named(tmp_path):
    test = written([*ROWS[:20], ("a new topic", "other")], tmp_path / "test.jsonl")
    notes = evaluate(ROWS, "--test", test).stderr
    assert "also has 20 rows of the 21" in notes
    assert "has no row of 'other'" in notes


@pytest.mark.parametrize("is_learnable", [False, True])
def test_a_rare_label_that_is_never_found_is_not_automated(is_learnable):
    chance, words = random.Random(0), [f"w{number}" for number in range(300)]
    rows = [(" ".join(chance.choices(words, k=8)), "fine") for _ in range(3960)]
    rows += [(" ".join(chance.choices(words, k=8)) + " vile threat" * is_learnable, "bad") for _ in range(40)]
    chance.shuffle(rows)

    report, printed = json.loads(evaluate(rows, "--json").stdout), evaluate(rows).stdout

    assert min(report["accuracy"], report["majority_accuracy"]) > 0.98
    assert [point["share"] for point in report["automation"]] == [float(is_learnable)] * 3
    for warning in "never found 'bad' (40 rows)", "better than always answering 'fine'":
        assert (warning in printed) != is_learnable
