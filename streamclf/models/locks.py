"""The models' locks. A fork waits for all of them, so that no child inherits a model that is in use."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_registry = threading.RLock()
_held: "list[threading.RLock]" = []
_this_thread = threading.local()


class _Locked(Protocol):
    _lock: "threading.RLock"


def new_lock() -> "threading.RLock":
    lock = threading.RLock()
    with _registry:
        _locks.add(lock)
    return lock


@contextmanager
def only(model: _Locked) -> Iterator[None]:
    """A child that this thread forks in the block will use no other model, so the fork need not wait for them."""
    with model._lock:
        _this_thread.exempt = True
        try:
            yield
        finally:
            del _this_thread.exempt


def _acquire_all() -> None:
    """Nobody makes a model or takes a second model's lock while holding one, so this cannot deadlock."""
    if hasattr(_this_thread, "exempt"):
        return
    _registry.acquire()
    _held.append(_registry)
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held and not hasattr(_this_thread, "exempt"):
        _held.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
