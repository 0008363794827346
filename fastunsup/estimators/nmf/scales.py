"""The scale of a classical robust loss, during a fit."""

import numpy as np

from ...kernels.nmf.loss_terms import Rule
from ...kernels.nmf.robust_losses import Loss
from ...rows import Rows
from .entry_sample import Probe
from .factoriser import Summary
from .objective import Objective, Problem

# A step can move a residual by about the scale, so the scale comes down gradually, and a learned
# one has a floor. A smaller scale never raises the loss.
_DECAY, _FLOOR = 0.6, 0.005


class FallingScale:
    """Goes down to `fixed`, or else follows the loss's own rule as long as that falls."""

    def __init__(self, loss: Loss, fixed: float | None, probe: Probe) -> None:
        self._loss, self._fixed, self._probe = loss, fixed, probe

    def start(self, objective: Objective) -> Objective:
        n_features = len(objective.scales)
        first = np.linalg.norm(
            np.maximum(objective.levels, 1), 2 if self._loss.per_sample else np.inf
        )
        objective = objective._replace(scales=np.full(n_features, max(first, self._fixed or 0)))
        if self._loss.per_sample:
            return objective._replace(row_loss=self._loss)
        return objective._replace(residual_rule=Rule(type(self._loss)))

    def _learned(self, rows: Rows, problem: Problem) -> float:
        if self._loss.per_sample:
            sizes = self._probe.row_norms(rows)
        else:
            fit, _ = self._probe.fit_and_scales(rows, problem)
            sizes = abs(self._probe.values / problem.objective.unit - fit)
        sizes = sizes[sizes > 0]  # zeros that are fitted exactly say nothing of the noise
        return max(self._loss.scale(sizes), _FLOOR) if sizes.size else np.inf

    def tune(self, rows: Rows, problem: Problem, summary: Summary) -> Objective | None:
        scales = problem.objective.scales
        goal = self._fixed or self._learned(rows, problem)
        # A learned scale lets small changes go, so that the objective comes to stand still.
        if not goal < (1 if self._fixed else 0.95) * scales[0]:
            return None
        return problem.objective._replace(scales=np.maximum(goal, _DECAY * scales))
