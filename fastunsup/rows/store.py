"""Keep arrays in memory up to a budget, and the rest in scratch files that are mapped.

A mapped array is page cache, which the system can drop, and kernels cannot tell it from another.
"""

import math
import mmap
import os
import tempfile
import threading
import weakref
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_PAGE = mmap.ALLOCATIONGRANULARITY
# Scratch files have at least this many bytes, and grow by a quarter, so that they stay few.
_LEAST_FILE = 1 << 24


def _root(array: np.ndarray) -> np.ndarray:
    """Return the array that owns the memory of a view."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_mapped(array: np.ndarray) -> bool:
    return isinstance(_root(array).base, mmap.mmap)


class Store:
    """The files have no names, so they vanish with the process however it ends."""

    def __init__(self, budget: float, folder: Path | None = None) -> None:
        self._room, self.folder = budget, folder
        # Fits in several threads may share a table's store. The lock is re-entrant because the
        # collector can release an array while the same thread is keeping another.
        self._lock = threading.RLock()
        self._held: set[int] = set()
        self._free: dict[int, list[tuple[mmap.mmap, int]]] = defaultdict(list)
        self._file, self._used, self._total = mmap.mmap(-1, 1), 1, 0

    def _grow(self, needed: int) -> None:
        size = max(needed, self._total // 4 // _PAGE * _PAGE, _LEAST_FILE)
        with tempfile.TemporaryFile(dir=self.folder) as file:
            # Space is claimed now, because a full disk under a mapping would kill the process.
            try:
                getattr(os, "posix_fallocate", lambda fd, _, n: os.ftruncate(fd, n))(
                    file.fileno(), 0, size
                )
            except OSError as error:
                place = f"scratch file in {self.folder or tempfile.gettempdir()}"
                raise OSError(error.errno, error.strerror, place) from None
            self._file, self._used, self._total = (
                mmap.mmap(file.fileno(), size),
                0,
                self._total + size,
            )

    def _mapped(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Allocate in a scratch file. The space is reused once the array and its views are gone."""
        size = -(-math.prod(shape) * dtype.itemsize // _PAGE) * _PAGE
        if not self._free[size]:
            if self._used + size > len(self._file):
                self._grow(size)
            self._free[size].append((self._file, self._used))
            self._used += size
        slot = self._free[size].pop()
        array: np.ndarray = np.ndarray(shape, dtype, *slot)
        weakref.finalize(array, self._free[size].append, slot)
        return array

    def _release(self, key: int, size: int) -> None:
        with self._lock:
            self._held.discard(key)
            self._room += size

    def _holds(self, array: np.ndarray) -> bool:
        """Whether the array may stay where it is. If so, it counts against the budget."""
        root = _root(array)
        if array.nbytes < _PAGE or id(root) in self._held or is_mapped(root):
            return True
        if root.nbytes > self._room:
            return False
        self._held.add(id(root))
        self._room -= root.nbytes
        weakref.finalize(root, self._release, id(root), root.nbytes)
        return True

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Allocate an array in memory if the budget has room, and otherwise in a scratch file."""
        with self._lock:
            if math.prod(shape) * np.dtype(dtype).itemsize > max(self._room, _PAGE):
                return self._mapped(shape, np.dtype(dtype))
            return self.keep(np.empty(shape, dtype))

    def keep(self, value: Any) -> Any:
        """Return an array or nested tuples of them, moved to scratch files if memory is full."""
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self.keep, value))
        with self._lock:
            if not isinstance(value, np.ndarray) or self._holds(value):
                return value
            moved = self._mapped(value.shape, value.dtype)
        moved[...] = value
        return moved
