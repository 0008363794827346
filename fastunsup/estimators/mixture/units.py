"""The columns' own scales, by which a mixture's defaults ignore their units."""

from typing import NamedTuple

import numpy as np

from ...kernels.parallel.tasks import map_slices
from ...kernels.tuning import SLICE_ENTRIES
from ...rows import Block, Rows
from ..columns import column_moments, is_varying
from ..validation import ROUNDINGS

# A component's variance in a column is at least this share of the column's local variance.
RELATIVE_FLOOR = 1e-6
# A column's local spread is read from this many rows, cut into this many quantiles.
_SAMPLE_ROWS, _N_QUANTILES = 256, 16
# In a Gaussian column, the deviation is a little under this many typical gaps between quantiles.
_GAPS_PER_DEVIATION = 8
# The local deviation is at least this share of the whole column's.
_LEAST_LOCAL_SHARE = 1e-3
# A smaller variance is too near the end of float32's range.
_LEAST_FLOAT32_VARIANCE = 1e-30
# A column counts as rounded if this many values of the sample repeat another. Fewer repeats, as in
# a toy table of a few rows, do not show a grid.
_LEAST_REPEATS = 16
# On a grid of step 1, a Gaussian with less than this variance has a density above 1 at its mean,
# and so claims more than all the probability for one value.
_VARIANCE_PER_STEP = 1 / (2 * np.pi)


class Units(NamedTuple):
    mean: np.ndarray
    deviations: np.ndarray
    floor: np.ndarray  # the least variance of a component in each column
    work_type: np.dtype  # the narrowest type in which densities keep their digits


def _local_shares(ordered: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the share of each variance that is not due to outliers or far groups.

    It is read from the typical gap between a column's distinct quantiles, and rounded up to a power
    of 100 so that an ordinary column has exactly 1.
    """
    columns, last = np.arange(len(variances)), np.maximum((ordered == ordered).sum(axis=0) - 1, 0)
    places = np.arange(_N_QUANTILES + 1)[:, None] * last // _N_QUANTILES
    gaps = np.diff(ordered[places, columns], axis=0)
    gaps = np.sort(np.where(gaps > 0, gaps, np.inf), axis=0)
    typical = gaps[np.isfinite(gaps).sum(axis=0) // 2, columns]
    local = (_GAPS_PER_DEVIATION * typical / np.sqrt(variances)).clip(_LEAST_LOCAL_SHARE, 1)
    return 100.0 ** np.ceil(np.log10(local))


def _least_beyond(distances: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return distances.min(axis=0, where=distances > noise, initial=np.inf)


def _nearest_other(
    block: Block, columns: np.ndarray, anchors: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the distance from each column's anchor to the nearest other value, as one row."""

    def nearest(part: slice) -> np.ndarray:
        # Columns are laid along the rows, where NumPy takes minima fastest.
        distances = abs(block.X[part].T[columns] - anchors[:, None]).T
        return _least_beyond(distances, noise)

    return np.min(map_slices(nearest, len(block.X), SLICE_ENTRIES // len(columns)), axis=0)[None]


def _least_steps(
    rows: Rows, ordered: np.ndarray, anchors: np.ndarray, noise: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Return the least step between two values of each column, or infinity if it has only one.

    Steps are read from the sorted sample. A sample can miss a rare flag, or the small values in a
    column of mostly zeros, so in the `wanted` columns all rows are also compared with an anchor.
    """
    steps = _least_beyond(np.diff(ordered, axis=0), noise)
    if len(ordered) < rows.n_rows and len(columns := wanted.nonzero()[0]):
        found = rows.collect(_nearest_other, columns, anchors[columns], noise[columns])
        steps[columns] = np.minimum(steps[columns], found.min(axis=0))
    return steps


def _rounding_noise(rows: Rows, mean: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the difference between two values of a column that their float type may have made."""
    return ROUNDINGS * np.finfo(rows.float_type).eps * np.sqrt(mean**2 + variances)


def _medians(ordered: np.ndarray) -> np.ndarray:
    return ordered[(ordered == ordered).sum(axis=0) // 2, np.arange(ordered.shape[1])]


def _grid_floor(rows: Rows, ordered: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the least variance that each column's grid can show, which is 0 without a grid."""
    rounded = (np.diff(ordered, axis=0) <= noise).sum(axis=0) >= _LEAST_REPEATS
    if not rounded.any():
        return np.zeros(len(noise))
    steps = _least_steps(rows, ordered, _medians(ordered), noise, rounded)
    return np.where(rounded & (steps < np.inf), _VARIANCE_PER_STEP * steps**2, 0)


def measure_units(rows: Rows, gapped: bool) -> Units:
    mean, variances = column_moments(rows, gapped)
    varying = is_varying(mean, variances)
    # A constant column has no scale, so it borrows the least of the others.
    variances[~varying] = variances[varying].min() if varying.any() else (mean**2).max() or 1
    ordered = np.sort(rows.spread_sample(_SAMPLE_ROWS), axis=0)
    shares, noise = _local_shares(ordered, variances), _rounding_noise(rows, mean, variances)
    # A component cannot be narrower than the digits that its mean is stored with.
    floor = np.maximum(RELATIVE_FLOOR * shares * variances, noise**2)
    # Where a column has far groups, a covariance's directions differ more than float32 can hold.
    narrow = shares.min() == 1 and floor.min() > _LEAST_FLOAT32_VARIANCE
    floor = np.maximum(floor, _grid_floor(rows, ordered, noise))
    return Units(mean, np.sqrt(variances), floor, rows.float_type if narrow else np.dtype(float))


def with_batch(units: Units, rows: Rows) -> Units:
    """Return the units of a stream after one more batch, which may show a finer grid."""
    variances, floor = units.deviations**2, units.floor
    noise = _rounding_noise(rows, units.mean, variances)
    least = np.maximum(RELATIVE_FLOOR * variances, noise**2)
    if (rounded := floor > (1 + RELATIVE_FLOOR) * least).any():
        ordered = np.sort(rows.spread_sample(_SAMPLE_ROWS), axis=0)
        steps = _least_steps(rows, ordered, _medians(ordered), noise, rounded)
        floor = np.minimum(floor, np.maximum(_VARIANCE_PER_STEP * steps**2, least))
    return units._replace(floor=floor, work_type=np.promote_types(units.work_type, rows.float_type))
