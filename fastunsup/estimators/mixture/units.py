"""The columns' own scales, by which a mixture's defaults ignore their units."""

from typing import NamedTuple

import numpy as np

from ...rows import Rows
from ..columns import scatter
from ..validation import ROUNDINGS

# A component's variance in a column is at least this share of the column's local variance.
_RELATIVE_FLOOR = 1e-6
# A column's local spread is read from this many rows, cut into this many quantiles.
_SAMPLE_ROWS, _N_QUANTILES = 256, 16
# In a Gaussian column, the deviation is a little under this many typical gaps between quantiles.
_GAPS_PER_DEVIATION = 8
# The local deviation is at least this share of the whole column's.
_LEAST_LOCAL_SHARE = 1e-3
# A smaller variance is too near the end of float32's range.
_LEAST_FLOAT32_VARIANCE = 1e-30


class Units(NamedTuple):
    mean: np.ndarray
    deviations: np.ndarray
    floor: np.ndarray  # the least variance of a component in each column
    work_type: np.dtype  # the narrowest type in which densities keep their digits


def _local_shares(rows: Rows, variances: np.ndarray) -> np.ndarray:
    """Return the share of each variance that is not due to outliers or far groups.

    It is read from the typical gap between a column's distinct quantiles, and rounded up to a power
    of 100 so that an ordinary column has exactly 1.
    """
    ordered = np.sort(rows.spread_sample(_SAMPLE_ROWS), axis=0)
    gaps = np.diff(ordered[np.linspace(0, len(ordered) - 1, _N_QUANTILES + 1).astype(int)], axis=0)
    gaps = np.sort(np.where(gaps > 0, gaps, np.inf), axis=0)
    typical = gaps[np.isfinite(gaps).sum(axis=0) // 2, np.arange(rows.n_features)]
    local = (_GAPS_PER_DEVIATION * typical / np.sqrt(variances)).clip(_LEAST_LOCAL_SHARE, 1)
    return 100.0 ** np.ceil(np.log10(local))


def measure_units(rows: Rows) -> Units:
    mean, squares, _ = scatter(rows, np.dtype(float), diagonal=True)
    variances = squares / rows.total_weight
    varying = variances > (ROUNDINGS * np.finfo(float).eps * mean) ** 2
    # A constant column has no scale, so it borrows the least of the others.
    variances[~varying] = variances[varying].min() if varying.any() else (mean**2).max() or 1
    shares = _local_shares(rows, variances)
    floor = _RELATIVE_FLOOR * shares * variances
    # A component cannot be narrower than the digits that its mean is stored with.
    floor = np.maximum(
        floor, (ROUNDINGS * np.finfo(rows.float_type).eps) ** 2 * (mean**2 + variances)
    )
    # Where a column has far groups, a covariance's directions differ more than float32 can hold.
    narrow = shares.min() == 1 and floor.min() > _LEAST_FLOAT32_VARIANCE
    return Units(mean, np.sqrt(variances), floor, rows.float_type if narrow else np.dtype(float))
