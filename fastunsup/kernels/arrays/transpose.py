"""Turn columns into rows on all threads. NumPy takes one, and is slow on short rows."""

import numpy as np

from ..parallel.tasks import claim, parallel, rows_per_task
from ..tuning import TRANSPOSE_COLUMNS, TRANSPOSE_ROWS


@parallel
def _transpose(queue: np.ndarray, A: np.ndarray, out: np.ndarray) -> None:
    whole = len(A) - len(A) % TRANSPOSE_COLUMNS
    for _, start, stop in claim(queue):
        for first in range(start, stop, TRANSPOSE_ROWS):
            rows = range(np.uintp(first), np.uintp(min(first + TRANSPOSE_ROWS, stop)))
            for column in range(0, whole, TRANSPOSE_COLUMNS):
                for row in rows:
                    for f in range(TRANSPOSE_COLUMNS):  # a fixed count unrolls
                        out[row, np.uintp(column + f)] = A[np.uintp(column + f), row]
            for f in range(whole, len(A)):
                for row in rows:
                    out[row, np.uintp(f)] = A[np.uintp(f), row]


def transposed(A: np.ndarray) -> np.ndarray:
    """A C-contiguous copy of A.T, for a C-contiguous A."""
    source, out = A.view(), np.empty(A.shape[::-1], A.dtype)
    source.setflags(write=False)  # one form, one compilation
    _transpose(len(out), rows_per_task(len(out), 32 * len(A), TRANSPOSE_ROWS), source, out)
    return out
