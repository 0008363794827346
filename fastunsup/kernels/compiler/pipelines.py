"""Numba's compiler, without the work that only makes a first run slow."""

import gc
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class Uninterrupted(Compiler):
    """For kernels. Python's collector would walk the growing graphs of code again and again."""

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _LinkedLibrary(JITCodeLibrary):
    codegen = SimpleNamespace(set_env=lambda name, environment: None)  # there is no code to set

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class LinkOnly(Compiler):
    """For helpers. Numba would optimise each and make machine code of it, and then do both again
    in every caller that it is linked into. This leaves both to the kernel.
    """

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
