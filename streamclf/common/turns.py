"""Keeping one customer's long work from holding up another's, or the end of the process.

Work for a customer runs in a `turn`, and any loop whose length the customer chooses calls `give_way`. All long turns
together then use about one core, however many there are, so short ones seldom wait for the interpreter. Giving way
is a sleep and takes no lock, so it is safe while locks are held.

On an event loop, a customer's tasks are `queueing`, and call `requeue` between pieces of work.
"""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LONG_SECONDS = 0.1
_PIECE_SECONDS = 0.002  # Of work on an event loop. After a longer one, others get several rounds of the loop.
_GRACE_SECONDS = 1.0  # A turn that is to stop may last this long, so that ordinary work is finished.


class Stopped(BaseException):
    """Ends a long turn where it is. Like a cancellation, it is not the fault of any input."""


class _Turn:
    def __init__(self, owner: str, stopping: threading.Event) -> None:
        self.owner, self.stopping = owner, stopping
        self.started = self.resumed = time.monotonic()
        self.paid_until = time.thread_time() + LONG_SECONDS  # In CPU time. A small job that only waited owes nothing.


_current: ContextVar[_Turn | None] = ContextVar("turn", default=None)
_queue: ContextVar[asyncio.Lock | None] = ContextVar("queue", default=None)
_long: set[_Turn] = set()  # Of the whole process, as the interpreter is.


@contextmanager
def turn(owner: str, stopping: threading.Event) -> Iterator[None]:
    """Once `stopping` is set, the block may end with `Stopped`."""
    token = _current.set(this := _Turn(owner, stopping))
    try:
        yield
    finally:
        _current.reset(token)
        _long.discard(this)


def give_way() -> None:
    """In a long turn, sleep while the other long ones have their share. Elsewhere it does nothing."""
    if (this := _current.get()) is None or (now := time.monotonic()) - this.resumed < LONG_SECONDS:
        return
    _long.add(this)
    others_share = max(0, time.thread_time() - this.paid_until) * (len(_long) - 1)
    if this.stopping.wait(others_share) and now - this.started > _GRACE_SECONDS:
        raise Stopped
    this.resumed, this.paid_until = time.monotonic(), max(this.paid_until, time.thread_time())


def slow_owners() -> set[str]:
    """Those who have a long turn now."""
    return {each.owner for each in list(_long)}


@contextmanager
def queueing(queue: asyncio.Lock) -> Iterator[None]:
    """Have this task take turns with the others that have the same `queue`."""
    token = _queue.set(queue)
    try:
        yield
    finally:
        _queue.reset(token)


async def requeue(working_since: float | None = None) -> None:
    """Go to the back of the task's queue, if it has one. In each round of the loop, a queue lets one task go on."""
    if queue := _queue.get():
        worked = time.monotonic() - working_since if working_since else 0
        async with queue:
            # A piece that could not be cut short is followed by a rest that is long enough for a whole small job.
            await asyncio.sleep(worked if worked > LONG_SECONDS else worked / 4 if worked > _PIECE_SECONDS else 0)
