"""Four single floats that one instruction works on. numba finds such instructions only for long loops."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from streamclf.core.compiled.arrays import Singles
from streamclf.core.compiled.kernels import inlined
from streamclf.core.compiled.machine import row_address, unsigned

LANES = 4
Lanes = Any  # They have + - * /, with each other and with numbers.

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def padded(length: int) -> int:
    return length + -length % LANES


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    first = row_address(context, builder, array, *arguments[:2])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(array.dtype), LANES).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def _load(_: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, array, arguments), align=1)
        return {types.int32: builder.sitofp, types.float32: builder.bitcast}[array.dtype](values, _FLOATS)

    return _LANES(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, arguments), align=1)

    return types.void(array, types.intp, _LANES), generate


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    single = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), single, _INTEGERS.element(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _define(operation: Any, instruction: str) -> None:
    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sides = (_spread(context, builder, *side) for side in zip(signature.args, arguments, strict=True))
            return getattr(builder, instruction)(*sides, flags=["contract"])

        return _LANES(left, right), generate

    @overload(operation)
    def implementation(left, right):  # type: ignore[no-untyped-def]  # numba wants the lambda's signature.
        return (lambda left, right: apply(left, right)) if _LANES in (left, right) else None


for _pair in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"), (operator.truediv, "fdiv"):
    _define(*_pair)


def _rough_logs(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.sub(builder.bitcast(arguments[0], _INTEGERS), _INTEGERS([127 << 23] * LANES))
        return builder.fmul(builder.sitofp(bits, _FLOATS), _FLOATS([float(np.log(2)) / (1 << 23)] * LANES))

    return _LANES(_LANES), generate


def _roots(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, f"llvm.sqrt.v{LANES}f32"), arguments)

    return _LANES(_LANES), generate


def _at_least(_: Any, lanes: Any, floor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, floors = arguments[0], _spread(context, builder, floor, arguments[1])
        return builder.select(builder.fcmp_ordered(">", values, floors), values, floors)

    return _LANES(_LANES, floor), generate


def _all_lanes(_: Any, value: Any) -> Any:
    return _LANES(value), lambda context, builder, signature, arguments: _spread(context, builder, value, *arguments)


def _with_lane(_: Any, lanes: Any, lane: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.insert_element(arguments[0], arguments[2], arguments[1])

    return _LANES(_LANES, types.intp, types.float32), generate


def _lane_of(_: Any, lanes: Any, lane: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(_LANES, types.intp), generate


rough_logs: Callable[[Lanes], Lanes] = intrinsic(_rough_logs)  # `rough_log` of each.
roots: Callable[[Lanes], Lanes] = intrinsic(_roots)
at_least: Callable[[Lanes, float], Lanes] = intrinsic(_at_least)
spread: Callable[[float], Lanes] = intrinsic(_all_lanes)  # One number in every lane.
with_lane: Callable[[Lanes, int, Any], Lanes] = intrinsic(_with_lane)
lane_of: Callable[[Lanes, int], float] = intrinsic(_lane_of)


@inlined
def load(array: NDArray[Any], start: int) -> Lanes:
    array[unsigned(start + LANES - 1)]  # For the build that checks bounds.
    return _load(array, start)


@inlined
def store(array: Singles, start: int, lanes: Lanes) -> None:
    array[unsigned(start + LANES - 1)]
    _store(array, start, lanes)


@inlined
def add_to(array: Singles, start: int, lanes: Lanes) -> None:
    store(array, start, load(array, start) + lanes)


@inlined
def total(array: Singles) -> float:
    """The sum of an array whose length is `padded`."""
    result: Any = np.float32(0)
    for start in range(0, len(array), LANES):
        result += (array[start] + array[start + 1]) + (array[start + 2] + array[start + 3])
    return float(result)
