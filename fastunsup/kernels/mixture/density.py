"""Log-densities and responsibilities of rows under a Gaussian mixture."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..compiler.jit import allocator, helper, inline, kernel, round_up, summation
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
HALF_LOG_TAU = math.log(math.tau) / 2
_NO_PENALTIES = np.empty(0)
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
    scales: np.ndarray  # (k, d), (k, 1) if all columns share one, or (0, d) if there are whiteners


@kernel
def _fill_offsets(
    weights: np.ndarray, diagonals: np.ndarray, penalties: np.ndarray, offsets: np.ndarray
) -> None:
    for j in range(len(offsets)):
        own = j % len(diagonals)
        total = math.log(weights[j] + _TINY) - (penalties[own] if penalties.size else 0.0)
        for f in range(diagonals.shape[1]):
            total += math.log(diagonals[own, f]) - HALF_LOG_TAU
        offsets[j] = total


@summation
def _leading_dot(whitener: np.ndarray, i: int, z: np.ndarray) -> float:
    total = z.dtype.type(0)
    for f in range(i + 1):
        total += whitener[i, f] * z[f]
    return total


@kernel
def _whiten_rows(Z: np.ndarray, whiteners: np.ndarray, out: np.ndarray) -> None:
    for i in range(Z.shape[1]):
        for j in range(len(Z)):
            out[j, i] = _leading_dot(whiteners[0], i, Z[j])


def _at_least_a_tile_high(whiteners: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    count, height, n_features = whiteners.shape
    if height < TILE_VECTORS:
        padded = np.zeros((count, TILE_VECTORS, n_features), dtype)
        padded[:, :height] = whiteners
    else:
        padded = whiteners.astype(dtype, order="C", copy=False).view()
    # A model's own arrays are read-only, so copies are made so too and share their compilation.
    padded.setflags(write=False)
    return padded


def encode_gaussians(
    weights: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    dtype: DTypeLike,
    penalties: np.ndarray = _NO_PENALTIES,
) -> Gaussians:
    """Prepare a mixture whose precisions are PPᵀ.

    `factors` holds upper triangular P, as (k, d, d) or a shared (1, d, d), or diagonals as (k, d).
    `penalties`, one for each factor, are taken from the log-densities.
    """
    k, d = means.shape
    origin, offsets = np.zeros(d, dtype), np.empty(k, dtype)
    own = anchors = np.array(means, dtype, order="C")
    if factors.ndim == 2:
        diagonals, lower, scales = factors, np.empty((0, d, d)), np.array(factors, dtype, order="C")
        if (scales == scales[:, :1]).all():
            scales = scales[:, :1].copy()
    else:
        diagonals, lower, scales = factors.diagonal(0, 1, 2), factors.swapaxes(1, 2), own[:0]
    whiteners = _at_least_a_tile_high(lower, dtype)
    if 0 < len(lower) < k:
        origin[:], anchors = np.einsum("k,kd", weights, means), np.empty_like(own)
        _whiten_rows(np.subtract(means, origin, dtype=float, order="C"), whiteners, anchors)
    _fill_offsets(
        np.array(weights, float), np.array(diagonals, float, order="C"), penalties, offsets
    )
    return Gaussians(own, offsets, whiteners, origin, anchors, scales)


def along_means(mixture: Gaussians) -> tuple[Gaussians, np.ndarray]:
    """Keep only the whitened directions in which a tied mixture's means differ.

    The others add the same ‖V(x − origin)‖² to every squared distance, so they do not change the
    responsibilities. V is returned too.
    """
    whitener, dtype = mixture.whiteners[0].astype(float), mixture.means.dtype
    anchors = (mixture.means.astype(float) - mixture.origin) @ whitener.T
    basis = np.linalg.qr(anchors.T).Q
    projection = basis.T @ whitener
    kept = _at_least_a_tile_high(projection[None], dtype), (anchors @ basis).astype(dtype)
    return mixture._replace(whiteners=kept[0], anchors=kept[1]), whitener - basis @ projection


class Workspace(NamedTuple):
    rows: np.ndarray
    centred: np.ndarray  # (d, lanes)
    lone: np.ndarray  # (d,): the same, if there is only one row
    densities: np.ndarray  # (lanes,): log p(x)


@allocator
def new_workspace(means: np.ndarray) -> Workspace:
    centred = scratch((round_up(means.shape[1], TILE_VECTORS), lanes(means)), means)
    return Workspace(
        row_list(means), centred, scratch(len(centred), means), scratch(lanes(means), means)
    )


@inline
def _mahalanobis(
    panel: np.ndarray, mean: np.ndarray, whitener: np.ndarray, centred: np.ndarray
) -> Vector:
    # Centring on each component, before the product, keeps far and tight ones exact.
    for f in range(len(mean)):
        store(centred, f, load(panel, f) - mean[f])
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
def _lone_mahalanobis(
    x: np.ndarray, mean: np.ndarray, whitener: np.ndarray, z: np.ndarray
) -> float:
    """Return one row's squared distance, with its features along the lanes."""
    total = 0.0
    for f in range(len(mean)):
        z[f] = mean.dtype.type(x[f]) - mean[f]
    for i in range(len(mean)):
        total += _leading_dot(whitener, i, z) ** 2
    return total


