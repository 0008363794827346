"""Transpose on all threads. NumPy's copy uses one thread, and is slow when rows are short."""

import numpy as np

from ..parallel.tasks import claim, parallel, rows_per_task
from ..tuning import TRANSPOSE_COLUMNS, TRANSPOSE_ROWS

# Moving one entry is estimated to cost this many multiply-adds.
_WORK_PER_ENTRY = 32


@parallel
def _transpose(queue: np.ndarray, A: np.ndarray, out: np.ndarray) -> None:
    whole = len(A) - len(A) % TRANSPOSE_COLUMNS
    for _, start, stop in claim(queue):
        for first in range(start, stop, TRANSPOSE_ROWS):
            rows = range(np.uintp(first), np.uintp(min(first + TRANSPOSE_ROWS, stop)))
            for column in range(0, whole, TRANSPOSE_COLUMNS):
                for row in rows:
                    # The trip count is a constant, so LLVM unrolls this loop.
                    for f in range(TRANSPOSE_COLUMNS):
                        out[row, np.uintp(column + f)] = A[np.uintp(column + f), row]
            for f in range(whole, len(A)):
                for row in rows:
                    out[row, np.uintp(f)] = A[np.uintp(f), row]


def transposed(A: np.ndarray) -> np.ndarray:
    """Return a C-contiguous copy of A.T, for a C-contiguous A."""
    source, out = A.view(), np.empty(A.shape[::-1], A.dtype)
    # Numba compiles apart for read-only and writable arrays, so every input is made read-only.
    source.setflags(write=False)
    _transpose(
        len(out), rows_per_task(len(out), _WORK_PER_ENTRY * len(A), TRANSPOSE_ROWS), source, out
    )
    return out
