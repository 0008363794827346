"""The moments of rows with few features, which lie along the lanes so that none is idle."""

import functools

import numpy as np

from .jit import allocator, helper, inline
from .memory import accumulate, load, scratch, store
from .merging import add_up
from .moments import DIAGONAL_ROWS, Moments, Sums
from .panel import consecutive_rows, pack, row_list
from .scalar import row_sum, weight_of
from .target import lanes_of
from .tasks import claim, parallel, rows_per_task
from .vector import Vector, fma, full, lanes

MOST_FEATURES = 20
_MOST_GROUP_FEATURES, _MOST_LANE_SUMS = 8, 2048  # where each of many groups has its own sums
_PANELS = 4  # summed in the tile's type, before float64 takes over


@allocator
def lane_sums(origins: np.ndarray, wanted: bool) -> np.ndarray:
    """(groups, pairs, lanes) as in `_pair_sums`, with no pairs if they would be too many."""
    (n_groups, size), n_pairs = origins.shape, (origins.shape[1] + 1) * (origins.shape[1] + 2) // 2
    fits = wanted and size <= _MOST_GROUP_FEATURES and n_groups * n_pairs <= _MOST_LANE_SUMS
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
    """Move a group's lane sums into the task's."""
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


@parallel
def _pair_sums(
    queue: np.ndarray, X: np.ndarray, weights: np.ndarray, origin: np.ndarray, out: np.ndarray
) -> None:
    """Over the pairs of z = (x − origin, 1), in the order of a lower triangle."""
    size, width, rows = len(origin) + 1, lanes(origin), row_list(origin)
    panels, shares = scratch((_PANELS * size, width), origin), scratch((_PANELS, width), origin)
    sums = scratch((out.shape[1], width), out)
    for p in range(_PANELS):
        store(panels, p * size + size - 1, full(origin, 1))
    for task, start, stop in claim(queue):
        for first in range(start, stop, _PANELS * width):
            for p in range(_PANELS):
                top = first + p * width
                consecutive_rows(top, len(X), rows)
                pack(X, rows, origin, 1.0, panels[p * size :])
                store(shares, p, full(origin, 1))
                for lane in range(width if weights.size or top + width > stop else 0):
                    shares[p, lane] = weight_of(weights, rows[lane]) * (top + lane < stop)
            for f in range(size):
                for g in range(f + 1):
                    total = full(origin, 0)
                    for p in range(_PANELS):
                        weighted = load(shares, p) * load(panels, p * size + f)
                        total = fma(weighted, load(panels, p * size + g), total)
                    accumulate(sums, f * (f + 1) // 2 + g, total)
        for pair in range(len(sums)):
            out[task, pair] = row_sum(sums, pair)
            store(sums, pair, full(origin, 0))


@functools.cache
def _places(size: int) -> np.ndarray:
    """Of each entry of a symmetric matrix, in its lower triangle."""
    high, low = (
        np.maximum.outer(range(size), range(size)),
        np.minimum.outer(range(size), range(size)),
    )
    return high * (high + 1) // 2 + low


def narrow_moments(
    X: np.ndarray, weights: np.ndarray, origin: np.ndarray, diagonal: bool
) -> Moments:
    """As `moments` for one group."""
    size = len(origin) + 1
    n_pairs, step = size * (size + 1) // 2, _PANELS * lanes_of(origin.dtype)
    height = rows_per_task(len(X), 4 * n_pairs + 16 * size, step)
    out = np.empty((-(-len(X) // height), n_pairs))
    _pair_sums(len(X), height, X, weights, origin, out)
    whole = add_up(out)[_places(size)]
    second = whole[:-1, :-1].diagonal() if diagonal else whole[:-1, :-1]
    return Moments(whole[-1, -1:], whole[-1:, :-1], second[None].copy())
