"""Exact nearest centres at the speed of a float32 matrix product.

The tile scores a centre by ‖c‖² − 2x·c, which cancels. So each row also keeps its runner-up and
a bound on the rounding error. Where the two scores are closer than that, the contenders are
compared by float64 differences. The label is always the one that float64 differences give, and
the lowest on a tie.
"""

from typing import NamedTuple

import numpy as np

from .codebook import Codebook
from .jit import helper, inline
from .memory import load, plan_prefetch, prefetch, scratch, store
from .panel import consecutive_rows, pack
from .scalar import squared_distance
from .target import TILE_VECTORS, lanes_of
from .tasks import claim, parallel, rows_per_task
from .tile import multiply_add, tile_of
from .vector import Vector, fma, full, lane_bits, lanes, maximum, minimum, pop_lane, sqrt, where


class Ranking(NamedTuple):
    """The two lowest scores so far in each lane, and the centre that has the lowest."""

    best: Vector
    second: Vector
    label: Vector


@inline
def _rank(ranking: Ranking, score: Vector, centre: int) -> Ranking:
    best, second, label = ranking
    label = where(score < best, centre, label)
    return Ranking(minimum(score, best), minimum(maximum(score, best), second), label)


@inline
def scan(
    panel: np.ndarray, book: Codebook, n_tiles: int, lowest: np.ndarray, upcoming: tuple[int, int]
) -> Ranking:
    """Rank the centres of the first tiles. `lowest` gets each tile's best score, for `settle`."""
    ranking = Ranking(full(panel, np.inf), full(panel, np.inf), full(panel, 0))
    for tile in range(n_tiles):
        prefetch(upcoming, tile)
        j = tile * TILE_VECTORS
        a, b, c, d = multiply_add(tile_of(book.norms, j), book.doubled, j, panel, 0, len(panel))
        store(lowest, tile, minimum(minimum(a, b), minimum(c, d)))
        ranking = _rank(_rank(_rank(_rank(ranking, a, j), b, j + 1), c, j + 2), d, j + 3)
    return ranking


@inline
def norm_and_error(panel: np.ndarray, book: Codebook, score: Vector) -> tuple[Vector, Vector]:
    """‖x‖², and a bound on the rounding error of any score up to `score`."""
    norm = full(panel, 0)
    for f in range(len(panel)):
        x = load(panel, f)
        norm = fma(x, x, norm)
    # The error is at most (d + 8)·u·‖c‖·(‖c‖ + 2‖x‖), where ‖c‖ ≤ ‖x‖ + ‖x − c‖.
    roundoff = (len(panel) + 8) * np.finfo(panel.dtype).eps / 2
    length = sqrt(norm)
    reach = fma(length, 1 + 2 * np.sqrt(roundoff), sqrt(maximum(score + norm, 0)))
    reach = minimum(reach, book.radius)
    underflow = np.finfo(panel.dtype).tiny / roundoff
    return norm, fma(reach * roundoff, fma(length, 2, reach), underflow)


@helper
def settle(
    X: np.ndarray, row: int, centres: np.ndarray, lowest: np.ndarray, lane: int, limit: float
) -> int:
    """The nearest centre by float64 differences, among the tiles that score up to `limit`."""
    best, label = np.inf, 0
    for tile in range(len(lowest)):
        if not lowest[tile, lane] > limit:  # overflow leaves NaN, which must pass
            for j in range(tile * TILE_VECTORS, min((tile + 1) * TILE_VECTORS, len(centres))):
                distance = squared_distance(X, row, centres, j)
                if distance < best:
                    best, label = distance, j
    return label


@parallel
def _assign(queue: np.ndarray, X: np.ndarray, book: Codebook, labels: np.ndarray) -> None:
    width, n_tiles = lanes(book.norms), len(book.norms) // TILE_VECTORS
    panel, lowest = scratch(X.shape[1], width, book.norms), scratch(n_tiles, width, book.norms)
    limits, rows = scratch(1, width, book.norms), scratch(1, width, queue)[0]
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(X), rows)
            pack(X, rows, book.origin, book.scale, panel)
            upcoming = plan_prefetch(X, first + width, width, n_tiles)
            best, second, label = scan(panel, book, n_tiles, lowest, upcoming)
            limit = fma(norm_and_error(panel, book, second)[1], 2, best)
            store(labels, first, label)
            store(limits, 0, limit)
            close = lane_bits(~(second > limit))
            while close:
                lane, close = pop_lane(close)
                row = rows[lane]
                labels[row] = settle(X, row, book.centres, lowest, lane, limits[0, lane])


def assign(X: np.ndarray, book: Codebook) -> np.ndarray:
    """The index of each row's nearest centre."""
    n_rows, n_features = X.shape
    width = lanes_of(book.norms.dtype)
    height = rows_per_task(n_rows, (len(book.norms) + 16) * (n_features + 6), width)
    labels = np.empty(n_rows + width, np.int32)
    _assign(n_rows, height, X, book, labels)
    return labels[:n_rows]
