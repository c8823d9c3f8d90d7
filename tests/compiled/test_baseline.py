import os
import platform
import subprocess
import sys

import pytest

# The key of the kernels' cache on a processor that has another name, and lacks some features.
TARGET = """
import sys, llvmlite.binding as llvm
features = llvm.get_host_cpu_features()
features.update(dict.fromkeys(sys.argv[2:], False))
llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: sys.argv[1], lambda: features
import streamclf.core.compiled
from numba.core.registry import cpu_target
print(*cpu_target.target_context.codegen().magic_tuple()[1:])
"""


def target(*processor):
    environment = os.environ | {"STREAMCLF_CPU": "baseline"}
    return subprocess.run([sys.executable, "-c", TARGET, *processor], env=environment, capture_output=True, text=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The processors that it names are x86")
def test_newer_processors_share_kernels_and_an_older_one_gets_its_own():
    newer, older = target("haswell", "avx512f"), target("nehalem", "avx2")
    assert (newer.stdout, newer.stderr) == ("x86-64-v3 +64bit\n", "")
    assert older.stdout.startswith("nehalem ") and "lacks avx2" in older.stderr
