"""Numba's compiler, without the work that only makes a first run slow."""

import gc
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class Uninterrupted(Compiler):
    """The pipeline for kernels, which pauses Python's garbage collector while it compiles.

    The collector would otherwise walk the compiler's growing graphs of objects again and again.
    """

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _LinkedLibrary(JITCodeLibrary):
    """A code library that stays as LLVM IR, to be linked into its callers."""

    # No machine code is emitted, so there is no environment pointer to set.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class LinkOnly(Compiler):
    """The pipeline for helpers, which leaves optimisation and code generation to the kernel.

    Numba would otherwise do both for each helper, and again in every caller that links it in.
    """

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
