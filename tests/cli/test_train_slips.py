"""`train` points out a likely slip, with a command that takes the file back."""

import re
import shlex
from contextlib import ExitStack, nullcontext
from pathlib import Path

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


def take_back(url, said):
    command(url, *shlex.split(re.search("streamclf (rollback .+)", said)[1]))


def write(folder, *lines):
    (path := folder / "rows.csv").write_text("\n".join(lines))
    return path


@pytest.fixture(params=["a worker", "no worker", "a worker that stops"])
def taught(request, redis_url, client, tmp_path, monkeypatch):
    """The first sheet has been sent. It gives a function that returns the status once all is learnt."""
    monkeypatch.setattr("streamclf.cli.train._WORKER_SECONDS", 0)
    with ExitStack() as running:
        if request.param != "no worker":
            running.enter_context(Worker(redis_url).running())
        command(redis_url, "train", sheet(tmp_path, 0))
        if request.param != "a worker":
            running.close()

        def settle():
            if request.param != "a worker":
                running.enter_context(Worker(redis_url).running())
            return client.wait()

        yield settle


def test_a_sheet_is_taught_once_and_only_its_new_rows_later(redis_url, taught, tmp_path):
    path = Path(sheet(tmp_path, 0))
    assert command(redis_url, "train", path).stdout == "Nothing new to teach.\n"
    with path.open("a") as file:
        file.write("\na new ticket,billing,tier0")
    said = command(redis_url, "train", path)
    assert " 1 row." in said.stdout and "Left out 200 rows" in said.stderr
    assert taught().remembered == 201


def test_the_wrong_column_of_a_known_sheet_is_refused(redis_url, taught, tmp_path):
    said = command(redis_url, "train", sheet(tmp_path, 0), "--text", "text", "--label", "tier", check=False)
    assert said.exit_code == 1 and "to 200 texts that the model has under others" in said.stderr
    assert taught().learned == 200


def test_the_wrong_column_of_a_new_sheet_is_named_and_can_be_taken_back(redis_url, client, taught, tmp_path):
    said = command(redis_url, "train", sheet(tmp_path, 1), "--text", "text", "--label", "tier", "--source", "a").stderr
    assert "All of these labels are new" in said
    assert "tier0" in taught().labels
    take_back(redis_url, said)
    assert sum(client.wait().labels.values()) == 200


@pytest.mark.parametrize("column", ["label", "tier"])
def test_force_teaches_every_row(redis_url, client, worker, tmp_path, column):
    command(redis_url, "train", path := sheet(tmp_path, 0))
    command(redis_url, "train", path, "--text", "text", "--label", column, "--force")
    assert client.status().remembered == 400


@pytest.mark.parametrize("running", [True, False])
def test_a_sheet_that_was_taken_back_can_be_taught_again(redis_url, client, tmp_path, monkeypatch, running):
    monkeypatch.setattr("streamclf.cli.train._WORKER_SECONDS", 0)
    with Worker(redis_url).running() if running else nullcontext():
        take_back(redis_url, command(redis_url, "train", sheet(tmp_path, 0)).stderr)
        assert " 200 rows." in command(redis_url, "train", sheet(tmp_path, 0)).stdout
    with Worker(redis_url).running():
        assert client.wait().remembered == 200


def test_a_correction_back_to_an_earlier_label_is_taught_once(redis_url, client, worker, tmp_path):
    client.learn_many(["my card", "my card", "my parcel"], ["billing", "shipping", "shipping"])
    for _ in range(2):
        command(redis_url, "train", write(tmp_path, "text,label", "my card,billing"), "--via", "correction")
        assert client.status().learned == 4


def test_rows_that_repeat_by_nature_are_all_taught(redis_url, client, worker, tmp_path):
    for gold in 5, 9:
        path = write(tmp_path, "tier,label", *["gold,urgent"] * gold, *["free,later"] * 5)
        command(redis_url, "train", path, "--field", "tier")
    assert client.status().learned == 24


def test_good_files_raise_no_doubt(redis_url, worker, tmp_path):
    for seed, via in enumerate(["sample", "sample", "correction"]):
        said = command(redis_url, "train", sheet(tmp_path, seed), "--via", via, "--source", "ana").stderr
        assert "rollback" not in said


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
