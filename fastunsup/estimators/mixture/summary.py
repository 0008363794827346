"""What a mixture keeps of its fit, besides its public attributes."""

from typing import Any, NamedTuple

import numpy as np

from ...rows import Rows
from .covariances import FORMS
from .em import Statistics
from .units import Units, with_batch

# A smaller share of the rows' squared distances than this is only rounding.
_LEAST_SHORTFALL = 1e-7


class MixtureSummary(NamedTuple):
    """The names of these fields are part of the model file.

    The arrays are None in a model that was put together from its attributes and has seen no rows.
    """

    covariance_type: str  # that of the fitted matrices, whatever the parameter has become since
    work_type: np.dtype  # the narrowest type in which densities keep their digits
    # The columns' units, mostly as the first batch showed them.
    column_means: Any = None  # for a rounded column, one of its values
    column_deviations: Any = None
    variance_floor: Any = None
    # For each component, the mass, mean and scatter of all rows so far.
    masses: Any = None
    means: Any = None
    scatter: Any = None

    @property
    def units(self) -> Units:
        centres = self.column_means
        return Units(centres, self.column_deviations, self.variance_floor, self.work_type, centres)

    def units_after(self, batch: Rows) -> Units:
        """Return the columns' units once they have seen one more batch."""
        form, weight = FORMS[self.covariance_type], self.masses.sum()
        squares = form.diagonals(self.scatter).sum(axis=0).clip(0)
        squares += self.masses @ (self.means - self.column_means) ** 2
        return with_batch(self.units, batch, weight, np.sqrt(squares / weight))

    @property
    def statistics(self) -> Statistics | None:
        return None if self.masses is None else Statistics(self.masses, self.means, self.scatter)

    def shapes(self, k: int, d: int) -> dict[str, tuple[int, ...]]:
        if self.masses is None:
            return {}
        scatter = {"full": (k, d, d), "tied": (1, d, d)}.get(self.covariance_type, (k, d))
        columns = dict.fromkeys(("column_means", "column_deviations", "variance_floor"), (d,))
        return {**columns, "masses": (k,), "means": (k, d), "scatter": scatter}

    def floor_gain(self) -> float:
        """Return what twice the log-likelihood gains from rows that are narrower than the floor.

        Rows as wide as their covariance have a mean squared distance of d. Any shortfall is owed
        to rounded or repeated values, on which a component sits more exactly than they were known.
        """
        form = FORMS[self.covariance_type]
        factors = form.factors(form.covariances(self.scatter, self.masses), self.variance_floor)
        expected = self.masses.sum() * self.means.shape[1]
        shortfall = expected - (form.precisions(factors) * self.scatter).sum()
        # A spherical variance is held only to the mean of the floors, and may be below some.
        below = (
            np.log(self.variance_floor * factors**2).clip(0).sum(axis=1) if form.is_diagonal else 0
        )
        gain = shortfall + (self.masses * below).sum()
        return float(gain) if gain > _LEAST_SHORTFALL * expected else 0.0

    def as_if_drawn_from(
        self, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, added: float
    ) -> MixtureSummary:
        """Return the summary of as many rows as were seen, had they come from this mixture.

        `added` is the part of each variance that an M step adds, and that the rows do not have.
        """
        if self.masses is None or self.means.shape[1] != means.shape[1]:
            return MixtureSummary(self.covariance_type, self.work_type)
        form = FORMS[self.covariance_type]
        masses = np.maximum(weights, np.finfo(float).eps, dtype=float) * self.masses.sum()
        stacked = np.array(form.stacked(covariances, means.shape[1]), float, order="C")
        form.add_to_diagonal(stacked, -added)
        scatter = form.scatter(stacked, masses)
        return self._replace(masses=masses, means=means.astype(float), scatter=scatter)


def summarise_fit(covariance_type: str, units: Units, statistics: Statistics) -> MixtureSummary:
    _, deviations, floor, work_type, anchors = units
    return MixtureSummary(covariance_type, work_type, anchors, deviations, floor, *statistics)
