import contextlib
import re
import threading

import httpx
import pytest
import uvicorn

from streamclf.web import create_app
from tests.servers import eventually, free_port
from tests.service import command

TOKEN = "a-token-for-tests"
TICKETS = {
    "billing": ["my card was declined", "I was charged twice", "the invoice is wrong", "card payment failed"],
    "shipping": ["where is my parcel", "the parcel is late", "tracking shows nothing", "delivery to the wrong door"],
}


@pytest.fixture
def serving():
    """Start a real server for a Redis URL, and get an HTTP client that presents its token."""
    with contextlib.ExitStack() as stack:

        def start(redis_url):
            port = free_port()
            server = uvicorn.Server(uvicorn.Config(create_app(redis_url, "default", TOKEN), port=port, log_config=None))
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            eventually(lambda: server.started)
            options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": 60, "trust_env": False}
            return stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", verify=False, **options))

        yield start


@pytest.fixture
def http(serving, redis_url):
    return serving(redis_url)


@pytest.fixture
def key_for(redis_url):
    def create(pattern, can, *options):
        printed = command(redis_url, "keys", "create", "--model", pattern, "--can", can, *options).stdout
        assert re.fullmatch(r"\S+\n", printed)
        return {"Authorization": f"Bearer {printed.strip()}"}

    return create


@pytest.fixture
def link(http):
    """What `streamclf serve` prints."""
    return str(http.base_url.join(f"/?token={TOKEN}"))


@pytest.fixture
def tickets():
    return [
        {"text": text, "label": label}
        for pair in zip(*TICKETS.values(), strict=True)
        for text, label in zip(pair, TICKETS, strict=True)
    ]


@pytest.fixture
def trained(worker, client, tickets, monkeypatch):
    """A client of a model that has learnt the tickets, and that offers every request for review."""
    monkeypatch.setattr("streamclf.worker.serving.review.DOUBTFUL_MARGIN", 2)
    client.send("train", tickets)
    return client
