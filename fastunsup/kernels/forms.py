"""Small operations on a block of rows that `sparse` provides too, so callers need not ask."""

import math
from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .tasks import map_slices
from .transpose import transposed

_SLICE_ENTRIES = 1 << 20
_LEAST_TO_TURN = 1 << 15  # entries; NumPy copies fewer sooner than a kernel is loaded


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr") and not hasattr(X, "columns")


def dense(X: Any) -> np.ndarray:
    """For a few rows."""
    return X.toarray() if is_sparse(X) else X


def stored(X: Any) -> np.ndarray:
    """The values that are held: all, or the non-zeros."""
    return X.data if is_sparse(X) else X


def stack(parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from .sparse import stack as stack_sparse

    return stack_sparse(parts)


@singledispatch
def divided(X: np.ndarray, divisors: Any, dtype: DTypeLike) -> np.ndarray:
    """By one number, or by a column of one for each row. The division is in float64."""
    out = np.empty(X.shape, dtype)

    def divide(part: slice) -> None:
        np.divide(
            X[part], divisors[part] if np.ndim(divisors) else divisors, out[part], dtype=float
        )

    map_slices(divide, len(X), _SLICE_ENTRIES // math.prod(X.shape[1:]) + 1)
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


def is_by_columns(X: np.ndarray, dtype: DTypeLike) -> bool:
    """Whether X is large, and lacks only the order of the kernels' form, as a frame's values do."""
    large = X.ndim == 2 and X.size > _LEAST_TO_TURN
    return large and X.flags.fnc and X.flags.aligned and X.dtype == dtype


def in_kernel_form(X: Any, dtype: DTypeLike) -> Any:
    if not is_sparse(X):
        if is_by_columns(X, dtype):
            return transposed(X.T)
        array = np.ascontiguousarray(X, dtype)
        return array if array.flags.aligned else array.copy()
    from .sparse import as_sparse

    return as_sparse(X, dtype if np.dtype(dtype).kind == "f" else float)
