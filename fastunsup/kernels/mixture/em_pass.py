"""One pass of EM: each panel's responsibilities go straight into the moments of the M step."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import inline
from ..compiler.target import VECTOR_BYTES
from ..linalg.moments import Moments, Sums, empty_queues, enqueue, flush, merge_sums, plan_sums
from ..parallel.tasks import claim, parallel
from ..simd.memory import load, scratch, store
from ..simd.scalar import weight_of
from ..simd.vector import count_lanes, lane_bits, lanes, pop_lane, where
from ..tuning import (
    BAND_BYTES,
    BAND_MOST_PANELS,
    BAND_PANELS_PER_SUM,
    QUEUED_ROW_VECTORS,
    QUEUED_ROW_VECTORS_PER_SUM,
)
from .band_moments import add_band
from .density import Gaussians, Workspace, density_work, expect, new_workspace


class _Plan(NamedTuple):
    n_panels: int  # in a band
    most_queued: float  # a component with a share in more of a band's rows takes the whole band
    least_share: float  # a smaller responsibility is left out of the moments
    weight_factor: float  # brings the weights into a range that float32 can multiply


@inline
def _weigh(
    weights: np.ndarray, first: int, stop: int, plan: _Plan, space: Workspace, shares: np.ndarray
) -> float:
    """Turn a panel's responsibilities into weights, and return its negative log-likelihood."""
    loss, room = 0.0, space.densities
    for lane in range(lanes(room)):
        weight = weight_of(weights, np.uintp(first + lane)) if first + lane < stop else 0.0
        loss, room[lane] = loss - weight * room[lane], weight * plan.weight_factor
    for j in range(len(shares)):
        share = load(shares, j)
        store(shares, j, where(share > plan.least_share, share, 0) * load(room, 0))
    return loss


@parallel
def _em_pass(
    queue: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    mixture: Gaussians,
    plan: _Plan,
    sums: Sums,
    losses: np.ndarray,
) -> None:
    means, (k, d), width = mixture.means, mixture.means.shape, lanes(mixture.means)
    space, waiting = new_workspace(means), empty_queues(means)
    panels = scratch((plan.n_panels, d, width), means)
    shares = scratch((plan.n_panels, k, width), means)
    work = scratch((d + 1, plan.n_panels, width), means)
    for task, start, stop in claim(queue):
        loss = 0.0
        for top in range(start, stop, plan.n_panels * width):
            depth = min(plan.n_panels, -(-(stop - top) // width))
            for p in range(depth):
                first = top + p * width
                expect(X, first, mixture, space, panels[p], shares[p])
                loss += _weigh(weights, first, stop, plan, space, shares[p])
            for j in range(k):
                count = 0
                for p in range(depth):
                    count += count_lanes(lane_bits(load(shares, (p, j)) > 0))
                if count > plan.most_queued:
                    add_band(panels[:depth], shares, means, mixture.origin, j, work, sums, task)
                    continue
                for p in range(depth if count else 0):
                    sharing = lane_bits(load(shares, (p, j)) > 0)
                    while sharing:
                        lane, sharing = pop_lane(sharing)
                        if enqueue(
                            waiting, j, top + p * width + lane, shares[p, j, np.uintp(lane)]
                        ):
                            flush(X, means, waiting, j, sums, task)
        for j in range(k):
            flush(X, means, waiting, j, sums, task)
        losses[task] = loss


@functools.lru_cache
def _band(n_features: int, itemsize: int, diagonal: bool) -> tuple[int, float]:
    """Return a band's number of panels, and how many queued rows cost as much as the band does."""
    n_panels = min(max(BAND_BYTES // (n_features * VECTOR_BYTES), 1), BAND_MOST_PANELS)
    # Beside its products, each feature costs about two vector operations for centring and weighing.
    n_sums = n_features * (2 if diagonal else (n_features + 1) / 2 + 2)
    queued = QUEUED_ROW_VECTORS + QUEUED_ROW_VECTORS_PER_SUM * n_sums * itemsize / VECTOR_BYTES
    return n_panels, n_sums * (n_panels + BAND_PANELS_PER_SUM) / queued


def em_pass(
    X: np.ndarray, weights: np.ndarray, mixture: Gaussians, diagonal: bool, least_share: float = 0
) -> tuple[float, Moments]:
    """Return the total negative log-likelihood, and each component's moments about its mean.

    In the moments, a row counts by its weight times its responsibility, if that is not below
    `least_share`.
    """
    height, sums = plan_sums(len(X), density_work(mixture), mixture.means, diagonal)
    losses = np.empty(len(sums.weights))
    dtype, unit = mixture.means.dtype, 2.0 ** math.frexp(weights.max())[1] if weights.size else 1.0
    # A responsibility of half a rounding is lost beside the row's total of 1.
    least = max(least_share, float(np.finfo(dtype).eps) / 2)
    plan = _Plan(*_band(X.shape[1], dtype.itemsize, diagonal), least, 1 / unit)
    _em_pass(len(X), height, X, weights, mixture, plan, sums, losses)
    summed = merge_sums(sums, X.shape[1])
    for part in summed if unit != 1 else ():
        part *= unit
    return math.fsum(losses), summed
