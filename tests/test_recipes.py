"""The pages' own code blocks are run, in order, against a real worker."""

import csv
import mailbox
import os
import random
import re
import shlex
import shutil
import subprocess
from email.message import EmailMessage
from pathlib import Path

import openpyxl
import pytest
from click.testing import CliRunner

from streamclf.cli import main
from tests.examples import stream
from tests.teacher.chat_server import ChatServer
from tests.web.conftest import serving  # noqa: F401

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, redis_url):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMCLF_REDIS_URL", redis_url)


def follow(page, replacements=()):
    """Run a page's blocks, and return what its JavaScript printed."""
    printed, variables, text = "", {}, (DOCS / page).read_text("utf-8")
    for old, new in replacements:
        text = text.replace(old, new)
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(code, {})
        elif language == "js":
            Path("service.mjs").write_text(code, "utf-8")
            printed += subprocess.check_output(["node", "service.mjs"], env=os.environ | variables, encoding="utf-8")
        else:
            for line in code.splitlines():
                if exported := re.fullmatch(r"export (\w+)=\$\((.*)\)", line):
                    variables[exported[1]] = command(exported[2]).strip()
                else:
                    command(line)
    return printed


def command(line):
    line, _, redirected = line.partition(" < ")
    result = CliRunner().invoke(main, shlex.split(line)[1:], redirected and Path(redirected).read_bytes())
    assert result.exit_code == 0, (line, result.output, result.exception)
    return result.stdout


def save_sheet(name, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(name)


def test_the_examples_of_the_integrations_run(capsys):
    follow("integrations.md")
    assert "'links': 'example.com'" in capsys.readouterr().out


def test_the_help_desk(worker, client):
    texts, labels = stream(700, labels=3, signal=0.5)
    teams = [{"label0": "billing", "label1": "bug", "label2": "shipping"}[label] for label in labels]
    tickets = [(*text.split(" ", 1), random.Random(text).choice(["gold", "free"])) for text in texts]
    save_sheet("tickets.xlsx", [("Subject", "Body", "Tier", "Team"), *((*tickets[n], teams[n]) for n in range(600))])
    save_sheet("inbox.xlsx", [("Number", "Subject", "Body", "Tier"), *((n, *tickets[n]) for n in range(600, 700))])
    follow("recipes/help-desk.md")

    routed = [
        (row[4], teams[row[0]]) for row in list(openpyxl.load_workbook("routed.xlsx").active.values)[1:] if row[4]
    ]
    assert sum(ours == true for ours, true in routed) >= 0.9 * len(routed) >= 70
    status = client.wait()
    assert set(status.labels) == {"billing", "bug", "delivery"}
    assert {name: source.examples for name, source in status.sources.items()} == {"history": 600, "ana": 1}


def test_from_no_labels(worker, client, capsys):
    texts, labels = stream(400, labels=3, signal=0.6)
    teams = [{"label0": "billing", "label1": "bug", "label2": "shipping"}[label] for label in labels]
    save_sheet("tickets.xlsx", [("text",), *zip(texts)])
    with ChatServer([*zip(texts, teams, strict=True), ("My card was charged twice", "billing")]) as chat:
        follow("recipes/no-labels.md", [("http://localhost:11434/v1", chat.url)])

    rows = list(openpyxl.load_workbook("labelled.xlsx").active.values)[1:]
    assert sum(row[1] == team for row, team in zip(rows, teams, strict=True)) >= 390
    assert len(chat.calls) < 200
    assert capsys.readouterr().out.startswith("billing")


def test_the_spam_filter(worker, client, monkeypatch):
    monkeypatch.setattr("streamclf.worker.serving.review.DOUBTFUL_MARGIN", 2)  # Every message would be worth a review.

    def message(text):
        made = EmailMessage()
        made["From"], made["Subject"] = "someone@example.com", text.split()[0]
        made.set_content(text, cte="base64")
        return made

    texts, labels = stream(240, labels=2, signal=0.6)
    Path("mail").mkdir()
    boxes = {"label0": mailbox.Maildir("mail/ham"), "label1": mailbox.mbox("mail/spam")}
    inbox = mailbox.Maildir("inbox")
    for row, (text, label) in enumerate(zip(texts, labels, strict=True)):
        (boxes[label] if row < 200 else inbox).add(message(text))
    boxes["label1"].close()
    Path("wrongly-junked.eml").write_bytes(message("a real offer").as_bytes())
    follow("recipes/spam-filter.md")

    junked = [mail.get_payload(decode=True).decode().strip() for mail in inbox.get_folder("Junk")]
    assert {labels[texts.index(text)] for text in junked} == {"label1"}
    assert len(junked) >= 0.6 * labels[200:].count("label1")
    with Path("verdicts.csv").open(encoding="utf-8") as file:
        assert [row["predicted_label"] for row in csv.DictReader(file)].count("spam") == len(junked)
    assert client.wait().learned == 201
    assert not client.review()


@pytest.mark.skipif(not shutil.which("node") and not os.environ.get("CI"), reason="needs Node.js")
def test_the_node_service(worker, client, serving, redis_url, monkeypatch):  # noqa: F811
    monkeypatch.setenv("STREAMCLF_URL", str(serving(redis_url).base_url).rstrip("/"))
    label, *words = follow("recipes/node.md").splitlines()
    assert label == "billing"
    assert {"card", "declined"} <= set(" ".join(words).split()) <= {"card", "declined", "again"}
    assert client.wait().labels == {"billing": 2, "bug": 1}
