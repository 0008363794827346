"""What a PCA keeps of its fit, besides its public attributes."""

from typing import Any, NamedTuple

import numpy as np

from .batches import RowsSoFar, Tally
from .spectrum import Root


class PCASummary(NamedTuple):
    """The names of these fields are part of the model file.

    `partial_fit` can go on only if there is a scatter or its root.
    """

    result_type: np.dtype  # the type that the fit's results were rounded to
    n_rows: int = 0  # the rows of positive weight so far
    total_weight: float = 0.0
    squared_weight: float = 0.0  # the sum of the weights' squares
    n_fractional_weights: int = 0
    mean: Any = None  # in float64
    scatter: Any = None  # Σw(x − mean)(x − mean)ᵀ
    scatter_root: Any = None  # or else a matrix R whose RᵀR is that scatter

    @property
    def can_go_on(self) -> bool:
        return self.scatter is not None or self.scatter_root is not None

    @property
    def tally(self) -> Tally:
        return Tally(self.n_rows, self.total_weight, self.squared_weight, self.n_fractional_weights)

    def rows_so_far(self) -> RowsSoFar:
        squared = self.scatter is not None
        root = Root(self.scatter if squared else self.scatter_root, squared)
        return RowsSoFar(self.total_weight, self.mean, root.get())

    def shapes(self, k: int, d: int) -> dict[str, tuple[int, ...]]:
        if self.scatter_root is not None:
            return {"mean": (d,), "scatter_root": (len(self.scatter_root), d)}
        return {"mean": (d,), "scatter": (d, d)} if self.can_go_on else {}


def summarise_fit(dtype: np.dtype, seen: Tally, mean: np.ndarray, root: Root | None) -> PCASummary:
    scatter = root.matrix if root and root.squared else None
    scatter_root = root.matrix if root and not root.squared else None
    return PCASummary(dtype, *seen, mean, scatter, scatter_root)
