"""The Gaussian that a PCA stands for (Tipping and Bishop 1999), in standardised columns.

Its covariance is Cᵀ·diag(variances − noise)·C + noise·I for the components C.
"""

from typing import NamedTuple

import numpy as np

from ..blas import one_blas_thread


class Gaussian(NamedTuple):
    axes: np.ndarray  # orthonormal rows
    variances: np.ndarray  # along the axes
    noise: float  # the variance in every other direction

    def matrix(self, power: int) -> np.ndarray:
        """Return the covariance for power 1, and its inverse for power −1."""
        axes = self.axes.astype(float)
        elsewhere = self.noise**power if len(axes) < axes.shape[1] else 0
        with one_blas_thread():
            matrix = axes.T * (self.variances**power - elsewhere) @ axes
        matrix.flat[:: len(matrix) + 1] += elsewhere
        return matrix


def _is_orthonormal(rows: np.ndarray, dtype: np.dtype) -> bool:
    """Test CCᵀv = v for one irregular v, which costs two rows' products in place of k."""
    vector = np.cos(np.arange(len(rows), dtype=rows.dtype))
    image = np.einsum("kd,d->k", rows, np.einsum("k,kd->d", vector, rows))
    return bool(abs(image - vector).max() < np.finfo(dtype).eps ** 0.5)


def gaussian_of(
    components: np.ndarray, variances: np.ndarray, noise: float, dtype: np.dtype
) -> Gaussian:
    """No variance is taken as less than the noise. `dtype` is the type of the fit's results."""
    variances = np.maximum(variances, noise, dtype=float)
    if _is_orthonormal(components, dtype):
        return Gaussian(components, variances, noise)
    # The user has set other components, so the covariance is diagonalised anew.
    elsewhere = noise if len(components) < components.shape[1] else 0
    with one_blas_thread():
        loadings = np.sqrt(variances - elsewhere)[:, None] * components
        _, roots, axes = np.linalg.svd(loadings, full_matrices=False)
    return Gaussian(axes, np.maximum(roots**2 + elsewhere, noise), noise)
