"""`train` points out a likely slip, with a command that takes the file back."""

import re
import shlex
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from streamclf import Client
from streamclf.cli import main
from streamclf.worker import Worker
from tests.service import command, examples


def sheet(folder, seed):
    rows = (f"{text},{label},tier{n % 2}" for n, (text, label) in enumerate(zip(*examples(200, seed), strict=True)))
    (path := folder / f"{seed}.csv").write_text("\n".join(["text,label,tier", *rows]))
    return str(path)


@pytest.mark.parametrize(("seed", "column", "words"), [(0, "label", "taught twice"), (1, "tier", "were new")])
def test_a_slip_is_named_and_can_be_taken_back(redis_url, client, worker, tmp_path, seed, column, words):
    command(redis_url, "train", sheet(tmp_path, 0))
    before = client.status().labels
    said = command(redis_url, "train", sheet(tmp_path, seed), "--text", "text", "--label", column).stderr
    assert words in said
    command(redis_url, *shlex.split(re.search("streamclf (rollback .+)", said)[1]))
    assert client.wait().labels == before


def test_good_files_raise_no_doubt(redis_url, worker, tmp_path):
    for seed, via in enumerate(["sample", "sample", "correction"]):
        assert "rollback" not in command(redis_url, "train", sheet(tmp_path, seed), "--via", via).stderr


def test_a_file_that_outlives_its_worker_is_queued_and_no_failure(redis_url, client, tmp_path, monkeypatch):
    monkeypatch.setattr("streamclf.client.session._ABSENT_SECONDS", 0)
    send, running = Client.send, ExitStack()
    monkeypatch.setattr(Client, "send", lambda *arguments, **options: running.close() or send(*arguments, **options))
    with running:
        running.enter_context(Worker(redis_url).running())
        result = CliRunner().invoke(main, ["train", sheet(tmp_path, 0), "--redis-url", redis_url])
    assert (result.exit_code, result.stdout) == (0, "Queued 200 rows.\n")
    with Worker(redis_url).running():
        assert client.wait().learned == 200
