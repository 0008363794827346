"""Small operations on a block of rows that `sparse` provides too, so callers need not ask."""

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
    """For a few rows."""
    return X.toarray() if is_sparse(X) else X


def stored(X: Any) -> np.ndarray:
    """The values that are held: all, or the non-zeros."""
    return X.data if is_sparse(X) else X


@singledispatch
def divided(X: np.ndarray, divisors: Any, dtype: DTypeLike) -> np.ndarray:
    """By one number, or by a column of one for each row. The division is in float64."""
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
    """The row and column of the first True, in a test of the stored values."""
    place = int(found.argmax())
    if is_sparse(X):
        return int(X.indptr.searchsorted(place, "right")) - 1, int(X.indices[place])
    return divmod(place, X.shape[1])
