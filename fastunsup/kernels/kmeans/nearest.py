"""Exact nearest centres at the speed of a float32 matrix product.

The tile scores a centre by ‖c‖² − 2x·c, which cancels. So each row also keeps its runner-up and
a bound on the rounding error. Where the two scores are closer than that, the contenders are
compared by float64 differences. The label is always the one that float64 differences give, and
the lowest on a tie.
"""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from ..compiler.jit import allocator, inline, kernel
from ..compiler.target import AVX2, TARGET, TILE_VECTORS, lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import load, scratch, store
from ..simd.panel import consecutive_rows, pack, prefetch, prefetch_share, row_list, squared_norms
from ..simd.scalar import squared_distance
from ..simd.tile import multiply_add, tile_of
from ..simd.vector import (
    Vector,
    fma,
    full,
    lane_bits,
    lanes,
    maximum,
    minimum,
    pop_lane,
    sqrt,
    where,
)
from .codebook import Codebook
from .int16_scores import coarse_tile, round_panel

NOT_FINITE = -1  # the label of a row with no finite distance
_COARSE_SAVING = 0.4  # the share of the tile's work
# Of the leaders. Updated in place they take masked stores, which in AVX2 are very slow on AMD.
_SIDES = 2 if TARGET is AVX2 else 1
_SHORTEST = 1e-15  # squares of less may underflow in float32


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
def _score_error(
    length: Vector, distance: Vector, radius: float, roundoff: float, coarseness: float
) -> Vector:
    """A bound on the error in the score of any centre within `distance` of a row this long."""
    # It is ‖c‖·(roundoff·‖c‖ + 2·(roundoff + coarseness)·‖x‖), where ‖c‖ ≤ ‖x‖ + ‖x − c‖.
    in_product = roundoff + coarseness
    reach = minimum(fma(length, 1 + 3 * np.sqrt(in_product), distance * 1.1), radius)
    return fma(reach, fma(length, 2 * in_product, reach * roundoff), _SHORTEST**2)


class Search(NamedTuple):
    """One thread's space for searching a panel, and what it found in each lane."""

    rows: np.ndarray
    panel: np.ndarray
    pairs: np.ndarray  # the panel in 16-bit integers
    debt: np.ndarray  # (1,): work lost to the near-ties of coarse scores
    lowest: np.ndarray  # each tile's best score
    leaders: np.ndarray  # the scores in the best tile
    found: np.ndarray  # (4, lanes), with the rows named below; distances are in the book's scale
    labels: np.ndarray


NEAREST_AT_MOST, NEAREST_AT_LEAST, OTHERS_AT_LEAST, _SCORE_LIMIT = range(4)


