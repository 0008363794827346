"""The four forms of covariance. EM knows them only through this interface.

Inside a fit, matrices are stacked as (k, d, d) or a shared (1, d, d), and diagonals as (k, d).
"""

import math

import numpy as np

from ...kernels.linalg.cholesky import whiteners
from ...kernels.mixture.update import centre, divided, precision_traces
from ...kernels.parallel.tasks import map_slices
from ...kernels.tuning import EIGH_WORK_PER_THREAD

# A matrix counts as symmetric if mirrored entries differ by no more than this share of their size.
_MOST_SKEW = 1e-5
# Eigenvalues below this share of the largest are lost in rounding, so they are raised to it.
_LEAST_EIGENVALUE_SHARE = 1e-14


class Singular(ArithmeticError):
    """A matrix is not positive definite. The argument is the index of its component."""


def _raise_to_floor(covariances: np.ndarray, floor: np.ndarray) -> np.ndarray:
    units = np.outer(np.sqrt(floor), np.sqrt(floor))

    def clipped(part: slice) -> np.ndarray:
        values, vectors = np.linalg.eigh(covariances[part] / units)
        least = np.maximum(_LEAST_EIGENVALUE_SHARE * values[:, -1:], 1)
        roots = vectors * np.sqrt(np.maximum(values, least))[:, None]
        return roots @ roots.swapaxes(1, 2) * units

    return np.concatenate(
        map_slices(clipped, len(covariances), EIGH_WORK_PER_THREAD // len(floor) ** 3)
    )


class Full:
    is_diagonal = False

    def shape(self, n_components: int, n_features: int) -> tuple[int, ...]:
        """The shape of `covariances_` for k components and d features."""
        return n_components, n_features, n_features

    def stacked(self, public: np.ndarray, n_features: int) -> np.ndarray:
        return public

    def public(self, stacked: np.ndarray) -> np.ndarray:
        return stacked

    def n_parameters(self, n_components: int, n_features: int) -> int:
        return n_components * n_features * (n_features + 1) // 2

    def n_matrices(self, n_components: int) -> int:
        """The number of whole d × d covariances."""
        return n_components

    def outer(self, vectors: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Return m·vvᵀ for each component's mass m and vector v, in this form of covariance."""
        roots = vectors * np.sqrt(masses)[:, None]
        return roots[:, :, None] * roots[:, None, :]

    def centred(self, second: np.ndarray, shifts: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Return the scatter of vectors with these sums and means. `second` is used up."""
        centre(masses, shifts, second)
        return self.pooled(second)

    def covariances(self, scatter: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return divided(scatter, masses)

    def scatter(self, covariances: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Return the scatter of rows that would have these covariances and masses."""
        return covariances * masses[:, None, None]

    def add_to_diagonal(self, covariances: np.ndarray, amount: float) -> None:
        covariances.reshape(len(covariances), -1)[:, :: covariances.shape[1] + 1] += amount

    def factors(self, covariances: np.ndarray, floor: np.ndarray | None = None) -> np.ndarray:
        """Return the precisions' factors, after raising the covariances to diag(floor) in place.

        Clipping eigenvalues in units of the floor is the M step under that constraint. So the
        likelihood still never falls, and a covariance above the floor is left exact.
        """
        lower = whiteners(covariances)
        if floor is not None:
            # The precision's trace bounds its eigenvalues, which mostly settles the matter.
            thin = ~(precision_traces(lower, floor) <= 1)
            if thin.any():
                covariances[thin] = raised = _raise_to_floor(covariances[thin], floor)
                lower[thin] = whiteners(raised)
        if math.isnan((corners := lower[:, -1, -1]).max()):
            raise Singular(corners.argmax())
        return lower.swapaxes(1, 2)

    def thinness(self, factors: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """Return the trace of each precision in units of the floor: 1 for each direction on it."""
        return precision_traces(factors.swapaxes(1, 2), floor)

    def times(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Multiply each component's vector by its matrix."""
        return np.matvec(matrices, vectors)

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left @ right

    def diagonals(self, matrices: np.ndarray) -> np.ndarray:
        return matrices.diagonal(0, 1, 2)

    def own_floor(self, floor: np.ndarray) -> np.ndarray:
        """Return the columns' least variances in a form that these covariances can have."""
        return floor

    def pooled(self, own: np.ndarray) -> np.ndarray:
        """Return sums that each component has of its own, added up if they share a covariance."""
        return own

    def precisions(self, factors: np.ndarray) -> np.ndarray:
        return factors @ factors.transpose(0, 2, 1)

    def entry_sizes(self, matrices: np.ndarray) -> np.ndarray:
        """Return the size against which each entry's error is judged: √(AᵢᵢAⱼⱼ)."""
        roots = np.sqrt(abs(matrices.diagonal(0, 1, 2)))
        return roots[:, None] * roots[..., None]

    def checked_factors(self, matrices: np.ndarray) -> np.ndarray:
        """Return the factors of the inverses of a user's matrices, which may not be symmetric."""
        skewed = abs(matrices - matrices.swapaxes(1, 2)) > _MOST_SKEW * self.entry_sizes(matrices)
        if skewed.any():
            raise Singular(skewed.any(axis=(1, 2)).argmax())
        return self.factors(matrices)

    def invert(self, matrices: np.ndarray) -> np.ndarray:
        return self.precisions(self.checked_factors(matrices))

    def from_any_factors(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the covariances and the upper triangular factors of the precisions PPᵀ."""
        if not (signs := np.linalg.slogdet(factors).sign).all():
            raise Singular(abs(signs).argmin())
        covariances = self.precisions(np.linalg.inv(factors).swapaxes(1, 2))
        ready = not np.tril(factors, -1).any() and (factors.diagonal(0, 1, 2) > 0).all()
        return covariances, factors if ready else self.factors(covariances)

    def colour(self, noise: np.ndarray, factors: np.ndarray, j: int) -> np.ndarray:
        """Give rows of standard normal noise the covariance of component j."""
        return np.linalg.solve(factors[j % len(factors)].T, noise.T).T


class Tied(Full):
    def shape(self, n_components: int, n_features: int) -> tuple[int, ...]:
        return n_features, n_features

    def stacked(self, public: np.ndarray, n_features: int) -> np.ndarray:
        return public[None]

    def public(self, stacked: np.ndarray) -> np.ndarray:
        return stacked[0]

    def n_parameters(self, n_components: int, n_features: int) -> int:
        return super().n_parameters(1, n_features)

    def n_matrices(self, n_components: int) -> int:
        return 1

    def outer(self, vectors: np.ndarray, masses: np.ndarray) -> np.ndarray:
        roots = vectors * np.sqrt(masses)[:, None]
        return (roots.T @ roots)[None]

    def covariances(self, scatter: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return scatter / masses.sum()

    def scatter(self, covariances: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return covariances * masses.sum()

    def pooled(self, own: np.ndarray) -> np.ndarray:
        return own.sum(axis=0, keepdims=True)


class Diagonal(Full):
    is_diagonal = True

    def shape(self, n_components: int, n_features: int) -> tuple[int, ...]:
        return n_components, n_features

    def n_parameters(self, n_components: int, n_features: int) -> int:
        return int(np.prod(self.shape(n_components, n_features)))

    def n_matrices(self, n_components: int) -> int:
        return 0

    def outer(self, vectors: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return masses[:, None] * vectors**2

    def centred(self, second: np.ndarray, shifts: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return second - self.outer(shifts, masses)

    def covariances(self, scatter: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return scatter / masses[:, None]

    def scatter(self, covariances: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return covariances * masses[:, None]

    def add_to_diagonal(self, covariances: np.ndarray, amount: float) -> None:
        covariances += amount

    def factors(self, covariances: np.ndarray, floor: np.ndarray | None = None) -> np.ndarray:
        if floor is not None:
            np.maximum(covariances, floor, out=covariances)
        if not (covariances > 0).all():
            raise Singular(covariances.min(axis=1).argmin())
        return covariances**-0.5

    def thinness(self, factors: np.ndarray, floor: np.ndarray) -> np.ndarray:
        return factors**2 @ floor

    def times(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return matrices * vectors

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left * right

    def diagonals(self, matrices: np.ndarray) -> np.ndarray:
        return matrices

    def precisions(self, factors: np.ndarray) -> np.ndarray:
        return factors**2

    def entry_sizes(self, matrices: np.ndarray) -> np.ndarray:
        return abs(matrices)

    def checked_factors(self, matrices: np.ndarray) -> np.ndarray:
        return self.factors(matrices)

    def from_any_factors(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not factors.all():
            raise Singular(abs(factors).min(axis=1).argmin())
        return factors**-2, abs(factors)

    def colour(self, noise: np.ndarray, factors: np.ndarray, j: int) -> np.ndarray:
        return noise / factors[j]


class Spherical(Diagonal):
    def shape(self, n_components: int, n_features: int) -> tuple[int, ...]:
        return (n_components,)

    def stacked(self, public: np.ndarray, n_features: int) -> np.ndarray:
        return public[:, None].repeat(n_features, axis=1)

    def public(self, stacked: np.ndarray) -> np.ndarray:
        return stacked[:, 0]

    def covariances(self, scatter: np.ndarray, masses: np.ndarray) -> np.ndarray:
        return self.stacked(scatter.mean(axis=1) / masses, scatter.shape[1])

    def factors(self, covariances: np.ndarray, floor: np.ndarray | None = None) -> np.ndarray:
        return super().factors(covariances, None if floor is None else self.own_floor(floor))

    def own_floor(self, floor: np.ndarray) -> np.ndarray:
        """The geometric mean keeps the floor's volume, so that no one column sets it."""
        return np.full_like(floor, np.exp(np.log(floor).mean()))


FORMS = {"full": Full(), "tied": Tied(), "diag": Diagonal(), "spherical": Spherical()}
