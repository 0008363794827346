"""Coordinates of centred rows along given axes."""

import numpy as np

from .jit import round_up
from .memory import scratch, store
from .panel import consecutive_rows, pack, prefetch, prefetch_share, row_list, store_rows
from .target import TILE_VECTORS, lanes_of
from .tasks import claim, parallel, rows_per_task
from .tile import multiply_add, zero_tile
from .vector import lanes


@parallel
def _project(
    queue: np.ndarray, X: np.ndarray, origin: np.ndarray, axes: np.ndarray, out: np.ndarray
) -> None:
    width, n_tiles = lanes(axes), len(axes) // TILE_VECTORS
    panel, coordinates = scratch(X.shape[1], width, axes), scratch(len(axes), width, axes)
    rows = row_list(axes)
    ahead = prefetch_share(X, rows, n_tiles)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(X), rows)
            pack(X, rows, origin, 1.0, panel)
            for j in range(0, len(axes), TILE_VECTORS):
                prefetch(X, rows, j // TILE_VECTORS, ahead)
                tile = multiply_add(zero_tile(axes), axes, j, panel, 0, len(panel))
                for i in range(TILE_VECTORS):
                    store(coordinates, j + i, tile[i])
            store_rows(coordinates, first, min(width, stop - first), out)


def project(X: np.ndarray, origin: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(X − origin) @ axes.T in the type of `origin`, without a centred copy of X."""
    padded = np.zeros((round_up(len(axes), TILE_VECTORS), X.shape[1]), origin.dtype)
    padded[: len(axes)] = axes
    out = np.empty((len(X), len(axes)), origin.dtype)
    height = rows_per_task(len(X), (len(padded) + 16) * (X.shape[1] + 16), lanes_of(origin.dtype))
    _project(len(X), height, X, origin, padded, out)
    return out
