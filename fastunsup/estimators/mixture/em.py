"""Expectation-maximisation for Gaussians."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...kernels.linalg.moments import Moments, moments
from ...kernels.mixture.density import Gaussians, along_means, encode_gaussians
from ...kernels.mixture.em_pass import em_pass
from ...kernels.mixture.patterns import em_pass_with_gaps, pattern_order
from ...rows import Block, Rows
from ...rows.base import Part
from ..columns import scatter
from .covariances import FORMS, Full, Singular, Tied
from .units import RELATIVE_FLOOR, Units

# Float32 sums blur a covariance once its thinness, against the floor without a grid, exceeds this.
_TOO_THIN_FOR_FLOAT32 = 0.9
# With fewer components than this for each feature, a tied pass looks only along their means.
_MOST_MEANS_PER_FEATURE = 0.25
_EPSILON = np.finfo(float).eps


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


class Problem(NamedTuple):
    """What a mixture is fitted to, and under which constraints."""

    rows: Rows
    gapped: bool  # whether any value is missing
    form: Full
    units: Units
    reg_covar: float | None


def pool(form: Full, old: Statistics, new: Statistics) -> Statistics:
    masses, gap = old.masses + new.masses, new.means - old.means
    between = form.outer(gap, old.masses * (new.masses / masses))
    means = old.means + gap * (new.masses / masses)[:, None]
    return Statistics(masses, means, old.scatter + new.scatter + between)


def centred(form: Full, summed: Moments, origins: np.ndarray, n_rows: int) -> Statistics:
    """Turn moments about the origins into statistics about the components' new means."""
    masses, first, second = summed
    if not masses.all():
        # A component with no rows stays where it is, with a weight that cannot matter.
        masses = np.where(masses > 0, masses, _EPSILON * masses.sum() / n_rows)
    shifts = first / masses[:, None]
    return Statistics(masses, origins + shifts, form.centred(second, shifts, masses))


def _labelled_moments(
    block: Block,
    label: Callable[[Block], np.ndarray],
    origins: np.ndarray,
    diagonal: bool,
    gapped: bool,
) -> Moments:
    labels = label(block)
    X = np.where(np.isnan(block.X), origins[labels], block.X) if gapped else block.X
    return moments(X, block.weights, origins, labels, diagonal)


def _em_pass(
    block: Block, mixture: Gaussians, diagonal: bool, gapped: bool, least_share: float
) -> tuple[float, Moments]:
    run = em_pass_with_gaps if gapped else em_pass
    return run(block.X, block.weights, mixture, diagonal, least_share)


def by_pattern(X: np.ndarray, weights: np.ndarray) -> Part:
    """Return rows with gaps, and their weights, in the order that a pass of EM needs."""
    order = pattern_order(X)
    return X[order], weights[order] if weights.size else weights


def _block_by_pattern(block: Block) -> Part:
    return by_pattern(block.X, block.weights)


class EM:
    """A mixture's parameters in float64. `earlier` holds the statistics of earlier batches.

    Its steps and its stopping rule are those of scikit-learn.
    """

    parameters: Parameters
    statistics: Statistics
    _least_share = 0.0  # a smaller responsibility may be left out of the statistics

    def __init__(self, problem: Problem, tol: float, earlier: Statistics | None = None) -> None:
        rows, self._gapped, self.form, self.units, self._reg_covar = problem
        self._rows = rows.converted(_block_by_pattern) if self._gapped else rows
        self._tol, self._earlier = tol * rows.total_weight, earlier
        # The scatter within tied components is the total less that between them, which spares
        # each pass the products. With gaps the total itself depends on the parameters.
        has_total = isinstance(self.form, Tied) and not self._gapped
        self._total = scatter(rows, np.dtype(float)) if has_total else None
        self._diagonal = self.form.is_diagonal or has_total

    def start_from(self, parameters: Parameters) -> None:
        self.parameters = parameters

    def after_labels(self, label: Callable[[Block], np.ndarray], centres: np.ndarray) -> Parameters:
        """Take one M step, with each row wholly in the component that `label` gives it."""
        origins = centres.astype(self.units.work_type)
        job = label, origins, self._diagonal, self._gapped
        self._keep(self._rows.summarise(_labelled_moments, *job), origins)
        return self._maximised()

    def summarise(self) -> float:
        weights, means, _, factors = self.parameters
        if self.units.work_type == np.float32 and self._is_too_thin(factors):
            self.units = self.units._replace(work_type=np.dtype(float))
        mixture = encode_gaussians(weights, means, factors, self.units.work_type)
        shared_loss = 0.0
        if self._total is not None and 1 < len(means) < _MOST_MEANS_PER_FEATURE * means.shape[1]:
            mixture, rest = along_means(mixture)
            away, weight = rest @ (self._total.mean - mixture.origin), self._rows.total_weight
            shared_loss = (np.vdot(rest @ self._total.products, rest) + weight * away @ away) / 2
        # The total scatter counts every share of a row, so the sums between components must too.
        least = self._least_share if self._total is None else 0
        loss, summed = self._rows.summarise(_em_pass, mixture, self._diagonal, self._gapped, least)
        self._keep(summed, mixture.means)
        return loss + float(shared_loss)

    def _is_too_thin(self, factors: np.ndarray) -> bool:
        if self.form.is_diagonal:  # each variance has a sum of its own
            return False
        floor = RELATIVE_FLOOR * self.units.deviations**2
        return self.form.thinness(factors, floor).max() > _TOO_THIN_FOR_FLOAT32

    def _keep(self, summed: Moments, origins: np.ndarray) -> None:
        if self._total is None:
            self.statistics = centred(self.form, summed, origins, self._rows.n_rows)
        else:
            away = origins - self._total.mean
            masses, means, _ = centred(FORMS["diag"], summed, away, self._rows.n_rows)
            within = self._total.products - self.form.outer(means, masses)
            self.statistics = Statistics(masses, means + self._total.mean, within)
        if self._earlier is not None:
            self.statistics = pool(self.form, self._earlier, self.statistics)

    @property
    def _floor(self) -> np.ndarray | None:
        return self.units.floor if self._reg_covar is None else None

    def _maximised(self) -> Parameters:
        masses, means, within = self.statistics
        covariances = self.form.covariances(within, masses)
        if self._reg_covar is not None:
            self.form.add_to_diagonal(covariances, self._reg_covar)
        try:
            factors = self.form.factors(covariances, self._floor)
        except Singular as component:
            raise ValueError(
                f"The covariance of component {component} is singular with reg_covar="
                f"{self._reg_covar}: its rows are too few or lie in a plane. Raise reg_covar, or "
                "leave it at None."
            ) from None
        return Parameters(masses / masses.sum(), means, covariances, factors)

    def update(self) -> None:
        self.parameters = self._maximised()

    def has_converged(self, losses: Sequence[float]) -> bool:
        # scikit-learn takes one more M step after the small change, and so do we.
        return len(losses) > 2 and abs(losses[-2] - losses[-3]) < self._tol
