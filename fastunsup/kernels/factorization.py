"""The two passes of NMF over X ≈ WH: improve the coefficients W, and summarise for H.

Both multiply panels of X by the other factor: the first with rows along the lanes, the second
with features. Under a robust loss or with missing entries, a panel is first replaced by

    WH + weight(e)·e,  where e = X − WH and the weight of a missing entry is 0.

Least squares against that target majorises the loss, so the same HALS step lowers it. Neither
WH nor the weights are ever stored.
"""

from typing import NamedTuple

import numpy as np

from .hals import Descent, Factor, copy_strip, descend, extrapolate
from .jit import helper, round_up
from .losses import Loss, terms
from .memory import load, scratch, store
from .panel import consecutive_rows, pack, pack_columns, row_list
from .scalar import row_sum
from .target import TILE_VECTORS, lanes_of
from .tasks import claim, parallel, rows_per_task
from .tile import add_product, multiply_add, zero_tile
from .vector import Vector, fma, full, lanes, where

_DEPTH = 96  # vectors in a panel, which stays in the first-level cache

# |e| is binned by its leading float32 bits: 16 bins to each doubling, from 2⁻²⁴ to 2⁸.
_BIN_SHIFT, _FIRST_BIN, N_BINS = 19, (127 - 24) * 16, 32 * 16
BIN_EDGES = (np.arange(N_BINS + 1, dtype=np.int32) + _FIRST_BIN << _BIN_SHIFT).view(np.float32)


class Problem(NamedTuple):
    components: np.ndarray  # H, padded as a factor
    unit: float  # X is divided by it while packing
    loss: Loss | None  # None for squared loss on complete data, which needs no residuals


class Summary(NamedTuple):
    products: np.ndarray  # (k, d) Wᵀ·target
    gram: np.ndarray  # (k, k) WᵀW
    loss: float  # Σρ(e), if the problem has a loss
    histogram: np.ndarray  # of |e| in every fourth row, likewise


