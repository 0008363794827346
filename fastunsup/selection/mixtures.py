"""Choose a mixture's number of components and covariance type by BIC."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..estimators.inputs import Data
from ..estimators.mixture import GaussianMixture
from ..estimators.mixture.covariances import FORMS
from ..estimators.mixture.estimator import checked_rows
from ..estimators.validation import Seed, check_choice, check_group_count, check_seed
lazy from ..report.charts import curves


class Candidate(NamedTuple):
    covariance_type: str
    n_components: int
    bic: float
    converged: bool
    collapsed: bool  # a component has too few rows for its covariance, so its BIC means little
    floor_gain: float  # what BIC gains because components sit on rounded or repeated values

    @property
    def score(self) -> float:
        """The BIC without that gain, by which candidates are ranked."""
        return self.bic + self.floor_gain


@dataclass(frozen=True)
class MixtureChoice:
    best: GaussianMixture  # the fitted model of the first candidate in `table`
    table: list[Candidate]  # all candidates by rising score, with the collapsed ones last

    def __str__(self) -> str:
        floored = any(row.floor_gain for row in self.table)
        extra = f" {'floor gain':>12}" * floored
        lines = [f"{'covariance':<10} {'k':>4} {'BIC':>14}{extra} {'above best':>12}"]
        for row in self.table:
            extra, above = f" {row.floor_gain:>12.1f}" * floored, row.score - self.table[0].score
            notes = "  collapsed" * row.collapsed + "  not converged" * (not row.converged)
            lines.append(
                f"{row.covariance_type:<10} {row.n_components:>4} {row.bic:>14.1f}{extra}"
                f" {above:>12.1f}{notes}"
            )
        return "\n".join(lines)

    def plot(self, axes: Any = None) -> Any:
        """Draw BIC against k for each covariance type on Matplotlib axes, and return them."""
        lines: dict[str, list[tuple[int, float]]] = {}
        for row in sorted(self.table):
            if row.collapsed <= self.table[0].collapsed:
                lines.setdefault(row.covariance_type, []).append((row.n_components, row.score))
        best = self.table[0]
        name = "BIC" + " without the floor's gain" * any(row.floor_gain for row in self.table)
        return curves(lines, (best.n_components, best.score), "Components", name, axes)


def _has_collapsed(model: GaussianMixture, total_weight: float) -> bool:
    """Return whether a component has too few rows to estimate its covariance.

    A full covariance needs d + 1 rows, a diagonal or spherical one 2, and a tied one none of its
    own. A component's summed responsibilities are rounded to whole rows.
    """
    needed = {"full": model.n_features_in_ + 1, "tied": 0}.get(model.covariance_type, 2)
    return bool(model.weights_.min() * total_weight < needed - 0.5)


def choose_mixture(
    X: Data,
    ks: Iterable[int] = range(1, 11),
    covariance_types: Iterable[str] = tuple(FORMS),
    *,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
    **options: Any,
) -> MixtureChoice:
    """Fit every combination, and choose the lowest BIC. `options` go to `GaussianMixture`."""
    checked, rng = checked_rows(X, sample_weight), check_seed(random_state)
    rows = checked.rows
    counts = sorted({check_group_count("k", k, rows.n_rows) for k in ks})
    kinds = [covariance_types] if isinstance(covariance_types, str) else list(covariance_types)
    for kind in kinds:
        check_choice("covariance_types", kind, FORMS)
    if not counts or not kinds:
        raise ValueError("ks and covariance_types must each hold at least one value")

    def rank(row: Candidate) -> tuple[bool, float]:
        return row.collapsed, row.score

    table: list[Candidate] = []
    for kind in dict.fromkeys(kinds):
        model: Any = None
        for k in counts:
            smaller, seed = model, int(rng.integers(1 << 31))
            model = GaussianMixture(k, covariance_type=kind, random_state=seed, **options)
            loss = model._fit_rows(checked, smaller).loss_history_[-1]
            bic = float(2 * loss + model._n_parameters() * np.log(rows.total_weight))
            collapsed = _has_collapsed(model, rows.total_weight)
            gain = model._summary.floor_gain() if model.reg_covar is None else 0.0
            row = Candidate(kind, k, bic, model.converged_, collapsed, gain)
            if not table or rank(row) < min(map(rank, table)):
                best = model
            table.append(row)
    return MixtureChoice(best, sorted(table, key=rank))
