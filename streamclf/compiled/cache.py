"""Compiled kernels on disk, each under a fingerprint of the code that it reaches.

numba's own cache looks at the file of a kernel. It misses a change in a kernel that is called from another file,
recompiles for a change in a comment, and fails where no folder can be written.
"""

import hashlib
import logging
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from streamclf.atomic import replacing

# These modules teach numba new operations, which kernels use without naming them.
_EXTENSIONS = ("streamclf.compiled.lanes", "streamclf.compiled.pins")
_CONSTANTS = (int, float, str, bytes, tuple, dict, np.generic, np.dtype)

logger = logging.getLogger("streamclf")


class KernelCache(NullCache):  # type: ignore[misc]
    """Reads from any of the folders, and writes to the first that allows it."""

    def __init__(self, function: Any) -> None:
        self._function, self._name = function, ""

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        build = numba.__version__, sys.version, context.codegen().magic_tuple(), bool(numba.config.BOUNDSCHECK)
        seen: set[int] = set()
        roots = [self._function, *signature, *(each for name in _EXTENSIONS for each in _functions(sys.modules[name]))]
        parts = [repr(build), *(part for root in roots for part in _describe(root, seen))]
        self._name = f"{self._function.__name__}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:24]}.nbc"
        for folder in _folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(context, *pickle.loads((folder / self._name).read_bytes()))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        content = dumps(result._reduce())
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with replacing(folder / self._name) as file:
                    file.write(content)
                return
        _warn_once()


@cache
def _warn_once() -> None:
    logger.warning("The kernels cannot be cached, so each start compiles them. Set NUMBA_CACHE_DIR.")


def _folders() -> list[Path]:
    chosen = [Path(numba.config.CACHE_DIR)] if numba.config.CACHE_DIR else []
    return [*chosen, Path(__file__).with_name("__pycache__"), Path(user_cache_dir("streamclf", False))]


def _functions(module: ModuleType) -> list[Any]:
    return [value for value in vars(module).values() if isinstance(value, FunctionType)]


def _stable_repr(value: Any) -> str:
    """Like `repr`, which gives a set of strings in another order in each process."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_stable_repr(each)}" for key, each in value.items()) + "}"
    return "{" + ", ".join(sorted(map(repr, value))) + "}" if isinstance(value, set) else repr(value)


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    """All that a function, a constant or a type of argument contributes to compiled code."""
    options = getattr(value, "targetoptions", None)
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # Of a kernel, of an intrinsic.
    if isinstance(value, numba.types.Type):
        yield f"{value} {getattr(value, 'fields', '')}"
        for member in getattr(value, "types", ()) or filter(None, [getattr(value, "target", None)]):
            yield from _describe(member, seen)
    elif isinstance(value, FunctionType) and value.__module__.startswith("streamclf.") and id(value) not in seen:
        seen.add(id(value))
        yield f"{value.__name__} {_stable_repr(options)}"
        yield from _describe_code(value.__code__, value, seen)
    elif isinstance(value, _CONSTANTS):
        yield _stable_repr(value)
    elif isinstance(value, np.ndarray):
        yield hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, type):
        yield f"{value.__module__}.{value.__name__} {getattr(value, '_fields', '')}"


def _describe_code(code: CodeType, function: FunctionType, seen: set[int]) -> Iterator[str]:
    yield f"{code.co_code.hex()} {code.co_names}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, function, seen)
        elif constant is not function.__doc__:
            yield repr(sorted(constant) if isinstance(constant, frozenset) else constant)
    for name in code.co_names:
        value = function.__globals__.get(name)
        is_ours = isinstance(value, ModuleType) and value.__name__.startswith("streamclf.")
        for each in map(vars(value).get, code.co_names) if is_ours else [value]:
            yield from _describe(each, seen)
