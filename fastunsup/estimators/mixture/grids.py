"""Find the columns whose values lie on a grid, as flags, counts and rounded numbers do."""

import numpy as np

from ...rows import Block, Rows

# A column counts as rounded if this many values of a sample repeat another. Fewer repeats, as in
# a toy table of a few rows, do not show a grid.
LEAST_REPEATS = 16
# On a grid of step 1, a Gaussian with less than this variance has a density above 1 at its mean,
# and so claims more than all the probability for one value.
_VARIANCE_PER_STEP = 1 / (2 * np.pi)
# A step is read from at least this many values other than a column's anchor, if there are so many.
_N_OTHERS = 64
# They are sought in slices of this many entries, so that the search can end early.
_SLICE_ENTRIES = 1 << 16


def _first_numbers(values: np.ndarray) -> np.ndarray:
    """Return the first values of each column that are not NaN."""
    order = np.isnan(values).argsort(axis=0, kind="stable")[:_N_OTHERS]
    return np.take_along_axis(values, order, axis=0)


def _first_others(
    block: Block, columns: np.ndarray, anchors: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the first values that differ from each column's anchor, padded with NaN."""
    found = np.full((_N_OTHERS, len(columns)), np.nan)
    first, lacking = 0, np.arange(len(columns))
    while first < len(block.X) and len(lacking):
        last = first + _SLICE_ENTRIES // len(lacking) + _N_OTHERS
        values = block.X[first:last, columns[lacking]]
        differs = abs(values - anchors[lacking]) > noise[lacking]
        others = np.where(differs, values, np.nan)[differs.any(axis=1)]
        found[:, lacking] = _first_numbers(np.concatenate([found[:, lacking], others]))
        first, lacking = last, np.isnan(found[-1]).nonzero()[0]
    return found


def _least_steps(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    steps = np.diff(np.sort(values, axis=0), axis=0)
    return steps.min(axis=0, where=steps > noise, initial=np.inf)


def is_rounded(rows: Rows, ordered: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Tell the columns in which a sorted sample has many repeats. A small table's weights count."""
    repeats = (np.diff(ordered, axis=0) <= noise).sum(axis=0)
    extra = max(rows.total_weight - rows.n_rows, 0) * (len(ordered) == rows.n_rows)
    return repeats + extra >= LEAST_REPEATS


def grid_variances(
    rows: Rows, sample: np.ndarray, anchors: np.ndarray, noise: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Return the least variance that each wanted column's grid can show, or ∞ if it is constant.

    An anchor is a value that its column is known to have. Values closer than `noise` are equal.
    """
    known = np.concatenate([sample, anchors[None]])
    steps = _least_steps(known, noise)
    # A sample can miss a rare flag, or the values of a column that is mostly zero.
    is_scarce = (abs(sample - anchors) > noise).sum(axis=0) < _N_OTHERS
    if len(sample) < rows.n_rows and len(columns := (wanted & is_scarce).nonzero()[0]):
        others = rows.collect(_first_others, columns, anchors[columns], noise[columns])
        both = np.concatenate([known[:, columns], _first_numbers(others)])
        steps[columns] = _least_steps(both, noise[columns])
    return _VARIANCE_PER_STEP * steps**2
