"""Small operations on a block of rows that work whether the block is dense or sparse.

`sparse/matrix.py` registers the sparse versions of the dispatched functions.
"""

import math
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..parallel.tasks import map_slices
from ..tuning import SLICE_ENTRIES


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr") and not hasattr(X, "columns")


def dense(X: Any) -> np.ndarray:
    """Return X as a dense array. A sparse X is expanded whole, so it should have few rows."""
    return X.toarray() if is_sparse(X) else X


def stored(X: Any) -> np.ndarray:
    """Return the stored values: every entry of a dense X, or the data array of a sparse one."""
    return X.data if is_sparse(X) else X


@singledispatch
def divided(X: np.ndarray, divisors: Any, dtype: DTypeLike) -> np.ndarray:
    """Return X / divisors as `dtype`, dividing in float64.

    `divisors` is one number, or a column with one number for each row.
    """
    out = np.empty(X.shape, dtype)

    def divide(part: slice) -> None:
        np.divide(
            X[part], divisors[part] if np.ndim(divisors) else divisors, out[part], dtype=float
        )

    map_slices(divide, len(X), SLICE_ENTRIES // math.prod(X.shape[1:]) + 1)
    return out


@singledispatch
def squared_lengths(X: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X, dtype=float)


def first_where(X: Any, found: np.ndarray) -> tuple[int, int]:
    """Return the row and column of the first True in `found`, a mask over `stored(X)`."""
    place = int(found.argmax())
    if is_sparse(X):
        return int(X.indptr.searchsorted(place, "right")) - 1, int(X.indices[place])
    return divmod(place, X.shape[1])
