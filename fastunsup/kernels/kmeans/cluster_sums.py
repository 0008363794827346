"""Per-cluster sums for k-means, kept up to date by visiting only the rows that changed cluster.

Row j of the sums describes cluster j relative to its centre c. Its columns are Σw(x − c), then
SQUARES = Σw‖x − c‖², WEIGHT = Σw, COUNT = the rows of positive weight, and TRAFFIC = the rows
that came or went since the centre last moved.
"""

from functools import singledispatch

import numpy as np

from ..compiler.jit import inline, kernel, summation
from ..parallel.merging import add_up
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import load, prefetch_row, scratch
from ..simd.scalar import squared_distance, weight_of
from ..simd.vector import lane_bits, lanes, pop_lane
from ..tuning import TALLY_RUN_ROWS

SQUARES, WEIGHT, COUNT, TRAFFIC = -4, -3, -2, -1
N_TOTALS = 4
UNCOUNTED = -1  # This label marks a row that is in no sum yet.
# A running float64 sum that falls to this share of its peak has about ten good digits left.
_CANCELLATION = 1e-6
# A row that changed cluster is prefetched this many such rows before it is added.
_PREFETCH_ROWS = 4
# These estimate a tally's work in multiply-adds: for each row, and for each of its columns in the
# first tally, when every row is added. Later tallies add few rows, and count 1 for a column.
_TALLY_ROW_WORK, _FIRST_TALLY_COLUMN_WORK = 32, 16
# A row's squared error is estimated to cost this many multiply-adds for each feature, with an
# overhead equal to that of this many more features.
_ERROR_FEATURE_WORK, _ERROR_OVERHEAD_FEATURES = 16, 8


@summation
def _add_row(
    X: np.ndarray, row: int, weight: float, centres: np.ndarray, j: int, sums: np.ndarray
) -> None:
    """Add a row to the sums of cluster j, or remove it if `weight` is negative."""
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
    counted: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
) -> None:
    movers = scratch(TALLY_RUN_ROWS, np.uintp)
    for task, start, stop in claim(queue):
        own = sums[task]
        for first in range(start, stop, TALLY_RUN_ROWS):
            # The rows that moved are listed first, so that they can be fetched ahead.
            count, last = 0, min(first + TALLY_RUN_ROWS, stop)
            whole = last - (last - first) % lanes(labels)
            for row in range(first, whole, lanes(labels)):
                changed = lane_bits(~(load(counted, row) == load(labels, row)))
                while changed:
                    lane, changed = pop_lane(changed)
                    movers[count], count = row + lane, count + 1
            for row in range(whole, last):
                movers[count], count = row, count + (counted[row] != labels[row])
            for i in range(count):
                prefetch_row(X, np.intp(movers[min(i + _PREFETCH_ROWS, count - 1)]))
                mover = movers[i]
                old, new, weight = counted[mover], labels[mover], weight_of(weights, mover)
                counted[mover] = new
                if weight > 0:
                    _add_row(X, mover, weight, centres, np.uintp(new), own)
                    if old != UNCOUNTED:
                        _add_row(X, mover, -weight, centres, np.uintp(old), own)


@singledispatch
def tally(
    X: np.ndarray, weights: np.ndarray, centres: np.ndarray, counted: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the change in the sums when rows move from the `counted` labels to `labels`.

    `counted` is overwritten with `labels`.
    """
    shape = len(centres), X.shape[1] + N_TOTALS
    row_work = (
        _TALLY_ROW_WORK + (_FIRST_TALLY_COLUMN_WORK if counted[0] == UNCOUNTED else 1) * shape[1]
    )
    height = rows_per_task(len(X), row_work, 1, shape[0] * shape[1])
    sums = np.zeros((-(-len(X) // height), *shape))
    _tally(len(X), height, X, weights, centres, counted, labels, sums)
    return add_up(sums)


@kernel
def add_sums(sums: np.ndarray, change: np.ndarray, peaks: np.ndarray) -> tuple[float, bool, bool]:
    """Add `change` to `sums` in place, and update the `peaks` of SQUARES and WEIGHT.

    Return the total of SQUARES, whether any cluster is empty, and whether a running sum has fallen
    so far below its peak that it should be recomputed.
    """
    total, any_empty, cancelled = 0.0, False, False
    for j in range(len(sums)):
        for column in range(sums.shape[1] if change[j, TRAFFIC] else 0):
            sums[j, column] += change[j, column]
        for i, value in enumerate((sums[j, SQUARES], sums[j, WEIGHT])):
            peaks[j, i] = max(peaks[j, i], value)
            cancelled |= value < _CANCELLATION * peaks[j, i]
        total, any_empty = total + sums[j, SQUARES], any_empty | (sums[j, COUNT] == 0)
    return total, any_empty, cancelled


@summation
def _mean_length(centres: np.ndarray, sums: np.ndarray, j: int) -> float:
    square = 0.0
    for f in range(centres.shape[1]):
        square += (centres[j, f] + sums[j, f] / sums[j, WEIGHT]) ** 2
    return np.sqrt(square)


@inline
def _rounded_step(centre: float, offset: float, scale: float, stored: np.ndarray) -> tuple:
    """Return (centre + offset)·scale rounded to the type of `stored`, and the step to it.

    This is kept out of `_move_centre`, where reassociation could optimise the rounding away.
    """
    mean = stored.dtype.type((centre + offset) * scale)
    return mean, mean - centre


@summation
def _move_centre(
    centres: np.ndarray, sums: np.ndarray, j: int, scale: float, stored: np.ndarray
) -> float:
    centre, offsets, weight = centres[j], sums[j], sums[j, WEIGHT]
    saving = shift = 0.0
    for f in range(len(centre)):
        centre[f], step = _rounded_step(centre[f], offsets[f] / weight, scale, stored)
        # Σw(x − c − δ)² = Σw(x − c)² − δ·(2Σw(x − c) − δΣw)
        saving += step * (2 * offsets[f] - weight * step)
        shift += step * step
        offsets[f] -= weight * step
    sums[j, SQUARES] -= saving
    sums[j, TRAFFIC] = 0
    return np.sqrt(shift)


@kernel
def move_to_means(
    centres: np.ndarray, sums: np.ndarray, stored: np.ndarray, spherical: bool
) -> np.ndarray:
    """Move centres to their means, rounded to the type of `stored`, and rebase the sums.

    Spherical means are scaled to unit length. Works in place, and returns how far each moved.
    """
    drifts = scratch(len(centres), centres)
    for j in range(len(centres)):
        if sums[j, COUNT] == 0:
            for column in range(sums.shape[1]):
                sums[j, column] = 0
        elif sums[j, TRAFFIC] > 0:
            length = _mean_length(centres, sums, j) if spherical else 1.0
            # A spherical mean of length zero has no direction, so that centre stays where it is.
            if length > 0:
                drifts[j] = _move_centre(centres, sums, j, 1 / length, stored)
    return drifts


@parallel
def _errors(
    queue: np.ndarray, X: np.ndarray, centres: np.ndarray, labels: np.ndarray, out: np.ndarray
) -> None:
    for _, start, stop in claim(queue):
        for row in range(start, stop):
            out[row] = squared_distance(X, row, centres, labels[row])


@singledispatch
def squared_errors(X: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return ‖x − c‖² for each row x and the centre c that it is labelled with."""
    out = np.empty(len(X))
    _errors(
        len(X),
        rows_per_task(len(X), _ERROR_FEATURE_WORK * (X.shape[1] + _ERROR_OVERHEAD_FEATURES), 1),
        X,
        centres,
        labels,
        out,
    )
    return out
