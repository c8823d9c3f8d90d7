"""The kinds of kernel, as decorators."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from numba import config, njit, typeof
from numba.core import event

from streamclf.compiled.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry(function: Function) -> Function:
    """A kernel that Python calls, always with the same types. It is cached on disk and releases the GIL."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    compiled: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        # Finding the arguments' types takes longer than classifying a text, so only the checked build repeats it.
        if compiled is None or config.BOUNDSCHECK:
            compiled = dispatcher.compile(tuple(map(typeof, arguments)))
            assert len(dispatcher.signatures) == 1, dispatcher.signatures
        return compiled(*arguments)

    return cast(Function, call)


def kernel(function: Function) -> Function:
    """A kernel that only kernels call."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A kernel so small, or called so often, that the call would cost more than the work."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def macro(function: Function) -> Function:
    """A kernel whose code numba pastes into its caller. Only such a one may return part of an array.

    It also saves compile time where one caller has it and it calls large kernels, which are optimised at each level.
    """
    return cast(Function, njit(inline="always", **_OPTIONS)(function))


def vectorised(function: Function) -> Function:
    """A kernel whose sums may be reordered for SIMD. The order is fixed for one build on one kind of CPU."""
    return cast(Function, njit(no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("streamclf."):
            self.given = True
            logging.getLogger("streamclf").warning("Compiling the kernels: a minute or two, this once only.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
