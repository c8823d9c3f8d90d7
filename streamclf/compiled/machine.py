"""The few machine operations that kernels need and numba lacks."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamclf.compiled.arrays import Key
from streamclf.compiled.kernels import inlined


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = cgutils.int32_t
        shape = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(function, [address, word(0), word(3), word(1)])  # For reading, in every cache, as data.

    return types.void(array, types.intp), generate


def _choose(_: Any, condition: Any, this: Any, that: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return this(types.boolean, this, this), generate


def _count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def _eight_bytes(_: Any, data: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.gep(context.make_array(data)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(first, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.intp), generate


signed = cast(Callable[[Any], int], np.int64)  # Also spares numba compiling a kernel for each constant argument.
unsigned: Callable[[Any], Key] = np.uint64  # As an index, it spares the check for counting from the end.
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
choose: Callable[[Any, Any, Any], Any] = intrinsic(_choose)  # `this if condition else that`, with no branch to guess.
count_ones: Callable[[Key], int] = intrinsic(_count_ones)
_load_word: Callable[[Any, int], Key] = intrinsic(_eight_bytes)


@inlined
def eight_bytes(data: Any, start: int) -> Key:
    data[unsigned(start + 7)]  # For the build that checks bounds.
    return _load_word(data, start)


@inlined
def rough_log(value: float) -> float:
    """The natural logarithm within 0.06, read off a float's bits. It is monotonic, and exact at 1."""
    return float((np.float64(value).view(np.int64) - (1023 << 52)) * (0.6931471805599453 / (1 << 52)))
