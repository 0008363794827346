"""Short scalar loops that several kernels share."""

import numpy as np

from ..compiler.jit import inline, summation


@summation
def squared_distance(A: np.ndarray, i: int, B: np.ndarray, j: int) -> float:
    """‖A[i] − B[j]‖² by float64 differences."""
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
    """An empty array stands for equal weights, so both cases share one compilation."""
    return weights[row] if weights.size else 1.0
