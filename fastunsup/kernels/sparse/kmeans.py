"""k-means on sparse rows, from ‖x − c‖² = ‖x‖² − 2x·c + ‖c‖²."""

import numpy as np

from ..arrays import dense_or_sparse
from ..compiler.jit import inline, summation
from ..kmeans import cluster_sums, distances, nearest
from ..kmeans.cluster_sums import COUNT, N_TOTALS, SQUARES, TRAFFIC, WEIGHT
from ..kmeans.codebook import Codebook
from ..kmeans.nearest import NOT_FINITE
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import scratch
from ..simd.scalar import weight_of
from .matrix import Entries, Sparse, product, row_of, row_product, widened

# A float64 difference below this share of the squared length it came from is rounding, and is
# zeroed.
_ROUNDING = 1e-13
# This exceeds the least normal float32, and so bounds the absolute error of one underflow.
_UNDERFLOW = 1e-37
# The relative error of x·c is bounded by float32's machine epsilon for each stored entry, with this
# many more roundings to allow for converting the operands.
_EPSILON_32, _EXTRA_ROUNDINGS = 2.0**-23, 4
# In a squared error, a stored entry is estimated to cost as much as this many columns of a product.
_ERROR_WORK_PER_ENTRY = 8
# A tally is estimated at this many multiply-adds for each entry added and each feature rebased.
_TALLY_WORK_PER_ENTRY = 16
# Every task of a tally scans all the rows that moved, so a task takes at least k // this clusters.
_TALLY_TASKS = 64


@inline
def _error(A: Entries, row: int, centre: np.ndarray, norm: float) -> float:
    """Return ‖x − c‖² for a sparse row x, given `norm` = ‖c‖².

    The stored columns are summed by differences. The others contribute the rest of ‖c‖².
    """
    columns, values = row_of(A, row)
    total, left = 0.0, norm
    for i in range(len(columns)):
        c = centre[columns[i]]
        total, left = total + (values[i] - c) ** 2, left - c * c
    return total + left * (left > _ROUNDING * norm)


@summation
def _score_error(A: Entries, row: int, radius: float) -> float:
    """Bound the error of x·c computed in float32, for any c with ‖c‖ ≤ radius."""
    (_, values), square = row_of(A, row), 0.0
    for i in range(len(values)):
        square += np.float64(values[i]) ** 2
    return (len(values) + _EXTRA_ROUNDINGS) * (
        _EPSILON_32 * np.sqrt(square) * radius + _UNDERFLOW * (1 + radius + np.sqrt(square))
    )


@parallel
def _nearest(
    queue: np.ndarray,
    A: Entries,
    B: np.ndarray,
    centres: np.ndarray,
    norms: np.ndarray,
    labels: np.ndarray,
) -> None:
    products, radius = scratch((1, B.shape[1]), B), 0.0
    for norm in norms:
        radius = max(radius, np.sqrt(norm))
    for _, start, stop in claim(queue):
        for row in range(start, stop):
            row_product(A, row, B, products, 0)
            best, second, label = np.inf, np.inf, 0
            for j in range(len(norms)):
                score = norms[j] / 2 - products[0, j]
                label = j if score < best else label
                best, second = min(best, score), min(second, max(best, score))
            limit = best + 2 * _score_error(A, row, radius)
            # A near-tie or an overflow is settled by float64 differences.
            if not (second > limit and np.isfinite(limit)):
                best, label = np.inf, NOT_FINITE
                for j in range(len(norms)):
                    if not (norms[j] / 2 - products[0, j] > limit and np.isfinite(limit)):
                        error = _error(A, row, centres[j], norms[j])
                        best, label = (error, j) if error < best else (best, label)
            labels[row] = label


@nearest.assign.register
def _assign(X: Sparse, book: Codebook, out: np.ndarray | None = None) -> np.ndarray:
    labels, centres = np.empty(len(X), np.int32) if out is None else out, book.centres
    with np.errstate(over="ignore"):
        B = widened(centres.T, np.float32)
    _nearest(
        len(X),
        X.task_height(B.shape[1]),
        X.entries,
        B,
        centres,
        dense_or_sparse.squared_lengths(centres),
        labels,
    )
    return labels


@parallel
def _errors(
    queue: np.ndarray,
    A: Entries,
    centres: np.ndarray,
    norms: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    for _, start, stop in claim(queue):
        for row in range(start, stop):
            out[row] = _error(A, row, centres[labels[row]], norms[labels[row]])


@cluster_sums.squared_errors.register
def _squared_errors(X: Sparse, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    out, norms = np.empty(len(X)), dense_or_sparse.squared_lengths(centres)
    _errors(len(X), X.task_height(_ERROR_WORK_PER_ENTRY), X.entries, centres, norms, labels, out)
    return out


@parallel
def _moves(
    queue: np.ndarray,
    A: Entries,
    weights: np.ndarray,
    centres: np.ndarray,
    norms: np.ndarray,
    movers: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add up the change in the cluster sums. Each task owns a range of clusters.

    Each row of `movers` holds a row number, its old label and its new label.
    """
    for _, start, stop in claim(queue):
        for mover in movers:
            for side in 1, 2:
                row, j, sign = mover[0], mover[side], 2 * side - 3
                if start <= j < stop and weight_of(weights, row) > 0:
                    own, weight = sums[j], sign * weight_of(weights, row)
                    for i in range(A.starts[row], A.starts[row + 1]):
                        own[A.columns[i]] += weight * A.values[i]
                    own[SQUARES] += weight * _error(A, row, centres[j], norms[j])
                    own[WEIGHT] += weight
                    own[COUNT] += sign
                    own[TRAFFIC] += 1
        for j in range(start, stop):
            for f in range(centres.shape[1] if sums[j, TRAFFIC] else 0):
                sums[j, f] -= sums[j, WEIGHT] * centres[j, f]


@cluster_sums.tally.register
def _tally(
    X: Sparse, weights: np.ndarray, centres: np.ndarray, counted: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    rows, (k, n_features) = np.flatnonzero(counted != labels), centres.shape
    movers, sums = (
        np.column_stack([rows, counted[rows], labels[rows]]),
        np.zeros((k, n_features + N_TOTALS)),
    )
    height = max(
        rows_per_task(
            k, _TALLY_WORK_PER_ENTRY * (n_features + len(rows) * X.nnz // len(X) // k), 1
        ),
        k // _TALLY_TASKS,
    )
    _moves(
        k,
        height,
        X.entries,
        weights,
        centres,
        dense_or_sparse.squared_lengths(centres),
        movers,
        sums,
    )
    counted[rows] = labels[rows]
    return sums


@distances.distances.register
def _distances(X: Sparse, book: Codebook) -> np.ndarray:
    squares, lengths = product(X, -2 * book.centres.T), dense_or_sparse.squared_lengths(X)[:, None]
    squares += lengths
    squares += dense_or_sparse.squared_lengths(book.centres)
    squares[squares < _ROUNDING * lengths] = 0
    return np.sqrt(squares, out=np.empty(squares.shape, book.norms.dtype))
