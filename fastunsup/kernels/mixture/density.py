"""Log-densities and responsibilities of rows under a Gaussian mixture."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..compiler.jit import allocator, helper, inline, round_up
from ..compiler.target import TILE_VECTORS, lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.elementary import exp, log
from ..simd.memory import load, scratch, store
from ..simd.panel import consecutive_rows, pack, prefetch, prefetch_share, row_list, store_rows
from ..simd.tile import multiply_add, zero_tile
from ..simd.vector import (
    Vector,
    fma,
    full,
    lanes,
    maximum,
    minimum,
    where,
)

# This is added to the mixing weights, so that a weight of zero has a finite logarithm.
_TINY = np.finfo(float).tiny
# Beyond whitening, each component is estimated to cost a row this many multiply-adds for each
# feature, and this many for its exponential.
_WORK_PER_FEATURE, _WORK_PER_COMPONENT = 8, 32


class Gaussians(NamedTuple):
    """A mixture as kernels read it: log(π·N(x)) = offset − m / 2, for a squared Mahalanobis
    distance m.

    With a whitener L for each component, m is ‖L(x − mean)‖². Otherwise it is
    ‖scale·(y − anchor)‖², where y is x − origin, whitened if there is one L for all.
    """

    means: np.ndarray  # (k, d)
    offsets: np.ndarray  # (k,)
    whiteners: np.ndarray  # k, 1 or 0 lower triangular d × d matrices, at least a tile high
    origin: np.ndarray  # (d,)
    anchors: np.ndarray  # (k, d)
    scales: np.ndarray  # (k, d), or (0, d) if each component has its own whitener


def encode_gaussians(
    weights: np.ndarray, means: np.ndarray, factors: np.ndarray, dtype: DTypeLike
) -> Gaussians:
    """Prepare a mixture whose precisions are PPᵀ.

    `factors` holds upper triangular P, as (k, d, d) or a shared (1, d, d), or diagonals as (k, d).
    """
    n_components, n_features = means.shape
    matrices = factors if factors.ndim == 3 else np.empty((0, n_features, n_features))
    whiteners = matrices.swapaxes(1, 2).astype(dtype, order="C", copy=False)
    if n_features < TILE_VECTORS:
        whiteners = np.zeros((len(matrices), TILE_VECTORS, n_features), dtype)
        whiteners[:, :n_features] = matrices.swapaxes(1, 2)
    # A model's own arrays are read-only, so copies are made so too and share their compilation.
    whiteners.setflags(write=False)
    origin, anchors, scales = np.zeros(n_features, dtype), means, factors
    if len(matrices) == n_components:
        scales = means[:0]
    elif len(matrices):
        origin[:] = np.einsum("k,kd", weights, means)
        anchors = np.einsum("kd,de->ke", means - origin.astype(float), factors[0].copy())
        scales = np.ones_like(means)
    diagonals = factors.diagonal(0, 1, 2) if len(matrices) else factors
    offsets = np.log(diagonals, dtype=float).sum(axis=1) + np.log(weights.astype(float) + _TINY)
    offsets -= n_features / 2 * math.log(2 * math.pi)
    means, offsets, anchors, scales = (
        np.array(part, dtype, order="C") for part in (means, offsets, anchors, scales)
    )
    return Gaussians(means, offsets, whiteners, origin, anchors, scales)


class _Workspace(NamedTuple):
    rows: np.ndarray
    panel: np.ndarray
    centred: np.ndarray
    shares: np.ndarray  # (k, lanes): the responsibilities
    densities: np.ndarray  # (lanes,): log p(x)


@allocator
def new_workspace(means: np.ndarray) -> _Workspace:
    (n_components, n_features), width = means.shape, lanes(means)
    return _Workspace(
        row_list(means),
        scratch((n_features, width), means),
        scratch((round_up(n_features, TILE_VECTORS), width), means),
        scratch((n_components, width), means),
        scratch(width, means),
    )


@inline
def is_tied(mixture: Gaussians) -> bool:
    return len(mixture.scales) > 0 and len(mixture.whiteners) > 0


@inline
def _mahalanobis(space: _Workspace, mean: np.ndarray, whitener: np.ndarray) -> Vector:
    # Centring on each component, before the product, keeps far and tight ones exact.
    centred = space.centred
    for f in range(len(mean)):
        store(centred, f, load(space.panel, f) - mean[f])
    total = full(mean, 0)
    for j in range(0, len(mean), TILE_VECTORS):
        depth, top = min(j + TILE_VECTORS, len(mean)), min(j, len(whitener) - TILE_VECTORS)
        a, b, c, d = multiply_add(zero_tile(mean), whitener, top, centred, 0, depth)
        # The last tile may overlap the one before, and the rows they share must count only once.
        if top < j:
            a, b, c = full(a, 0), full(b, 0) if top + 1 < j else b, full(c, 0) if top + 2 < j else c
        total += fma(a, a, b * b) + fma(c, c, d * d)
    return total


@inline
def _whiten(space: _Workspace, whitener: np.ndarray) -> None:
    panel = space.panel
    for j in range(0, len(panel), TILE_VECTORS):
        depth, top = min(j + TILE_VECTORS, len(panel)), min(j, len(whitener) - TILE_VECTORS)
        tile = multiply_add(zero_tile(panel), whitener, top, panel, 0, depth)
        for i in range(TILE_VECTORS):
            store(space.centred, top + i, tile[i])


@inline
def _scaled_distances(panel: np.ndarray, mixture: Gaussians, j: int, out: np.ndarray) -> None:
    """Write the squared scaled distances to components j and j + 1 into those rows of `out`.

    Taking two components at once lets them share each load of the panel.
    """
    anchors, scales, other = mixture.anchors, mixture.scales, np.uintp(min(j + 1, len(out) - 1))
    first = second = full(panel, 0)
    for f in range(anchors.shape[1]):
        x = load(panel, f)
        a, b = (x - anchors[j, f]) * scales[j, f], (x - anchors[other, f]) * scales[other, f]
        first, second = fma(a, a, first), fma(b, b, second)
    store(out, j, first)
    store(out, other, second)


@helper
def expect(X: np.ndarray, first: int, mixture: Gaussians, space: _Workspace) -> None:
    """Run the E step on the panel from row `first`, into `space.shares` and `space.densities`."""
    shares, panel = space.shares, space.panel
    consecutive_rows(first, len(X), space.rows)
    pack(X, space.rows, mixture.origin, 1.0, panel)
    if is_tied(mixture):
        _whiten(space, mixture.whiteners[0])
        panel = space.centred
    upcoming, ahead = space.rows[lanes(panel) :], prefetch_share(X, lanes(panel), len(shares))
    peak = full(shares, -np.inf)
    for j in range(len(shares)):
        prefetch(X, upcoming, j, ahead)
        if len(mixture.scales):
            if j % 2 == 0:
                _scaled_distances(panel, mixture, j, shares)
            distance = load(shares, j)
        else:
            distance = _mahalanobis(space, mixture.means[j], mixture.whiteners[j])
        score = fma(minimum(distance, np.finfo(shares.dtype).max), -0.5, mixture.offsets[j])
        store(shares, j, score)
        peak = maximum(score, peak)
    total = full(shares, 0)
    for j in range(len(shares)):
        share = exp(load(shares, j) - peak)
        store(shares, j, share)
        total += share
    store(space.densities, 0, peak + log(total))
    inverse = 1 / total
    for j in range(len(shares)):
        store(shares, j, load(shares, j) * inverse)


def density_work(mixture: Gaussians) -> int:
    return (
        mixture.whiteners.size // 2
        + _WORK_PER_FEATURE * mixture.means.size
        + _WORK_PER_COMPONENT * len(mixture.means)
    )


@parallel
def _posterior(
    queue: np.ndarray,
    X: np.ndarray,
    mixture: Gaussians,
    densities: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
) -> None:
    space, width = new_workspace(mixture.means), lanes(mixture.means)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            expect(X, first, mixture, space)
            store(densities, first, load(space.densities, 0))
            best = label = full(densities, 0)
            for j in range(len(space.shares)):
                share = load(space.shares, j)
                best, label = maximum(share, best), where(share > best, j, label)
            store(labels, first, label)
            store_rows(space.shares, first, min(width, stop - first), shares)


class Posterior(NamedTuple):
    log_densities: np.ndarray  # (n,)
    labels: np.ndarray  # (n,)
    responsibilities: np.ndarray  # (n, k), or (n, 0) if not asked for


def posterior(X: np.ndarray, mixture: Gaussians, with_responsibilities: bool) -> Posterior:
    n_rows, dtype = len(X), mixture.means.dtype
    width = lanes_of(dtype)
    densities, labels = np.empty(n_rows + width, dtype), np.empty(n_rows + width, np.int64)
    shares = np.empty((n_rows, len(mixture.means) if with_responsibilities else 0), dtype)
    height = rows_per_task(n_rows, density_work(mixture), width)
    _posterior(n_rows, height, X, mixture, densities, labels, shares)
    return Posterior(densities[:n_rows], labels[:n_rows], shares)
