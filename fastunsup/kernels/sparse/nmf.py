"""NMF's sweep over sparse rows, for squared loss and Kullback-Leibler. It never makes all of WH."""

import numpy as np

from ..arrays.dense_or_sparse import squared_lengths
from ..compiler.jit import inline
from ..compiler.target import lanes_of
from ..nmf import sweep
from ..nmf.loss_terms import LOSS, N_SUMS, Rule, kullback_leibler
from ..nmf.sweep import Side, Sweep
from ..parallel.tasks import claim, parallel
from ..simd.memory import load, load_short, scratch, store
from ..simd.vector import fma, full, lane_sum, lanes
from .matrix import Entries, Sparse, mix_rows, product, row_of, widened

_terms = inline(kullback_leibler)


@inline
def _dot(a: np.ndarray, B: np.ndarray, row: int) -> float:
    total = full(load_short(a, 0), 0)
    for first in range(0, len(a), lanes(total)):
        total = fma(load_short(a, first), load_short(B, (row, first)), total)
    return lane_sum(total)


@inline
def _row_divergence(
    A: Entries, row: int, own: np.ndarray, other: np.ndarray, given: np.ndarray, space: np.ndarray
) -> float:
    (columns, values), x, fit, mine = row_of(A, row), space[0], space[1], own[row]
    count, one, loss = len(columns), full(own, 1), full(own, 0)
    for i in range(count):
        x[i], fit[i] = values[i], _dot(mine, other, columns[i])
    store(x, count, loss)
    store(fit, count, loss)
    for i in range(0, count, lanes(own)):
        value, ratio, _, _ = _terms(load(x, i), load(fit, i), one, one, given)
        loss += value - load(fit, i)
        store(x, i, ratio)
    mix_rows(columns, x, other, mine)
    return lane_sum(loss)


@parallel
def _divergence(
    queue: np.ndarray,
    A: Entries,
    own: np.ndarray,
    other: np.ndarray,
    given: np.ndarray,
    room: int,
    losses: np.ndarray,
) -> None:
    """Overwrite each row of `own` with Σ (x / fit)·other over the row's stored entries.

    That is the numerator of the Kullback-Leibler update. `losses` receives each row's divergence
    without the term Σ WH, which the caller adds.
    """
    space = scratch((2, room), own)
    for _, start, stop in claim(queue):
        for row in range(start, stop):
            losses[row] = _row_divergence(A, row, own, other, given, space)


@sweep.launch.register
def _launch(
    X: Sparse,
    _: np.ndarray,
    own: Side,
    other: Side,
    by_rows: bool,
    rule: Rule | None,
    n: int,
    seen: np.ndarray,
) -> Sweep:
    A, dtype = X if by_rows else X.turned, own.factor.dtype
    (n_items, n_others), sums = A.shape, np.zeros((N_SUMS, own.factor.shape[1]))
    mine, theirs = own.factor[:, :n_items], other.factor[:, :n_others]
    if rule and rule.terms is kullback_leibler:
        found, given = widened(mine.T, dtype), np.array([rule.parameters], dtype)
        room, height = int(np.diff(A.indptr).max()) + lanes_of(dtype), A.task_height(2 * len(mine))
        _divergence(
            n_items, height, A.entries, found, widened(theirs.T, dtype), given, room, sums[LOSS]
        )
        sums[LOSS, :n_items] += theirs.sum(axis=1) @ mine
    else:
        found = product(A, theirs.T, float if rule else dtype)
    # A row's squared error is ‖x‖² − 2⟨Hx, w⟩ + wᵀHHᵀw.
    if rule and rule.terms is not kullback_leibler:
        back = mine.T @ np.matmul(theirs, theirs.T, dtype=float) - 2 * found
        sums[LOSS, :n_items] = np.maximum(squared_lengths(A) + np.vecdot(back, mine.T), 0) / 2
    products = np.zeros((n, *own.factor.shape), dtype)
    products[:, :, :n_items] = found[:, : len(mine)].T
    return Sweep(products, sums)
