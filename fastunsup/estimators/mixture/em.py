"""Expectation-maximisation for Gaussians."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...kernels.linalg.moments import Moments, moments
from ...kernels.mixture.density import Gaussians, encode_gaussians
from ...kernels.mixture.em_pass import em_pass
from ...rows import Block, Rows
from ..columns import scatter
from .covariances import Full, Singular, Tied
from .units import Units


class Statistics(NamedTuple):
    """All that an M step needs to know about the rows."""

    masses: np.ndarray
    means: np.ndarray
    scatter: np.ndarray  # Σr(x − mean)(x − mean)ᵀ, in the covariances' form


class Parameters(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray  # upper triangular P, where PPᵀ is the precision


def _pool(form: Full, old: Statistics, new: Statistics) -> Statistics:
    masses, gap = old.masses + new.masses, new.means - old.means
    between = form.outer(gap, old.masses * (new.masses / masses))
    means = old.means + gap * (new.masses / masses)[:, None]
    return Statistics(masses, means, old.scatter + new.scatter + between)


def _labelled_moments(
    block: Block, label: Callable[[Block], np.ndarray], origins: np.ndarray, diagonal: bool
) -> Moments:
    return moments(block.X, block.weights, origins, label(block), diagonal)


def _em_pass(block: Block, mixture: Gaussians, diagonal: bool) -> tuple[float, Moments]:
    return em_pass(block.X, block.weights, mixture, diagonal)


class EM:
    """A mixture's parameters in float64. `earlier` holds the statistics of earlier batches."""

    parameters: Parameters
    statistics: Statistics

    def __init__(
        self,
        rows: Rows,
        form: Full,
        units: Units,
        reg_covar: float | None,
        tol: float,
        earlier: Statistics | None = None,
    ) -> None:
        self._rows, self.form, self.units, self._reg_covar = rows, form, units, reg_covar
        self._tol, self._earlier = tol * rows.total_weight, earlier
        self._total = scatter(rows, np.dtype(float)) if isinstance(form, Tied) else None

    def start_from_labels(self, label: Callable[[Block], np.ndarray], centres: np.ndarray) -> None:
        """Take one M step, with each row wholly in the component that `label` gives it."""
        origins, diagonal = centres.astype(self.units.work_type), self.form.diagonal_moments
        self._keep(self._rows.summarise(_labelled_moments, label, origins, diagonal), origins)
        self.update()

    def summarise(self) -> float:
        weights, means, _, factors = self.parameters
        mixture = encode_gaussians(weights, means, factors, self.units.work_type)
        loss, summed = self._rows.summarise(_em_pass, mixture, self.form.diagonal_moments)
        self._keep(summed, mixture.means)
        return loss

    def _keep(self, summed: Moments, origins: np.ndarray) -> None:
        """Turn moments about the origins into statistics about the components' new means."""
        masses, first, second = summed
        # A component with no rows stays where it is, with a weight that cannot matter.
        negligible = np.finfo(float).eps * masses.sum() / self._rows.n_rows
        masses = np.where(masses > 0, masses, negligible)
        shifts = first / masses[:, None]
        means = origins + shifts
        if self._total is None:
            within = second - self.form.outer(shifts, masses)
        else:
            away = (origins - self._total.mean) + shifts
            within = self._total.products - self.form.outer(away, masses)
        self.statistics = Statistics(masses, means, within)
        if self._earlier is not None:
            self.statistics = _pool(self.form, self._earlier, self.statistics)

    def update(self) -> None:
        masses, means, within = self.statistics
        covariances, floor = self.form.covariances(within, masses), None
        if self._reg_covar is None:
            floor = self.units.floor
        else:
            self.form.add_to_diagonal(covariances, self._reg_covar)
        try:
            factors = self.form.factors(covariances, floor)
        except Singular as component:
            raise ValueError(
                f"The covariance of component {component} is singular with reg_covar="
                f"{self._reg_covar}: its rows are too few or lie in a plane. Raise reg_covar, or "
                "leave it at None."
            ) from None
        if self.units.work_type == np.float32 and self.form.nears_floor(factors, self.units.floor):
            self.units = self.units._replace(work_type=np.dtype(float))
        self.parameters = Parameters(masses / masses.sum(), means, covariances, factors)

    def has_converged(self, losses: Sequence[float]) -> bool:
        # scikit-learn takes one more M step after the small change, and so do we.
        return len(losses) > 2 and abs(losses[-2] - losses[-3]) < self._tol
