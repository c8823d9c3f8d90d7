"""A Redis that lasts as long as the demo, and that nothing else uses."""

import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import redis

_OLDEST_REDIS = 7
_START_SECONDS = 10


class Server(NamedTuple):
    url: str
    description: str


@contextmanager
def throwaway_redis() -> Iterator[Server]:
    """A private redis-server if a recent one is installed, and otherwise fakeredis."""
    with ExitStack() as stack:
        if program := shutil.which("redis-server"):
            server = stack.enter_context(_real_redis(program))
        yield server if program and server else stack.enter_context(_fake_redis())


@contextmanager
def _real_redis(program: str) -> Iterator[Server | None]:
    with tempfile.TemporaryDirectory(prefix="streamclf-") as folder:
        path = Path(folder, "redis.sock")  # Only this user can enter the folder.
        command = [program, "--port", "0", "--unixsocket", str(path), "--save", "", "--dir", folder]
        # In a group of its own, it is spared Ctrl-C until the worker has stopped.
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        ) as process:
            try:
                deadline = time.monotonic() + _START_SECONDS
                while not (version := _version(path)) and process.poll() is None and time.monotonic() < deadline:
                    time.sleep(0.01)
                usable = version and int(version.partition(".")[0]) >= _OLDEST_REDIS
                yield Server(f"unix://{quote(str(path))}", f"a private redis-server {version}") if usable else None
            finally:
                process.kill()


def _version(path: Path) -> str | None:
    if not path.exists():
        return None
    try:
        with redis.Redis(unix_socket_path=str(path)) as connection:
            return str(connection.info("server")["redis_version"])
    except redis.RedisError:
        return None


@contextmanager
def _fake_redis() -> Iterator[Server]:
    from fakeredis import TcpFakeServer

    class Prompt(TcpFakeServer):
        def get_request(self) -> tuple[socket.socket, Any]:
            connection, address = super().get_request()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply waits 40 ms.
            return connection, address

    with Prompt(("127.0.0.1", 0)) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield Server(f"redis://127.0.0.1:{server.server_address[1]}", "fakeredis, in this process")
        finally:
            server.shutdown()
