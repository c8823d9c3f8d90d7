"""Tuning for the commands that run for months. Only the owner of a process may set these."""

import ctypes
import gc
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    """Call it once everything is imported."""
    gc.freeze()  # A full collection would show in the latency of answers.
    gc.set_threshold(50_000)
    gc.enable()
    sys.setswitchinterval(0.0005)  # A thread that leaves a kernel or a socket should not wait long to go on.
    if platform.libc_ver()[0] == "glibc":  # Left alone, it keeps a third more memory from arrays that a prune frees.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)
        mallopt(_M_ARENA_MAX, 2)  # What a sleeping model frees should serve the next, whichever thread wakes it.
