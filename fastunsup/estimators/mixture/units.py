"""The columns' own scales, by which a mixture's defaults ignore their units."""

from typing import NamedTuple

import numpy as np

from ...rows import Rows
from ..columns import column_moments, is_varying
from ..validation import ROUNDINGS
from .grids import LEAST_REPEATS, grid_variances, is_rounded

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


class Units(NamedTuple):
    mean: np.ndarray
    deviations: np.ndarray
    floor: np.ndarray  # the least variance of a component in each column
    work_type: np.dtype  # the narrowest type in which densities keep their digits
    anchors: np.ndarray  # a value that a rounded column has, and the mean of any other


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


def _rounding_noise(rows: Rows, mean: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the difference between two values of a column that their float type may have made."""
    return ROUNDINGS * np.finfo(rows.float_type).eps * np.sqrt(mean**2 + variances)


def measure_units(rows: Rows, gapped: bool) -> Units:
    mean, variances = column_moments(rows, gapped)
    varying = is_varying(mean, variances)
    # A constant column has no scale, so it borrows the least of the others.
    variances[~varying] = variances[varying].min() if varying.any() else (mean**2).max() or 1
    ordered = np.sort(rows.spread_sample(_SAMPLE_ROWS), axis=0)
    shares, noise = _local_shares(ordered, variances), _rounding_noise(rows, mean, variances)
    # A component cannot be narrower than the digits that its mean is stored with.
    floor, anchors = np.maximum(RELATIVE_FLOOR * shares * variances, noise**2), mean
    # Where a column has far groups, a covariance's directions differ more than float32 can hold.
    fits_own_type = shares.min() == 1 and floor.min() > _LEAST_FLOAT32_VARIANCE
    if (rounded := is_rounded(rows, ordered, noise) & varying).any():
        medians = ordered[(ordered == ordered).sum(axis=0) // 2, np.arange(len(mean))]
        anchors = np.where(rounded & (medians == medians), medians, mean)
        grids = grid_variances(rows, ordered, anchors, noise, rounded)
        floor = np.maximum(floor, np.where(rounded & (grids < np.inf), grids, 0))
    work_type = rows.float_type if fits_own_type else np.dtype(float)
    return Units(mean, np.sqrt(variances), floor, work_type, anchors)


def with_batch(units: Units, rows: Rows, weight: float, spreads: np.ndarray) -> Units:
    """Return a stream's units after a batch, which may show a finer grid or a first change.

    The earlier rows had this total weight, and about each anchor these root mean squares.
    """
    _, deviations, floor, work_type, anchors = units
    noise = _rounding_noise(rows, anchors, np.minimum(spreads, deviations) ** 2)
    least = np.maximum(
        RELATIVE_FLOOR * deviations**2, _rounding_noise(rows, anchors, deviations**2) ** 2
    )
    constant = (spreads <= noise) & (weight >= LEAST_REPEATS)
    if (wanted := constant | (floor > (1 + RELATIVE_FLOOR) * least)).any():
        grids = grid_variances(rows, rows.spread_sample(_SAMPLE_ROWS), anchors, noise, wanted)
        floor = np.where(wanted, np.minimum(floor, np.maximum(grids, least)), floor)
        # A column that changes for the first time drops the scale that it had borrowed.
        woken = constant & (grids < np.inf)
        floor, deviations = (
            np.where(woken, grids, floor),
            np.where(woken, np.sqrt(grids), deviations),
        )
    work_type = np.promote_types(work_type, rows.float_type)
    return units._replace(deviations=deviations, floor=floor, work_type=work_type)
