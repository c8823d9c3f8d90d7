"""One Redis, one server and one browser for all these tests. Each test has a model of its own."""

import itertools
import shutil
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from streamclf import Client
from streamclf.models import warm_up
from streamclf.web import create_app
from streamclf.worker import Worker
from tests.dashboard.site import TICKETS, TOKEN, Site
from tests.servers import RedisServer, eventually, free_port, require

LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
CAPACITY = 40

# Shortens the pauses between refreshes, which is what most of these tests wait for.
HURRY = "{ const wait = setTimeout; setTimeout = (f, ms, ...more) => wait(f, ms == 2000 ? 500 : ms, ...more) }"

_numbers = itertools.count()


@pytest.fixture(scope="package")
def redis_url(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), "--save", "") as server:
        yield server.url


@pytest.fixture(scope="package")
def http(redis_url):
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(create_app(redis_url, "default", TOKEN), port=port, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        eventually(lambda: server.started)
        options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": 60, "trust_env": False}
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as client:
            yield client
    finally:
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium-headless-shell") or require("chromium")  # The first needs half the CPU.
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture
def site(request, redis_url, http, monkeypatch):
    """A new model with no worker yet. Every request to it is offered for review, as doubtful."""
    monkeypatch.setattr("streamclf.worker.serving.review.DOUBTFUL_MARGIN", 2)
    monkeypatch.setattr("streamclf.worker.serving.review._AUDIT_BURST", 0)
    name, faults = f"model-{next(_numbers)}", []

    @contextmanager
    def tab(phone):
        """It fails the test if a script fails, or if the page asks for anything from elsewhere."""
        browser = request.getfixturevalue("browser")
        with browser.new_context(**(PHONE if phone else LAPTOP), ignore_https_errors=True) as context:
            context.add_init_script(HURRY)
            page = context.new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
            page.on("request", lambda r: "//127.0.0.1:" in r.url or r.url[:5] == "data:" or faults.append(r.url))
            yield page
            page.unroute_all(behavior="ignoreErrors")

    with Client(redis_url, name) as client, ExitStack() as stack:
        site = Site(name, client, http, lambda phone: stack.enter_context(tab(phone)), lambda: Worker(redis_url, name))
        stack.callback(site.stop_worker)
        yield site
    assert faults == []


@pytest.fixture
def trained(site):
    """The same with a worker, and the tickets learnt."""
    site.start_worker()
    pairs = [
        (text, label) for row in zip(*TICKETS.values(), strict=True) for text, label in zip(row, TICKETS, strict=True)
    ]
    site.client.learn_many(*zip(*pairs, strict=True))
    site.client.wait()
    return site


def crowd(site):
    """Add a second worker, and fill the memory so that each new example evicts another."""
    site.client.configure(capacity=CAPACITY)
    site.start_worker()
    texts = [f"{text} {n}" for n in range(CAPACITY) for text in ("card invoice", "parcel tracking")]
    site.client.learn_many(texts, list(TICKETS) * CAPACITY)
    eventually(lambda: (status := site.client.wait()).evicted and len(status.workers) == 2)
    return site


@pytest.fixture
def crowded(trained):
    return crowd(trained)


@pytest.fixture
def tagged(site):
    """A model of tags, with a worker."""
    warm_up("tags")
    site.client.configure(method="tags")
    site.start_worker()
    texts, tags = ["card declined", "parcel late", "my login", "hello"], [["billing"], ["shipping"], ["account"], []]
    site.client.learn_many(texts * 3, tags * 3)
    site.client.wait()
    return site


@pytest.fixture
def crowded_tags(tagged):
    return crowd(tagged)
