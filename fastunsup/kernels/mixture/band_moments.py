"""A component's moments from a band of panels, with rows along the lanes.

Every row is multiplied, whatever its share. That beats queueing the rows one by one where
components overlap and features are few.
"""

import numpy as np

from ..compiler.jit import helper, inline
from ..linalg.moments import DIAGONAL_ROWS, Sums
from ..simd.memory import load, store
from ..simd.vector import fma, full, lane_sum


@inline
def _add_cross_products(
    centred: np.ndarray, weighted: np.ndarray, depth: int, f: int, products: np.ndarray
) -> None:
    """Add Σwz_f·z_g for each g ≤ f. Taking two at once lets them share each load of wz_f."""
    for g in range(0, f + 1, 2):
        h = min(g + 1, f)
        first = second = full(centred, 0)
        for p in range(depth):
            y = load(weighted, p)
            first, second = (
                fma(y, load(centred, (g, p)), first),
                fma(y, load(centred, (h, p)), second),
            )
        products[np.uintp(f), np.uintp(g)] += lane_sum(first)
        if h > g:
            products[np.uintp(f), np.uintp(h)] += lane_sum(second)


@helper
def add_band(
    panels: np.ndarray,
    shares: np.ndarray,
    means: np.ndarray,
    origin: np.ndarray,
    j: int,
    work: np.ndarray,
    sums: Sums,
    task: int,
) -> None:
    """Add component j's moments about its mean to a task's sums.

    `panels` (p, d, lanes) hold x − origin, and `shares` (p, k, lanes) the rows' weights in each
    component. `work` (d + 1, p, lanes) is overwritten.
    """
    (depth, n_features, _), products = panels.shape, sums.products[task, j]
    mass = full(panels, 0)
    for p in range(depth):
        mass += load(shares, (p, j))
    sums.weights[task, j] += lane_sum(mass)
    for f in range(n_features):
        centre, first = means[j, f] - origin[f], full(panels, 0)
        if len(products) == DIAGONAL_ROWS:
            second = first
            for p in range(depth):
                z = load(panels, (p, f)) - centre
                y = z * load(shares, (p, j))
                first, second = first + y, fma(y, z, second)
            products[0, f] += lane_sum(second)
            products[1, f] += lane_sum(first)
            continue
        for p in range(depth):
            z = load(panels, (p, f)) - centre
            y = z * load(shares, (p, j))
            store(work, (f, p), z)
            store(work, (n_features, p), y)
            first += y
        products[n_features, f] += lane_sum(first)
        _add_cross_products(work, work[n_features], depth, f, products)
