"""Exact non-negative least squares for each row, reweighted under a loss.

Coordinate descent crawls when components are nearly parallel, and majorising crawls when most
entries are missing or far off. An active-set method on each row's own Gram matrix does neither.
All of it is float64.
"""

import numpy as np

from .jit import helper, inline, round_up, summation
from .losses import Loss, terms
from .memory import load, scratch, store
from .scalar import row_sum
from .target import TILE_VECTORS, lanes_of
from .tasks import claim, parallel, rows_per_task
from .tile import multiply_add, zero_tile
from .vector import fma, full, lanes, where

_RIDGE = 1e-13  # keeps dependent components solvable
# A missing entry leans this much towards its present fit, so that a component which the row
# hardly shows cannot run away.
_MISSING_WEIGHT = 1e-4
_MOST_STEPS, _SETTLED = 100, 1e-4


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
def _weigh(
    row: np.ndarray, point: np.ndarray, H: np.ndarray, loss: Loss, weighted: np.ndarray
) -> float:
    """Fill `weighted` with ωH and then ωx at this point, and return the row's loss."""
    rank, total = len(H), full(H, 0)
    for f in range(0, H.shape[1], lanes(H)):
        x, fit = load(row, (0, f)), full(H, 0)
        for j in range(rank):
            fit = fma(load(H, (j, f)), point[0, j], fit)
        value, weight = terms(loss, where(x == x, x - fit, 0))
        weight, total = where(x == x, weight, _MISSING_WEIGHT), total + value
        for j in range(rank):
            store(weighted, (j, f), weight * load(H, (j, f)))
        store(weighted, (rank, f), weight * where(x == x, x, fit))
    store(row, (1, 0), total)
    return row_sum(row[:, : lanes(H)], 1)


@helper
def _multiply_out(weighted: np.ndarray, strips: np.ndarray, system: np.ndarray) -> None:
    for strip in range(len(strips)):
        column = strip * lanes(system)
        for j in range(column, len(weighted), TILE_VECTORS):
            tile = multiply_add(zero_tile(system), weighted, j, strips[strip], 0, strips.shape[1])
            for i in range(TILE_VECTORS):
                store(system, (j + i, column), tile[i])


@parallel
def _polish(
    queue: np.ndarray,
    X: np.ndarray,
    unit: float,
    H: np.ndarray,
    strips: np.ndarray,
    gram: np.ndarray,
    loss: Loss | None,
    W: np.ndarray,
) -> None:
    rank, n_features, height = len(H), X.shape[1], round_up(len(H) + 1, TILE_VECTORS)
    row, weighted = scratch(2, H.shape[1], H), scratch(height, H.shape[1], H)
    system, lower = scratch(height, len(strips) * lanes(H), H), scratch(rank + 1, rank, H)
    free = np.empty(rank, np.intp)
    for i in range(rank):
        for j in range(rank):
            system[i, j] = gram[i, j]
    for _, start, stop in claim(queue):
        for i in range(start, stop):
            point = W[i : i + 1]
            for f in range(n_features):
                row[0, f] = X[i, f] / unit
            if loss is None:
                for j in range(rank):
                    system[rank, j] = _dot(H, j, row, 0, n_features)
                nnls(system, point, free, lower)
                continue
            last = np.inf
            for _ in range(_MOST_STEPS):
                value = _weigh(row, point, H, loss, weighted)
                if not last - value > _SETTLED * value + 1e-24:
                    break
                _multiply_out(weighted, strips, system)
                nnls(system, point, free, lower)
                last = value


def polish(X: np.ndarray, unit: float, H: np.ndarray, loss: Loss | None, W: np.ndarray) -> None:
    """Make W (rows, rank) the best coefficients for X / unit, in place and from a good guess."""
    (rank, n_features), width = H.shape, lanes_of(float)
    padded = np.zeros((round_up(rank, width), round_up(n_features, width)))
    padded[:rank, :n_features] = H
    strips = np.ascontiguousarray(padded.reshape(-1, width, padded.shape[1]).swapaxes(1, 2))
    row_work = rank**3 + rank * n_features * (8 if loss is None else 4 * rank) + 1024
    height = rows_per_task(len(X), row_work, 1)
    _polish(len(X), height, X, unit, padded[:rank], strips, H @ H.T, loss, W)
