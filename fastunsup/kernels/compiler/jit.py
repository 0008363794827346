"""The one JIT policy. No other module passes options to Numba."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import overload, register_jitable

from .cache import cache_for
from .interrupts import holding_interrupts
from .pipelines import LinkOnly, Uninterrupted

# A callee inherits fastmath unless it sets the option, so every function sets it. Only `summation`
# opts in, and never to the flags that assume away NaN and infinity.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
# Helpers are compiled without Numba's runtime (NRT). They cannot allocate, and in return passing
# them an array costs no atomic update of its reference count.
_HELPER_OPTIONS = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": LinkOnly}
ALLOCATOR_OPTIONS = _HELPER_OPTIONS | {"_nrt": True}
INLINE_OPTIONS = _HELPER_OPTIONS | {"forceinline": True}


def kernel(
    function: Callable[..., Any], *, parallel: bool = False, cached: bool = True
) -> Callable[..., Any]:
    """Compile, on first use, a function that Python calls."""
    dispatcher = njit(**_OPTIONS, _nrt=True, parallel=parallel, pipeline_class=Uninterrupted)(
        function
    )
    dispatcher.compile = holding_interrupts()(dispatcher.compile)
    if cached:
        dispatcher._cache = cache_for(function)
    return dispatcher


def allocator(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that returns new arrays to a kernel."""
    return njit(**ALLOCATOR_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return njit(**_HELPER_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper into its callers, so that vectors stay in registers."""
    return njit(**INLINE_OPTIONS)(function)


def summation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an inlined scalar loop whose sum LLVM may reorder, and so vectorise."""
    return njit(**INLINE_OPTIONS | {"fastmath": {"reassoc", "contract"}})(function)


def shared(function: Callable[..., Any]) -> Callable[..., Any]:
    """Leave a function as plain Python, and let kernels call it too."""
    return register_jitable(**INLINE_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function for a `routine` to call.

    Called from Python it runs as a kernel. Called from compiled code it is a helper that may
    allocate.
    """
    compiled = kernel(function)

    def call(*args: Any) -> Any:
        return compiled(*args)

    overload(call, strict=False, jit_options=ALLOCATOR_OPTIONS)(lambda *_: function)
    return call


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let a function that calls steps and parallel workers run both as Python and compiled.

    As Python, it launches its workers on all threads. Compiled into a `kernel`, it runs on one
    thread and spares a small problem the interpreter's overhead.
    """
    return register_jitable(**ALLOCATOR_OPTIONS)(function)


@shared
def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
