"""One pass of EM: each panel's responsibilities go straight into the moments of the M step."""

import numpy as np

from ..linalg.moments import (
    DIAGONAL_ROWS,
    Moments,
    Sums,
    empty_queues,
    enqueue,
    flush,
    merge_sums,
    plan_sums,
)
from ..parallel.tasks import claim, parallel
from ..simd.memory import load
from ..simd.scalar import weight_of
from ..simd.vector import count_lanes, lane_bits, lanes, pop_lane, where
from ..tuning import LANE_PAIRS_PER_QUEUED_ROW
from .density import Gaussians, density_work, expect, is_tied, new_workspace
from .lane_moments import add_panel, flush_lanes, lane_sums

# Lane sums run in the tile's type, and move into float64 after this many panels.
_LANE_PANELS = 128
# Queueing a row is cheaper for diagonal covariances, while lane sums still take every pair. The
# pairs then count this many times in the choice between the two.
_DIAGONAL_PAIR_FACTOR = 3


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
    space, waiting, width = new_workspace(means), empty_queues(means), lanes(means)
    # A responsibility this small is lost in rounding beside the row's total of 1, so it is skipped.
    negligible = np.finfo(means.dtype).eps / 2
    # Unweighted rows of few features can be summed straight from the panel, lane by lane. That
    # needs the panel to hold x itself, whereas a tied mixture centres it.
    lanewise = lane_sums(means, not weights.size and not is_tied(mixture))
    n_pairs = lanewise.shape[1] * (
        _DIAGONAL_PAIR_FACTOR if sums.products.shape[2] == DIAGONAL_ROWS else 1
    )
    for task, start, stop in claim(queue):
        loss = 0.0
        for first in range(start, stop, width):
            expect(X, first, mixture, space)
            count = min(width, stop - first)
            for lane in range(count):
                loss -= weight_of(weights, first + lane) * space.densities[lane]
            due = (first - start) // width % _LANE_PANELS == _LANE_PANELS - 1
            for j in range(len(means)):
                if due:
                    flush_lanes(lanewise, X.shape[1], j, sums, task)
                share = load(space.shares, j)
                sharing = lane_bits(share > negligible)
                if (
                    n_pairs
                    and count == width
                    and LANE_PAIRS_PER_QUEUED_ROW * count_lanes(sharing) > n_pairs
                ):
                    add_panel(space.panel, means, j, where(share > negligible, share, 0), lanewise)
                    continue
                while sharing:
                    lane, sharing = pop_lane(sharing)
                    if lane < count:
                        weight = weight_of(weights, first + lane) * space.shares[j, lane]
                        if enqueue(waiting, j, first + lane, weight):
                            flush(X, means, waiting, j, sums, task)
        for j in range(len(means)):
            flush(X, means, waiting, j, sums, task)
            flush_lanes(lanewise, X.shape[1], j, sums, task)
        losses[task] = loss


def em_pass(
    X: np.ndarray, weights: np.ndarray, mixture: Gaussians, diagonal: bool
) -> tuple[float, Moments]:
    """Return the total negative log-likelihood, and each component's moments about its mean.

    In the moments, a row counts by its weight times its responsibility.
    """
    height, sums = plan_sums(len(X), density_work(mixture), mixture.means, diagonal)
    losses = np.empty(len(sums.weights))
    _em_pass(len(X), height, X, weights, mixture, sums, losses)
    return float(losses.sum()), merge_sums(sums, X.shape[1])
