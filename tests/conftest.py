import fcntl
import os

import pytest

import streamclf
from tests.servers import RedisServer

# These tests run no kernel, so they need not wait for any.
WITHOUT_KERNELS = ("tests/files/", "tests/messages/", "tests/encoders/", "tests/test_mail.py", "tests/test_frames.py")


@pytest.fixture(scope="module", autouse=True)
def kernels_where_needed(request):
    if not request.node.nodeid.startswith(WITHOUT_KERNELS):
        request.getfixturevalue("compiled_kernels")


@pytest.fixture(scope="session")
def compiled_kernels(tmp_path_factory):
    """Fill the cache, so that no process that a test starts has to compile. One test process does it for all."""
    from streamclf.models import warm_up

    folder = tmp_path_factory.getbasetemp()
    with ((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "kernels.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        warm_up()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), "--save", "") as server:
        yield server


@pytest.fixture
def redis_server(shared_server):
    """An empty server. Tests that restart or reconfigure one start their own."""
    with shared_server.connect() as connection:
        connection.flushall()
    return shared_server


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture
def raw(redis_server):
    """A plain Redis client, such as a program in any language would use."""
    with redis_server.connect() as connection:
        yield connection


@pytest.fixture
def worker(redis_url):
    from streamclf.worker import Worker

    with Worker(redis_url).running() as running:
        yield running


@pytest.fixture
def client(redis_url):
    with streamclf.Client(redis_url) as client:
        yield client
