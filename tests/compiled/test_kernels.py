import subprocess
import sys
from typing import NamedTuple

import numpy as np
from numba import njit

from streamclf.compiled import pin, record

UNUSED_ENTRIES = """
import gc
from numba.core.dispatcher import Dispatcher
from streamclf.models import warm_up
warm_up()
warm_up("tags")
entries = [each for each in gc.get_objects() if isinstance(each, Dispatcher) and each.targetoptions.get("nogil")]
print(len(entries) > 5, [each.__name__ for each in entries if not each.signatures])
"""


class Inner(NamedTuple):
    head: np.void
    grid: np.ndarray


class Outer(NamedTuple):
    first: np.ndarray
    inner: Inner
    last: np.ndarray


def test_warming_up_leaves_no_kernel_for_a_request_to_wait_for():
    assert subprocess.check_output([sys.executable, "-c", UNUSED_ENTRIES], text=True) == "True []\n"


def test_a_kernel_reads_and_changes_a_pin_as_it_would_the_tuple():
    @njit
    def work(outer):
        outer.inner.head.total += outer.inner.grid[2, 1] * len(outer.first)
        outer.last[-1] = outer.inner.grid.shape[1]

    outer = Outer(
        np.zeros(7, np.uint8), Inner(record(np.dtype([("total", "f8")])), np.eye(3, 4, -1)), np.zeros(2, np.int32)
    )
    work(pin(outer))
    assert (outer.inner.head["total"], outer.last.tolist()) == (7, [0, 4])
