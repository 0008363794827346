"""k-means on sparse rows, from ‖x − c‖² = ‖x‖² − 2x·c + ‖c‖² in float64."""

import numpy as np

from .. import clusters, distances, forms, nearest
from ..clusters import COUNT, N_TOTALS, SQUARES, TRAFFIC, WEIGHT
from ..codebook import Codebook
from ..jit import inline
from ..memory import scratch
from ..nearest import NOT_FINITE
from ..scalar import weight_of
from ..tasks import claim, parallel, rows_per_task
from .matrix import Entries, Sparse, product, row_of, row_product, widened

_ROUNDING = 1e-13  # of a squared length


@parallel
def _nearest(
    queue: np.ndarray, A: Entries, B: np.ndarray, halves: np.ndarray, labels: np.ndarray
) -> None:
    products = scratch(1, B.shape[1], B)
    for _, start, stop in claim(queue):
        for row in range(start, stop):
            row_product(A, row, B, products, 0)
            best, label = np.inf, NOT_FINITE
            for j in range(len(halves)):
                if halves[j] - products[0, j] < best:
                    best, label = halves[j] - products[0, j], j
            labels[row] = label if np.isfinite(best) else NOT_FINITE


@nearest.assign.register
def _assign(X: Sparse, book: Codebook, out: np.ndarray | None = None) -> np.ndarray:
    labels, B = np.empty(len(X), np.int32) if out is None else out, widened(book.centres.T, float)
    halves = forms.squared_lengths(book.centres) / 2
    _nearest(len(X), X.task_height(B.shape[1]), X.entries, B, halves, labels)
    return labels


@inline
def _error(A: Entries, row: int, centre: np.ndarray, norm: float) -> float:
    """By differences on the row's entries, plus what is left of the centre's squared length."""
    columns, values = row_of(A, row)
    total, left = 0.0, norm
    for i in range(len(columns)):
        c = centre[columns[i]]
        total, left = total + (values[i] - c) ** 2, left - c * c
    return total + left * (left > _ROUNDING * norm)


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


@clusters.squared_errors.register
def _squared_errors(X: Sparse, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    out, norms = np.empty(len(X)), forms.squared_lengths(centres)
    _errors(len(X), X.task_height(8), X.entries, centres, norms, labels, out)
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
    """A task owns some clusters. `movers` has a row, its old label and its new one."""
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


@clusters.tally.register
def _tally(
    X: Sparse, weights: np.ndarray, centres: np.ndarray, counted: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    rows, (k, n_features) = np.flatnonzero(counted != labels), centres.shape
    movers, sums = (
        np.column_stack([rows, counted[rows], labels[rows]]),
        np.zeros((k, n_features + N_TOTALS)),
    )
    height = max(rows_per_task(k, 16 * (n_features + len(rows) * X.nnz // len(X) // k), 1), k // 64)
    _moves(k, height, X.entries, weights, centres, forms.squared_lengths(centres), movers, sums)
    counted[rows] = labels[rows]
    return sums


@distances.distances.register
def _distances(X: Sparse, book: Codebook) -> np.ndarray:
    squares, lengths = product(X, -2 * book.centres.T), forms.squared_lengths(X)[:, None]
    squares += lengths
    squares += forms.squared_lengths(book.centres)
    squares[squares < _ROUNDING * lengths] = 0
    return np.sqrt(squares, out=np.empty(squares.shape, book.norms.dtype))
