"""Coordinate descent on many non-negative least-squares problems that share a Gram matrix.

Each lane minimises vᵀGv / 2 − bᵀv + a penalty, over v ≥ 0. With a factor of NMF along the lanes
this is HALS (Cichocki and Phan 2009).
"""

from typing import NamedTuple

import numpy as np

from ..compiler.jit import helper, inline
from ..compiler.target import TILE_VECTORS, lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import load, scratch, store
from ..simd.tile import multiply_add, zero_tile
from ..simd.vector import Vector, fma, full, lane_bits, lanes, maximum, where
from .factor import Factor, Penalty, copy_strip, successor

# An item's descent is estimated to cost this many multiply-adds for each entry of G.
_WORK_PER_GRAM_ENTRY = 4


class Descent(NamedTuple):
    gram: np.ndarray  # G, padded like the factor
    max_sweeps: int
    # A lane stops when a sweep gains no more than this share of what its first sweep gained.
    tolerance: float
    momentum: float


@inline
def _step(own: np.ndarray, work: np.ndarray, j: int, fitted: Vector, active: Vector) -> Vector:
    """Minimise over coordinate j, given fitted = (Gv)[j], and return the change."""
    before, target, rate = load(own, j), load(work, j), load(work, len(own) + j)
    slope = target - load(work, 2 * len(own)) * before - fitted
    after = maximum(fma(slope, where(active, rate, 0), before), 0)
    store(own, j, after)
    return after - before


@helper
def descend(own: np.ndarray, work: np.ndarray, descent: Descent) -> None:
    """Improve one vector-wide strip in place. A lane's result does not depend on the others.

    `work` holds b, then the inverse of each coordinate's curvature, and last the ridge.
    """
    gram = descent.gram
    gain, enough = full(own, 1), full(own, 0)
    for sweep in range(descent.max_sweeps):
        active = gain > enough
        if not lane_bits(active):
            break
        gain = full(own, 0)
        for j in range(0, len(own), TILE_VECTORS):
            # The tile gives Gv for four coordinates. Each is then corrected for the steps just
            # taken on the coordinates before it in the tile.
            a, b, c, d = multiply_add(zero_tile(own), gram, j, own, 0, len(own))
            a = _step(own, work, j, a, active)
            b = _step(own, work, j + 1, fma(a, gram[j, j + 1], b), active)
            c = fma(a, gram[j, j + 2], fma(b, gram[j + 1, j + 2], c))
            c = _step(own, work, j + 2, c, active)
            d = fma(a, gram[j, j + 3], fma(b, gram[j + 1, j + 3], fma(c, gram[j + 2, j + 3], d)))
            d = _step(own, work, j + 3, d, active)
            gain = fma(a * a, gram[j, j], fma(b * b, gram[j + 1, j + 1], gain))
            gain = fma(c * c, gram[j + 2, j + 2], fma(d * d, gram[j + 3, j + 3], gain))
        if sweep == 0:
            enough = gain * descent.tolerance


@parallel
def _improve(
    queue: np.ndarray,
    targets: np.ndarray,
    penalty: Penalty,
    descent: Descent,
    old: Factor,
    new: Factor,
) -> None:
    width, rank = lanes(targets), len(targets)
    own, work = scratch((rank, width), targets), scratch((2 * rank + 1, width), targets)
    tiny = np.finfo(targets.dtype).tiny ** 0.5
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            cost = load(penalty.costs, first)
            copy_strip(old.point, first, own)
            for j in range(rank):
                store(work, j, load(targets, (j, first)) - cost * penalty.l1)
                store(work, rank + j, 1 / maximum(cost * penalty.l2 + descent.gram[j, j], tiny))
            store(work, 2 * rank, cost * penalty.l2)
            descend(own, work, descent)
            for j in range(rank):
                plain = load(own, j)
                step = plain - load(old.plain, (j, first))
                store(new.plain, (j, first), plain)
                store(new.point, (j, first), maximum(fma(step, descent.momentum, plain), 0))


def improve(
    old: Factor, n_items: int, targets: np.ndarray, penalty: Penalty, descent: Descent
) -> Factor:
    """Return the factor after coordinate descent from `old` and extrapolation.

    Each column of `targets` is the b of one item's problem.
    """
    dtype = old.point.dtype
    new = successor(old, n_items)
    height = rows_per_task(n_items, _WORK_PER_GRAM_ENTRY * descent.gram.size, lanes_of(dtype))
    _improve(n_items, height, targets.astype(dtype, copy=False), penalty, descent, old, new)
    return new
