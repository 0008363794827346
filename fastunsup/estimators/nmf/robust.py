"""The estimator for NMF under a robust loss."""

import numpy as np

from ...kernels.nmf.loss_terms import LOSS
from ...kernels.nmf.robust_losses import LOSSES, Loss
from ...kernels.nmf.sweep import entry_weights, sweep_rows
from ...rows import Rows
from ..inputs import Data
from ..loop import Callback
from ..methods import per_row
from ..validation import Seed, check_choice, check_non_negative
from .base import Factorisation, Plan
from .coefficients import Solution
from .data_summary import Census
from .entry_sample import Probe, column_levels
from .objective import SQUARED, Objective, Problem, weigh_rows
from .outliers import Mixture, find_atoms
from .scales import FallingScale

_CEILING = 30  # times the median: larger values do not set the unit


def _weights(solution: Solution, problem: Problem) -> np.ndarray:
    objective, data, side = problem.objective, solution.prepared.data, solution.side()
    weights = entry_weights(data, side, problem.H, objective.residual_rule or SQUARED)
    if objective.row_loss:
        losses = sweep_rows(data, side, problem.H, SQUARED, 0).sums[LOSS, : len(weights)]
        weights *= weigh_rows(losses, solution.prepared, objective)[1][:, None]
    return weights


def _sparse_error(solution: Solution, problem: Problem) -> np.ndarray:
    X, objective = solution.prepared.data.X, problem.objective
    residuals = X - solution.W @ problem.H.factor[: objective.rank, : X.shape[1]]
    return np.nan_to_num((1 - _weights(solution, problem)) * residuals) * objective.unit


def _check_loss(loss: Loss) -> Loss:
    """The engine lowers the loss only if the weights are what `Loss` says they are."""
    sizes, step = np.geomspace(0.013, 97, 60), 1e-6
    weights = np.broadcast_to(loss.weight(sizes), sizes.shape)
    if not (weights[0] <= 1 and weights[-1] >= 0 and (np.diff(weights) <= 1e-12).all()):
        raise ValueError(f"The weight of the loss {loss!r} must lie from 0 to 1, and never rise")
    slopes = (loss.value(sizes + step) - loss.value(sizes - step)) / (2 * step)
    if not np.allclose(slopes, weights * sizes, rtol=1e-3, atol=1e-6):
        raise ValueError(f"The weight of the loss {loss!r} must be the slope of its value, over t")
    return loss


class RobustNMF(Factorisation):
    """NMF under a loss that lets grossly wrong entries go. NaN entries count as missing.

    It has the parameters and attributes of `NMF`, but for those that choose a divergence and a
    solver, and these.

    Parameters
    ----------
    loss : str or fastunsup.losses.Loss
        "adaptive" learns a mixture of inliers and outliers. The others are "l1", "l21",
        "hypersurface", "huber", "l1-regularized", "cim", "cauchy" and "truncated-cauchy".
    scale : float or None
        In the units of X. None learns it from the residuals.

    Attributes
    ----------
    scale_ : float
        The final scale, which `transform` uses too. For "adaptive", that of a typical entry.
    outlier_share_ : float
        For "adaptive", the share of entries that the mixture takes for outliers.
    outlier_values_ : array
        For "adaptive", the single values at which outliers gather.
    reconstruction_err_ : float
        ‖X − WH‖ over the observed entries, outliers included.
    """

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        loss: str | Loss = "adaptive",
        scale: float | None = None,
        init: str | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Seed = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        callback: Callback | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.scale = scale
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.callback = callback
        self.n_threads = n_threads

    def _plan(
        self, rows: Rows, objective: Objective, census: Census, rng: np.random.Generator
    ) -> Plan:
        if not isinstance(self.loss, Loss):
            check_choice("loss", self.loss, ["adaptive", *LOSSES])
        if self.scale is not None and check_non_negative("scale", self.scale) == 0:
            raise ValueError("scale must be positive, or None to learn it")
        probe = Probe(rows, rng)
        atoms = find_atoms(probe.values) if self.loss == "adaptive" else np.empty(0)
        usual = probe.values[~np.isin(probe.values, atoms)]
        ceiling = _CEILING * np.median(usual[usual > 0]) if usual.any() else np.inf
        unit = np.sqrt(np.mean(np.minimum(usual, ceiling) ** 2)) if usual.any() else objective.unit
        objective = objective._replace(unit=max(float(unit), 1e-100 * census.squares**0.5))
        objective = objective._replace(
            levels=column_levels(rows, atoms, ceiling, rng) / objective.unit
        )
        fixed = self.scale and self.scale / objective.unit
        if self.loss == "adaptive":
            mixture = Mixture(probe, atoms, objective.unit, fixed)
            return Plan(mixture.start(objective), mixture)
        loss = _check_loss(self.loss) if isinstance(self.loss, Loss) else LOSSES[self.loss]
        tuner = FallingScale(loss, fixed, probe)
        return Plan(tuner.start(objective), tuner)

    def _learned(self, plan: Plan) -> None:
        self.scale_ = float(np.median(self._objective.scales) * self._objective.unit)
        for name in "outlier_share_", "outlier_values_":  # of an earlier fit
            vars(self).pop(name, None)
        if isinstance(plan.tuner, Mixture):
            self.outlier_share_, self.outlier_values_ = plan.tuner.findings()

    @per_row
    def entry_weights(self, X: Data) -> np.ndarray:
        """How far the model trusts each entry, from 0 to 1. A missing entry has 0.

        Under the adaptive loss, 1 minus this is the probability that the entry is an outlier.
        """
        rows = self._rows(X, None)
        return self._read(rows, _weights, rows.n_features).astype(rows.float_type, copy=False)

    @per_row
    def sparse_error(self, X: Data) -> np.ndarray:
        """The part of each residual that the loss lets go: (1 − weight)·(X − WH).

        Under "l1-regularized" this is S, the residuals shrunk towards zero by λ / 2 = `scale_`.
        """
        rows = self._rows(X, None)
        return self._read(rows, _sparse_error, rows.n_features).astype(rows.float_type, copy=False)
