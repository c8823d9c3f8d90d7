"""The compose file's own commands and environment, against a local Redis. `tests/image` runs them in the image."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from streamclf import Client
from streamclf.worker.options import DEFAULT_BUDGET
from tests.servers import RedisServer, eventually, free_port, require
from tests.service import assert_serves, examples, trained

ROOT = Path(__file__).parents[1]
COMPOSE = (ROOT / "docker-compose.yml").read_text()


def services(**replacements):
    """With each variable at its default."""
    text = re.sub(r"\$\{\w+:(?:-([^}]*)|\+[^}]*)\}", lambda found: found[1] or "", COMPOSE)
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    return yaml.safe_load(text)["services"]


def test_ports_are_published_on_loopback_and_workers_can_be_scaled():
    found = services()
    assert all(port.startswith("127.0.0.1:") for service in found.values() for port in service.get("ports", []))
    assert not found["worker"].keys() & {"ports", "container_name"}


def test_the_dashboard_listens_on_the_port_that_is_published_so_its_link_is_right():
    web = yaml.safe_load(COMPOSE.replace("${WEB_PORT:-8000}", "9123"))["services"]["web"]
    assert (web["command"][-1], web["ports"]) == ("9123", ["127.0.0.1:9123:9123"])
    assert ":9123/" in web["healthcheck"]["test"][-1]


def test_make_replaces_an_environment_of_too_old_a_python(tmp_path):
    old = tmp_path / ".venv" / "bin" / "python"
    old.parent.mkdir(parents=True)
    old.write_text("#!/bin/sh\nexit 1\n")
    old.chmod(0o755)
    (tmp_path / ".venv" / "pyvenv.cfg").touch()
    make = [require("make"), "-C", tmp_path, "-f", ROOT / "Makefile", ".venv/pyvenv.cfg"]
    assert "3.11 or later" in subprocess.run([*make, f"PYTHON={old}"], capture_output=True, text=True).stderr
    assert "venv --clear" in subprocess.run([*make, "--dry-run"], capture_output=True, text=True).stdout
    old.write_text("#!/bin/sh\n")
    assert "venv --clear" not in subprocess.run([*make, "--dry-run"], capture_output=True, text=True).stdout


def test_the_services_run_and_report_their_health(tmp_path):
    path = f"PATH={Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert_services_work(tmp_path, lambda arguments, given: ["env", path, *map("=".join, given.items()), *arguments])


def assert_services_work(tmp_path, launch):
    """`launch` gives the command that runs some arguments with a service's variables."""
    with ExitStack() as stack:
        server = stack.enter_context(RedisServer(tmp_path, *services()["redis"]["command"][1:]))
        local = services(**{"redis://redis:6379": server.url, "8000": free_port(), "0.0.0.0": "127.0.0.1"})
        local["redis"]["healthcheck"]["test"][1] = local["redis"]["healthcheck"]["test"][1].replace(
            "redis-cli", f"redis-cli -p {server.port}"
        )

        def command(name, arguments):
            return launch(arguments, {variable: value or "" for variable, value in local[name]["environment"].items()})

        def healthy(name):
            kind, *check = local[name]["healthcheck"]["test"]
            arguments = ["sh", "-c", *check] if kind == "CMD-SHELL" else command(name, check)
            return subprocess.run(arguments, capture_output=True).returncode == 0

        assert [healthy(name) for name in ("redis", "worker")] == [True, False]
        processes = []
        for name in "worker", "worker", "web":
            processes.append(subprocess.Popen(command(name, ["streamclf", *local[name]["command"]])))
            stack.callback(processes[-1].kill)
        with Client(server.url) as client:
            eventually(lambda: any(each.state == "serving" for each in client.status().workers), timeout=180)
            eventually(lambda: healthy("worker") and healthy("web"), timeout=180)
            client.learn_many(*examples(50))
            assert_serves(client, trained(examples(50)))
            eventually(lambda: len(client.status().workers) == 2)
        with Client(server.url, "another") as client:
            assert client.predict("a").abstain == "untrained"
        with Client(server.url, "tags") as client:
            client.configure(method="tags")
            client.learn_many(["card declined", "parcel late"], [["billing"], ["shipping"]])
            assert client.predict("card declined").labels == ["billing"]
        config = server.connect().config_get("*")
        assert (config["appendonly"], config["maxmemory-policy"]) == ("yes", "noeviction")
        assert int(config["maxmemory"]) >= 4 / 3 * DEFAULT_BUDGET
        for process in processes:
            process.terminate()
        assert [process.wait() for process in processes][:2] == [0, 0]
