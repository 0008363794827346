"""A factor of NMF times a tall matrix of few columns, whose rows lie along the lanes."""

import numpy as np

from .memory import accumulate, load, scratch, store
from .merging import add_up
from .panel import consecutive_rows, pack, row_list
from .scalar import row_sum
from .target import TILE_VECTORS, lanes_of
from .tasks import claim, parallel, rows_per_task
from .tile import zero_tile
from .vector import fma, full, lanes

_PANELS = 8  # whose products are summed in registers
MOST_COLUMNS, _LEAST_ROWS = 32, 2048


def is_skinny(n_rows: int, n_columns: int) -> bool:
    return n_columns <= MOST_COLUMNS and n_rows >= _LEAST_ROWS


@parallel
def _multiply(queue: np.ndarray, factor: np.ndarray, X: np.ndarray, out: np.ndarray) -> None:
    rank, d, width = len(factor), X.shape[1], lanes(factor)
    panels, sums = scratch((_PANELS * d, width), factor), scratch((rank * d, width), factor)
    rows, zeros = row_list(factor), scratch(d, factor)
    for task, start, stop in claim(queue):
        for first in range(start, stop, _PANELS * width):
            count = min(_PANELS, -((first - stop) // width))
            for p in range(count):
                consecutive_rows(first + p * width, len(X), rows)
                pack(X, rows, zeros, 1.0, panels[p * d :])
            for lane in range(stop - first - (count - 1) * width, width):
                for f in range(d):
                    panels[(count - 1) * d + f, lane] = 0
            for j in range(0, rank, TILE_VECTORS):
                for f in range(d):
                    a, b, c, e = zero_tile(factor)
                    for p in range(count):
                        x, top = load(panels, p * d + f), first + p * width
                        a = fma(load(factor, (j, top)), x, a)
                        b = fma(load(factor, (j + 1, top)), x, b)
                        c = fma(load(factor, (j + 2, top)), x, c)
                        e = fma(load(factor, (j + 3, top)), x, e)
                    for i, total in enumerate((a, b, c, e)):
                        accumulate(sums, (j + i) * d + f, total)
        for pair in range(len(sums)):
            out[task, pair] = row_sum(sums, pair)
            store(sums, pair, full(sums, 0))


def skinny_product(factor: np.ndarray, X: np.ndarray) -> np.ndarray:
    """factor[:, :len(X)] @ X in float64, for a factor that is padded as `new_factor` pads."""
    size = len(factor) * X.shape[1]
    height = rows_per_task(len(X), 2 * size + 16 * X.shape[1], lanes_of(factor.dtype), size)
    out = np.empty((-(-len(X) // height), size))
    _multiply(len(X), height, factor, X, out)
    return add_up(out).reshape(len(factor), -1)
