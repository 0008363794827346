"""Minimise vᵀGv/2 − bᵀv over v ≥ 0 exactly, in float64, from a guess of which entries are zero."""

from typing import NamedTuple

import numpy as np

from ..compiler.jit import allocator, inline, round_up
from ..compiler.target import TILE_VECTORS, short_lanes_of
from ..simd.memory import load, load_short, scratch, store
from ..simd.vector import fma, full, lane_bits, lanes, maximum, where

# Each pivot is raised by this share of its diagonal entry, so that G may be singular.
_RIDGE = 1e-13
# Vectors have no ≤, so `x < _TINY` stands for x ≤ 0.
_TINY = 1e-300
_WIDTH = short_lanes_of(float)
# The slope b − Gv must exceed this share of b to free a coordinate. Less may be only rounding.
_SLOPE_TOLERANCE = 1e-12
# The active-set method stops after this many steps, in case rounding makes it cycle.
_STEPS_PER_COORDINATE, _EXTRA_STEPS = 3, 10


class _Workspace(NamedTuple):
    system: np.ndarray  # the lower triangle of G in the first k rows, and b in the next
    point: np.ndarray  # the current v
    free: np.ndarray  # the coordinates that are not held at zero
    upper: np.ndarray  # [G | b] on the free coordinates, which is eliminated in place
    inverses: np.ndarray  # the reciprocals of the elimination's pivots


@allocator
def workspace(rank: int) -> _Workspace:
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
def solve_point(space: _Workspace) -> None:
    """Solve by Lawson and Hanson's method, starting from `space.point` and overwriting it."""
    system, point, free, upper, _ = space
    size, entering = len(free), -1
    for _ in range(_STEPS_PER_COORDINATE * size + _EXTRA_STEPS):
        count = 0
        for j in range(size):
            free[np.uintp(count)] = j
            count += ((point[j] > 0) | (j == entering)) & (system[j, j] > 0)
        _solve_free(space, count)
        # Move towards the solution on the free coordinates, as far as v ≥ 0 allows.
        share, blocking = 1.0, -1
        for i in range(count):
            before, after = point[free[i]], upper[i, count]
            if after < 0 and before < share * (before - after):
                share, blocking = before / (before - after), int(free[i])
        for i in range(count):
            point[free[i]] = max(point[free[i]] * (1 - share) + share * upper[i, count], 0.0)
        if blocking >= 0:
            # A coordinate that blocks as soon as it is freed had a positive slope only by rounding.
            if blocking == entering:
                return
            point[blocking], entering = 0, -1
            continue
        entering, steepest = -1, 0.0
        for j in range(size):
            if point[j] == 0 and system[j, j] > 0:
                slope = system[size, j] * (1 - _SLOPE_TOLERANCE)
                for i in range(count):
                    other = int(free[i])
                    slope -= system[max(j, other), min(j, other)] * point[free[i]]
                if slope > 0 and slope > steepest * np.sqrt(system[j, j]):
                    entering, steepest = j, slope / np.sqrt(system[j, j])
        if entering < 0:
            return


@inline
def solve_lanes(gram: np.ndarray, b: np.ndarray, v: np.ndarray, work: np.ndarray) -> int:
    """Solve all lanes at once on the coordinates where v is positive, and overwrite v.

    `work` is (k + 2, k + 1, lanes). Return a bit mask of the lanes whose result is not the
    constrained optimum.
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
        slope = load(b, j) * (1 - _SLOPE_TOLERANCE)
        for i in range(rank):
            slope -= load(v, i) * gram[j, i]
        wrong |= lane_bits(~(where(load(inverses, j) > 0, -load(v, j), slope) < _TINY))
    return wrong
