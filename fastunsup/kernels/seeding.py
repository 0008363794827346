"""The two steps of greedy k-means++: weigh the candidates, and draw the next ones.

Both keep each row's squared distance to its closest seed, and take it by direct differences so
that a copy of a seed is at exactly zero and is never drawn again.
"""

import numpy as np

from .jit import inline, kernel, round_up
from .memory import load, plan_prefetch, prefetch, scratch, store
from .panel import consecutive_rows, pack
from .scalar import row_sum, squared_distance, weight_of
from .tasks import claim, parallel, rows_per_task
from .vector import Vector, fma, full, lanes, minimum

# Rows are drawn in two stages, a chunk and then a row in it. Every target's vector divides this.
CHUNK = 192


def unseeded(n_rows: int, dtype: np.dtype) -> np.ndarray:
    """The closest distances before any seed."""
    return np.full(round_up(n_rows, CHUNK), np.inf, dtype)


@inline
def _distance_pair(panel: np.ndarray, points: np.ndarray, j: int) -> tuple[Vector, Vector]:
    """Squared distances to points j and j + 1: two at once keep the adders busy."""
    first = second = full(panel, 0)
    other = min(j + 1, len(points) - 1)
    for f in range(len(panel)):
        x = load(panel, f)
        a, b = x - points[np.uintp(j), f], x - points[np.uintp(other), f]
        first, second = fma(a, a, first), fma(b, b, second)
    return first, second


@parallel
def _weigh(
    queue: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    points: np.ndarray,
    closest: np.ndarray,
    potentials: np.ndarray,
) -> None:
    width, n_pairs = lanes(points), (len(points) + 1) // 2
    panel, origin = scratch(X.shape[1], width, points), scratch(1, X.shape[1], points)[0]
    sums, rows = scratch(2 * n_pairs, width, points), scratch(1, width, queue)[0]
    lane_weights = scratch(1, width, points)[0]
    for _, start, stop in claim(queue):
        for chunk in range(start, stop, CHUNK):
            for j in range(len(sums)):
                store(sums, j, full(sums, 0))
            for first in range(chunk, min(chunk + CHUNK, stop), width):
                consecutive_rows(first, len(X), rows)
                pack(X, rows, origin, 1.0, panel)
                weight, near = full(points, 1), load(closest, first)
                if weights.size or first + width > stop:
                    for lane in range(width):
                        lane_weights[lane] = weight_of(weights, rows[lane]) * (first + lane < stop)
                    weight = load(lane_weights, 0)
                upcoming = plan_prefetch(X, first + width, width, n_pairs)
                for j in range(0, len(points), 2):
                    prefetch(upcoming, j // 2)
                    a, b = _distance_pair(panel, points, j)
                    if j == 0:
                        near = minimum(a, near)
                    store(sums, j, fma(weight, minimum(a, near), load(sums, j)))
                    store(sums, j + 1, fma(weight, minimum(b, near), load(sums, j + 1)))
                store(closest, first, near)
            for j in range(len(points)):
                potentials[j, chunk // CHUNK] = row_sum(sums, j)


def weigh(
    X: np.ndarray, weights: np.ndarray, points: np.ndarray, closest: np.ndarray
) -> np.ndarray:
    """Take points[0] as a seed, updating `closest`, and try each other point as one more.

    Returns Σw·closest as it would be with each point, by chunk: (len(points), n_chunks).
    """
    potentials = np.empty((len(points), len(closest) // CHUNK))
    height = rows_per_task(len(X), (2 * len(points) + 16) * (X.shape[1] + 2), CHUNK)
    _weigh(len(X), height, X, weights, points, closest, potentials)
    return potentials


@kernel
def draw(
    X: np.ndarray,
    weights: np.ndarray,
    seed: np.ndarray,
    closest: np.ndarray,
    chunks: np.ndarray,
    uniforms: np.ndarray,
) -> np.ndarray:
    """One row from each given chunk, by w·closest as it would be with `seed` (1, d) added."""
    drawn, running = np.empty((len(chunks), X.shape[1]), seed.dtype), np.empty(CHUNK)
    for i in range(len(chunks)):
        first = chunks[i] * CHUNK
        count, total = min(CHUNK, len(X) - first), 0.0
        for row in range(first, first + count):
            total += weight_of(weights, row) * min(closest[row], squared_distance(X, row, seed, 0))
            running[row - first] = total
        pick = 0
        while pick < count - 1 and running[pick] <= uniforms[i] * total:
            pick += 1
        for f in range(X.shape[1]):
            drawn[i, f] = X[first + pick, f]
    return drawn
