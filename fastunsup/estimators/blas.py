"""Hold BLAS to one thread during a fit.

Alternating between its thread pool and Numba's is slow, and its results would depend on the
number of threads.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

_lock = threading.Lock()
_holders = 0
_settings: list[tuple[Any, int]] = []


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is global, so the first holder makes it and the last restores it."""
    global _holders
    with _lock:
        if _holders == 0:
            for library in _libraries():
                _settings.append((library, library.get_num_threads()))
                library.set_num_threads(1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            while _holders == 0 and _settings:
                library, count = _settings.pop()
                library.set_num_threads(count)
