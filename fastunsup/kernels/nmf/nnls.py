"""Exact non-negative least squares for each row, with or without a weight for each entry.

Coordinate descent crawls when components are nearly parallel, and majorising crawls when most
entries are missing or far off. An active-set method on each row's own Gram matrix does neither.
All of it is float64.
"""

import numpy as np
from numpy.typing import DTypeLike

from ..compiler.jit import helper, round_up
from ..compiler.target import TILE_VECTORS, lanes_of
from ..linalg.active_set import solve_lanes, solve_point, workspace
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import load, scratch, store
from ..simd.panel import consecutive_rows, pack, row_list, store_rows
from ..simd.tile import add_product
from ..simd.vector import fma, full, lanes, pop_lane, where
from ..tuning import NNLS_DEPTH, NNLS_MOST_RANK_BY_LANE
from .factor import Penalty
from .hals import Descent, descend

# An entry of zero weight is given this weight, with its present fit as the target, so that a
# component which the row's other entries hardly constrain cannot run away.
_LEAN = 1e-4
# The coordinate descent that guesses which entries are zero has these `max_sweeps` and `tolerance`.
_GUESS_SWEEPS = 40, 1e-7
# The guess holds a coordinate at zero if its diagonal entry of G is no more than this. It is about
# the root of the least normal float32, so the reciprocals that are used stay well within range.
_LEAST_CURVATURE = 1e-19
# Beyond rank³ for elimination, an unweighted row is estimated to cost this many multiply-adds for
# each entry of G, and this many in overhead.
_EVEN_WORK_PER_GRAM_ENTRY, _EVEN_ROW_WORK = 64, 256
# Beyond forming and solving its system, a weighted row is estimated at this many multiply-adds.
_WEIGHTED_ROW_WORK = 4096


@parallel
def _solve_even(queue: np.ndarray, targets: np.ndarray, gram: np.ndarray, descent: Descent) -> None:
    like, rank, width = descent.gram, len(gram), lanes(gram)
    space, rows, zeros = workspace(rank), row_list(like), scratch(rank, gram)
    guess = scratch((len(like), lanes(like)), like)
    work = scratch((2 * len(like) + 1, lanes(like)), like)
    b, v = scratch((rank, width), gram), scratch((rank, width), gram)
    together = scratch((rank + 2, rank + 1, width * (rank <= NNLS_MOST_RANK_BY_LANE)), gram)
    for j in range(rank):
        store(
            work,
            len(like) + j,
            full(like, 1 / gram[j, j] if gram[j, j] > _LEAST_CURVATURE else 0.0),
        )
        for t in range(rank):
            space.system[j, t] = gram[j, t]
    for _, start, stop in claim(queue):
        for first in range(start, stop, lanes(like)):
            consecutive_rows(first, len(targets), rows)
            pack(targets, rows, zeros, 1.0, work)
            for j in range(len(guess)):
                store(guess, j, full(like, 0))
            # Coordinate descent in the guess's type, which may be float32, finds most of the zeros.
            descend(guess, work, descent)
            for top in range(0, min(lanes(like), stop - first), width):
                count = min(width, stop - first - top)
                pack(targets, rows[top:], zeros, 1.0, b)
                for j in range(rank):
                    for lane in range(width):
                        v[j, lane] = guess[j, np.uintp(top + lane)]
                left = (1 << count) - 1  # A set bit marks a lane that is still unsolved.
                if together.size:
                    left &= solve_lanes(gram, b, v, together)
                while left:
                    lane, left = pop_lane(left)
                    for j in range(rank):
                        space.point[j], space.system[rank, j] = guess[j, top + lane], b[j, lane]
                    solve_point(space)
                    for j in range(rank):
                        v[j, lane] = space.point[j]
                store_rows(v, first + top, count, targets)


def solve_even(targets: np.ndarray, gram: np.ndarray, guess_type: DTypeLike) -> None:
    """Overwrite each row b of `targets` with the v ≥ 0 that minimises vᵀGv/2 − bᵀv."""
    rank = len(gram)
    square = np.zeros([round_up(rank, TILE_VECTORS)] * 2, guess_type)
    square[:rank, :rank] = gram
    height = rows_per_task(
        len(targets),
        rank**3 + _EVEN_WORK_PER_GRAM_ENTRY * rank**2 + _EVEN_ROW_WORK,
        lanes_of(guess_type),
    )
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
    """Write one row's normal equations to `system`: H·diag(ω)·Hᵀ, followed by H·diag(ω)·x.

    `row[0]` holds the entries x, and `row[1]` their weights ω.
    """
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
    rank, space, row = len(H), workspace(len(H)), scratch((2, H.shape[1]), H)
    system, point = space.system, space.point
    weighted = scratch((len(system), round_up(NNLS_DEPTH, lanes(H))), H)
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
            solve_point(space)
            for j in range(rank):
                W[i, j] = point[j]


def solve_weighted(
    X: np.ndarray, weights: np.ndarray, H: np.ndarray, penalty: Penalty, guess: np.ndarray
) -> np.ndarray:
    """Return the W ≥ 0, as (rows, rank), that minimises Σ weights·(X − WH)² / 2 + the penalty."""
    X, weights = (np.require(part, float, ["C", "W"]) for part in (X, weights))
    (rank, n_features), width = H.shape, lanes_of(float)
    wide = np.zeros((round_up(rank, width), round_up(n_features, width)))
    wide[:rank, :n_features] = H
    strips = np.ascontiguousarray(wide.reshape(-1, width, wide.shape[1]).swapaxes(1, 2))
    W = np.array(guess, float, order="C")
    penalty = penalty._replace(costs=penalty.costs.astype(float))
    height = rows_per_task(len(X), rank**3 + 2 * rank**2 * n_features + _WEIGHTED_ROW_WORK, 1)
    _solve_weighted(len(X), height, X, weights, wide[:rank], strips, penalty, W)
    return W
