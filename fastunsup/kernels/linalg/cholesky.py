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


@helper
def _eliminate(work: np.ndarray, size: int, multiples: np.ndarray, inverses: np.ndarray) -> None:
    """A tile of rows at a time: first all the rows above it, then each of its own."""
    width = lanes(work)
    for top in range(0, size, TILE_VECTORS):
        columns = range(top - top % width, size + top + TILE_VECTORS, width)
        for t in range(top):
            for i in range(TILE_VECTORS):
                multiples[i, t] = -work[t, top + i] * inverses[t] if top + i < size else 0.0
        for column in columns:
            first = min(max(column - size, 0), top)  # above it, L⁻¹ has zeros in these columns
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
    stride = round_up(size + height, lanes(out)) + CACHE_LINE // 8  # spreads over the cache's sets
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
    """For each C the lower triangular W with WCWᵀ = I. It ends in NaN if there is none."""
    count, size, _ = covariances.shape
    out = np.zeros(covariances.shape)
    height = rows_per_task(count, 2 * (size + 16) ** 3, 1)
    _whiteners(count, height, np.require(covariances, float, ["C", "W"]), out)
    return out
