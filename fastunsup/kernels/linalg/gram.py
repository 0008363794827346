"""Large symmetric products of centred rows: ZᵀZ between features, or ZZᵀ between rows.

A band of the inner dimension is packed into panels, and then each task multiplies pairs of
panels into its own part of the result.
"""

from functools import singledispatch

import numpy as np

from ..compiler.jit import helper, round_up
from ..compiler.target import lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import aligned_empty, load, scratch, store
from ..simd.panel import consecutive_rows, pack, pack_columns, row_list
from ..simd.tile import add_product
from ..simd.vector import full, lanes
from ..tuning import GRAM_BAND_ENTRIES, GRAM_DEPTH

# Centring, scaling and packing one entry is estimated to cost this many multiply-adds.
_PACKING_WORK_PER_ENTRY = 32


@parallel
def _pack_band(
    queue: np.ndarray,
    X: np.ndarray,
    origin: np.ndarray,
    scales: np.ndarray,
    offset: int,
    between_rows: bool,
    panels: np.ndarray,
) -> None:
    width, rows, depth = lanes(origin), row_list(origin), len(scales)
    for _, start, stop in claim(queue):
        for index in range(start, stop):
            panel, first = panels[index], index * width
            if between_rows:
                consecutive_rows(first, len(X), rows)
                pack(X[:, offset:], rows, origin[offset : offset + depth], 1.0, panel)
            else:
                for i in range(depth if first + width > X.shape[1] else 0):
                    store(panel, i, full(panel, 0))
                pack_columns(X[offset:, first:], depth, origin[first:], 1.0, panel)
            for i in range(depth):
                store(panel, i, load(panel, i) * scales[i])


@helper
def _add_block(block: np.ndarray, row: int, column: int, mirror: bool, out: np.ndarray) -> None:
    part, image = out[row : row + len(block), column : column + len(block)], out[column:, row:]
    for i in range(len(part)):
        for j in range(part.shape[1]):
            out[np.uintp(row + i), np.uintp(column + j)] += block[i, j]
    for j in range(part.shape[1] if mirror and row != column else 0):
        for i in range(len(part)):
            image[j, i] = part[i, j]


@parallel
def _multiply_band(
    queue: np.ndarray, panels: np.ndarray, depth: int, mirror: bool, out: np.ndarray
) -> None:
    width = lanes(panels)
    block = scratch((width, width), out)
    for _, start, stop in claim(queue):
        for pair in range(start, stop):
            # Pairs (a, b) with b ≤ a are numbered row by row, so pair = a(a + 1) / 2 + b.
            a = int((np.sqrt(8 * pair + 1) - 1) / 2)
            b = pair - a * (a + 1) // 2
            block[:] = 0
            for t in range(0, depth, GRAM_DEPTH):
                add_product(panels[a][t:].T, panels[b][t:], min(GRAM_DEPTH, depth - t), block, 0)
            _add_block(block, a * width, b * width, mirror, out)


@singledispatch
def gram(X: np.ndarray, origin: np.ndarray, scales: np.ndarray, between_rows: bool) -> np.ndarray:
    """Return ZZᵀ if `between_rows`, and else ZᵀZ, for Z = X − origin.

    `scales` multiplies the inner dimension: the columns of Z for ZZᵀ, and its rows for ZᵀZ.
    """
    size, inner = X.shape if between_rows else X.shape[::-1]
    width, scales = lanes_of(origin.dtype), np.array(scales, origin.dtype)
    n_panels, band = (
        -(-size // width),
        min(round_up(GRAM_BAND_ENTRIES // size + 1, GRAM_DEPTH), inner),
    )
    n_pairs, out = n_panels * (n_panels + 1) // 2, np.zeros((size, size))
    panels = aligned_empty((n_panels, band, width), origin.dtype)
    for offset in range(0, inner, band):
        depth = min(band, inner - offset)
        height = rows_per_task(n_panels, _PACKING_WORK_PER_ENTRY * depth * width, 1)
        _pack_band(
            n_panels, height, X, origin, scales[offset:][:depth], offset, between_rows, panels
        )
        height = rows_per_task(n_pairs, depth * width * width, 1)
        _multiply_band(n_pairs, height, panels, depth, offset + band >= inner, out)
    return out
