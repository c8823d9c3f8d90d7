"""How kernels are compiled, and the few machine operations that they share.

Kernels never allocate and check no bounds: their Python owners do both. State reaches them as named tuples of
arrays and records, which they change in place.
"""

import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, event
from numba.extending import intrinsic
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
# Structured arrays and their rows. Kernels read fields as attributes, which numpy's own types do not describe.
Records = Any
Record = Any
Key = Any  # A uint64 hash. Mixed with a signed integer it would become a float.

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parent
_SOURCES = [Path(__file__), *sorted(_PACKAGE.glob("text/*.py")), *sorted(_PACKAGE.glob("models/*.py"))]
_FINGERPRINT = zlib.crc32(b"".join(source.read_bytes() for source in _SOURCES))


def entry(function: Function) -> Function:
    """A kernel that Python calls. It is cached on disk and releases the GIL."""
    # numba's cache notices a change in this function's file, but not in the files of the kernels that it calls.
    function.__qualname__ += f"_{_FINGERPRINT:08x}"
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """A kernel that only kernels call."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A kernel so small, or called so often, that the call would cost more than the work."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def view(function: Function) -> Function:
    """A kernel that returns part of an array. numba allows that only if it pastes the code into the caller."""
    return cast(Function, njit(inline="always", **_OPTIONS)(function))


def vectorised(function: Function) -> Function:
    """A kernel whose sums may be reordered for SIMD. The order is fixed for one build on one kind of CPU."""
    return cast(Function, njit(no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("streamclf."):
            self.given = True
            logging.getLogger("streamclf").warning("Compiling the kernels: up to half a minute, this once only.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = cgutils.int32_t
        shape = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(function, [address, word(0), word(3), word(1)])  # For reading, in every cache, as data.

    return types.void(array, types.intp), generate


def _count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
count_ones: Callable[[Key], int] = intrinsic(_count_ones)


@inlined
def rough_log(value: float) -> float:
    """The natural logarithm within 0.06, read off a float's bits. It is monotonic, and exact at 1."""
    return float((np.float64(value).view(np.int64) - (1023 << 52)) * (0.6931471805599453 / (1 << 52)))


def record(dtype: np.dtype[Any]) -> Record:
    """A zeroed record that kernels and Python can both change."""
    return np.zeros(1, dtype)[0]


def resized(array: NDArray[Any], length: int, used: int | None = None) -> Any:
    """A zero-padded copy of the first `used` rows. Pages that are never written cost no memory."""
    used = len(array) if used is None else used
    result = np.zeros((length, *array.shape[1:]), array.dtype)
    # As bytes, because numpy copies records a field at a time.
    result[:used].reshape(-1).view(np.uint8)[:] = array[:used].reshape(-1).view(np.uint8)
    return result


def with_room(array: NDArray[Any], used: int, extra: int) -> Any:
    """The array itself if `extra` more rows fit, else a larger copy."""
    return array if used + extra <= len(array) else resized(array, 3 * (used + extra), used)


def recast(rows: Records, dtype: np.dtype[Any]) -> Records:
    """A copy as another kind of record. Fields that both kinds have are kept, and the others are zero."""
    result = np.zeros(len(rows), dtype)
    for name in set(rows.dtype.names) & set(dtype.names or ()):
        result[name] = rows[name]
    return result


def spans(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """The indices of all the ranges that begin at `starts`, end to end."""
    ends = np.cumsum(lengths, dtype=np.int64)
    indices = np.repeat(starts - (ends - lengths), lengths)
    indices += np.arange(len(indices))
    return indices
