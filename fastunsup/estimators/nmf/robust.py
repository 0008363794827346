"""The estimator for NMF under a robust loss."""

from typing import Any

import numpy as np

from ...kernels.nmf.robust_losses import LOSSES, Loss
from ...rows import Rows
from ..attributes import Edits
from ..inputs import Data
from ..loop import Callback
from ..methods import per_row
from ..validation import Seed, check_choice, check_non_negative
from .atoms import find_atoms
from .base import Factorisation, Plan
from .data_summary import DataSummary
from .entry_sample import EntrySample, column_levels
from .factoriser import Tuner
from .objective import Objective
from .outliers import Mixture
from .readouts import Readout, trust, untrusted_residuals
from .scales import FallingScale
from .summary import NMFSummary

# For the unit and the columns' levels, values count as at most this many times the median.
_CEILING = 30
# The unit is at least this share of ‖X‖, so that the squares of outliers fit in float64.
_LEAST_UNIT = 1e-100
# A scale that a user sets must be within this factor of the unit, so that its square fits float32.
_SCALE_REACH = 1e9
# A user's loss is checked at these sizes, which miss the round numbers where losses have corners.
_CHECKED_SIZES = np.geomspace(0.013, 97, 60)


def _check_loss(loss: Loss) -> Loss:
    """Raise unless the weights are what `Loss` asks for, since only then do steps lower it."""
    sizes, step = _CHECKED_SIZES, 1e-6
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

    _name_in_file = "RobustNMF"
    _numbers = *Factorisation._numbers, "scale_"
    _findings = "outlier_share_", "outlier_values_"

    scale_: float
    outlier_share_: float
    outlier_values_: np.ndarray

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
        self, rows: Rows, objective: Objective, entries: DataSummary, rng: np.random.Generator
    ) -> Plan:
        if not isinstance(self.loss, Loss):
            check_choice("loss", self.loss, ["adaptive", *LOSSES])
        if self.scale is not None and check_non_negative("scale", self.scale) == 0:
            raise ValueError("scale must be positive, or None to learn it")
        sample = EntrySample(rows, rng)
        atoms = find_atoms(sample.values) if self.loss == "adaptive" else np.empty(0)
        usual = sample.values[~np.isin(sample.values, atoms)]
        ceiling = _CEILING * np.median(usual[usual > 0]) if usual.any() else np.inf
        unit = np.sqrt(np.mean(np.minimum(usual, ceiling) ** 2)) if usual.any() else objective.unit
        objective = objective._replace(unit=max(float(unit), _LEAST_UNIT * entries.squares**0.5))
        objective = objective._replace(
            levels=column_levels(rows, atoms, ceiling, rng) / objective.unit
        )
        fixed = self.scale and self.scale / objective.unit
        if self.loss == "adaptive":
            mixture = Mixture(sample, atoms, objective.unit, fixed)
            return Plan(mixture.start(objective), mixture)
        loss = _check_loss(self.loss) if isinstance(self.loss, Loss) else LOSSES[self.loss]
        tuner = FallingScale(loss, fixed, sample)
        return Plan(tuner.start(objective), tuner)

    def _learned(self, summary: NMFSummary, tuner: Tuner | None) -> dict[str, Any]:
        findings = tuner.findings() if isinstance(tuner, Mixture) else ()
        return {"scale_": summary.scale, **dict(zip(self._findings, findings, strict=False))}

    def _reconcile(self, edits: Edits) -> NMFSummary:
        summary = super()._reconcile(edits)
        if "scale_" not in edits.names:
            return summary
        edits.values["scale_"] = scale = check_non_negative("scale_", edits.values.get("scale_"))
        least, most = summary.unit / _SCALE_REACH, summary.unit * _SCALE_REACH
        if not least <= scale <= most:
            raise ValueError(f"scale_ must be from {least:.3g} to {most:.3g}, not {scale!r}")
        return summary._replace(column_scales=summary.column_scales * (scale / summary.scale))

    def _for_each_entry(self, X: Data, readout: Readout) -> np.ndarray:
        data = self._rows(X, None)
        found = self._read(data, readout, data.rows.n_features)
        return found.astype(data.rows.float_type, copy=False)

    @per_row
    def entry_weights(self, X: Data) -> np.ndarray:
        """How far the model trusts each entry, from 0 to 1. A missing entry has 0.

        Under the adaptive loss, 1 minus this is the probability that the entry is an outlier.
        """
        return self._for_each_entry(X, trust)

    @per_row
    def sparse_error(self, X: Data) -> np.ndarray:
        """The part of each residual that the loss lets go: (1 − weight)·(X − WH).

        Under "l1-regularized" this is S, the residuals shrunk towards zero by λ / 2 = `scale_`.
        """
        return self._for_each_entry(X, untrusted_residuals)
