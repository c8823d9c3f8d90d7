"""A Redis, a worker and an HTTP server, each in its own process, and what Linux says of a process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.servers import RedisServer, eventually, free_port
from tests.service import WorkerProcess

TOKEN = "a-token-for-benchmarks"
COMPOSE_REDIS = ("--appendonly", "yes", "--save", "", "--maxmemory", "2gb")


class Deployment(NamedTuple):
    redis: RedisServer
    worker: WorkerProcess
    web: "subprocess.Popen[bytes]"
    url: str

    def key(self, pattern: str) -> str:
        """One that can do everything with those models."""
        with connect(self.url) as http:
            return str(http.post("/v1/keys", json={"pattern": pattern, "can": ["admin"]}).json()["key"])


def connect(url: str, key: str = TOKEN, timeout: float = 60) -> httpx.Client:
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.Client(base_url=url, headers=headers, timeout=timeout, trust_env=False, verify=False)


@contextmanager
def deployed(*worker_options: str) -> Iterator[Deployment]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder, *COMPOSE_REDIS) as redis:
        command = [sys.executable, "-m", "streamclf", "serve", "--redis-url", redis.url, "--port", str(port)]
        environment = os.environ | {"STREAMCLF_TOKEN": TOKEN, "TMPDIR": folder}
        with (
            Path(folder, "web.log").open("wb") as log,
            subprocess.Popen(command, stdout=log, stderr=log, env=environment) as web,
        ):
            try:
                with WorkerProcess(redis.url, Path(folder, "worker.log"), *worker_options) as worker:
                    eventually(lambda: _is_up(f"http://127.0.0.1:{port}"), 60)
                    yield Deployment(redis, worker.serving(), web, f"http://127.0.0.1:{port}")
            finally:
                web.kill()


def _is_up(url: str) -> bool:
    with suppress(httpx.TransportError), connect(url) as http:
        return http.get("/healthz").is_success
    return False


def cpu_seconds(pid: int) -> float:
    """Of a process and the children that wrote its snapshots."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:17])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid: int, field: str = "VmRSS") -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