@helper
def _reweight(
    panel: np.ndarray,
    depth: int,
    own: np.ndarray,
    other: np.ndarray,
    loss: Loss,
    residuals: np.ndarray,
) -> Vector:
    """Turn the panel into targets, keep each tile's first residuals, and return Σρ by lane."""
    for i in range(depth, round_up(depth, TILE_VECTORS)):
        store(panel, i, full(panel, np.nan))
    total = full(panel, 0)
    for i in range(0, depth, TILE_VECTORS):
        tile = multiply_add(zero_tile(own), other.T, i, own, 0, len(own))
        store(residuals, i // TILE_VECTORS, abs(load(panel, i) - tile[0]))
        for t in range(TILE_VECTORS):
            x = load(panel, i + t)
            residual = where(x == x, x - tile[t], 0)
            value, weight = terms(loss, residual)
            store(panel, i + t, fma(weight, residual, tile[t]))
            total += value
    return total


@parallel
def _improve_coefficients(
    queue: np.ndarray,
    X: np.ndarray,
    H: np.ndarray,
    unit: float,
    loss: Loss | None,
    descent: Descent,
    old: Factor,
    new: Factor,
) -> None:
    width = lanes(H)
    own, targets = scratch(len(H), width, H), scratch(len(H), width, H)
    panel, residuals = scratch(_DEPTH, width, H), scratch(_DEPTH // TILE_VECTORS, width, H)
    origin, rows = scratch(1, _DEPTH, H)[0], row_list(H)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(X), rows)
            copy_strip(old.point, first, own)
            for j in range(len(H)):
                store(targets, j, full(H, 0))
            for f in range(0, X.shape[1], _DEPTH):
                depth = min(_DEPTH, X.shape[1] - f)
                pack(X[:, f:], rows, origin[:depth], 1 / unit, panel)
                if loss is not None:
                    _reweight(panel, depth, own, H[:, f:], loss, residuals)
                add_product(H[:, f:], panel, depth, targets, 0)
            descend(own, targets, descent)
            extrapolate(own, descent.momentum, old, new, first)


def improve_coefficients(X: np.ndarray, old: Factor, problem: Problem, descent: Descent) -> Factor:
    """One step on Wᵀ with H fixed. `descent.gram` is HHᵀ."""
    new = Factor(np.zeros_like(old.point), np.zeros_like(old.point))
    row_work = (len(old.point) + 16) * X.shape[1] + 4 * descent.gram.size
    height = rows_per_task(len(X), row_work, lanes_of(old.point.dtype))
    _improve_coefficients(len(X), height, X, *problem, descent, old, new)
    return new


@helper
def _count_sizes(residuals: np.ndarray, count: int, histogram: np.ndarray) -> None:
    for i in range(count):
        for lane in range(lanes(residuals)):
            size = np.float32(residuals[i, lane])
            if not np.isnan(size):
                index = (int(np.float32(size).view(np.int32)) >> _BIN_SHIFT) - _FIRST_BIN
                histogram[min(max(index, 0), N_BINS - 1)] += 1


@parallel
def _summarise(
    queue: np.ndarray,
    X: np.ndarray,
    H: np.ndarray,
    unit: float,
    loss: Loss | None,
    W: np.ndarray,
    height: int,
    products: np.ndarray,
    losses: np.ndarray,
    histograms: np.ndarray,
) -> None:
    width, n_strips = lanes(H), products.shape[2] // lanes(H)
    own, spill, origin = scratch(len(H), width, H), scratch(1, width, H), scratch(1, width, H)[0]
    panel, residuals = scratch(_DEPTH, width, H), scratch(_DEPTH // TILE_VECTORS, width, H)
    for task, start, stop in claim(queue):
        for cell in range(start, stop):
            band, column = cell // n_strips, cell % n_strips * width
            copy_strip(H, column, own)
            for first in range(band * height, min((band + 1) * height, len(X)), _DEPTH):
                depth = min(_DEPTH, len(X) - first)
                for i in range(depth if column + width > X.shape[1] else 0):
                    store(panel, i, full(panel, np.nan))  # lanes past the edge count as missing
                pack_columns(X[first:, column:], depth, origin, 1 / unit, panel)
                if loss is not None:
                    store(spill, 0, _reweight(panel, depth, own, W[:, first:], loss, residuals))
                    losses[task] += row_sum(spill, 0)
                    _count_sizes(residuals, -(-depth // TILE_VECTORS), histograms[task])
                add_product(W[:, first:], panel, depth, products[band], column)


def gram_of(factor: np.ndarray, n_items: int) -> np.ndarray:
    items = factor[:, :n_items].astype(float)
    return items @ items.T


def summarise_coefficients(X: np.ndarray, W: np.ndarray, problem: Problem) -> Summary:
    """What a step on H needs from these rows, given their Wᵀ."""
    n_rows, n_features = X.shape
    width = lanes_of(W.dtype)
    n_strips, strip_work = -(-n_features // width), (len(W) + 16) * width
    # Cells are bands of rows by strips of features. Bands need sums of their own, so there are
    # only as many as the strips leave work for.
    height = max(rows_per_task(n_rows, strip_work, _DEPTH, len(W) * width), 1)
    height = min(height * max(n_strips // 4, 1), round_up(n_rows, _DEPTH))
    n_bands = -(-n_rows // height)
    n_cells = n_bands * n_strips
    cells_per_task = rows_per_task(n_cells, height * strip_work, 1)
    n_tasks = -(-n_cells // cells_per_task)
    products = np.zeros((n_bands, len(W), n_strips * width))
    losses, histograms = np.zeros(n_tasks), np.zeros((n_tasks, N_BINS), np.int64)
    _summarise(n_cells, cells_per_task, X, *problem, W, height, products, losses, histograms)
    merged = products[:, :, :n_features].sum(axis=0)
    return Summary(merged, gram_of(W, n_rows), float(losses.sum()), histograms.sum(axis=0))
