"""Real servers on loopback, started by the tests that need them. REDIS_SERVER names another build to test against."""

import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry


def require(program):
    """The path of a program. Without it the test skips, except in CI."""
    path = shutil.which(program)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")
    return path


def free_port():
    """One below the range of outgoing connections, which could otherwise take it while its server is down."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := 10_000 + secrets.randbelow(22_000)))
            return port


def eventually(condition, timeout=20):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.02)
    return result


class RedisServer:
    """A redis-server that keeps its port and its files over restarts. `config` is the text of a configuration file."""

    def __init__(self, directory, *arguments, config=""):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / "redis.conf").write_text(config)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        program = require(os.environ.get("REDIS_SERVER", "redis-server"))
        self.command = [program, "redis.conf", *map(str, arguments), "--port", str(self.port), "--bind", "127.0.0.1"]
        self.process = None

    def start(self):
        with (self.directory / "redis.log").open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.directory, stdout=log, stderr=log)
        eventually(self._answers, timeout=120)
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.directory / "redis.log").read_text()
        try:
            with self.connect() as connection:
                return connection.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def connect(self, **options):
        return redis.Redis("127.0.0.1", self.port, retry=Retry(NoBackoff(), 0), socket_timeout=30, **options)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()


@contextmanager
def cluster(directory, size, *arguments, each=None):
    """Masters that share the slots evenly. `each` has more arguments for each of them."""
    with ExitStack() as stack:
        buses = [free_port() for _ in range(size)]
        options = [*arguments, "--cluster-enabled", "yes", "--cluster-port"]
        servers = [
            stack.enter_context(RedisServer(Path(directory, str(bus)), *options, bus, *own))
            for bus, own in zip(buses, each or [()] * size, strict=True)
        ]
        nodes = [server.connect(protocol=2) for server in servers]
        for number, (node, server, bus) in enumerate(zip(nodes, servers, buses, strict=True)):
            node.execute_command("CLUSTER", "ADDSLOTSRANGE", 16384 * number // size, 16384 * (number + 1) // size - 1)
            nodes[0].execute_command("CLUSTER", "MEET", "127.0.0.1", server.port, bus)
        eventually(lambda: all(b"cluster_state:ok" in node.execute_command("CLUSTER", "INFO") for node in nodes), 60)
        yield servers
