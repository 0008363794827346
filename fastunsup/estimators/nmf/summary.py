"""What an NMF keeps of its fit, besides its public attributes: the loss that `transform` uses."""

from typing import NamedTuple

import numpy as np

from ...kernels.nmf.robust_losses import Loss
from .objective import Elastic, Objective
from .route import Route


class NMFSummary(NamedTuple):
    """The names of these fields are part of the model file. `Objective` says what they mean."""

    unit: float
    work_type: np.dtype  # the float type that the fit ended in
    beta: float
    column_scales: np.ndarray
    column_emphases: np.ndarray
    column_levels: np.ndarray
    weight_unit: float
    l1_penalty: float  # on W, in the engine's units
    l2_penalty: float
    robust_loss: Loss | None
    outlier_ramps: np.ndarray

    @property
    def scale(self) -> float:
        """The scale of a typical column's residuals, in the units of X."""
        return float(np.median(self.column_scales) * self.unit)

    def objective(self, rank: int) -> Objective:
        return Objective(
            rank,
            self.unit,
            self.column_scales,
            self.column_emphases,
            self.column_levels,
            self.weight_unit,
            self.beta,
            on_rows=Elastic(self.l1_penalty, self.l2_penalty),
            robust_loss=self.robust_loss,
            outlier_ramps=tuple(self.outlier_ramps.tolist()),
        )

    def shapes(self, k: int, d: int) -> dict[str, tuple[int, ...]]:
        columns = dict.fromkeys(("column_scales", "column_emphases", "column_levels"), (d,))
        # The adaptive loss has two numbers for all entries, and then three for each atom.
        n_ramps = np.size(self.outlier_ramps)
        return {**columns, "outlier_ramps": (n_ramps and n_ramps // 3 * 3 + 2,)}


def summarise_fit(route: Route) -> NMFSummary:
    objective = route.objective
    return NMFSummary(
        objective.unit,
        route.dtype,
        objective.beta,
        objective.scales,
        objective.emphases,
        objective.levels,
        objective.weight_unit,
        *objective.on_rows,
        objective.robust_loss,
        np.array(objective.outlier_ramps, float),
    )