@inline
def _whiten(panel: np.ndarray, whitener: np.ndarray, out: np.ndarray) -> None:
    """Multiply a panel by a lower triangular matrix, or by any with fewer rows than columns."""
    for j in range(0, len(whitener), TILE_VECTORS):
        depth = len(panel) if len(whitener) < len(panel) else min(j + TILE_VECTORS, len(panel))
        top = min(j, len(whitener) - TILE_VECTORS)
        tile = multiply_add(zero_tile(panel), whitener, top, panel, 0, depth)
        for i in range(TILE_VECTORS):
            store(out, top + i, tile[i])


@inline
def _scaled_distances(panel: np.ndarray, mixture: Gaussians, j: int, out: np.ndarray) -> None:
    """Write the squared scaled distances to components j and j + 1 into those rows of `out`.

    Taking two components at once lets them share each load of the panel.
    """
    anchors, scales = mixture.anchors, mixture.scales
    one, other = np.uintp(j), np.uintp(min(j + 1, len(out) - 1))
    first = second = full(panel, 0)
    if scales.shape[1] == 1 or not len(scales):
        for f in range(anchors.shape[1]):
            x = load(panel, f)
            a, b = x - anchors[one, f], x - anchors[other, f]
            first, second = fma(a, a, first), fma(b, b, second)
        if len(scales):
            first = first * scales[one, 0] * scales[one, 0]
            second = second * scales[other, 0] * scales[other, 0]
    else:
        for f in range(anchors.shape[1]):
            x = load(panel, f)
            a, b = (
                (x - anchors[one, f]) * scales[one, f],
                (x - anchors[other, f]) * scales[other, f],
            )
            first, second = fma(a, a, first), fma(b, b, second)
    store(out, one, first)
    store(out, other, second)


@helper
def expect(
    X: np.ndarray,
    first: int,
    mixture: Gaussians,
    space: Workspace,
    panel: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Pack the panel from row `first`, and run the E step into `shares` and `space.densities`."""
    consecutive_rows(first, len(X), space.rows)
    pack(X, space.rows, mixture.origin, 1.0, panel)
    whiteners, means = mixture.whiteners, mixture.means
    if 0 < len(whiteners) < len(means):
        _whiten(panel, whiteners[0], space.centred)
        panel = space.centred
    upcoming, ahead = space.rows[lanes(panel) :], prefetch_share(X, lanes(panel), len(shares))
    peak = full(shares, -np.inf)
    for j in range(len(shares)):
        prefetch(X, upcoming, j, ahead)
        if len(whiteners) < len(means):
            if j % 2 == 0:
                _scaled_distances(panel, mixture, j, shares)
            distance = load(shares, j)
        elif len(X) == 1:
            distance = full(shares, _lone_mahalanobis(X[0], means[j], whiteners[j], space.lone))
        else:
            distance = _mahalanobis(panel, means[j], whiteners[j], space.centred)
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
    means, width = mixture.means, lanes(mixture.means)
    space = new_workspace(means)
    panel, own = scratch((means.shape[1], width), means), scratch((len(means), width), means)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            expect(X, first, mixture, space, panel, own)
            store(densities, first, load(space.densities, 0))
            best = label = full(densities, 0)
            for j in range(len(own)):
                share = load(own, j)
                best, label = maximum(share, best), where(share > best, j, label)
            store(labels, first, label)
            store_rows(own, first, min(width, stop - first), shares)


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
