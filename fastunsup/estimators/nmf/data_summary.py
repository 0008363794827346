"""What a fit needs to know of its rows, and the units and type that follow from it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ...kernels.arrays.dense_or_sparse import is_sparse, squared_lengths
from ...kernels.arrays.ranges import value_range
from ...kernels.parallel.tasks import map_slices
from ...rows import Block, Rows, merge
from ..inputs import refuse_sparse
from .objective import Objective

_FLOAT32_REACH = 1e9  # units; beyond it, sums of squares are not safe in float32
_SLICE_ENTRIES = 1 << 19


class Census(NamedTuple):
    squares: float
    n_observed: int
    n_zeros: int


def take_census(block: Block) -> Census:
    def count(rows: slice) -> Census:
        values = block.X[rows][block.weights[rows] > 0] if block.weights.size else block.X[rows]
        values = values.astype(float, copy=False).ravel()
        if np.isnan(total := values @ values):
            values = values[values == values]
            total = values @ values
        return Census(total, values.size, int(np.count_nonzero(values == 0)))

    if is_sparse(block.X):
        size = math.prod(block.X.shape)
        return Census(
            squared_lengths(block.X).sum(), size, size - int(np.count_nonzero(block.X.data))
        )
    return functools.reduce(
        merge, map_slices(count, len(block.X), _SLICE_ENTRIES // block.X.shape[1] + 1)
    )


def _reach(block: Block) -> np.ndarray:
    """The largest value, and whether any entry is missing or weighted."""
    _, high, has_nan = value_range(block.X)
    return np.array([[high, has_nan or block.weights.size > 0]])


def for_rows(objective: Objective, rows: Rows) -> Objective:
    if objective.beta not in (1, 2):
        refuse_sparse(rows, f"beta_loss={objective.beta:g}")
    high, incomplete = rows.collect(_reach).max(axis=0)
    narrow = high < _FLOAT32_REACH * objective.unit and 1 <= objective.beta <= 3
    dtype = objective.dtype if narrow else np.dtype(float)
    return objective._replace(complete=not incomplete, dtype=dtype)


def first_objective(rows: Rows, rank: int, census: Census) -> Objective:
    if not census.n_observed:
        raise ValueError("X has nothing to fit: every entry is NaN or has no weight")
    unit, ones = (
        float(np.sqrt(census.squares / census.n_observed)) or 1.0,
        np.ones(rows.n_features),
    )
    objective = Objective(rank, unit, np.dtype(np.float32), True, ones, ones, ones)
    if not rows.weighted:
        return objective
    largest = rows.collect(lambda block: block.weights.max(axis=0, keepdims=True))
    emphases = largest.max(axis=0) / largest.max()
    emphases = np.where(emphases > 0, np.maximum(emphases, 1e-30), 1)
    return objective._replace(emphases=emphases, weight_unit=float(largest.max()))
