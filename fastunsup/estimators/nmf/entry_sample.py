"""A fixed random sample of rows × columns, on which a robust fit learns its scales."""

import numpy as np

from ...kernels.nmf.loss_terms import LOSS
from ...rows import Block, Rows
from .objective import Problem

_ENTRIES, _SIDE = 1 << 16, 256


def _at_rows(block: Block, indices: np.ndarray) -> np.ndarray:
    return indices[(indices >= block.start) & (indices < block.start + len(block.X))] - block.start


def _entries(block: Block, indices: np.ndarray, columns: np.ndarray) -> np.ndarray:
    places = np.ix_(_at_rows(block, indices), columns)
    values = block.X[places].astype(float)
    return np.where(block.weights[places] > 0, values, np.nan) if block.weights.size else values


def _row_state(block: Block, indices: np.ndarray) -> np.ndarray:
    own, places = block.state["kept"], _at_rows(block, indices)
    return np.vstack([own.W.point[:, places], own.scales[places], own.sums[LOSS, places]]).T


def _choose(count: int, total: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(total, min(count, total), replace=False))


class Probe:
    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self.columns = _choose(max(_SIDE, _ENTRIES // rows.n_rows), rows.n_features, rng)
        self._indices = _choose(max(_SIDE, _ENTRIES // rows.n_features), rows.n_rows, rng)
        values = rows.collect(_entries, self._indices, self.columns)
        self._seen = ~np.isnan(values)
        self.values = values[self._seen]  # in the data's units

    def fit_and_scales(self, rows: Rows, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """WH and the scale at each of `values`, in the engine's units."""
        state = rows.collect(_row_state, self._indices).astype(problem.objective.dtype)
        fit = state[:, :-2] @ problem.H.factor[:, self.columns]
        return fit[self._seen], np.outer(state[:, -2], problem.H.scales[self.columns])[self._seen]

    def row_norms(self, rows: Rows) -> np.ndarray:
        """Of the residuals of whole rows, under a loss that is per sample."""
        return np.sqrt(2 * rows.collect(_row_state, self._indices)[:, -1])


def column_levels(
    rows: Rows, ignored: np.ndarray, ceiling: float, rng: np.random.Generator
) -> np.ndarray:
    """Each column's mean over some rows, without the ignored values unless it has few others."""
    if rows.sparse:  # a sample would miss most columns
        return rows.summarise(lambda block: block.X.sum(axis=0).astype(float)) / rows.n_rows
    indices = _choose(min(max(32, _ENTRIES // rows.n_features), 1024), rows.n_rows, rng)
    values = rows.collect(_entries, indices, np.arange(rows.n_features))
    seen = ~np.isnan(values)
    usual = seen & ~np.isin(values, ignored)
    counted = np.where(usual.sum(axis=0) > 0.1 * seen.sum(axis=0), usual, seen)
    if ceiling < np.inf:
        middle = np.sort(np.where(counted, values, np.inf), axis=0)[
            counted.sum(axis=0) // 2, range(rows.n_features)
        ]
        ceiling = np.maximum(ceiling, 3 * middle)
    totals = np.where(counted, np.minimum(values, ceiling), 0).sum(axis=0)
    # A column whose sample is all zeros may not be, so it borrows a little of the overall level.
    return (totals + 0.1 * totals.sum() / max(counted.sum(), 1)) / (counted.sum(axis=0) + 0.1)
