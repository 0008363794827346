"""The columns' own scales, by which a mixture's defaults ignore their units."""

from typing import NamedTuple

import numpy as np

from ...rows import Rows
from ..columns import scatter

_RELATIVE_FLOOR = 1e-6


class Units(NamedTuple):
    mean: np.ndarray
    deviations: np.ndarray
    floor: np.ndarray  # the least variance of a component in each column
    work_type: np.dtype


def _local_shares(rows: Rows, variances: np.ndarray) -> np.ndarray:
    """The share of each variance, as a power of 100, that is not due to outliers or far groups.

    It is read from the typical gap between the sixteenths of a column's distinct values.
    """
    ordered = np.sort(rows.spread_sample(256), axis=0)
    gaps = np.diff(ordered[np.linspace(0, len(ordered) - 1, 17).astype(int)], axis=0)
    gaps = np.sort(np.where(gaps > 0, gaps, np.inf), axis=0)
    typical = gaps[np.isfinite(gaps).sum(axis=0) // 2, np.arange(rows.n_features)]
    return 100.0 ** np.ceil(np.log10(np.minimum(8 * typical / np.sqrt(variances), 1).clip(1e-3)))


def measure_units(rows: Rows) -> Units:
    mean, squares, _ = scatter(rows, np.dtype(float), diagonal=True)
    variances = squares / rows.total_weight
    varying = variances > (4 * np.finfo(float).eps * mean) ** 2
    # A constant column has no scale, so it borrows the least of the others.
    variances[~varying] = variances[varying].min() if varying.any() else (mean**2).max() or 1
    shares = _local_shares(rows, variances)
    floor = _RELATIVE_FLOOR * shares * variances
    # Nor can a component be narrower than the digits that its mean is stored with.
    floor = np.maximum(floor, (4 * np.finfo(rows.float_type).eps) ** 2 * (mean**2 + variances))
    # float32 cannot hold a covariance whose widest and narrowest directions are further apart.
    narrow = shares.min() == 1 and floor.min() > 1e-30
    return Units(mean, np.sqrt(variances), floor, rows.float_type if narrow else np.dtype(float))
