"""Logging, stopping and tuning for the commands that run for months. Only a process's owner may set these."""

import ctypes
import gc
import logging
import platform
import signal
import sys
import threading
import time

from streamclf.cli.terminal import LogFormatter

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_COLLECTION_SECONDS = 10.0
_COLLECTION_SHARE = 0.001  # Of the time, at most.


def run_as_service() -> threading.Event:
    """Log with times, and return an event that SIGTERM and SIGINT set."""
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("streamclf").setLevel(logging.INFO)

    stopping = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda number, _: _stop(number, stopping))
    return stopping


def _stop(number: int, stopping: threading.Event) -> None:
    signal.signal(number, signal.SIG_DFL)  # A second signal ends the process at once, which is also safe.
    # The interrupted thread may hold the event's lock, so another one sets it.
    threading.Thread(target=stopping.set).start()


def tune_process() -> None:
    """Call it once everything is imported."""
    gc.freeze()  # A full collection would show in the latency of answers.
    gc.set_threshold(50_000)
    gc.enable()
    threading.Thread(target=_collect_now_and_then, daemon=True).start()
    sys.setswitchinterval(0.0005)  # A thread that leaves a kernel or a socket should not wait long to go on.
    if _GLIBC:  # Left alone, it keeps a third more memory from arrays that a prune frees.
        mallopt = _GLIBC.mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)
        mallopt(_M_ARENA_MAX, 2)  # What a sleeping model frees should serve the next, whichever thread wakes it.


def _collect_now_and_then() -> None:
    """Python collects by counting objects. A closed redis-py connection is a cycle of a few, with large buffers."""
    seconds = 0.0
    while True:
        time.sleep(max(_COLLECTION_SECONDS, seconds / _COLLECTION_SHARE))
        started = time.thread_time()
        gc.collect()
        if _GLIBC:
            _GLIBC.malloc_trim(0)  # Also the free pages that lie between used ones.
        seconds = time.thread_time() - started
