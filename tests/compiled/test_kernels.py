import os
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
    left = subprocess.check_output([sys.executable, "-c", UNUSED_ENTRIES], text=True)
    assert left == "True ['enter_known_words']\n"  # Only a migration needs it.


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


KERNELS = """
import sys
from pathlib import Path
from streamclf.compiled import cache, entry, vectorised
cache._folders = lambda: [Path(sys.argv[1])]
__name__ = "streamclf.compiled"
{comment}
STEP = {step}

@vectorised
def inner(value):
    return value + STEP

@entry
def outer(value):
    return inner(value)

print(outer(1.0))
"""


def run_kernels(folder, seed, *, step=1, comment=""):
    """What a small kernel returns in a new process, and what that process logs."""
    command = [sys.executable, "-c", KERNELS.format(step=step, comment=comment), folder]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONHASHSEED": str(seed)})
    return done.stdout.strip(), done.stderr


def test_a_kernel_is_compiled_again_only_when_code_that_it_reaches_changes(tmp_path):
    assert "Compiling" in run_kernels(tmp_path, 0)[1]
    for seed in (1, 2, 3):
        assert run_kernels(tmp_path, seed, comment="# A comment.\n" * seed) == ("2.0", "")
    assert run_kernels(tmp_path, 0, step=2)[0] == "3.0"


def test_kernels_run_where_they_cannot_be_cached(tmp_path):
    (tmp_path / "file").touch()
    result, logged = run_kernels(tmp_path / "file" / "folder", 0)
    assert (result, "cannot be cached" in logged, "Traceback" in logged) == ("2.0", True, False)
