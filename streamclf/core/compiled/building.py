"""Compiling an entry together with the kernels that it calls, so that their code is optimised once.

Left to itself, numba optimises and generates machine code for each kernel with all that it calls, at every level.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.registry import cpu_target


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Keeps a kernel's code as numba wrote it, for entries to take in."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.weak_odr  # Linking keeps one copy of each, whichever comes first.

    def _get_module_for_linking(self) -> Any:
        """For the program's own use of numba, which shares the code of built-in functions with kernels."""
        return _linked(self._final_module.clone(), self._linking_libraries, set())


class _EntryLibrary(_KernelLibrary):
    def finalize(self) -> None:
        module = self._final_module
        exported = {function.name for function in module.functions if not function.is_declaration}
        for function in _linked(module, self._linking_libraries, set()).functions:
            if not function.is_declaration and function.name not in exported:
                function.linkage = Linkage.internal
        manager, builder = self._codegen._module_pass_manager()
        manager.run(module, builder)
        self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        return self._final_module


def _linked(module: Any, libraries: list[Any], seen: set[Any]) -> Any:
    for library in libraries:
        if library not in seen:
            seen.add(library)
            if isinstance(library, _KernelLibrary):
                _linked(module, library._linking_libraries, seen).link_in(library._final_module, preserve=True)
            else:
                module.link_in(library._get_module_for_linking(), preserve=True)
    return module


class EntryCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        codegen = cpu_target.target_context.codegen()
        self.state.library = _EntryLibrary(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        with _kernels_deferred(codegen):
            return super().compile_extra(function)


@contextmanager
def _kernels_deferred(codegen: Any) -> Iterator[None]:
    """The caller holds numba's lock, so nothing else is compiled meanwhile."""

    def set_env(name: str, environment: Any) -> None:
        if codegen._engine.is_symbol_defined(name):  # A kernel has no machine code of its own.
            type(codegen).set_env(codegen, name, environment)

    defaults, was_collecting = Flags().values(), gc.isenabled()
    gc.disable()  # Collecting takes a fifth of the time, and frees little.
    codegen._library_class, codegen.set_env = _KernelLibrary, set_env
    Flags.values = lambda flags: defaults | flags._values  # numba compares flags at every step, and slowly.
    try:
        yield
    finally:
        del codegen._library_class, codegen.set_env, Flags.values
        if was_collecting:
            gc.enable()
