"""Exact non-negative least squares for each row, with or without a weight for each entry.

Coordinate descent crawls when components are nearly parallel, and majorising crawls when most
entries are missing or far off. An active-set method on each row's own Gram matrix does neither.
All of it is float64.
"""

import numpy as np

from .hals import Penalty
from .jit import helper, inline, round_up, summation
from .memory import load, scratch, store
from .target import TILE_VECTORS, lanes_of
from .tasks import claim, parallel, rows_per_task
from .tile import add_product
from .vector import fma, full, lanes, where

_RIDGE = 1e-13  # keeps dependent components solvable
# An entry of no weight leans this much towards its present fit, so that a component which the
# row hardly shows cannot run away.
_LEAN = 1e-4
_DEPTH = 128


@summation
def _dot(A: np.ndarray, i: int, B: np.ndarray, j: int, count: int) -> float:
    total = 0.0
    for t in range(count):
        total += A[np.uintp(i), t] * B[np.uintp(j), t]
    return total


@inline
def _solve_free(system: np.ndarray, free: np.ndarray, count: int, lower: np.ndarray) -> None:
    """Solve on the free coordinates by Cholesky, leaving the answer in row `count` of `lower`."""
    for i in range(count + 1):  # the last row substitutes forwards
        source = free[i] if i < count else len(free)
        for j in range(min(i, count)):
            lower[i, j] = (system[source, free[j]] - _dot(lower, i, lower, j, j)) / lower[j, j]
        if i < count:
            ridge = _RIDGE * system[source, source]
            pivot = system[source, source] - _dot(lower, i, lower, i, i)
            lower[i, i] = np.sqrt(max(pivot, 0) + ridge)
    for i in range(count - 1, -1, -1):
        value = lower[count, i] = lower[count, i] / lower[i, i]
        for j in range(i):
            lower[count, j] -= lower[i, j] * value


@helper
def nnls(system: np.ndarray, point: np.ndarray, free: np.ndarray, lower: np.ndarray) -> None:
    """Minimise vᵀGv/2 − bᵀv over v ≥ 0 (Lawson and Hanson), from the v in `point` (1, k).

    `system` holds G's lower triangle in its first k rows, and b in the next.
    """
    size, entering = len(free), -1
    for _ in range(3 * size + 10):
        count = 0
        for j in range(size):
            if (point[0, j] > 0 or j == entering) and system[j, j] > 0:
                free[count], count = j, count + 1
        _solve_free(system, free, count, lower)
        # Go towards that solution as far as the bounds allow.
        share, blocking = 1.0, -1
        for i in range(count):
            before, after = point[0, free[i]], lower[count, i]
            if after < 0 and before < share * (before - after):
                share, blocking = before / (before - after), free[i]
        for i in range(count):
            point[0, free[i]] = max(point[0, free[i]] * (1 - share) + share * lower[count, i], 0)
        if blocking >= 0:
            if blocking == entering:  # its gain was only rounding
                return
            point[0, blocking], entering = 0, -1
            continue
        entering, steepest = -1, 0.0
        for j in range(size):
            if point[0, j] == 0 and system[j, j] > 0:
                slope = system[size, j] * (1 - 1e-12) - _dot(system, j, point, 0, j)
                for i in range(j + 1, size):
                    slope -= system[i, j] * point[0, i]
                if slope > steepest * np.sqrt(system[j, j]):
                    entering, steepest = j, slope / np.sqrt(system[j, j])
        if entering < 0:
            return


@helper
def _weighted_system(
    row: np.ndarray,
    point: np.ndarray,
    H: np.ndarray,
    strips: np.ndarray,
    weighted: np.ndarray,
    system: np.ndarray,
) -> None:
    """H·diag(ω)·Hᵀ and then H·diag(ω)·x, where `row` holds x and then ω."""
    rank, width = len(H), lanes(H)
    system[:] = 0
    for first in range(0, H.shape[1], weighted.shape[1]):
        depth = min(weighted.shape[1], H.shape[1] - first)
        for f in range(0, depth, width):
            given, fit = load(row, (1, first + f)), full(H, 0)
            weight = where(given > 0, given, _LEAN)
            for j in range(rank):
                h = load(H, (j, first + f))
                fit = fma(h, point[0, j], fit)
                store(weighted, (j, f), weight * h)
            store(weighted, (rank, f), weight * where(given > 0, load(row, (0, first + f)), fit))
        for strip in range(len(strips)):
            top = strip * width
            add_product(weighted[top:], strips[strip, first:], depth, system[top:], top)


@parallel
def _solve(
    queue: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    H: np.ndarray,
    strips: np.ndarray,
    gram: np.ndarray,
    penalty: Penalty,
    W: np.ndarray,
) -> None:
    rank, height = len(H), round_up(len(H) + 1, TILE_VECTORS)
    row, weighted = scratch((2, H.shape[1]), H), scratch((height, round_up(_DEPTH, lanes(H))), H)
    system, lower = scratch((height, len(strips) * lanes(H)), H), scratch((rank + 1, rank), H)
    # A view of W would be counted, and threads would fight over the count.
    free, point = scratch(rank, np.intp), scratch((1, rank), H)
    for _, start, stop in claim(queue):
        for i in range(start, stop):
            for j in range(rank):
                point[0, j] = W[i, j]
            if weights.size:
                for f in range(X.shape[1]):
                    row[0, f], row[1, f] = X[i, f], weights[i, f]
                _weighted_system(row, point, H, strips, weighted, system)
            else:
                for j in range(rank):
                    system[rank, j] = X[i, j]
                    for t in range(j + 1):
                        system[j, t] = gram[j, t]
            for j in range(rank):
                system[j, j] += penalty.costs[i] * penalty.l2
                system[rank, j] -= penalty.costs[i] * penalty.l1
            nnls(system, point, free, lower)
            for j in range(rank):
                W[i, j] = point[0, j]


def _launch(
    X: np.ndarray,
    weights: np.ndarray,
    H: np.ndarray,
    gram: np.ndarray,
    penalty: Penalty,
    guess: np.ndarray,
) -> np.ndarray:
    (rank, n_features), width = H.shape, lanes_of(float)
    wide = np.zeros((round_up(rank, width), round_up(n_features, width)))
    wide[:rank, :n_features] = H
    strips = np.ascontiguousarray(wide.reshape(-1, width, wide.shape[1]).swapaxes(1, 2))
    W, penalty = (
        np.array(guess, float, order="C"),
        penalty._replace(costs=penalty.costs.astype(float)),
    )
    height = rows_per_task(len(X), rank**3 + 2 * rank**2 * weights.shape[1] + 4096, 1)
    _solve(len(X), height, X, weights, wide[:rank], strips, gram, penalty, W)
    return W


def solve_weighted(
    X: np.ndarray, weights: np.ndarray, H: np.ndarray, penalty: Penalty, guess: np.ndarray
) -> np.ndarray:
    """The W ≥ 0 (rows, rank) that minimises Σ weights·(X − WH)² / 2."""
    X, weights = (np.require(part, float, ["C", "W"]) for part in (X, weights))
    return _launch(X, weights, H, np.empty((0, 0)), penalty, guess)


def solve_even(
    targets: np.ndarray, gram: np.ndarray, penalty: Penalty, guess: np.ndarray
) -> np.ndarray:
    """The same where all weights are 1, from XHᵀ and HHᵀ."""
    return _launch(targets, np.empty((0, 0)), gram[:, :1], gram, penalty, guess)
