"""Ways to look at a sample, in each of which k-means finds groups that it misses in the others."""

from collections.abc import Iterator

import numpy as np

from ....kernels.linalg.moments import moments
from ....rows import read_only
from ..covariances import FORMS
from .sample import Sample

# Covariances that come from fewer rows for each feature than this are too noisy to whiten by.
_LEAST_ROWS_PER_FEATURE = 4
# Blur counts this many times in fourth moments, which puts it above a Gaussian's own.
_BLUR_KURTOSIS = 3


def _summed_squares(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return moments(X, weights, np.zeros((1, X.shape[1]), X.dtype)).second


def whitened_views(X: np.ndarray, sample: Sample, n_groups: int) -> Iterator[np.ndarray]:
    """Yield the rows whitened, which shows thin groups, and their projections of least kurtosis.

    Groups of like size make a projection flatter than a Gaussian, and noise does not. For white z,
    the eigenvectors of E[‖z‖²zzᵀ] are ordered by their kurtosis (Cardoso 1989).
    """
    n_rows, n_features = X.shape
    if n_features == 1 or n_rows < _LEAST_ROWS_PER_FEATURE * n_features:
        return
    covariance = _summed_squares(X, sample.weights) / n_rows + np.diag(sample.blur)
    factor = FORMS["full"].factors(covariance, sample.blur / 2)[0]
    yield (white := read_only(X @ factor.astype(X.dtype)))
    squares = np.vecdot(white, white) * sample.all_weights()
    # Blur has no rows to show it, so it is added here, or a flag would pass for a flat direction.
    fourth = (
        _summed_squares(white, squares)[0]
        + squares.sum() * (factor.T * sample.blur) @ factor * _BLUR_KURTOSIS
    )
    axes = np.linalg.eigh(fourth).eigenvectors
    count = min(n_groups - 1, n_features // 2)
    yield read_only(white @ axes[:, :count].astype(X.dtype))


def raw_view(X: np.ndarray, sample: Sample) -> np.ndarray:
    """Return the rows in their own units, which are right where the columns share one."""
    return read_only(X * (sample.scales / sample.scales.max()).astype(X.dtype))
