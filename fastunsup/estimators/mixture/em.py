"""Expectation-maximisation for Gaussians with full covariances."""

from collections.abc import Sequence

import numpy as np

from ...kernels.codebook import Codebook, encode
from ...kernels.gaussian import Gaussians, em_pass, encode_gaussians
from ...kernels.moments import Moments, moments
from ...kernels.nearest import assign
from ...rows import Block, Rows

# By default no component may be narrower, in any direction, than this share of the data's variance.
_RELATIVE_FLOOR = 1e-6


def _nearest_moments(block: Block, book: Codebook, origins: np.ndarray) -> Moments:
    return moments(block.X, block.weights, origins, assign(block.X, book))


def _em_pass(block: Block, mixture: Gaussians) -> tuple[float, Moments]:
    return em_pass(block.X, block.weights, mixture)


def _precision_factor(covariance: np.ndarray) -> np.ndarray | None:
    """The upper triangular P with PPᵀ = covariance⁻¹, or None if there is none."""
    from scipy.linalg import lapack

    upper, failed = lapack.dpotrf(covariance.T)
    return None if failed else lapack.dtrtri(upper, overwrite_c=True)[0]


class EM:
    """A mixture's parameters in float64, started by one M step from the nearest centres."""

    def __init__(
        self, centres: np.ndarray, rows: Rows, tol: float, reg_covar: float | None
    ) -> None:
        self._tol, self._reg_covar = tol * rows.total_weight, reg_covar
        self._origins = centres.astype(rows.float_type)
        book = encode(centres, rows.stored_type)
        self._moments = rows.summarise(_nearest_moments, book, self._origins)
        self._floor: np.ndarray | None = None
        self.update(rows)

    def summarise(self, rows: Rows) -> float:
        mixture = encode_gaussians(self.weights, self.means, self.factors, rows.float_type)
        self._origins = mixture.means
        loss, self._moments = rows.summarise(_em_pass, mixture)
        return loss

    def update(self, rows: Rows) -> None:
        mass, first, second = self._moments
        # A component with no rows stays where it is, with a weight that cannot matter.
        mass = np.where(mass > 0, mass, np.finfo(float).eps * mass.sum() / rows.n_rows)
        shifts = first / mass[:, None]
        self.weights, self.means = mass / mass.sum(), self._origins + shifts
        self.covariances = second / mass[:, None, None] - shifts[:, :, None] * shifts[:, None, :]
        self.factors = np.array([self._regularise(j) for j in range(len(mass))])

    def _regularise(self, j: int) -> np.ndarray:
        """Make covariance j valid in place, and return its precision factor."""
        covariance = self.covariances[j]
        if self._reg_covar is None:
            self._raise_to_floor(covariance)
        else:
            covariance.flat[:: len(covariance) + 1] += self._reg_covar
        factor = _precision_factor(covariance)
        if factor is None:
            raise ValueError(
                f"The covariance of component {j} is singular with reg_covar={self._reg_covar}: "
                "its rows are too few or lie in a plane. Raise reg_covar, or leave it at None."
            )
        return factor

    def _raise_to_floor(self, covariance: np.ndarray) -> None:
        """Clip eigenvalues in units of the floor. That is the constrained M step, so EM still
        never lowers the likelihood, and a covariance above the floor is left exact.
        """
        from scipy.linalg import lapack

        if self._floor is None:
            self._floor = _RELATIVE_FLOOR * self._column_variances()
        if lapack.dpotrf((covariance - np.diag(self._floor)).T, overwrite_a=True)[1]:
            units = np.outer(np.sqrt(self._floor), np.sqrt(self._floor))
            values, vectors = np.linalg.eigh(covariance / units)
            roots = vectors * np.sqrt(np.maximum(values, 1))
            covariance[:] = roots @ roots.T * units

    def _column_variances(self) -> np.ndarray:
        """Within plus between components. A constant column borrows the others' mean."""
        away = self.means - self.means[self.weights.argmax()]
        away -= self.weights @ away
        variances = self.weights @ (self.covariances.diagonal(0, 1, 2) + away**2)
        varying = variances > (4 * np.finfo(float).eps * (self.weights @ self.means)) ** 2
        return np.where(varying, variances, variances[varying].mean() if varying.any() else 1.0)

    def has_converged(self, losses: Sequence[float]) -> bool:
        # scikit-learn takes one more M step after the small change, and so do we.
        return len(losses) > 2 and abs(losses[-2] - losses[-3]) < self._tol
