"""What a fit needs to know of its entries, and the units that follow from it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ...kernels.arrays.dense_or_sparse import is_sparse, squared_lengths
from ...kernels.parallel.tasks import map_slices
from ...kernels.tuning import SLICE_ENTRIES
from ...rows import Block, Rows, merge
from .objective import Objective
from .scaled_rows import LEAST_WEIGHT


class DataSummary(NamedTuple):
    """Sums over the observed entries, which are those that are not NaN and have some weight."""

    squares: float
    n_observed: int
    n_zeros: int


def summarise_entries(block: Block) -> DataSummary:
    def count(rows: slice) -> DataSummary:
        values = block.X[rows][block.weights[rows] > 0] if block.weights.size else block.X[rows]
        values = values.astype(float, copy=False).ravel()
        if np.isnan(total := values @ values):
            values = values[values == values]
            total = values @ values
        return DataSummary(total, values.size, int(np.count_nonzero(values == 0)))

    if is_sparse(block.X):
        size = math.prod(block.X.shape)
        n_zeros = size - int(np.count_nonzero(block.X.data))
        return DataSummary(squared_lengths(block.X).sum(), size, n_zeros)
    height = SLICE_ENTRIES // block.X.shape[1] + 1
    return functools.reduce(merge, map_slices(count, len(block.X), height))


def first_objective(rows: Rows, rank: int, entries: DataSummary) -> Objective:
    """Return squared loss, in the unit of the entries' root mean square."""
    if not entries.n_observed:
        raise ValueError("X has nothing to fit: every entry is NaN or has no weight")
    unit = float(np.sqrt(entries.squares / entries.n_observed)) or 1.0
    objective = Objective(rank, unit, *np.ones((3, rows.n_features)))
    if not rows.weighted:
        return objective
    largest = rows.collect(lambda block: block.weights.max(axis=0, keepdims=True))
    emphases = largest.max(axis=0) / largest.max()
    emphases = np.where(emphases > 0, np.maximum(emphases, LEAST_WEIGHT), 1)
    return objective._replace(emphases=emphases, weight_unit=float(largest.max()))
