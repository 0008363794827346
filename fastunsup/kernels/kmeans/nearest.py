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

NOT_FINITE = -1  # This label marks a row with no finite distance to any centre.
# 16-bit scores are estimated to save this share of the float32 tile's work.
_COARSE_SAVING = 0.4
# `Search.leaders` holds this many copies of a tile. Updating one copy in place takes masked stores,
# which in AVX2 are very slow on AMD, so there two copies take turns.
_SIDES = 2 if TARGET is AVX2 else 1
# A row counts as at least this long, because shorter lengths may underflow when squared in float32.
_SHORTEST = 1e-15
# These are the unit roundoff of float32 and the machine epsilon of float64.
_ROUNDOFF_32, _EPSILON_64 = 2.0**-24, 2.0**-52
# A score is rounded once for each feature. This many more roundings allow for preparing its terms.
_EXTRA_ROUNDINGS = 8
# A distance derived from scores is itself inexact. The true one is taken to be at most
# _DISTANCE_SLACK·distance + _LENGTH_SLACK·‖x‖·√(relative error of x·c).
_DISTANCE_SLACK, _LENGTH_SLACK = 1.1, 3
# Distance bounds allow this many times the error of a score, to cover their own rounding.
_BOUND_SLACK = 1.5
# Float64 distances within this relative gap may be ordered by rounding, so they are summed again in
# a fixed order.
_NEAR_TIE = 1e-11
# Settling a near-tie is estimated at this many multiply-adds: for each tile scanned, for each
# feature in two tiles' float64 distances, and for mispredicted branches.
_SETTLING_TILE_WORK, _SETTLING_FEATURE_WORK, _SETTLING_FIXED_WORK = 48, 64, 2500
# While 16-bit scores are off, this many panels repay one panel's saving of `Search.debt`. While
# they are on, they can build up a credit of at most this many panels' saving.
_REPAYMENT_PANELS, _MOST_CREDIT_PANELS = 16, 4
# A row's search is estimated as centres × features. Packing the row counts as this many more
# centres, and ranking a centre as this many more features.
_OVERHEAD_CENTRES, _OVERHEAD_FEATURES = 16, 6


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
    """Bound the error in the score of any centre within `distance` of a row of this `length`."""
    # The bound is ‖c‖·(roundoff·‖c‖ + 2·(roundoff + coarseness)·‖x‖), where ‖c‖ ≤ ‖x‖ + ‖x − c‖.
    in_product = roundoff + coarseness
    reach = minimum(
        fma(length, 1 + _LENGTH_SLACK * np.sqrt(in_product), distance * _DISTANCE_SLACK), radius
    )
    return fma(reach, fma(length, 2 * in_product, reach * roundoff), _SHORTEST**2)


class Search(NamedTuple):
    """One thread's space for searching a panel, and what it found in each lane."""

    rows: np.ndarray
    panel: np.ndarray
    pairs: np.ndarray  # the panel in 16-bit integers
    debt: np.ndarray  # (1,): the work lost to near-ties of 16-bit scores, less the work saved
    lowest: np.ndarray  # each tile's best score
    leaders: np.ndarray  # the scores in the best tile
    found: np.ndarray  # (4, lanes), indexed by the names below, in the codebook's scale
    labels: np.ndarray


# The rows of `Search.found` hold upper and lower bounds on the distance to the nearest centre, a
# lower bound on the distance to all others, and the highest score that could still be the nearest.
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
    """Return the squared distance from a row to centre j, summed left to right.

    A vectorised sum may break a tie differently at each place where it is compiled.
    """
    total = 0.0
    for f in range(X.shape[1]):
        total += (X[row, f] - centres[j, f]) ** 2
    return total


@inline
def _nearest_of(
    X: np.ndarray, row: int, centres: np.ndarray, first: int, stop: int, best: float, label: int
) -> tuple[float, int]:
    """Return the squared distance and index of the nearest centre, by float64 differences.

    The candidates are centres `first` to `stop` − 1, and centre `label` at squared distance `best`.
    """
    for j in range(first, min(stop, len(centres))):
        distance = squared_distance(X, row, centres, j)
        nearer = distance < best
        if abs(distance - best) < _NEAR_TIE * distance:
            nearer = _in_order(X, row, centres, j) < _in_order(X, row, centres, label)
        if nearer:
            best, label = distance, j
    return best, label


@inline
def _settle(X: np.ndarray, centres: np.ndarray, space: Search, lane: int) -> int:
    """Return a lane's exact nearest centre, among the tiles that score within its limit."""
    best, label, limit = np.inf, NOT_FINITE, space.found[_SCORE_LIMIT, lane]
    for j in range(0, len(centres), TILE_VECTORS):
        # The test is negated so that a score which overflowed to NaN keeps its tile in contention.
        if not space.lowest[j // TILE_VECTORS, lane] > limit:
            best, label = _nearest_of(
                X, space.rows[lane], centres, j, j + TILE_VECTORS, best, label
            )
    return label


@kernel
def assign_few(X: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> None:
    """Label rows as `assign` does, when they are too few to repay building a codebook."""
    for row in range(len(X)):
        labels[row] = _nearest_of(X, row, centres, 0, len(centres), np.inf, NOT_FINITE)[1]


@inline
def _settling_work(n_tiles: int, n_features: int) -> int:
    """Return the estimated work of settling one near-tie, in multiply-adds of the tile."""
    return (
        _SETTLING_TILE_WORK * n_tiles + _SETTLING_FEATURE_WORK * n_features + _SETTLING_FIXED_WORK
    )


@inline
def search(X: np.ndarray, book: Codebook, space: Search, with_bounds: bool) -> None:
    """Find the nearest centre of each row in the panel that `space.rows` lists."""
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
        # This loop ranks only whole tiles, by their lowest score. It keeps the scores of the best
        # tile so far in `leaders`, to be ranked after the loop.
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
    roundoff = (len(panel) + _EXTRA_ROUNDINGS) * _ROUNDOFF_32
    distance = sqrt(maximum(second + norm, 0))
    error = _score_error(length, distance, book.radius, roundoff, coarse * book.coarse.roundoff)
    # Labels must agree with float64 differences, so their rounding error counts too.
    error = fma(norm, len(panel) * _EPSILON_64, error)
    if with_bounds:
        # A squared distance is a score plus ‖x‖², so the margin includes the error of ‖x‖².
        margin = fma(norm, 2 * roundoff, error * _BOUND_SLACK)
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
    # 16-bit scores are switched off while their near-ties have cost more than they saved.
    saving = _COARSE_SAVING * book.doubled.size * lanes(panel)
    loss = n_close * _settling_work(n_tiles, len(panel)) - saving
    space.debt[0] = max(
        space.debt[0] + (loss if coarse else -saving / _REPAYMENT_PANELS),
        -_MOST_CREDIT_PANELS * saving,
    )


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
    """Return the estimated work of one row's search, in multiply-adds."""
    return (n_centres + _OVERHEAD_CENTRES) * (n_features + _OVERHEAD_FEATURES)


@singledispatch
def assign(X: np.ndarray, book: Codebook, out: np.ndarray | None = None) -> np.ndarray:
    """Return the index of each row's nearest centre. The codebook must have a float32 tile."""
    labels = np.empty(len(X), np.int32) if out is None else out
    height = rows_per_task(len(X), search_work(*book.centres.shape), lanes_of(np.float32))
    _assign(len(X), height, X, book, labels)
    return labels
