"""A second process that compiles entries into the cache while this one works on others.

Nothing depends on it: an entry that it has not begun is compiled by whoever needs it.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

from numba.core.serialize import dumps

from streamclf.common.threads import thread_count
from streamclf.core.compiled.cache import writable_folder

_SCRIPT = "import sys; sys.path[:] = sys.argv[1:]; from streamclf.core.compiled import helper; helper.serve()"
_LONGEST_IDLE = 10  # Seconds.

_process: "subprocess.Popen[bytes] | None" = None
_queue: "SimpleQueue[bytes] | None" = None  # In the helper itself, the work that it was offered.


def start() -> None:
    global _process
    is_running = _queue is not None or (_process is not None and _process.poll() is None)
    if is_running or thread_count() < 2 or not writable_folder() or getattr(sys, "frozen", False):
        return
    stop()
    with suppress(OSError):
        command, quiet = [sys.executable, "-c", _SCRIPT, *map(str, sys.path)], subprocess.DEVNULL
        _process = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)


@atexit.register
def stop() -> None:
    if _process is not None:
        with _process:
            _process.kill()


def offer(work: Callable[[], object]) -> None:
    """Gives the helper, if there is one, a call that compiles something."""
    if _queue is not None:
        _queue.put(dumps(work))
    elif _process is not None and _process.stdin:
        with suppress(OSError, ValueError):  # The helper has ended.
            _process.stdin.write(pickle.dumps(dumps(work)))


def serve() -> None:
    global _queue
    queue: SimpleQueue[bytes] = SimpleQueue()
    _queue = queue

    def read_offers() -> None:
        with suppress(EOFError), os.fdopen(0, "rb") as offers:
            while True:
                queue.put(pickle.load(offers))
        os._exit(0)

    Thread(target=read_offers, daemon=True).start()
    with suppress(Empty):
        while True:
            pickle.loads(queue.get(timeout=_LONGEST_IDLE))()
