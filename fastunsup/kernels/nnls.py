"""Exact non-negative least squares for each row, with or without a weight for each entry.

Coordinate descent crawls when components are nearly parallel, and majorising crawls when most
entries are missing or far off. An active-set method on each row's own Gram matrix does neither.
All of it is float64.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .hals import Descent, Penalty, descend
from .jit import allocator, helper, inline, round_up
from .memory import load, load_short, scratch, store
from .panel import consecutive_rows, pack, row_list, store_rows
from .target import TILE_VECTORS, lanes_of, short_lanes_of
from .tasks import claim, parallel, rows_per_task
from .tile import add_product
from .vector import fma, full, lane_bits, lanes, maximum, pop_lane, where

_RIDGE = 1e-13  # keeps dependent components solvable
# An entry of no weight leans this much towards its present fit, so that a component which the
# row hardly shows cannot run away.
_LEAN = 1e-4
_DEPTH, _WIDTH = 128, short_lanes_of(float)
_MOST_TOGETHER = 32  # components; beyond, it is sooner to solve each row on its own few
_TINY = 1e-300
_GUESS_SWEEPS = 40, 1e-7  # the most, and their tolerance


class _Workspace(NamedTuple):
    system: np.ndarray  # the lower triangle of G in the first k rows, and b in the next
    point: np.ndarray  # v
    free: np.ndarray  # the coordinates that are not held at zero
    upper: np.ndarray  # their system with b as a last column, and then its elimination
    inverses: np.ndarray  # of the pivots


@allocator
def _workspace(rank: int) -> _Workspace:
    point = scratch(rank, np.float64)
    system = scratch((round_up(rank + 1, TILE_VECTORS), round_up(rank, lanes(point))), point)
    upper = scratch((rank, round_up(rank + 1, _WIDTH)), point)
    return _Workspace(system, point, scratch(rank, np.uint32), upper, scratch(rank, point))


@inline
def _solve_free(space: _Workspace, count: int) -> None:
    """Solve on the free coordinates by LDLᵀ, leaving the answer in column `count` of `upper`."""
    system, _, free, upper, inverses = space
    zero, last = full(load_short(upper, 0), 0), np.uintp(count)
    for j in range(count):
        store(upper, (j, j - j % _WIDTH), zero)
        store(upper, (j, count - count % _WIDTH), zero)
        for i in range(np.uintp(j), last):
            upper[j, i] = system[free[i], free[j]]
        upper[j, last] = system[len(free), free[j]]
    for j in range(count):
        ridge = _RIDGE * upper[j, j]
        for first in range(j - j % _WIDTH, count + 1, _WIDTH):
            row = load_short(upper, (j, first))
            for t in range(j):
                row = fma(load_short(upper, (t, first)), -upper[t, j] * inverses[t], row)
            store(upper, (j, first), row)
        inverses[j] = 1 / (max(upper[j, j], 0.0) + ridge)
    for step in range(count):
        solved = np.uintp(count - 1 - step)
        value = upper[solved, last] = upper[solved, last] * inverses[solved]
        for t in range(solved):
            upper[t, last] -= upper[t, solved] * value


@inline
def _nnls(space: _Workspace) -> None:
    """Minimise vᵀGv/2 − bᵀv over v ≥ 0 (Lawson and Hanson), from the point and in its place."""
    system, point, free, upper, _ = space
    size, entering = len(free), -1
    for _ in range(3 * size + 10):
        count = 0
        for j in range(size):
            free[np.uintp(count)] = j
            count += ((point[j] > 0) | (j == entering)) & (system[j, j] > 0)
        _solve_free(space, count)
        # Go towards that solution as far as the bounds allow.
        share, blocking = 1.0, -1
        for i in range(count):
            before, after = point[free[i]], upper[i, count]
            if after < 0 and before < share * (before - after):
                share, blocking = before / (before - after), int(free[i])
        for i in range(count):
            point[free[i]] = max(point[free[i]] * (1 - share) + share * upper[i, count], 0.0)
        if blocking >= 0:
            if blocking == entering:  # its gain was only rounding
                return
            point[blocking], entering = 0, -1
            continue
        entering, steepest = -1, 0.0
        for j in range(size):
            if point[j] == 0 and system[j, j] > 0:
                slope = system[size, j] * (1 - 1e-12)
                for i in range(count):
                    other = int(free[i])
                    slope -= system[max(j, other), min(j, other)] * point[free[i]]
                if slope > 0 and slope > steepest * np.sqrt(system[j, j]):
                    entering, steepest = j, slope / np.sqrt(system[j, j])
        if entering < 0:
            return


@inline
def _solve_lanes(gram: np.ndarray, b: np.ndarray, v: np.ndarray, work: np.ndarray) -> int:
    """Solve all lanes at once on the coordinates where v is positive, in its place.

    Returns the bits of the lanes where that is not the optimum. `work` is (k + 2, k + 1, lanes).
    """
    rank, zero = len(gram), full(v, 0)
    inverses, scaled = work[rank], work[rank + 1]
    for j in range(rank):
        for t in range(j):
            store(scaled, t, -load(work, (t, j)) * load(inverses, t))
        for i in range(j, rank + 1):
            entry = full(v, gram[j, i]) if i < rank else load(b, j)
            for t in range(j):
                entry = fma(load(scaled, t), load(work, (t, i)), entry)
            store(work, (j, i), entry)
        # An inverse of zero leaves the coordinate out.
        inverse = 1 / (maximum(load(work, (j, j)), 0) + _RIDGE * gram[j, j])
        store(inverses, j, where(load(v, j) > 0, inverse, zero))
    for j in range(rank - 1, -1, -1):
        rest = load(work, (j, rank))
        for i in range(j + 1, rank):
            rest -= load(work, (j, i)) * load(v, i)
        store(v, j, rest * load(inverses, j) + 0)
    wrong = 0
    for j in range(rank):
        slope = load(b, j) * (1 - 1e-12)
        for i in range(rank):
            slope -= load(v, i) * gram[j, i]
        wrong |= lane_bits(~(where(load(inverses, j) > 0, -load(v, j), slope) < _TINY))
    return wrong


@parallel
def _solve_even(queue: np.ndarray, targets: np.ndarray, gram: np.ndarray, descent: Descent) -> None:
    like, rank, width = descent.gram, len(gram), lanes(gram)
    space, rows, zeros = _workspace(rank), row_list(like), scratch(rank, gram)
    guess = scratch((len(like), lanes(like)), like)
    work = scratch((2 * len(like) + 1, lanes(like)), like)
    b, v = scratch((rank, width), gram), scratch((rank, width), gram)
    together = scratch((rank + 2, rank + 1, width * (rank <= _MOST_TOGETHER)), gram)
    for j in range(rank):
        store(work, len(like) + j, full(like, 1 / gram[j, j] if gram[j, j] > 1e-19 else 0.0))
        for t in range(rank):
            space.system[j, t] = gram[j, t]
    for _, start, stop in claim(queue):
        for first in range(start, stop, lanes(like)):
            consecutive_rows(first, len(targets), rows)
            pack(targets, rows, zeros, 1.0, work)
            for j in range(len(guess)):
                store(guess, j, full(like, 0))
            descend(guess, work, descent)
            for top in range(0, min(lanes(like), stop - first), width):
                count = min(width, stop - first - top)
                pack(targets, rows[top:], zeros, 1.0, b)
                for j in range(rank):
                    for lane in range(width):
                        v[j, lane] = guess[j, np.uintp(top + lane)]
                left = (_solve_lanes(gram, b, v, together) if together.size else -1) & (
                    1 << count
                ) - 1
                while left:
                    lane, left = pop_lane(left)
                    for j in range(rank):
                        space.point[j], space.system[rank, j] = guess[j, top + lane], b[j, lane]
                    _nnls(space)
                    for j in range(rank):
                        v[j, lane] = space.point[j]
                store_rows(v, first + top, count, targets)


def solve_even(targets: np.ndarray, gram: np.ndarray, guess_type: DTypeLike) -> None:
    """Each row b of `targets` gives way to the v ≥ 0 that minimises vᵀGv/2 − bᵀv."""
    rank = len(gram)
    square = np.zeros([round_up(rank, TILE_VECTORS)] * 2, guess_type)
    square[:rank, :rank] = gram
    height = rows_per_task(len(targets), rank**3 + 64 * rank**2 + 256, lanes_of(guess_type))
    _solve_even(len(targets), height, targets, gram, Descent(square, *_GUESS_SWEEPS, 0.0))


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
                fit = fma(h, point[j], fit)
                store(weighted, (j, f), weight * h)
            store(weighted, (rank, f), weight * where(given > 0, load(row, (0, first + f)), fit))
        for strip in range(len(strips)):
            top = strip * width
            add_product(weighted[top:], strips[strip, first:], depth, system[top:], top)


@parallel
def _solve_weighted(
    queue: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    H: np.ndarray,
    strips: np.ndarray,
    penalty: Penalty,
    W: np.ndarray,
) -> None:
    rank, space, row = len(H), _workspace(len(H)), scratch((2, H.shape[1]), H)
    system, point = space.system, space.point
    weighted = scratch((len(system), round_up(_DEPTH, lanes(H))), H)
    for _, start, stop in claim(queue):
        for i in range(start, stop):
            for j in range(rank):
                point[j] = W[i, j]
            for f in range(X.shape[1]):
                row[0, f], row[1, f] = X[i, f], weights[i, f]
            _weighted_system(row, point, H, strips, weighted, system)
            for j in range(rank):
                system[j, j] += penalty.costs[i] * penalty.l2
                system[rank, j] -= penalty.costs[i] * penalty.l1
            _nnls(space)
            for j in range(rank):
                W[i, j] = point[j]


def solve_weighted(
    X: np.ndarray, weights: np.ndarray, H: np.ndarray, penalty: Penalty, guess: np.ndarray
) -> np.ndarray:
    """The W ≥ 0 (rows, rank) that minimises Σ weights·(X − WH)² / 2."""
    X, weights = (np.require(part, float, ["C", "W"]) for part in (X, weights))
    (rank, n_features), width = H.shape, lanes_of(float)
    wide = np.zeros((round_up(rank, width), round_up(n_features, width)))
    wide[:rank, :n_features] = H
    strips = np.ascontiguousarray(wide.reshape(-1, width, wide.shape[1]).swapaxes(1, 2))
    W = np.array(guess, float, order="C")
    penalty = penalty._replace(costs=penalty.costs.astype(float))
    height = rows_per_task(len(X), rank**3 + 2 * rank**2 * n_features + 4096, 1)
    _solve_weighted(len(X), height, X, weights, wide[:rank], strips, penalty, W)
    return W
