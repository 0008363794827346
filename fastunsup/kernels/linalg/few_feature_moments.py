"""The moments of rows with few features. Rows lie along the lanes, so that no lane is idle."""

import functools

import numpy as np

from ..compiler.target import lanes_of
from ..parallel.merging import add_up
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import accumulate, load, scratch, store
from ..simd.panel import consecutive_rows, pack, row_list
from ..simd.scalar import row_sum, weight_of
from ..simd.vector import fma, full, lanes
from ..tuning import FEW_FEATURE_PANELS
from .moments import Moments

# A row is estimated to cost this many multiply-adds for each pair summed and each feature packed.
_WORK_PER_PAIR, _WORK_PER_FEATURE = 4, 16


@parallel
def _pair_sums(
    queue: np.ndarray, X: np.ndarray, weights: np.ndarray, origin: np.ndarray, out: np.ndarray
) -> None:
    """Write each task's Σwzzᵀ for z = (x − origin, 1), as a lower triangle packed by rows."""
    size, width, rows = len(origin) + 1, lanes(origin), row_list(origin)
    panels, shares = (
        scratch((FEW_FEATURE_PANELS * size, width), origin),
        scratch((FEW_FEATURE_PANELS, width), origin),
    )
    sums = scratch((out.shape[1], width), out)
    for p in range(FEW_FEATURE_PANELS):
        store(panels, p * size + size - 1, full(origin, 1))
    for task, start, stop in claim(queue):
        for first in range(start, stop, FEW_FEATURE_PANELS * width):
            for p in range(FEW_FEATURE_PANELS):
                top = first + p * width
                consecutive_rows(top, len(X), rows)
                pack(X, rows, origin, 1.0, panels[p * size :])
                store(shares, p, full(origin, 1))
                for lane in range(width if weights.size or top + width > stop else 0):
                    shares[p, lane] = weight_of(weights, rows[lane]) * (top + lane < stop)
            for f in range(size):
                for g in range(f + 1):
                    total = full(origin, 0)
                    for p in range(FEW_FEATURE_PANELS):
                        weighted = load(shares, p) * load(panels, p * size + f)
                        total = fma(weighted, load(panels, p * size + g), total)
                    accumulate(sums, f * (f + 1) // 2 + g, total)
        for pair in range(len(sums)):
            out[task, pair] = row_sum(sums, pair)
            store(sums, pair, full(origin, 0))


@functools.cache
def _places(size: int) -> np.ndarray:
    """Return the index of each entry of a symmetric matrix in its packed lower triangle."""
    high, low = (
        np.maximum.outer(range(size), range(size)),
        np.minimum.outer(range(size), range(size)),
    )
    return high * (high + 1) // 2 + low


def narrow_moments(
    X: np.ndarray, weights: np.ndarray, origin: np.ndarray, diagonal: bool
) -> Moments:
    """Return the moments of all rows about `origin`, as `moments` does for a single group."""
    size = len(origin) + 1
    n_pairs, step = size * (size + 1) // 2, FEW_FEATURE_PANELS * lanes_of(origin.dtype)
    height = rows_per_task(len(X), _WORK_PER_PAIR * n_pairs + _WORK_PER_FEATURE * size, step)
    out = np.empty((-(-len(X) // height), n_pairs))
    _pair_sums(len(X), height, X, weights, origin, out)
    whole = add_up(out)[_places(size)]
    second = whole[:-1, :-1].diagonal() if diagonal else whole[:-1, :-1]
    return Moments(whole[-1, -1:], whole[-1:, :-1], second[None].copy())
