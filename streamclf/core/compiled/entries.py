"""Entries: the kernels that are compiled and cached apart. Kernels call them through a pointer.

So code that several loops share is compiled once, two processes can compile at a time, and an optional entry is
compiled only for a model that needs it.
"""

import ctypes
import hashlib
import logging
import math
import time
import typing
from functools import cache, partial
from typing import Any

import llvmlite.binding as llvm
from numba import njit, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from streamclf.core.compiled import cache as disk
from streamclf.core.compiled import helper
from streamclf.core.compiled.arrays import Key
from streamclf.core.compiled.building import EntryCompiler

OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, Key: types.uint64, type(None): types.none}
_PREFIX = "streamclf.entry."
_REPORTS_APART = 4  # Seconds.

_by_symbol: dict[str, "Entry"] = {}
_required: set[Any] = set()  # The optional functions that some model needs,
_readied: set[Any] = set()  # and those of them that are loaded.

logger = logging.getLogger("streamclf")


class Entry:
    """A function that is decorated with `entry`, for one tuple of argument types."""

    def __init__(self, function: Any, arguments: tuple[Any, ...]) -> None:
        self.function, self.signature = function, signature(_result_type(function), *arguments)
        name = f"{function.__module__}.{function.__qualname__} {arguments}"
        self.symbol = _PREFIX + hashlib.sha256(name.encode()).hexdigest()[:24]
        self.result: Any = None  # numba's, once it is loaded.
        self.callees: list[Entry] = []
        self.is_offered = False  # To the helper.
        self._address = ctypes.c_void_p()
        llvm.add_symbol(self.symbol, ctypes.addressof(self._address))
        _by_symbol[self.symbol] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return entry_for, (self.function, self.signature.args)

    @property
    def is_needed(self) -> bool:
        return not self.function.is_optional or self.function in _required

    def load(self, *, wait: bool) -> bool:
        """From the cache, or else by compiling it. Without `wait`, it fails if another process is doing that."""
        if self.result is None:
            context, name = cpu_target.target_context, disk.name_of(self.function.__wrapped__, self.signature)
            if (found := disk.load(name, context)) is None:
                with disk.locked(name, wait=wait) as is_ours:
                    if not is_ours:
                        return False
                    found = disk.load(name, context) or self._compile(name)
            self.result, self.callees = found
            self._address.value = self.result.library.get_pointer_to_function(self.result.fndesc.llvm_func_name)
        return True

    def _compile(self, name: str) -> tuple[Any, list["Entry"]]:
        _progress.note()
        helper.start()
        dispatcher = njit(nogil=True, pipeline_class=EntryCompiler, **OPTIONS)(self.function.__wrapped__)
        result = dispatcher.get_compile_result(self.signature)
        symbols = [each.name for each in result.library._final_module.global_variables]
        callees = [_by_symbol[symbol] for symbol in symbols if symbol.startswith(_PREFIX)]
        disk.save(name, result, callees)
        return result, callees


@global_compiler_lock  # type: ignore[untyped-decorator]
@cache
def entry_for(function: Any, arguments: tuple[Any, ...]) -> Entry:
    return Entry(function, arguments)


class _Progress:
    def __init__(self) -> None:
        self._begun, self._reported = 0, -math.inf

    def note(self) -> None:
        if not self._begun:
            logger.warning("Compiling the kernels. This takes some seconds, and happens only once.")
            self._reported = time.monotonic()
        elif time.monotonic() - self._reported > _REPORTS_APART:
            logger.warning(
                "Still compiling: %d parts are ready.", sum(each.result is not None for each in _by_symbol.values())
            )
            self._reported = time.monotonic()
        self._begun += 1


_progress = _Progress()


def ready(*entries: Entry) -> None:
    """Loads entries with all that they need, leaving to the last those that another process is compiling."""
    with global_compiler_lock:
        pending, seen = list(entries), set(entries)
        busy: list[Entry] = []
        while pending or busy:
            must_wait = not pending
            entry = (pending or busy).pop()
            if not entry.load(wait=must_wait):
                busy.append(entry)
                continue
            callees = [callee for callee in entry.callees if callee.is_needed and callee not in seen]
            pending += callees
            seen.update(callees)


def require(*functions: Any) -> None:
    """Readies optional entries, for the kernels that are loaded now and those that will be."""
    if not _readied.issuperset(functions):
        with global_compiler_lock:
            _required.update(functions)
            ready(*(entry for entry in list(_by_symbol.values()) if entry.function in functions))
            _readied.update(functions)


def _result_type(function: Any) -> Any:
    def of(hint: Any) -> Any:
        if hint in _SCALARS:
            return _SCALARS[hint]
        if typing.get_origin(hint) is tuple:
            return types.BaseTuple.from_types([of(each) for each in typing.get_args(hint)])
        return types.BaseTuple.from_types([of(each) for each in hint.__annotations__.values()], hint)

    return of(function.__annotations__["return"] or type(None))


def let_kernels_call(function: Any) -> None:
    class Call(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            entry = entry_for(function, tuple(map(types.unliteral, arguments)))
            if entry.is_needed and not entry.is_offered:
                entry.is_offered = True
                helper.offer(partial(Entry.load, entry, wait=False))
            return entry.signature

    def lower(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
        entry, convention, module = entry_for(function, called.args), context.call_conv, builder.module
        pointer = convention.get_function_type(called.return_type, called.args).as_pointer()
        address = builder.load(
            module.globals.get(entry.symbol) or cgutils.add_global_variable(module, pointer, entry.symbol)
        )
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, address)):
            convention.return_user_exc(builder, RuntimeError, (f"{function.__name__} was called before `require`.",))
        status, value = convention.call_function(builder, address, called.return_type, called.args, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    infer_global(function, types.Function(Call))
    lower_builtin(function, types.VarArg(types.Any))(lower)
