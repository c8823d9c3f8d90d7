"""Compiling for a whole family of processors, so that kernels which were cached on one machine load on another.

The image asks for this with STREAMCLF_CPU=baseline. Otherwise kernels suit, and are cached for, this very processor.
"""

import logging
import os
import platform

import llvmlite.binding as llvm
import numba

# What x86-64-v3 adds to x86-64, by LLVM's names. Most processors since 2015 have it.
_V3 = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"
# By machine: LLVM's name for the baseline, one of its features, and those that a processor may lack. If numba is
# given no feature, it adds all of this processor's.
_TARGETS = {"x86_64": ("x86-64-v3", "+64bit", _V3), "aarch64": ("generic", "+neon", "")}

logger = logging.getLogger("streamclf")


def _use_baseline() -> None:
    if (target := _TARGETS.get(platform.machine())) is None:
        return
    name, given, needed = target
    if lacking := [feature for feature in needed.split() if not llvm.get_host_cpu_features().get(feature)]:
        reason = f"This processor is older than {name}: it lacks {', '.join(lacking)}."
        logger.warning("%s It needs kernels of its own. To keep them, put NUMBA_CACHE_DIR on a volume.", reason)
        return
    os.environ.update(NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=given)
    numba.config.reload_config()


if os.environ.get("STREAMCLF_CPU") == "baseline":
    _use_baseline()
