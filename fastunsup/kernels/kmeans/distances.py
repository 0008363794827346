"""Euclidean distances from rows to many points: all of them, or summed for silhouettes."""

from functools import singledispatch

import numpy as np

from ..compiler.jit import helper, inline
from ..compiler.target import TILE_VECTORS, lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import accumulate, load, scratch, store
from ..simd.panel import consecutive_rows, pack, row_list, squared_norms, store_rows
from ..simd.scalar import squared_distance
from ..simd.tile import multiply_add, tile_of
from ..simd.vector import Vector, lane_bits, lanes, maximum, pop_lane, sqrt
from .codebook import Codebook

# A squared distance below this share of ‖x‖² has lost too much to cancellation. At the threshold,
# about 5 digits are left in float32 and 11 in float64.
_CANCELLED_32, _CANCELLED_64 = 1e-2, 1e-5
# A row's work is estimated as points × features. Packing the row counts as this many more points,
# and taking the root of a distance and storing it as this many more features.
_OVERHEAD_POINTS, _OVERHEAD_FEATURES = 16, 32


@helper
def _mend(
    X: np.ndarray, rows: np.ndarray, book: Codebook, j: int, bits: int, out: np.ndarray
) -> None:
    """Recompute the distance to point j by float64 differences, in the lanes set in `bits`."""
    while bits and j < len(book.centres):
        lane, bits = pop_lane(bits)
        out[lane] = np.sqrt(squared_distance(X, rows[lane], book.centres, j))


@inline
def _distance_tile(
    X: np.ndarray,
    rows: np.ndarray,
    panel: np.ndarray,
    norm: Vector,
    book: Codebook,
    j: int,
    out: np.ndarray,
) -> None:
    """Set out[i] to the distances from the panel's rows to point j + i, for one tile of points.

    Where ‖x‖² − 2x·c + ‖c‖² cancels or underflows, the distance is recomputed by differences.
    """
    cancelled = _CANCELLED_32 if panel.itemsize == 4 else _CANCELLED_64
    floor = maximum(norm * cancelled, np.finfo(panel.dtype).tiny / np.finfo(panel.dtype).eps)
    tile = multiply_add(tile_of(book.norms, j), book.doubled, j, panel, 0, len(panel))
    for i in range(TILE_VECTORS):
        square = tile[i] + norm
        store(out, i, sqrt(square) * (1 / book.scale))
        doubtful = lane_bits(~(square > floor))
        if doubtful:
            _mend(X, rows, book, j + i, doubtful, out[i])


@parallel
def _distances(queue: np.ndarray, X: np.ndarray, book: Codebook, out: np.ndarray) -> None:
    like, width = book.norms, lanes(book.norms)
    panel, found, rows = (
        scratch((X.shape[1], width), like),
        scratch((len(like), width), like),
        row_list(like),
    )
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(X), rows)
            pack(X, rows, book.origin, book.scale, panel)
            norm = squared_norms(panel)
            for j in range(0, len(like), TILE_VECTORS):
                _distance_tile(X, rows, panel, norm, book, j, found[j:])
            store_rows(found, first, min(width, stop - first), out)


def _height(n_rows: int, book: Codebook) -> int:
    row_work = (len(book.norms) + _OVERHEAD_POINTS) * (book.centres.shape[1] + _OVERHEAD_FEATURES)
    return rows_per_task(n_rows, row_work, lanes_of(book.norms.dtype))


@singledispatch
def distances(X: np.ndarray, book: Codebook) -> np.ndarray:
    """Return the (rows, points) matrix of distances, in the type of the codebook's tile."""
    out = np.empty((len(X), len(book.centres)), book.norms.dtype)
    _distances(len(X), _height(len(X), book), X, book, out)
    return out


@parallel
def _group_sums(
    queue: np.ndarray, X: np.ndarray, book: Codebook, groups: np.ndarray, out: np.ndarray
) -> None:
    like, width = book.norms, lanes(book.norms)
    panel, found = scratch((X.shape[1], width), like), scratch((TILE_VECTORS, width), like)
    sums, rows = scratch((out.shape[1], width), out), row_list(like)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(X), rows)
            pack(X, rows, book.origin, book.scale, panel)
            norm, sums[:] = squared_norms(panel), 0
            for j in range(0, len(like), TILE_VECTORS):
                _distance_tile(X, rows, panel, norm, book, j, found)
                for i in range(min(TILE_VECTORS, len(groups) - j)):
                    accumulate(sums, groups[j + i], load(found, i))
            store_rows(sums, first, min(width, stop - first), out)


def group_sums(X: np.ndarray, book: Codebook, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return, as (rows, groups), each row's summed distance to the points of each group."""
    out = np.empty((len(X), n_groups))
    _group_sums(len(X), _height(len(X), book), X, book, groups, out)
    return out
