"""Rebuild rows from their coordinates, as Y @ basis + offset.

The workers receive the offset as an extra last row of the basis.
"""

import numpy as np

from ..compiler.jit import inline, round_up
from ..compiler.target import TILE_VECTORS, lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import aligned_empty, load, scratch, store
from ..simd.panel import consecutive_rows, pack, row_list, store_rows
from ..simd.tile import multiply_add, tile_of
from ..simd.vector import Vector, lanes
from ..tuning import MOST_FEATURES_TO_REBUILD_BY_LANE, RECONSTRUCTION_BAND_ROWS

# A row's work is estimated as rank × features. Storing an entry counts as this much more rank, and
# copying a coordinate as this many more features.
_OVERHEAD_RANK, _OVERHEAD_FEATURES = 8, 32


@inline
def _store_before(out: np.ndarray, place: int, end: int, vector: Vector, spill: np.ndarray) -> None:
    if place + lanes(out) <= end:
        store(out, place, vector)
    else:
        store(spill, 0, vector)
        for lane in range(end - place):
            out[place + lane] = spill[lane]


@parallel
def _expand(queue: np.ndarray, Y: np.ndarray, basis: np.ndarray, d: int, out: np.ndarray) -> None:
    """Rebuild rows with their d features along the lanes. `out` is the flattened result."""
    rank, width = Y.shape[1], lanes(out)
    left, spill = scratch((RECONSTRUCTION_BAND_ROWS, rank), out), scratch(width, out)
    for _, start, stop in claim(queue):
        for first in range(start, stop, RECONSTRUCTION_BAND_ROWS):
            count = min(RECONSTRUCTION_BAND_ROWS, stop - first)
            for i in range(count):
                for j in range(rank):
                    left[i, j] = Y[np.uintp(first + i), j]
            # A row's last vector runs on into the next rows, so it is written before they are.
            for column in range(basis.shape[1] - width, -1, -width):
                for top in range(0, count, TILE_VECTORS):
                    offset = load(basis, (rank, column))
                    tile = multiply_add(
                        (offset, offset, offset, offset), left, top, basis, column, rank
                    )
                    for i in range(TILE_VECTORS):
                        _store_before(out, (first + top + i) * d + column, stop * d, tile[i], spill)


@parallel
def _expand_short(queue: np.ndarray, Y: np.ndarray, basis: np.ndarray, out: np.ndarray) -> None:
    """Rebuild rows with one row in each lane, when features are too few to fill the lanes."""
    rank, width, rows = Y.shape[1], lanes(out), row_list(out)
    panel, found = scratch((rank, width), out), scratch((basis.shape[1], width), out)
    zeros = scratch(rank, out)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(Y), rows)
            pack(Y, rows, zeros, 1.0, panel)
            for f in range(0, out.shape[1], TILE_VECTORS):
                tile = multiply_add(tile_of(basis[rank], f), basis.T, f, panel, 0, rank)
                for i in range(TILE_VECTORS):
                    store(found, f + i, tile[i])
            store_rows(found, first, min(width, stop - first), out)


def expand(Y: np.ndarray, basis: np.ndarray, offset: np.ndarray | float) -> np.ndarray:
    """Return Y @ basis + offset."""
    (rank, n_features), dtype = basis.shape, np.promote_types(Y.dtype, basis.dtype)
    wide = aligned_empty((rank + 1, round_up(n_features, lanes_of(dtype))), dtype)
    wide[:rank, :n_features], wide[rank, :n_features], wide[:, n_features:] = basis, offset, 0
    out = np.empty((len(Y), n_features), dtype)
    height = rows_per_task(
        len(Y), (rank + _OVERHEAD_RANK) * (n_features + _OVERHEAD_FEATURES), lanes_of(dtype)
    )
    if n_features <= MOST_FEATURES_TO_REBUILD_BY_LANE:
        _expand_short(len(Y), height, Y, wide, out)
    else:
        _expand(len(Y), height, Y, wide, n_features, out.reshape(-1))
    return out
