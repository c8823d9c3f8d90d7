"""The kinds of kernel, as decorators."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from numba import config, njit, typeof

from streamclf.core.compiled.entries import OPTIONS, entry_for, let_kernels_call, ready

Function = TypeVar("Function", bound=Callable[..., Any])


def entry(function: Function) -> Function:
    """A kernel that is compiled and cached apart. Both Python and kernels may call it. It releases the GIL.

    Python must always call it with the same types, unless the first argument is a pin whose fields have other classes.
    Its result has the type of its annotation.
    """
    compiled: dict[int, Any] = {}

    @wraps(function)
    def call(*arguments: Any) -> Any:
        layout = getattr(arguments[0], "layout", 0)
        # Finding the arguments' types takes longer than classifying a text, so only the checked build repeats it.
        if layout not in compiled or config.BOUNDSCHECK:
            ready(found := entry_for(call, tuple(map(typeof, arguments))))
            is_usual = compiled.setdefault(layout, found.result.entry_point) is found.result.entry_point
            assert is_usual, f"{function.__name__} is called with other types."
        return compiled[layout](*arguments)

    cast(Any, call).is_optional = False
    let_kernels_call(call)
    return cast(Function, call)


def optional(function: Function) -> Function:
    """An entry that only some models need. Kernels may call it once Python has called `require` for it."""
    call: Any = entry(function)
    call.is_optional = True
    return cast(Function, call)


def kernel(function: Function) -> Function:
    """A kernel that only kernels call."""
    return cast(Function, njit(no_cpython_wrapper=True, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A kernel so small, or called so often, that the call would cost more than the work."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function))


def macro(function: Function) -> Function:
    """A kernel whose code numba pastes into its caller. Only such a one may return part of an array."""
    return cast(Function, njit(inline="always", **OPTIONS)(function))


def vectorised(function: Function) -> Function:
    """A kernel whose sums may be reordered for SIMD. The order is fixed for one build on one kind of CPU."""
    return cast(Function, njit(no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **OPTIONS)(function))
