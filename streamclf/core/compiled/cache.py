"""Compiled kernels on disk, each under a fingerprint of the code that it reaches.

numba's own cache looks at the file of a kernel. It misses a change in a kernel that is called from another file,
recompiles for a change in a comment, and fails where no folder can be written.
"""

import hashlib
import logging
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from streamclf.common.atomic import replacing

# These modules teach numba new operations, which kernels use without naming them.
_EXTENSIONS = ("streamclf.core.compiled.lanes", "streamclf.core.compiled.pins")
_LONGEST_WAIT = 120  # Seconds. A process that holds a lock for longer may have been stopped.
_CONSTANTS = (int, float, str, bytes, tuple, dict, np.generic, np.dtype)

logger = logging.getLogger("streamclf")


def name_of(function: Any, signature: Any) -> str:
    """Of an entry's file. It leaves out the code of other entries, which have files of their own."""
    codegen = cpu_target.target_context.codegen()
    build = numba.__version__, sys.version, codegen.magic_tuple(), bool(numba.config.BOUNDSCHECK), _extensions()
    seen: set[int] = set()
    roots = [function, signature.return_type, *signature.args]
    parts = [repr(build), *(part for root in roots for part in _describe(root, seen))]
    return f"{function.__name__}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:24]}.nbc"


def load(name: str, context: Any) -> tuple[Any, list[Any]] | None:
    """numba's result and the entries that it calls, from any of the folders."""
    context.refresh()
    for folder in _folders():
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            callees, reduced = pickle.loads((folder / name).read_bytes())
            return CompileResult._rebuild(context, *reduced), callees
    return None


def save(name: str, result: Any, callees: list[Any]) -> None:
    if folder := writable_folder():
        with suppress(OSError), replacing(folder / name) as file:
            file.write(dumps((callees, result._reduce())))
            return
    _warn_once()


@contextmanager
def locked(name: str, *, wait: bool) -> Iterator[bool]:
    """Keeps other processes from compiling the same entry. Gives False if one is doing so, unless it is to `wait`."""
    from filelock import FileLock, Timeout  # It is slow to import.

    with ExitStack() as stack:
        is_ours = True
        try:
            if folder := writable_folder():
                stack.enter_context(FileLock(folder / f"{name}.lock", timeout=_LONGEST_WAIT if wait else 0))
        except Timeout:
            is_ours = wait
        except (OSError, NotImplementedError):  # Without a lock, work may be done twice.
            pass
        yield is_ours


def writable_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            return folder
    return None


@cache
def _extensions() -> str:
    functions = [each for name in _EXTENSIONS for each in _functions(sys.modules[name])]
    return repr([part for function in functions for part in _describe(function, set())])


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
        for name, member in sorted(vars(getattr(value, "instance_class", object)).items()):
            if isinstance(member, staticmethod | int) and not name.startswith("_"):  # What kernels see through a pin.
                yield from (name, *_describe(getattr(member, "__func__", member), seen))
    elif hasattr(value, "is_optional"):  # Another entry.
        result = value.__annotations__["return"]
        yield f"{value.__module__}.{value.__name__} {result} {getattr(result, '__annotations__', '')}"
    elif isinstance(value, FunctionType) and value.__module__.startswith("streamclf.") and id(value) not in seen:
        seen.add(id(value))
        yield f"{value.__name__} {_stable_repr(options)}"
        yield from _describe_code(value.__code__, value, seen)
        for cell in value.__closure__ or ():
            yield from _describe(cell.cell_contents, seen)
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
