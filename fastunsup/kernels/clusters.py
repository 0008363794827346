"""Per-cluster sums for k-means, kept up to date by visiting only the rows that changed cluster.

Row j of the sums describes cluster j relative to its centre c. Its columns are Σw(x − c), then
SQUARES = Σw‖x − c‖², WEIGHT = Σw, COUNT = the rows of positive weight, and TRAFFIC = the rows
that came or went since the centre last moved.
"""

import numpy as np

from .jit import kernel, summation
from .scalar import squared_distance, weight_of
from .tasks import claim, parallel, rows_per_task

SQUARES, WEIGHT, COUNT, TRAFFIC = -4, -3, -2, -1
N_TOTALS = 4


@summation
def _add_row(
    X: np.ndarray, row: int, weight: float, centres: np.ndarray, j: int, sums: np.ndarray
) -> None:
    """A negative weight takes the row out."""
    square = 0.0
    for f in range(X.shape[1]):
        difference = X[row, f] - centres[j, f]
        sums[j, f] += weight * difference
        square += difference * difference
    sums[j, SQUARES] += weight * square
    sums[j, WEIGHT] += weight
    sums[j, COUNT] += 1 if weight > 0 else -1
    sums[j, TRAFFIC] += 1


@parallel
def _tally(
    queue: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    sums: np.ndarray,
) -> None:
    for task, start, stop in claim(queue):
        own = sums[task]
        for row in range(np.uintp(start), np.uintp(stop)):
            old, new = before[row] if before.size else -1, after[row]
            if old != new and weight_of(weights, row) > 0:
                _add_row(X, row, weight_of(weights, row), centres, np.uintp(new), own)
                if old >= 0:
                    _add_row(X, row, -weight_of(weights, row), centres, np.uintp(old), own)


def tally(
    X: np.ndarray, weights: np.ndarray, centres: np.ndarray, before: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """The change in the sums from one labelling to the next, or all, if `before` is empty."""
    shape = len(centres), X.shape[1] + N_TOTALS
    row_work = 32 + (1 if before.size else 16) * shape[1]
    height = rows_per_task(len(X), row_work, 1, shape[0] * shape[1])
    sums = np.zeros((-(-len(X) // height), *shape))
    _tally(len(X), height, X, weights, centres, before, after, sums)
    return sums[0] if len(sums) == 1 else sums.sum(axis=0)


@kernel
def move_to_means(centres: np.ndarray, sums: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Move centres to their means, rounded to the type of `stored`, and rebase the sums.

    Works in place, and returns each centre's squared shift.
    """
    shifts = np.zeros(len(centres))
    for j in range(len(centres)):
        if sums[j, COUNT] == 0:
            sums[j] = 0
        elif sums[j, TRAFFIC] > 0:
            weight, saving, shift = sums[j, WEIGHT], 0.0, 0.0
            for f in range(centres.shape[1]):
                mean = stored.dtype.type(centres[j, f] + sums[j, f] / weight)
                step = mean - centres[j, f]
                # Σw(x − c − δ)² = Σw(x − c)² − δ·(2Σw(x − c) − δΣw)
                saving += step * (2 * sums[j, f] - weight * step)
                shift += step * step
                centres[j, f], sums[j, f] = mean, sums[j, f] - weight * step
            sums[j, SQUARES] -= saving
            sums[j, TRAFFIC], shifts[j] = 0, shift
    return shifts


@parallel
def _errors(
    queue: np.ndarray, X: np.ndarray, centres: np.ndarray, labels: np.ndarray, out: np.ndarray
) -> None:
    for _, start, stop in claim(queue):
        for row in range(start, stop):
            out[row] = squared_distance(X, row, centres, labels[row])


def squared_errors(X: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """‖x − c‖² from each row to the centre it is labelled with."""
    out = np.empty(len(X))
    _errors(len(X), rows_per_task(len(X), 16 * (X.shape[1] + 8), 1), X, centres, labels, out)
    return out
