"""The adaptive loss: a mixture of inliers and outliers, learned while the factors are fitted.

An inlier's residual has a scale that is its row's times its column's. Outliers are spread evenly
over the data's range, or sit on atoms: single values far more common than their neighbours.

A fault strikes whatever the true value is. So each kind of outlier is counted where the fit is
too far off for an inlier to explain it, and real zeros and heavy tails are not taken for faults.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.nmf.loss_terms import WEIGHT, WEIGHTED_SIZE, Rule, mixture
from ...rows import Block, Rows
from .entry_sample import Probe
from .factoriser import Summary
from .objective import Objective, Problem, per_item

_MOST_ATOMS, _FEWEST_LEVELS = 4, 10
_MASKED_ROUNDS = 4  # of tuning, in which atoms count as missing until they are judged
_SCALE_FLOOR = 0.005
_PRIOR_ENTRIES = 10  # that draw a row's or a column's scale towards the usual
_LEAST_CUT, _MOST_CUT = 2.5, 20.0  # in scales: where an ordinary entry's weight is a half
_ATOM_RAMP = 6.0  # scales, and as many in log-odds


def find_atoms(values: np.ndarray) -> np.ndarray:
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < _FEWEST_LEVELS:
        return np.empty(0)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 3), 7)
    neighbours = np.delete(around, 3, axis=1).max(axis=1)
    minor = (counts > 1.5 * neighbours) & (counts < 0.15 * len(values))
    # At either end, counts that rise steadily towards it are expected to go on rising.
    for end, first, second in (0, 1, 2), (-1, -2, -3):
        neighbours[end] *= np.clip(counts[first] / counts[second], 1, 8)
    common = counts > max(0.002 * len(values), 8)
    found = np.flatnonzero((minor | (counts > 3 * neighbours)) & common)
    found = found[np.argsort(-counts[found], kind="stable")[:_MOST_ATOMS]]
    # Values that make up nearly all of the data are what it is, and no fault in it.
    return levels[found[counts[found].cumsum() < 0.8 * len(values)]]


def without_atoms(objective: Objective) -> Objective:
    """The same objective, with every entry on an atom as good as missing."""
    assert objective.residual_rule is not None
    parameters = np.array(objective.residual_rule.parameters)
    parameters[3::3] = 0
    return objective._replace(residual_rule=Rule(mixture, tuple(parameters)))


def row_scales(scales: np.ndarray, sums: np.ndarray, usual: float) -> np.ndarray:
    """Each row's mean residual relative to the usual, drawn towards 1 where it has few inliers."""
    weights, sizes = sums[WEIGHT, : len(scales)], sums[WEIGHTED_SIZE, : len(scales)]
    return (scales * sizes / usual + _PRIOR_ENTRIES) / (weights + _PRIOR_ENTRIES)


def _rescale_rows(block: Block, usual: float | None) -> None:
    own, ones = block.state["kept"], np.ones(len(block.X))
    scales = row_scales(own.scales[: len(ones)], own.sums, usual) if usual else ones
    block.state["kept"] = own._replace(scales=per_item(scales, own.scales.dtype))


class Atom(NamedTuple):
    value: float
    share: float  # of all entries, that a fault sets to this value
    certain: bool  # no inlier comes near it


def _judge_atom(
    value: float, hits: np.ndarray, fit: np.ndarray, scales: np.ndarray, determined: bool
) -> Atom | None:
    """None if the value is real. The fit has not seen the hits; `determined` says it need not."""
    distances, overall = abs(fit - value), float(hits.mean())
    if np.mean(distances[hits] < 2 * scales[hits]) < 0.15:
        return Atom(value, overall, certain=True)
    far = float(hits[distances >= np.quantile(distances, 0.9)].mean())
    as_likely_far_off = far * (1 - overall) > 0.55 * overall * (1 - far)
    return Atom(value, min(far, overall), False) if determined and as_likely_far_off else None


def _flat_outliers(
    values: np.ndarray, fit: np.ndarray, scales: np.ndarray, span: float
) -> tuple[float, float]:
    """Their share, and the size in scales from which they outnumber inliers.

    The share is the least that the count of residuals beyond any size leaves room for.
    """
    sizes, above = abs(values - fit).astype(fit.dtype), span - fit
    grid = np.geomspace(_LEAST_CUT, _MOST_CUT, 10)
    rooms, beyond = np.empty((2, len(grid) + 2))
    for i, reach in enumerate([*(size * scales for size in grid.tolist()), 0.4 * span, 0.6 * span]):
        rooms[i] = (np.maximum(fit - reach, 0) + np.maximum(above - reach, 0)).sum() / span
        beyond[i] = np.count_nonzero(sizes > reach)
    share = min(((beyond + 2 * np.sqrt(beyond) + 3) / (rooms + 1e-9)).min(), 1)
    rates = np.maximum.accumulate(share * -np.diff(rooms[:-2]) / (10 - np.diff(beyond[:-2])))
    return share, float(np.interp(0.5, rates, np.sqrt(grid[1:] * grid[:-1]), right=_MOST_CUT))


