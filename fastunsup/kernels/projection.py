"""Coordinates of centred rows along given axes."""

import numpy as np

from .jit import round_up
from .memory import plan_prefetch, prefetch, scratch, store
from .panel import consecutive_rows, pack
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
    rows = scratch(1, width, queue)[0]
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(X), rows)
            pack(X, rows, origin, 1.0, panel)
            upcoming = plan_prefetch(X, first + width, width, n_tiles)
            for j in range(0, len(axes), TILE_VECTORS):
                prefetch(upcoming, j // TILE_VECTORS)
                tile = multiply_add(zero_tile(axes), axes, j, panel, 0, len(panel))
                for i in range(TILE_VECTORS):
                    store(coordinates, j + i, tile[i])
            for lane in range(min(width, stop - first)):
                for j in range(out.shape[1]):
                    out[np.uintp(first + lane), j] = coordinates[j, lane]


def project(X: np.ndarray, origin: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(X − origin) @ axes.T in the type of `origin`, without a centred copy of X."""
    padded = np.zeros((round_up(len(axes), TILE_VECTORS), X.shape[1]), origin.dtype)
    padded[: len(axes)] = axes
    out = np.empty((len(X), len(axes)), origin.dtype)
    height = rows_per_task(len(X), (len(padded) + 16) * (X.shape[1] + 16), lanes_of(origin.dtype))
    _project(len(X), height, X, origin, padded, out)
    return out
