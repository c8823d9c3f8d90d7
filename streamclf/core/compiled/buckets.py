"""Hash tables of 32-bit words, in buckets of one cache line that are searched at one stroke.

A free slot is 0. A bucket fills from its start, and overflows into the next. Nothing is ever taken out.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamclf.core.compiled.arrays import zeroed
from streamclf.core.compiled.kernels import inlined
from streamclf.core.compiled.machine import row_address, signed, unsigned

BUCKET = 16
TAKEN = 1 << 31  # Set in each word, since 0 is a free slot.
Table = NDArray[np.uint32]

_PER_BUCKET = 10  # Words, on average, in a table that has no more room.
_WORD = ir.IntType(32)
_WORDS = ir.VectorType(_WORD, BUCKET)


def new_table(room: int) -> Table:
    table: Table = zeroed(BUCKET * (room // _PER_BUCKET + 1), np.dtype(np.uint32))
    return table


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = row_address(context, builder, signature.args[0], *arguments[:2])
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
def least_xor(table: Table, start: int, mask: int) -> int:
    """The least of `word ^ mask` over the bucket at `start`."""
    table[unsigned(start + BUCKET - 1)]  # For the build that checks bounds.
    return signed(_least_xor(table, start, np.uint32(mask)))


@inlined
def bucket_count(table: Table) -> int:
    return signed(unsigned(len(table)) // unsigned(BUCKET))


@inlined
def is_full(table: Table, start: int) -> bool:
    return bool(table[unsigned(start + BUCKET - 1)] != 0)


@inlined
def next_bucket(table: Table, start: int) -> int:
    return start + BUCKET if start + BUCKET < len(table) else 0


@inlined
def free_slot(table: Table, start: int) -> int:
    """The first from the bucket at `start` on."""
    while is_full(table, start):
        start = next_bucket(table, start)
    return start + signed(_count_nonzero(table, start))
