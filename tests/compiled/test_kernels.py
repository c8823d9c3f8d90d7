import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from numba import njit

from streamclf.core.compiled import entry, optional, pin, record, require

UNUSED_ENTRIES = """
import sys
from streamclf.core.compiled import entries
from streamclf.models import warm_up
warm_up()
warm_up("tags")
values = [value for name, module in list(sys.modules.items()) if "streamclf" in name for value in vars(module).values()]
defined = {value for value in values if hasattr(value, "is_optional") and callable(value)}
loaded = {entry.function for entry in entries._by_symbol.values() if entry.result}
print(len(defined) > 5, [each.__name__ for each in defined - loaded])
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
    assert left == "True []\n"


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
from streamclf.core.compiled import cache, entry, helper, vectorised
helper.start = lambda: None
cache._folders = lambda: [Path(sys.argv[1])]
__name__ = "streamclf.core.compiled"
{comment}
STEP = {step}

@vectorised
def inner(value):
    return value + STEP

@entry
def outer(value) -> float:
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


@optional
def doubled(value: float) -> float:
    return 2 * value


@entry
def doubled_if(value: float, wanted: bool) -> float:
    return doubled(value) if wanted else value


def test_an_optional_entry_is_compiled_only_when_it_is_required():
    assert doubled_if(3.0, False) == 3
    with pytest.raises(RuntimeError, match="doubled was called before `require`"):
        doubled_if(3.0, True)
    require(doubled)
    assert doubled_if(3.0, True) == 6


def test_the_program_can_use_numba_after_kernels_were_compiled(tmp_path):
    script = KERNELS.format(step=1, comment="").replace("value + STEP", "max(value, 0.5) + STEP")
    own = "from numba import njit; print(njit(lambda x: max(x, 0.5))(2.0))"
    assert subprocess.check_output([sys.executable, "-c", script + own, tmp_path], text=True) == "2.0\n2.0\n"