class Mixture:
    """Tunes the adaptive loss. With a `fixed` scale, it learns only where the outliers are."""

    def __init__(self, probe: Probe, atoms: np.ndarray, unit: float, fixed: float | None) -> None:
        self._probe, self._fixed, self._values = probe, fixed, probe.values / unit
        self.atoms = [Atom(value, 0, certain=True) for value in atoms / unit]
        self.flat_share, self._cut, self._n_rounds = 0.0, _MOST_CUT, 0
        self._sort_entries()

    def _sort_entries(self) -> None:
        ordinary = np.flatnonzero(~np.isin(self._values, [atom.value for atom in self.atoms]))
        self._ordinary = ordinary[:: len(ordinary) // 16384 + 1]
        self._levels = np.unique(np.append(self._values[self._ordinary], 0))
        step = np.diff(self._levels).min() if len(self._levels) > 2 else self._levels[-1]
        # Whole numbers cannot be fitted closer than their step.
        self._floor = self._fixed or max(_SCALE_FLOOR, step / 2)

    def _with_rule(self, objective: Objective, scales: np.ndarray) -> Objective:
        end, inliers = 2 * self._cut, 1 - sum(atom.share for atom in self.atoms)
        parameters = [end, min(end, _MOST_CUT)]
        for value, share, certain in self.atoms:
            # A Laplace residual puts up to half its mass on a value where the data is clipped, and
            # far less on one inside the range.
            mass = 0.1 if 0 < value < self._levels[-1] else 0.5
            own_end = 0 if certain else _ATOM_RAMP / 2 - np.log(share / (mass * inliers))
            parameters += value, min(own_end, end), _ATOM_RAMP
        return objective._replace(scales=scales, residual_rule=Rule(mixture, tuple(parameters)))

    def start(self, objective: Objective) -> Objective:
        return self._with_rule(objective, np.maximum(objective.levels, max(self._floor, 1)))

    def findings(self) -> tuple[float, np.ndarray]:
        """The share of outliers, and the atoms among them in the data's units."""
        on_atoms = sum(atom.share for atom in self.atoms)
        places = [np.argmax(self._values == atom.value) for atom in self.atoms]
        return on_atoms + (1 - on_atoms) * self.flat_share, np.sort(self._probe.values[places])

    def _column_scales(self, scales: np.ndarray, sums: np.ndarray, usual: float) -> np.ndarray:
        typical, weights = np.median(scales) * usual, sums[WEIGHT] + _PRIOR_ENTRIES
        goal = (
            0
            if self._fixed
            else (scales * sums[WEIGHTED_SIZE] + _PRIOR_ENTRIES * typical) / weights
        )
        # In a quiet column, a residual that is usual elsewhere does the fit no harm.
        return np.maximum(np.maximum(goal, scales / 2), max(self._floor, np.mean(goal)))

    def _judge_atoms(self, rows: Rows, rank: int, fit: np.ndarray, scales: np.ndarray) -> bool:
        """Returns whether any turned out to be real."""
        hits = [self._values == atom.value for atom in self.atoms]
        n_left = (1 - np.sum(hits) / len(fit)) * rows.n_rows * rows.n_features
        determined = n_left > 2 * rank * (rows.n_rows + rows.n_features)
        judged = [
            _judge_atom(atom.value, hit, fit, scales, determined)
            for atom, hit in zip(self.atoms, hits, strict=True)
        ]
        self.atoms = [atom for atom in judged if atom]
        self._sort_entries()
        return any(hit.mean() > 0.02 for atom, hit in zip(judged, hits, strict=True) if not atom)

    def tune(self, rows: Rows, problem: Problem, summary: Summary) -> Objective | None:
        objective, (fit, scales) = problem.objective, self._probe.fit_and_scales(rows, problem)
        self._n_rounds += 1
        judging = self._n_rounds == _MASKED_ROUNDS and self.atoms
        if judging and self._judge_atoms(rows, objective.rank, fit, scales):
            self._cut = _MOST_CUT  # the fit is far from those entries, so the scales start again
            rows.visit(_rescale_rows, None)
            return self.start(objective)
        some, share, cut = self._ordinary, 0.0, _MOST_CUT
        if len(self._levels) >= _FEWEST_LEVELS:
            share, cut = _flat_outliers(
                self._values[some], fit[some], scales[some], float(self._levels[-1])
            )
        sums = summary.sums[:, : rows.n_features]
        usual = (sums[WEIGHTED_SIZE].sum() + 1e-6) / (sums[WEIGHT].sum() + 1e-6)
        column_scales = self._column_scales(objective.scales, sums, usual)
        change = (
            abs(np.log(column_scales / objective.scales)).mean() + abs(np.log(cut / self._cut)) / 4
        )
        if change < 0.03 and self._n_rounds > _MASKED_ROUNDS:
            return None
        self.flat_share, self._cut = share, cut
        if not self._fixed:
            rows.visit(_rescale_rows, usual)
        return self._with_rule(objective, column_scales)
