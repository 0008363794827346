"""The scale of a classical robust loss, during a fit."""

import numpy as np

from ...kernels.nmf.robust_losses import Loss
from ...rows import RowState
from .entry_sample import EntrySample
from .factoriser import Coefficients, Iterate
from .objective import Objective

# A learned scale is at least this many units, since a step moves a residual by about the scale.
LEAST_SCALE = 0.005
# For the same reason the scale comes down gradually, by at most this factor at a time.
_DECAY = 0.6
# A learned scale changes only if it falls below this share, so that the objective comes to rest.
_WORTH_A_CHANGE = 0.95


class FallingScale:
    """Lowers the scale to `fixed`, or else by the loss's own rule. That never raises the loss."""

    def __init__(self, loss: Loss, fixed: float | None, sample: EntrySample) -> None:
        self._loss, self._fixed, self._sample = loss, fixed, sample

    def start(self, objective: Objective) -> Objective:
        """Begin with a scale as large as the data, under which the loss is nearly squared loss."""
        order = 2 if self._loss.per_sample else np.inf
        first = max(np.linalg.norm(np.maximum(objective.levels, 1), order), self._fixed or 0)
        scales = np.full(len(objective.scales), first)
        return objective._replace(scales=scales, robust_loss=self._loss)

    def _learned(self, current: Iterate) -> float:
        if self._loss.per_sample:
            sizes = self._sample.row_norms(current)
        else:
            fit, _ = self._sample.fit_and_scales(current)
            sizes = abs(self._sample.values / current.problem.objective.unit - fit)
        sizes = sizes[sizes > 0]  # zeros that are fitted exactly say nothing of the noise
        return max(self._loss.scale(sizes), LEAST_SCALE) if sizes.size else np.inf

    def tune(self, current: Iterate) -> tuple[Objective, RowState[Coefficients]] | None:
        objective, goal = current.problem.objective, self._fixed or self._learned(current)
        if not goal < (1 if self._fixed else _WORTH_A_CHANGE) * objective.scales[0]:
            return None
        scales = np.maximum(goal, _DECAY * objective.scales)
        return objective._replace(scales=scales), current.coefficients
