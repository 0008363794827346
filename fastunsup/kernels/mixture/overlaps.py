"""What the search reads from rows that several components share."""

import math

import numpy as np

from ..compiler.jit import kernel
from ..simd.memory import scratch

# A share below this adds next to nothing to a pair's entropy.
_LEAST_SHARE = 1e-3


@kernel
def draw_labels(shares: np.ndarray, uniforms: np.ndarray, labels: np.ndarray) -> None:
    """Give each row a label at random, with its responsibilities as the chances."""
    for row in range(len(shares)):
        left = uniforms[row]
        for j in range(shares.shape[1]):
            if shares[row, j] > 0:
                labels[row], left = j, left - shares[row, j]
                if left < 0:
                    break


@kernel
def add_overlaps(shares: np.ndarray, weights: np.ndarray, overlaps: np.ndarray) -> None:
    """Add to `overlaps[i, j]`, for i < j, the entropy that rows lose if i and j become one."""
    sharing = scratch(shares.shape[1], np.intp)
    for row in range(len(shares)):
        count = 0
        for j in range(shares.shape[1]):
            sharing[np.uintp(min(count, j))] = j
            count += shares[row, j] > _LEAST_SHARE
        for second in range(count):
            for first in range(second):
                i, j = sharing[first], sharing[second]
                a, b = np.float64(shares[row, i]), np.float64(shares[row, j])
                lost = a * math.log((a + b) / a) + b * math.log((a + b) / b)
                overlaps[i, j] += weights[row] * lost
