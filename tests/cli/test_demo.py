import json
import os
import re
import signal
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.servers import require

DEMO = [sys.executable, "-m", "streamclf", "demo"]


@pytest.mark.parametrize("server", ["redis-server", "fakeredis"])
def test_the_demo_learns_on_either_server(server, tmp_path):
    path = os.path.dirname(require(server)) if server == "redis-server" else str(tmp_path)  # noqa: PTH120
    done = subprocess.run(DEMO, env=os.environ | {"PATH": path}, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert server in done.stdout
    assert "model-labelled" in done.stdout
    accuracies = [float(found) for found in re.findall(r"^ +\d+ +([\d.]+)%", done.stdout, re.MULTILINE)]
    assert accuracies[0] < 50 < 75 < accuracies[-1]
    assert not list(tmp_path.iterdir())


def test_the_served_demo_has_doubts_to_review_and_leaves_nothing_behind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t")
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen([*DEMO, "--serve"], env=environment, stdout=subprocess.PIPE, text=True) as demo:
        try:
            link = urlsplit(next(line for line in demo.stdout if "dashboard" in line).split()[-1])
            [token] = parse_qs(link.fragment or link.query)["token"]
            url = f"http://{link.netloc}/v1/models/default/review"
            with build_opener(ProxyHandler({})).open(Request(url, headers={"Authorization": f"Bearer {token}"})) as got:
                texts = [item["text"] for item in json.load(got)]
        finally:
            demo.send_signal(signal.SIGTERM)
    assert len(set(texts)) == len(texts) >= 5
    assert demo.returncode == 0
    assert not list(folder.iterdir())
