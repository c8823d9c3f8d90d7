"""Searching a bucket of a hash table at one stroke. A bucket is sixteen words of 32 bits: one cache line."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamclf.compiled.kernels import inlined
from streamclf.compiled.machine import signed, unsigned

BUCKET = 16

_WORD = ir.IntType(32)
_WORDS = ir.VectorType(_WORD, BUCKET)


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])
    return builder.load(builder.bitcast(first, _WORDS.as_pointer()), align=4)


@intrinsic  # type: ignore[untyped-decorator]
def _least_xor(_: Any, table: Any, start: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_WORDS(None), arguments[2], _WORD(0))
        masks = builder.shuffle_vector(first, first, _WORDS(None))
        shape = ir.FunctionType(_WORD, [_WORDS])
        least = cgutils.get_or_insert_function(builder.module, shape, f"llvm.vector.reduce.umin.v{BUCKET}i32")
        return builder.call(least, [builder.xor(_load(context, builder, signature, arguments), masks)])

    return types.uint32(table, types.intp, types.uint32), generate


@intrinsic  # type: ignore[untyped-decorator]
def _count_nonzero(_: Any, table: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.icmp_unsigned("!=", _load(context, builder, signature, arguments), _WORDS(None))
        return builder.ctpop(builder.bitcast(flags, ir.IntType(BUCKET)))

    return types.uint16(table, types.intp), generate


@inlined
def least_xor(table: NDArray[np.uint32], start: int, mask: int) -> int:
    """The least of `word ^ mask` over the bucket at `start`."""
    table[unsigned(start + BUCKET - 1)]  # For the build that checks bounds.
    return signed(_least_xor(table, start, np.uint32(mask)))


@inlined
def count_nonzero(table: NDArray[np.uint32], start: int) -> int:
    table[unsigned(start + BUCKET - 1)]
    return signed(_count_nonzero(table, start))
