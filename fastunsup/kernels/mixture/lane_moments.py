"""A mixture's moments for a few features: each component sums whole panels, lane by lane.

The sums are Σwzzᵀ for z = (x − origin, 1), as a lower triangle packed by rows.
"""

import numpy as np

from ..compiler.jit import allocator, helper, inline
from ..linalg.moments import DIAGONAL_ROWS, Sums
from ..simd.memory import accumulate, load, scratch, store
from ..simd.scalar import row_sum
from ..simd.vector import Vector, full, lanes
from ..tuning import LANE_MOMENTS_MOST_FEATURES, LANE_MOMENTS_MOST_SUMS


@allocator
def lane_sums(origins: np.ndarray, wanted: bool) -> np.ndarray:
    """Allocate zeroed sums of shape (groups, pairs, lanes).

    The array has no pairs if lane sums are not `wanted`, or if features or sums are too many.
    """
    n_groups, size = origins.shape
    n_pairs = (size + 1) * (size + 2) // 2
    fits = (
        wanted
        and size <= LANE_MOMENTS_MOST_FEATURES
        and n_groups * n_pairs <= LANE_MOMENTS_MOST_SUMS
    )
    return scratch((n_groups, n_pairs * fits, lanes(origins)), origins)


@inline
def add_panel(
    panel: np.ndarray, origins: np.ndarray, group: int, weight: Vector, sums: np.ndarray
) -> None:
    pair = 0
    for f in range(len(panel) + 1):
        weighted = weight * (load(panel, f) - origins[group, f]) if f < len(panel) else weight
        for g in range(f + 1):
            term = weighted * (load(panel, g) - origins[group, g]) if g < len(panel) else weighted
            accumulate(sums, (group, pair + g), term)
        pair += f + 1


@helper
def flush_lanes(lanewise: np.ndarray, size: int, group: int, sums: Sums, task: int) -> None:
    """Add a group's lane sums to the task's float64 sums, and clear them."""
    own, products = lanewise[group], sums.products[task, group]
    if not len(own):
        return
    for f in range(size + 1):
        for g in range(f + 1):
            total = row_sum(own, f * (f + 1) // 2 + g)
            if g == size:
                sums.weights[task, group] += total
            elif len(products) != DIAGONAL_ROWS:
                products[f, g] += total
            elif f == size:
                products[1, g] += total
            elif f == g:
                products[0, g] += total
    for pair in range(len(own)):
        store(own, pair, full(own, 0))