@allocator
def new_search(book: Codebook) -> Search:
    like, width = book.norms, lanes(book.norms)
    panel = scratch((book.centres.shape[1], width), like)
    lowest = scratch((len(like) // TILE_VECTORS, width), like)
    pairs, debt = scratch((-(-len(panel) // 2), width), book.coarse.pairs), scratch(1, np.float64)
    found, labels = scratch((4, width), like), scratch(width, np.int32)
    return Search(
        row_list(like),
        panel,
        pairs,
        debt,
        lowest,
        scratch((_SIDES * TILE_VECTORS, width), like),
        found,
        labels,
    )


@inline
def _in_order(X: np.ndarray, row: int, centres: np.ndarray, j: int) -> float:
    """The squared distance summed left to right. A vectorised sum may break a tie differently
    at each place where it is compiled.
    """
    total = 0.0
    for f in range(X.shape[1]):
        total += (X[row, f] - centres[j, f]) ** 2
    return total


@inline
def _nearest_of(
    X: np.ndarray, row: int, centres: np.ndarray, first: int, stop: int, best: float, label: int
) -> tuple[float, int]:
    """By float64 differences, among these centres and the best so far."""
    for j in range(first, min(stop, len(centres))):
        distance = squared_distance(X, row, centres, j)
        nearer = distance < best
        if abs(distance - best) < 1e-11 * distance:
            nearer = _in_order(X, row, centres, j) < _in_order(X, row, centres, label)
        if nearer:
            best, label = distance, j
    return best, label


@inline
def _settle(X: np.ndarray, centres: np.ndarray, space: Search, lane: int) -> int:
    """The nearest centre among the tiles that score within the limit."""
    best, label, limit = np.inf, NOT_FINITE, space.found[_SCORE_LIMIT, lane]
    for j in range(0, len(centres), TILE_VECTORS):
        if (
            not space.lowest[j // TILE_VECTORS, lane] > limit
        ):  # overflow leaves NaN, which must pass
            best, label = _nearest_of(
                X, space.rows[lane], centres, j, j + TILE_VECTORS, best, label
            )
    return label


@kernel
def assign_few(X: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> None:
    """As `assign`, for so few rows that preparing the centres would take longer."""
    for row in range(len(X)):
        labels[row] = _nearest_of(X, row, centres, 0, len(centres), np.inf, NOT_FINITE)[1]


@inline
def _settling_work(n_tiles: int, n_features: int) -> int:
    """In multiply-adds of the tile: the scan, two tiles' distances, and mispredicted branches."""
    return 48 * n_tiles + 64 * n_features + 2500


@inline
def search(X: np.ndarray, book: Codebook, space: Search, with_bounds: bool) -> None:
    """Find the nearest centre of the panel of rows that `space.rows` lists."""
    panel, n_tiles = space.panel, len(book.norms) // TILE_VECTORS
    pack(X, space.rows, book.origin, book.scale, panel)
    norm = unit = squared_norms(panel)
    length = maximum(_SHORTEST, sqrt(norm))
    coarse = book.coarse.pairs.size > 0 and space.debt[0] <= 0
    if coarse:
        unit = round_panel(panel, length, space.pairs)
    upcoming, share = space.rows[lanes(panel) :], prefetch_share(X, lanes(panel), n_tiles)
    tiles, leaders = (
        Ranking(full(panel, np.inf), full(panel, np.inf), full(panel, 0)),
        space.leaders,
    )
    for tile in range(n_tiles):
        prefetch(X, upcoming, tile, share)
        j = tile * TILE_VECTORS
        if coarse:
            a, b, c, d = coarse_tile(book.coarse, book.norms, j, space.pairs, unit)
        else:
            a, b, c, d = multiply_add(tile_of(book.norms, j), book.doubled, j, panel, 0, len(panel))
        # Only the tiles are ranked here. The scores of the best so far are kept for afterwards.
        lowest = minimum(minimum(a, b), minimum(c, d))
        store(space.lowest, tile, lowest)
        old, new = tile % _SIDES * TILE_VECTORS, (tile + 1) % _SIDES * TILE_VECTORS
        for i, score in enumerate((a, b, c, d)):
            store(leaders, new + i, where(lowest < tiles.best, score, load(leaders, old + i)))
        tiles = _rank(tiles, lowest, j)

    within = Ranking(full(panel, np.inf), tiles.second, full(panel, 0))
    for i in range(TILE_VECTORS):
        within = _rank(within, load(leaders, n_tiles % _SIDES * TILE_VECTORS + i), i)
    best, second, label = tiles.best, within.second, tiles.label + within.label
    roundoff = (len(panel) + 8) * 2.0**-24
    distance = sqrt(maximum(second + norm, 0))
    error = _score_error(length, distance, book.radius, roundoff, coarse * book.coarse.roundoff)
    error = fma(norm, len(panel) * 2.0**-52, error)  # and that of float64 differences themselves
    if with_bounds:
        # With the error of ‖x‖², and room for the rounding of these lines.
        margin = fma(norm, 2 * roundoff, error * 1.5)
        store(space.found, NEAREST_AT_MOST, sqrt(best + norm + margin))
        store(space.found, NEAREST_AT_LEAST, sqrt(maximum(best + norm - margin, 0)))
        store(space.found, OTHERS_AT_LEAST, sqrt(maximum(second + norm - margin, 0)))
    limit = fma(error, 2, best)
    store(space.found, _SCORE_LIMIT, limit)
    store(space.labels, 0, label)
    close, n_close = lane_bits(~(second > limit)), 0
    while close:
        lane, close = pop_lane(close)
        space.labels[lane], n_close = _settle(X, book.centres, space, lane), n_close + 1
    # Coarse scores are given a rest while their near-ties cost more than they save.
    saving = _COARSE_SAVING * book.doubled.size * lanes(panel)
    loss = n_close * _settling_work(n_tiles, len(panel)) - saving
    space.debt[0] = max(space.debt[0] + (loss if coarse else -saving / 16), -4 * saving)


@parallel
def _assign(queue: np.ndarray, X: np.ndarray, book: Codebook, labels: np.ndarray) -> None:
    space, width = new_search(book), lanes(book.norms)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(X), space.rows)
            search(X, book, space, False)
            if first + width <= stop:
                store(labels, first, load(space.labels, 0))
            else:
                for row in range(first, stop):
                    labels[row] = space.labels[row - first]


def search_work(n_centres: int, n_features: int) -> int:
    """The work of one row's search: packing it costs about as much as 16 more centres."""
    return (n_centres + 16) * (n_features + 6)


@singledispatch
def assign(X: np.ndarray, book: Codebook, out: np.ndarray | None = None) -> np.ndarray:
    """The index of each row's nearest centre, from a book with a float32 tile."""
    labels = np.empty(len(X), np.int32) if out is None else out
    height = rows_per_task(len(X), search_work(*book.centres.shape), lanes_of(np.float32))
    _assign(len(X), height, X, book, labels)
    return labels
