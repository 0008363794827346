"""Ways to look at a sample, in each of which k-means finds groups that it misses in the others."""

from collections.abc import Iterator

import numpy as np

from ....kernels.linalg.moments import moments
from ....rows import read_only
from ..covariances import FORMS
from .sample import Sample

# Covariances that come from fewer rows for each feature than this are too noisy to whiten by.
_LEAST_ROWS_PER_FEATURE = 4


def _mean_square(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weight, _, second = moments(X, weights, np.zeros((1, X.shape[1]), X.dtype))
    return second / weight


def whitened_views(X: np.ndarray, sample: Sample, n_groups: int) -> Iterator[np.ndarray]:
    """Yield the rows whitened, which shows thin groups, and their projections of least kurtosis.

    Groups of like size make a projection flatter than a Gaussian, and noise does not. For white z,
    the eigenvectors of E[‖z‖²zzᵀ] are ordered by their kurtosis (Cardoso 1989).
    """
    n_rows, n_features = X.shape
    if n_features == 1 or n_rows < _LEAST_ROWS_PER_FEATURE * n_features:
        return
    covariance = _mean_square(X, sample.weights) + np.diag(sample.blur)
    white = read_only(X @ FORMS["full"].factors(covariance, sample.blur / 2)[0].astype(X.dtype))
    yield white
    squares = np.vecdot(white, white) * sample.all_weights()
    values, axes = np.linalg.eigh(_mean_square(white, squares)[0])
    # A direction with no variance but its blur has no fourth moment either, and shows nothing.
    spreads = np.square(white @ axes.astype(X.dtype)).mean(axis=0)
    order = (values / np.maximum(spreads, 1e-30) + 1e9 * (spreads < 0.5)).argsort()
    count = min(n_groups - 1, n_features // 2)
    yield read_only(white @ axes[:, order[:count]].astype(X.dtype))


def raw_view(X: np.ndarray, sample: Sample) -> np.ndarray:
    """Return the rows in their own units, which are right where the columns share one."""
    return read_only(X * (sample.scales / sample.scales.max()).astype(X.dtype))
