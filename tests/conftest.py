import gc

import pytest

import streamclf
from tests.servers import RedisServer

gc.set_threshold(50_000)  # As the commands do.

# These tests run no kernel in this process, so they need not wait for any.
WITHOUT_KERNELS = (
    "tests/files/",
    "tests/messages/",
    "tests/encoders/",
    "tests/image/",
    "tests/test_mail",
    "tests/test_frames",
)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """More processes than cores, since many tests mostly wait for a server."""
    return (yield) + 2


@pytest.fixture(scope="module", autouse=True)
def kernels_where_needed(request):
    if not request.node.nodeid.startswith(WITHOUT_KERNELS):
        request.getfixturevalue("compiled_kernels")


@pytest.fixture(scope="session")
def compiled_kernels():
    """Fill the cache, so that no process that a test starts has to compile."""
    from streamclf.models import warm_up

    warm_up()
    warm_up("tags")
    gc.freeze()  # Or each collection would go through the many objects of numba and the libraries.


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
