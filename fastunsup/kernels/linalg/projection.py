"""Products with centred rows that never make a centred copy: onto axes, and back."""

from functools import singledispatch

import numpy as np

from ..compiler.jit import inline, round_up
from ..compiler.target import TILE_VECTORS, lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import accumulate, load, scratch, store
from ..simd.panel import (
    consecutive_rows,
    pack,
    pack_columns,
    prefetch,
    prefetch_share,
    row_list,
    store_rows,
)
from ..simd.tile import add_product, multiply_add, zero_tile
from ..simd.vector import fma, full, lanes
from ..tuning import PROJECTION_DEPTH

# A row's work is estimated as axes × features. Packing the row counts as this many more axes, and
# storing a coordinate as this many more features.
_OVERHEAD_AXES, _OVERHEAD_FEATURES = 16, 16
# `combine_rows` divides its estimate of work by this. Its tasks then take wider ranges of columns,
# and so read longer contiguous runs of each row.
_COMBINE_WORK_DIVISOR = 8


def _padded(matrix: np.ndarray, dtype: np.dtype, n_columns: int = 0) -> np.ndarray:
    shape = round_up(len(matrix), TILE_VECTORS), n_columns or matrix.shape[1]
    padded = np.zeros(shape, dtype)
    padded[: len(matrix), : matrix.shape[1]] = matrix
    return padded


@inline
def _coordinates(
    X: np.ndarray,
    rows: np.ndarray,
    origin: np.ndarray,
    axes: np.ndarray,
    panel: np.ndarray,
    out: np.ndarray,
) -> None:
    width, n_tiles = lanes(axes), -(-len(axes) // TILE_VECTORS)
    share = prefetch_share(X, width, n_tiles)
    for j in range(len(axes)):
        store(out, j, full(axes, 0))
    for f in range(0, len(origin), PROJECTION_DEPTH):
        end = min(f + PROJECTION_DEPTH, len(origin))
        pack(X[:, f:], rows, origin[f:end], 1.0, panel)
        # Prefetch the next features of these rows, or at their end the first of the next rows.
        ahead, upcoming = (end, rows[:width]) if end < len(origin) else (0, rows[width:])
        for j in range(0, len(axes), TILE_VECTORS):
            prefetch(X[:, ahead : ahead + PROJECTION_DEPTH], upcoming, j // TILE_VECTORS, share)
            top = min(j, len(axes) - TILE_VECTORS)  # The last tile may overlap the one before.
            tile = multiply_add(zero_tile(axes), axes[:, f:], top, panel, 0, end - f)
            for i in range(TILE_VECTORS):
                if top + i >= j:
                    accumulate(out, top + i, tile[i])


@parallel
def _project(
    queue: np.ndarray, X: np.ndarray, origin: np.ndarray, axes: np.ndarray, out: np.ndarray
) -> None:
    width, rows = lanes(axes), row_list(axes)
    panel, coordinates = scratch((PROJECTION_DEPTH, width), axes), scratch((len(axes), width), axes)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(X), rows)
            _coordinates(X, rows, origin, axes, panel, coordinates)
            store_rows(coordinates, first, min(width, stop - first), out)


def _height(X: np.ndarray, axes: np.ndarray) -> int:
    return rows_per_task(
        len(X),
        (len(axes) + _OVERHEAD_AXES) * (X.shape[1] + _OVERHEAD_FEATURES),
        lanes_of(axes.dtype),
    )


@singledispatch
def project(
    X: np.ndarray, origin: np.ndarray, axes: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """Return (X − origin) @ axes.T, in the type of `origin`."""
    ready = len(axes) >= TILE_VECTORS and axes.dtype == origin.dtype and axes.flags.carray
    padded = axes if ready else _padded(axes, origin.dtype)
    out = np.empty((len(X), len(axes)), origin.dtype) if out is None else out
    _project(len(X), _height(X, padded), X, origin, padded, out)
    return out


@parallel
def _residuals(
    queue: np.ndarray,
    X: np.ndarray,
    origin: np.ndarray,
    axes: np.ndarray,
    basis: np.ndarray,
    emphases: np.ndarray,
    penalties: np.ndarray,
    out: np.ndarray,
) -> None:
    width, rows = lanes(axes), row_list(axes)
    panel, coordinates = scratch((PROJECTION_DEPTH, width), axes), scratch((len(axes), width), axes)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            consecutive_rows(first, len(X), rows)
            _coordinates(X, rows, origin, axes, panel, coordinates)
            total = full(axes, 0)
            for j in range(len(penalties)):
                term = load(coordinates, j) * penalties[j]
                total = fma(term, term, total)
            for f in range(0, len(origin), TILE_VECTORS):
                if f % PROJECTION_DEPTH == 0 and len(origin) > PROJECTION_DEPTH:
                    pack(X[:, f:], rows, origin[f : f + PROJECTION_DEPTH], 1.0, panel)
                tile = multiply_add(zero_tile(axes), basis, f, coordinates, 0, len(axes))
                for i in range(min(TILE_VECTORS, len(origin) - f)):
                    term = (load(panel, f % PROJECTION_DEPTH + i) - tile[i]) * emphases[f + i]
                    total = fma(term, term, total)
            store(out, first, total)


@singledispatch
def residuals(
    X: np.ndarray,
    origin: np.ndarray,
    axes: np.ndarray,
    basis: np.ndarray,
    emphases: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """Return ‖emphases·(z − y @ basis)‖² + ‖penalties·y‖² for each row.

    Here z = x − origin and y = z @ axes.T. Taking the residual itself avoids the cancellation in
    ‖z‖² − ‖y‖².
    """
    dtype = origin.dtype
    padded, out = _padded(axes, dtype), np.empty(len(X) + lanes_of(dtype), dtype)
    rest = _padded(basis.T, dtype, len(padded)), emphases.astype(dtype), penalties.astype(dtype)
    _residuals(len(X), _height(X, padded), X, origin, padded, *rest, out)
    return out[: len(X)]


@parallel
def _combine(
    queue: np.ndarray, X: np.ndarray, origin: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    width = lanes(origin)
    panel = scratch((PROJECTION_DEPTH, width), origin)
    for _, start, stop in claim(queue):
        for first in range(0, len(X), PROJECTION_DEPTH):
            depth = min(PROJECTION_DEPTH, len(X) - first)
            for column in range(start, stop, width):
                pack_columns(X[first:, column:], depth, origin[column:], 1.0, panel)
                add_product(factors[:, first:], panel, depth, out, column)


@singledispatch
def combine_rows(X: np.ndarray, origin: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return factors @ (X − origin), multiplied in the type of `origin` and summed in float64."""
    n_features, width = X.shape[1], lanes_of(origin.dtype)
    padded = _padded(factors, origin.dtype)
    out = np.zeros((len(padded), round_up(n_features, width)))
    height = rows_per_task(
        n_features, len(X) * (len(padded) + _OVERHEAD_AXES) // _COMBINE_WORK_DIVISOR, width
    )
    _combine(n_features, height, X, origin, padded, out)
    return out[: len(factors), :n_features]
