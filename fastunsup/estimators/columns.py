"""Means and scatter of the columns, in one stable pass."""

from typing import NamedTuple

import numpy as np

from ..kernels.arrays.dense_or_sparse import is_sparse
from ..kernels.linalg import few_feature_moments
from ..kernels.linalg.gram import gram
from ..kernels.linalg.moments import Moments, moments
from ..kernels.parallel.tasks import map_slices
from ..kernels.tuning import (
    FEW_FEATURE_ROW_BYTES,
    SCATTER_FEW_FEATURES,
    SCATTER_MOST_FEATURES,
    SCATTER_ROWS_PER_FEATURE,
    SLICE_ENTRIES,
)
from ..rows import Block, Rows
from .validation import ROUNDINGS

# Sums are taken about the mean of about this many rows.
_ORIGIN_ROWS = 32
# If correcting for the true mean leaves less than this share of a sum, digits have cancelled.
# Weights or the rows' order then misled the sample, and the pass is repeated about the true mean.
_LEAST_SHARE_LEFT = 0.1


class Scatter(NamedTuple):
    mean: np.ndarray
    products: np.ndarray  # Σw(x − mean)(x − mean)ᵀ, or its diagonal
    summed: np.ndarray  # the diagonal before it was corrected for the mean, which sets its error

    def deviations(self, weight: float, divisor: float) -> np.ndarray:
        """Return each column's standard deviation, or 1 where it is constant to rounding."""
        squares = self.products.diagonal() if self.products.ndim == 2 else self.products
        varying = is_varying(self.mean, squares / weight)
        return np.sqrt(np.where(varying, squares / divisor, 1))


def _moments(block: Block, origin: np.ndarray, diagonal: bool) -> Moments:
    if origin.nbytes <= FEW_FEATURE_ROW_BYTES and not is_sparse(block.X):
        # Weights may lie beyond what float32 can multiply.
        return few_feature_moments.narrow_moments(
            block.X, block.weights, origin.astype(float) if block.weights.size else origin, diagonal
        )
    return moments(block.X, block.weights, origin[None], diagonal=diagonal)


def _large_scatter(block: Block, origin: np.ndarray) -> np.ndarray:
    return gram(block.X, origin, np.sqrt(block.all_weights()), between_rows=False)


def _about(rows: Rows, origin: np.ndarray, diagonal: bool) -> Scatter:
    few = min(
        max(rows.n_rows // SCATTER_ROWS_PER_FEATURE, SCATTER_FEW_FEATURES), SCATTER_MOST_FEATURES
    )
    large = not diagonal and rows.n_features > few
    (weight,), (first,), (second,) = rows.summarise(_moments, origin, diagonal or large)
    shift, summed = first / weight, second if second.ndim == 1 else second.diagonal().copy()
    if large:
        # The second pass is about the mean rounded to its type, so only a rounding is left over.
        rounded = (origin + shift).astype(origin.dtype)
        second, shift = (
            rows.summarise(_large_scatter, rounded),
            shift - (rounded - origin.astype(float)),
        )
        origin, summed = rounded, second.diagonal().copy()
        if (weight * shift**2 <= np.finfo(origin.dtype).eps * summed).all():
            return Scatter(origin + shift, second, summed)
    correction = shift * shift if diagonal else np.outer(shift, shift)
    return Scatter(origin + shift, second - weight * correction, summed)


def _observed_sums(block: Block, origin: np.ndarray) -> np.ndarray:
    """Return Σw, Σwz and Σwz² over each column's observed values, for z = x − origin."""

    def sums(part: slice) -> np.ndarray:
        Z, weights = block.X[part] - origin, block.all_weights()[part]
        Z[~(seen := Z == Z)] = 0
        return np.array([np.einsum("n,nd", weights, terms) for terms in (seen, Z, Z * Z)])

    return np.sum(map_slices(sums, len(block.X), SLICE_ENTRIES // len(origin)), axis=0)


def column_moments(rows: Rows, gapped: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance. If the rows are `gapped`, NaN is passed over."""
    if not gapped:
        mean, squares, _ = scatter(rows, np.dtype(float), diagonal=True)
        return mean, squares / rows.total_weight
    weights, first, _ = rows.summarise(_observed_sums, np.zeros(rows.n_features))
    if not weights.all():
        raise ValueError(f"Column {weights.argmin()} (counting from 0) has no value: leave it out")
    _, shift, second = rows.summarise(_observed_sums, origin := first / weights) / weights
    return origin + shift, np.maximum(second - shift**2, 0)


def is_varying(mean: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Tell the columns that differ from a constant by more than rounding."""
    return variances > (ROUNDINGS * np.finfo(float).eps * mean) ** 2


def scatter(rows: Rows, dtype: np.dtype, diagonal: bool = False) -> Scatter:
    """Sum in `dtype` about an origin that is near the mean, and exact in a constant column."""
    sample = rows.spread_sample(_ORIGIN_ROWS)
    found = _about(rows, (sample[0] + (sample - sample[0]).mean(axis=0)).astype(dtype), diagonal)
    left = found.products if diagonal else found.products.diagonal()
    if (left < _LEAST_SHARE_LEFT * found.summed).any():
        return _about(rows, found.mean.astype(dtype), diagonal)
    return found
