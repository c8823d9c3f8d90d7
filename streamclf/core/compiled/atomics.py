"""Counters that the kernels of several threads share. Each is the first element of an array of int64."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic


def _first(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


def _fetch_add(_: Any, counter: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", _first(context, builder, signature, arguments), arguments[1], "acq_rel")

    return types.int64(counter, types.int64), generate


def _current(_: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_first(context, builder, signature, arguments), "acquire", 8)

    return types.int64(counter), generate


# A thread that reads a count also sees all that was written before the count was raised.
fetch_add: Callable[[Any, int], int] = intrinsic(_fetch_add)  # Returns the count before.
current: Callable[[Any], int] = intrinsic(_current)
