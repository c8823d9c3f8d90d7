"""The few machine operations that kernels need and numba lacks."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamclf.core.compiled.arrays import Bytes, Key
from streamclf.core.compiled.kernels import inlined

APPEND_AHEAD = 64  # Rows. Appending writes to memory that is not cached, so it is fetched this far ahead.

_LOG_2, _LEAST_POWER = math.log(2), -700.0
_ROUNDER = 1.5 * (1 << 52)  # Adding it rounds a number, and leaves it in the lowest bits.
_TAYLOR = tuple(1 / math.factorial(degree) for degree in range(11, -1, -1))


def row_address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if array == types.none:
            return
        address = builder.bitcast(row_address(context, builder, array, *arguments), cgutils.voidptr_t)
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


def _read_only(_: Any, array: Any) -> Any:
    return array.copy(readonly=True)(array), lambda context, builder, signature, arguments: arguments[0]


def _count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def _trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.uint64), generate


def _copy_record(_: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        whole = ir.VectorType(ir.IntType(8), target.size).as_pointer()
        to, of = (builder.bitcast(argument, whole) for argument in arguments)
        builder.store(builder.load(of, align=1), to, align=1)

    return types.void(target, target), generate


def _clear_record(_: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.memset(builder, arguments[0], cgutils.intp_t(target.size), 0)

    return types.void(target), generate


def _move(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ends = (
            row_address(context, builder, target, *arguments[:2]),
            row_address(context, builder, source, *arguments[2:4]),
        )
        size = context.get_abi_sizeof(context.get_data_type(target.dtype))
        cgutils.raw_memmove(builder, *ends, arguments[4], cgutils.intp_t(size))

    return types.void(target, types.intp, source, types.intp, types.intp), generate


def _eight_bytes(_: Any, data: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = row_address(context, builder, data, *arguments)
        return builder.load(builder.bitcast(first, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.intp), generate


signed = cast(Callable[[Any], int], np.int64)  # Also spares numba compiling a kernel for each constant argument.
unsigned: Callable[[Any], Key] = np.uint64  # As an index, it spares the check for counting from the end.
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
choose: Callable[[Any, Any, Any], Any] = intrinsic(_choose)  # `this if condition else that`, with no branch to guess.
count_ones: Callable[[Key], int] = intrinsic(_count_ones)
trailing_zeros: Callable[[Key], int] = intrinsic(_trailing_zeros)
copy_record: Callable[[Any, Any], None] = intrinsic(_copy_record)  # To the first. Assignment goes field by field.
clear_record: Callable[[Any], None] = intrinsic(_clear_record)
_move_rows: Callable[[Any, int, Any, int, int], None] = intrinsic(_move)
_load_word: Callable[[Any, int], Key] = intrinsic(_eight_bytes)


@inlined
def eight_bytes(data: Any, start: int) -> Key:
    data[unsigned(start + 7)]  # For the build that checks bounds.
    return _load_word(data, start)


@inlined
def move(target: Any, to: int, source: Any, start: int, count: int) -> None:
    """Copies rows between two arrays of one type, or within one."""
    if count:
        target[unsigned(to + count - 1)], source[unsigned(start + count - 1)]  # For the build that checks bounds.
        _move_rows(target, to, source, start, count)


@inlined
def exp(power: float) -> float:
    """Of a power that is at most 0, within 1e-14 of itself. A loop of these is vectorised, unlike one of numpy's."""
    bounded = max(power, _LEAST_POWER)
    rounded = np.float64(bounded / _LOG_2 + _ROUNDER)
    rest, series = bounded - (rounded - _ROUNDER) * _LOG_2, 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    doubling = np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
    return float(series * doubling if power > _LEAST_POWER else 0.0)


@inlined
def rough_log(value: float) -> float:
    """The natural logarithm within 0.06, read off a float's bits. It is monotonic, and exact at 1."""
    return float((np.float64(value).view(np.int64) - (1023 << 52)) * (0.6931471805599453 / (1 << 52)))


# Items' texts are read-only. One that is not would have the kernels that read it compiled a second time.
read_only = cast(Callable[[Bytes], Bytes], intrinsic(_read_only))
