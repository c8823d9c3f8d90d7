import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
from click.testing import CliRunner

from streamclf.cli import main


@pytest.mark.parametrize(("token", "stop"), [("", signal.SIGINT), ("given-secret", signal.SIGTERM)])
def test_serve_prints_a_loopback_link_and_stops_cleanly(redis_url, token, stop):
    command = [sys.executable, "-m", "streamclf", "serve", "--port", "0", "--redis-url", redis_url]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"STREAMCLF_TOKEN": token}, **pipes) as server:
        try:
            link = server.stdout.readline().split()[-1]
            # A token that the user chose stays out of logs; one that was made has to be shown.
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/" + ("" if token else r"\?token=[\w-]{32}"), link)
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            assert httpx.get(link, headers=headers, trust_env=False).status_code == 200
            server.send_signal(stop)
            assert (server.communicate(timeout=20), server.returncode) == (("", ""), 0)
        finally:
            server.kill()


def test_a_port_in_use_is_one_line_with_the_cure(redis_url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["serve", "--redis-url", redis_url, "--port", str(taken.getsockname()[1])])
    assert result.exit_code == 1
    assert re.fullmatch(r"Error: .*already in use.*--port.*\n", result.output)
