"""What a worker keeps, and whom it talks to, after Redis has restarted or handed over to a replica."""

import gc
import os
import tracemalloc
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

import pytest

from streamclf import Client, StreamclfError
from streamclf.worker import Worker
from tests.servers import RedisServer, eventually, free_port
from tests.service import LossyProxy, assert_serves, examples, link, trained

LABELS = examples(40)


@contextmanager
def without_collections():
    """As in a worker, where they are rare."""
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def frames_in_cycles():
    """A frame holds all its callers' variables, such as a page of the log or a whole model."""
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.collect()
    gc.set_debug(0)
    names = {each.f_code.co_qualname for each in gc.garbage if isinstance(each, FrameType) and is_ours(each)}
    gc.garbage.clear()
    return names


def is_ours(frame):
    return frame.f_globals["__name__"].startswith("streamclf.")


def test_restarts_leave_no_descriptor_and_no_frame_behind(tmp_path):
    with RedisServer(tmp_path, "--appendonly", "yes") as server, Client(server.url) as client, without_collections():
        client.ping()
        before = len(os.listdir("/dev/fd"))  # noqa: PTH208
        with Worker(server.url, "*").running():
            for _ in range(3):
                client.learn_many(*LABELS, wait=True)
                server.kill()
                server.start()
                client.predict("card")
        assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208
        assert frames_in_cycles() == set()


def test_a_redis_that_is_still_loading_leaves_no_frame_behind(redis_url):
    with link(redis_url) as loading, without_collections():
        with pytest.raises(StreamclfError, match="not available"):
            loading.call("EVAL", "return redis.error_reply('LOADING the data set')", 0)
        assert frames_in_cycles() == set()


@pytest.mark.parametrize("url", ["redis://127.0.0.1:{}", "redis+sentinel://127.0.0.1:{}/main"])
def test_attempts_to_connect_leave_no_memory_behind(url):
    def attempt(times):
        for _ in range(times):
            with suppress(StreamclfError):
                unreachable.call("PING")
        return tracemalloc.get_traced_memory()[0]

    with link(url.format(free_port())) as unreachable, without_collections():
        tracemalloc.start()
        try:
            before, after = attempt(3), attempt(50)
        finally:
            tracemalloc.stop()
    assert after - before < 50 * 1000


@pytest.mark.parametrize("pattern", ["*", "later"])
@pytest.mark.parametrize("follows", [True, False], ids=["in step", "cut off"])
def test_a_worker_leaves_a_primary_that_has_become_a_replica(tmp_path, pattern, follows):
    """The proxy stands for a host name that is pointed at the new primary. Open connections stay with the old."""
    with ExitStack() as stack:
        old, new = (stack.enter_context(RedisServer(tmp_path / name, "--repl-diskless-sync-delay", 0)) for name in "ab")
        proxy = stack.enter_context(LossyProxy(old.port))
        stack.enter_context(Worker(proxy.url, pattern).running())
        former = stack.enter_context(old.connect())
        eventually(lambda: any(each["sub"] == "1" for each in former.client_list()))
        proxy.port = new.port
        former.replicaof("127.0.0.1", new.port if follows else free_port())
        with Client(new.url, "later", timeout=10) as client:
            client.learn_many(*LABELS)
            assert_serves(client, trained(LABELS))
        eventually(lambda: all(each["sub"] == "0" for each in former.client_list()), timeout=5)
