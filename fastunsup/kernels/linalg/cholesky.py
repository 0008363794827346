"""The inverse Cholesky factors of many covariances, on all threads.

Elimination turns the rows of [C | I] into [DLᵀ | L⁻¹], where C = LDLᵀ. The whitener is D^-½·L⁻¹.
"""

import numpy as np

from ..compiler.jit import helper, round_up
from ..compiler.target import TILE_VECTORS
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import CACHE_LINE, accumulate, load, scratch, store
from ..simd.tile import add_product
from ..simd.vector import full, lanes

# A matrix of side d is estimated to cost this many multiply-adds times (d + overhead)³.
_WORK_PER_CUBE, _OVERHEAD_FEATURES = 2, 16


@helper
def _eliminate(work: np.ndarray, size: int, multiples: np.ndarray, inverses: np.ndarray) -> None:
    """Reduce [C | I] to [DLᵀ | L⁻¹] in `work`, and write 1 / D to `inverses`.

    Each tile of rows is first updated by all the rows above it in one product, and then by its own
    rows one at a time.
    """
    width = lanes(work)
    for top in range(0, size, TILE_VECTORS):
        columns = range(top - top % width, size + top + TILE_VECTORS, width)
        for t in range(top):
            for i in range(TILE_VECTORS):
                multiples[i, t] = -work[t, top + i] * inverses[t] if top + i < size else 0.0
        for column in columns:
            # The rows of L⁻¹ above `first` are zero in these columns, so the product skips them.
            first = min(max(column - size, 0), top)
            add_product(
                multiples[:, first:], work[first:, column:], top - first, work[top:], column
            )
        for j in range(top, min(top + TILE_VECTORS, size)):
            for t in range(top, j):
                multiple = -work[t, j] * inverses[t]
                for column in columns:
                    accumulate(work, (j, column), load(work, (t, column)) * multiple)
            inverses[j] = 1 / work[j, j] if work[j, j] > 0 else np.nan


@parallel
def _whiteners(queue: np.ndarray, covariances: np.ndarray, out: np.ndarray) -> None:
    size = out.shape[1]
    height = round_up(size, TILE_VECTORS)
    # An extra cache line in the stride spreads each column over the cache's sets.
    stride = round_up(size + height, lanes(out)) + CACHE_LINE // 8
    work = scratch((height, stride), out)
    multiples, inverses = scratch((TILE_VECTORS, size), out), scratch(size, out)
    for _, start, stop in claim(queue):
        for index in range(start, stop):
            for j in range(size):
                for column in range(0, size + height, lanes(out)):
                    store(work, (j, column), full(out, 0))
                for f in range(size):
                    work[j, f] = covariances[index, j, f]
                work[j, size + j] = 1
            _eliminate(work, size, multiples, inverses)
            for j in range(size):
                root = np.sqrt(inverses[j])
                for f in range(j + 1):
                    out[index, j, f] = work[j, np.uintp(size + f)] * root


def whiteners(covariances: np.ndarray) -> np.ndarray:
    """Return, for each covariance C, the lower triangular W with WCWᵀ = I.

    If C is not positive definite, the last row of W is NaN.
    """
    count, size, _ = covariances.shape
    out = np.zeros(covariances.shape)
    height = rows_per_task(count, _WORK_PER_CUBE * (size + _OVERHEAD_FEATURES) ** 3, 1)
    _whiteners(
        count,
        height,
        np.array(covariances, float, order="C", copy=None if covariances.flags.writeable else True),
        out,
    )
    return out
