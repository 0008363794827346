"""Short scalar loops that several kernels share."""

import numpy as np

from ..compiler.jit import inline, summation


@summation
def squared_distance(A: np.ndarray, i: int, B: np.ndarray, j: int) -> float:
    """Return ‖A[i] − B[j]‖², from differences taken in float64."""
    total = 0.0
    for f in range(A.shape[1]):
        difference = np.float64(A[i, f]) - np.float64(B[j, f])
        total += difference * difference
    return total


@summation
def row_sum(A: np.ndarray, i: int) -> float:
    total = 0.0
    for f in range(A.shape[1]):
        total += A[i, f]
    return total


@inline
def weight_of(weights: np.ndarray, row: int) -> float:
    """Return a row's weight, or 1 if `weights` is empty.

    An empty array stands for equal weights, so that weighted and unweighted fits share one
    compilation.
    """
    return weights[row] if weights.size else 1.0
