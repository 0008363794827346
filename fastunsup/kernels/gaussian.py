"""Log-densities and responsibilities of a Gaussian mixture, and the fused pass of EM."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .elementary import exp, log
from .jit import allocator, helper, inline, round_up
from .memory import load, scratch, store
from .moments import Moments, Sums, empty_queues, enqueue, flush, merge_sums, plan_sums
from .panel import consecutive_rows, pack, prefetch, prefetch_share, row_list, store_rows
from .scalar import weight_of
from .target import TILE_VECTORS, lanes_of
from .tasks import claim, parallel, rows_per_task
from .tile import multiply_add, zero_tile
from .vector import Vector, fma, full, lane_bits, lanes, maximum, minimum, pop_lane, where


class Gaussians(NamedTuple):
    """log(π·N(x)) = offset − ‖whitener·(x − mean)‖² / 2 for each component."""

    means: np.ndarray  # (k, d)
    whiteners: np.ndarray  # (k, d padded to whole tiles, d), lower triangular
    offsets: np.ndarray  # (k,)


def encode_gaussians(
    weights: np.ndarray, means: np.ndarray, precision_factors: np.ndarray, dtype: DTypeLike
) -> Gaussians:
    """Prepare a mixture whose precisions are P·Pᵀ, with each P upper triangular."""
    n_components, n_features = means.shape
    whiteners = np.zeros((n_components, round_up(n_features, TILE_VECTORS), n_features), dtype)
    whiteners[:, :n_features] = precision_factors.transpose(0, 2, 1)
    log_determinants = np.log(precision_factors.diagonal(0, 1, 2), dtype=float).sum(axis=1)
    offsets = np.log(weights, dtype=float) + log_determinants - n_features / 2 * np.log(2 * np.pi)
    return Gaussians(np.array(means, dtype, order="C"), whiteners, offsets.astype(dtype))


class _Workspace(NamedTuple):
    rows: np.ndarray
    origin: np.ndarray
    panel: np.ndarray
    centred: np.ndarray
    shares: np.ndarray  # (k, lanes): the responsibilities
    densities: np.ndarray  # (lanes,): log p(x)


@allocator
def _workspace(means: np.ndarray) -> _Workspace:
    (n_components, n_features), width = means.shape, lanes(means)
    return _Workspace(
        row_list(means),
        scratch(1, n_features, means)[0],
        scratch(n_features, width, means),
        scratch(n_features, width, means),
        scratch(n_components, width, means),
        scratch(1, width, means)[0],
    )


@inline
def _mahalanobis(space: _Workspace, mean: np.ndarray, whitener: np.ndarray) -> Vector:
    # Centring on each component, before the product, keeps far and tight ones exact.
    centred = space.centred
    for f in range(len(mean)):
        store(centred, f, load(space.panel, f) - mean[f])
    total = full(mean, 0)
    for j in range(0, len(mean), TILE_VECTORS):
        depth = min(j + TILE_VECTORS, len(mean))
        a, b, c, d = multiply_add(zero_tile(mean), whitener, j, centred, 0, depth)
        total += fma(a, a, b * b) + fma(c, c, d * d)
    return total


@helper
def _expect(X: np.ndarray, first: int, mixture: Gaussians, space: _Workspace) -> None:
    """Fill in the shares and densities of the rows from `first`."""
    shares = space.shares
    consecutive_rows(first, len(X), space.rows)
    pack(X, space.rows, space.origin, 1.0, space.panel)
    ahead = prefetch_share(X, space.rows, len(shares))
    peak = full(shares, -np.inf)
    for j in range(len(shares)):
        prefetch(X, space.rows, j, ahead)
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


@parallel
def _em_pass(
    queue: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    mixture: Gaussians,
    sums: Sums,
    losses: np.ndarray,
) -> None:
    means = mixture.means
    space, waiting, width = _workspace(means), empty_queues(means), lanes(means)
    negligible = np.finfo(means.dtype).eps / 2  # such a share cannot change a sum
    for task, start, stop in claim(queue):
        loss = 0.0
        for first in range(start, stop, width):
            _expect(X, first, mixture, space)
            count = min(width, stop - first)
            for lane in range(count):
                loss -= weight_of(weights, first + lane) * space.densities[lane]
            for j in range(len(means)):
                sharing = lane_bits(load(space.shares, j) > negligible)
                while sharing:
                    lane, sharing = pop_lane(sharing)
                    if lane < count:
                        weight = weight_of(weights, first + lane) * space.shares[j, lane]
                        if enqueue(waiting, j, first + lane, weight):
                            flush(X, means, waiting, j, sums, task)
        for j in range(len(means)):
            flush(X, means, waiting, j, sums, task)
        losses[task] = loss


def _row_work(mixture: Gaussians) -> int:
    return mixture.whiteners.size // 2 + 8 * mixture.means.size + 32 * len(mixture.means)


def em_pass(X: np.ndarray, weights: np.ndarray, mixture: Gaussians) -> tuple[float, Moments]:
    """The total negative log-likelihood, and the moments about the means by responsibility."""
    height, sums = plan_sums(len(X), _row_work(mixture), mixture.means)
    losses = np.empty(len(sums.weights))
    _em_pass(len(X), height, X, weights, mixture, sums, losses)
    return float(losses.sum()), merge_sums(sums, X.shape[1])


@parallel
def _posterior(
    queue: np.ndarray,
    X: np.ndarray,
    mixture: Gaussians,
    densities: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
) -> None:
    space, width = _workspace(mixture.means), lanes(mixture.means)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            _expect(X, first, mixture, space)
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
    height = rows_per_task(n_rows, _row_work(mixture), width)
    _posterior(n_rows, height, X, mixture, densities, labels, shares)
    return Posterior(densities[:n_rows], labels[:n_rows], shares)
