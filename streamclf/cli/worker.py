"""`streamclf worker`."""

import ctypes
import gc
import logging
import platform
import signal
import sys
import threading
from typing import Any

import click

from streamclf.cli.options import option, redis_options, settings_options
from streamclf.cli.terminal import LogFormatter

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def _seconds(given: str) -> float:
    if not 0.01 <= (seconds := float(given)) <= 10**7:
        raise ValueError("it must be from 0.01 to 10,000,000 seconds")
    return seconds


@click.command(
    epilog="""\b
Examples:
  streamclf worker
  streamclf worker --model 'shop-*'
  streamclf worker --model tickets --encoder sentence-transformers/all-MiniLM-L6-v2
"""
)
@redis_options
@option("--snapshot-every", type=_seconds, metavar="SECONDS", default=300, help="How often to save what was learnt.")
@option("--claim-after", type=_seconds, metavar="SECONDS", default=10, help="When to take a silent worker's requests.")
@option("--redis-budget", type=click.IntRange(min=1), metavar="MB", default=1500, help="Each model's room in Redis.")
@option("--memory-budget", type=click.IntRange(min=1), metavar="MB", default=300, help="Past this, idle models sleep.")
@settings_options
def worker(
    redis_url: str,
    model: str,
    snapshot_every: float,
    claim_after: float,
    redis_budget: int,
    memory_budget: int,
    settings: dict[str, object],
) -> None:
    """Learn from the train stream and answer the predict stream. Run as many as you like.

    --model may be a pattern, with * and ?. Workers with the same pattern divide its models between them.

    The settings shape a new model. An existing model keeps its own: see `streamclf config`.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("streamclf").setLevel(logging.INFO)

    stopping = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda number, _: _stop(number, stopping))

    gc.disable()  # Collections over numba's many objects would slow the start.
    from streamclf.worker import Worker

    _tune_process()
    timing: dict[str, Any] = {"snapshot_every": snapshot_every, "claim_after": claim_after}
    budgets = {"budget": redis_budget << 20, "memory": memory_budget << 20}
    Worker(redis_url, model, settings=settings, stopping=stopping, **timing, **budgets).run()
    logging.getLogger("streamclf").info("Stopped.")


def _tune_process() -> None:
    """What only the owner of a process may set."""
    gc.freeze()  # A full collection would show in the latency of answers.
    gc.set_threshold(50_000)
    gc.enable()
    sys.setswitchinterval(0.0005)  # A thread that leaves a kernel should not wait long to enter the next.
    if platform.libc_ver()[0] == "glibc":  # Left alone, it keeps a third more memory from arrays that a prune frees.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)
        mallopt(_M_ARENA_MAX, 2)  # What a sleeping model frees should serve the next, whichever thread wakes it.


def _stop(number: int, stopping: threading.Event) -> None:
    signal.signal(number, signal.SIG_DFL)  # A second signal ends the process at once, which is also safe.
    # The interrupted thread may hold the event's lock, so another one sets it.
    threading.Thread(target=stopping.set).start()
