"""The models' locks. A fork waits for all of them, so that no child inherits a model that is in use."""

import os
import threading
import weakref

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_registry = threading.RLock()
_held: "list[threading.RLock]" = []


def new_lock() -> "threading.RLock":
    lock = threading.RLock()
    with _registry:
        _locks.add(lock)
    return lock


def _acquire_all() -> None:
    """Nobody makes a model or takes a second model's lock while holding one, so this cannot deadlock."""
    _registry.acquire()
    _held.append(_registry)
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
