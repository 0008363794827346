"""The adaptive loss: a mixture of inliers and outliers, learned while the factors are fitted.

An inlier's residual has a scale that is its row's times its column's. Outliers are spread evenly
over the data's range, or sit on atoms: single values far more common than their neighbours.

A fault strikes whatever the true value is. So each kind of outlier is counted where the fit is
too far off for an inlier to explain it, and real zeros and heavy tails are not taken for faults.
"""

import numpy as np

from ...kernels.nmf.factor import per_item
from ...kernels.nmf.loss_terms import WEIGHT, WEIGHTED_SIZE
from ...rows import Block, RowState
from .atoms import FEWEST_LEVELS, Atom, judge_atom
from .entry_sample import EntrySample
from .factoriser import Coefficients, Iterate
from .objective import Objective
from .scales import LEAST_SCALE

# For this many rounds of tuning, entries on atoms count as missing. Then the atoms are judged.
_MASKED_ROUNDS = 4
# If an atom that turns out to be real has this share of the entries, the scales start again.
_RESTART_SHARE = 0.02
# Atoms can be judged if the other entries outnumber the factors' parameters by this factor.
_ENTRIES_PER_PARAMETER = 2
# A row's or a column's scale is drawn towards the usual one with the weight of this many entries.
_PRIOR_ENTRIES = 10
# The cut is the residual, in scales, at which an ordinary entry's weight is a half.
_LEAST_CUT, _MOST_CUT, _N_CUTS = 2.5, 20.0, 10
# Residuals beyond these shares of the data's range bound the share of outliers at any scale.
_FAR_REACHES = 0.4, 0.6
# The count between two cuts gets this many more residuals, so that empty gaps give no high rate.
_PRIOR_RESIDUALS = 10
# The weight of an entry on an atom falls from 1 to 0 over this many scales, and as many log-odds.
_ATOM_RAMP = 6.0
# Inliers put up to this share of their mass on a value where the data is clipped, and this share
# on a value inside its range.
_MASS_AT_AN_END, _MASS_INSIDE = 0.5, 0.1
# The outliers' share is estimated from at most this many entries.
_MOST_ORDINARY_ENTRIES = 16384
# Tuning rests once the logarithms of the scales move less than this. The cut's counts a quarter.
_SETTLED_CHANGE, _CUT_CHANGE_DIVISOR = 0.03, 4
# These keep ratios finite where a weight or a room is zero.
_TINY_WEIGHT, _TINY_ROOM = 1e-6, 1e-9


def without_atoms(objective: Objective) -> Objective:
    """Return the objective in which every entry on an atom is as good as missing."""
    ramps = np.array(objective.outlier_ramps)
    ramps[3::3] = 0  # where each atom's ramp ends
    return objective._replace(outlier_ramps=tuple(ramps))


def row_scales(scales: np.ndarray, sums: np.ndarray, usual: float) -> np.ndarray:
    """Return each row's mean residual over the usual, drawn towards 1 where it has few inliers."""
    weights, sizes = sums[WEIGHT, : len(scales)], sums[WEIGHTED_SIZE, : len(scales)]
    return (scales * sizes / usual + _PRIOR_ENTRIES) / (weights + _PRIOR_ENTRIES)


def _rescaled_rows(block: Block, own: Coefficients, usual: float | None) -> Coefficients:
    """Give the rows their new scales, which are all 1 if there is no usual residual yet."""
    ones = np.ones(len(block.X))
    scales = row_scales(own.scales[: len(ones)], own.sums, usual) if usual else ones
    return own._replace(scales=per_item(scales, own.scales.dtype))


def _flat_outliers(
    values: np.ndarray, fit: np.ndarray, scales: np.ndarray, span: float
) -> tuple[float, float]:
    """Return the share of evenly spread outliers, and the cut where they outnumber inliers.

    An outlier's residual exceeds a reach with the probability `room`: the share of the range
    that lies so far from the fit. So at each reach the count of such residuals bounds the share.
    """
    sizes, above = abs(values - fit).astype(fit.dtype), span - fit
    grid = np.geomspace(_LEAST_CUT, _MOST_CUT, _N_CUTS)
    reaches = [*(cut * scales for cut in grid.tolist()), *(far * span for far in _FAR_REACHES)]
    rooms, beyond = np.empty((2, len(reaches)))
    for i, reach in enumerate(reaches):
        rooms[i] = (np.maximum(fit - reach, 0) + np.maximum(above - reach, 0)).sum() / span
        beyond[i] = np.count_nonzero(sizes > reach)
    most_beyond = beyond + 2 * np.sqrt(beyond) + 3  # about the 95% limit of a Poisson count
    share = min((most_beyond / (rooms + _TINY_ROOM)).min(), 1)
    # Of the residuals between two neighbouring cuts, these shares are expected to be outliers.
    expected, counted = share * -np.diff(rooms[:_N_CUTS]), -np.diff(beyond[:_N_CUTS])
    rates = np.maximum.accumulate(expected / (_PRIOR_RESIDUALS + counted))
    return share, float(np.interp(0.5, rates, np.sqrt(grid[1:] * grid[:-1]), right=_MOST_CUT))


class Mixture:
    """Tunes the adaptive loss. With a `fixed` scale, it learns only where the outliers are."""

    def __init__(
        self, sample: EntrySample, atoms: np.ndarray, unit: float, fixed: float | None
    ) -> None:
        self._sample, self._fixed, self._values = sample, fixed, sample.values / unit
        self.atoms = [Atom(value, 0, certain=True) for value in atoms / unit]
        self.flat_share, self._cut, self._n_rounds = 0.0, _MOST_CUT, 0
        self._sort_entries()

    def _sort_entries(self) -> None:
        """Find the ordinary entries, which lie on no atom, and the least scale that they allow."""
        ordinary = np.flatnonzero(~np.isin(self._values, [atom.value for atom in self.atoms]))
        self._ordinary = ordinary[:: len(ordinary) // _MOST_ORDINARY_ENTRIES + 1]
        self._levels = np.unique(np.append(self._values[self._ordinary], 0))
        step = np.diff(self._levels).min() if len(self._levels) > 2 else self._levels[-1]
        # Whole numbers cannot be fitted closer than their step.
        self._floor = self._fixed or max(LEAST_SCALE, step / 2)

    def _with_ramps(self, objective: Objective, scales: np.ndarray) -> Objective:
        end, inliers = 2 * self._cut, 1 - sum(atom.share for atom in self.atoms)
        ramps = [end, min(end, _MOST_CUT)]
        for value, share, certain in self.atoms:
            # The weight is a half where a Laplace inlier is as likely on the atom as a fault is.
            mass = _MASS_INSIDE if 0 < value < self._levels[-1] else _MASS_AT_AN_END
            own_end = 0 if certain else _ATOM_RAMP / 2 - np.log(share / (mass * inliers))
            ramps += value, min(own_end, end), _ATOM_RAMP
        return objective._replace(scales=scales, outlier_ramps=tuple(ramps))

    def start(self, objective: Objective) -> Objective:
        """Begin with scales as large as the data, under which only atoms count as outliers."""
        return self._with_ramps(objective, np.maximum(objective.levels, max(self._floor, 1)))

    def findings(self) -> tuple[float, np.ndarray]:
        """Return the share of outliers, and the atoms among them in the data's units."""
        on_atoms = sum(atom.share for atom in self.atoms)
        places = [np.argmax(self._values == atom.value) for atom in self.atoms]
        return on_atoms + (1 - on_atoms) * self.flat_share, np.sort(self._sample.values[places])

    def _column_scales(self, scales: np.ndarray, sums: np.ndarray, usual: float) -> np.ndarray:
        """Move each scale to its column's mean inlier residual, but at most halve it."""
        typical, weights = np.median(scales) * usual, sums[WEIGHT] + _PRIOR_ENTRIES
        sizes = scales * sums[WEIGHTED_SIZE] + _PRIOR_ENTRIES * typical
        goal = 0 if self._fixed else sizes / weights
        # In a quiet column, a residual that is usual elsewhere does the fit no harm.
        return np.maximum(np.maximum(goal, scales / 2), max(self._floor, np.mean(goal)))

    def _judge_atoms(self, rank: int, fit: np.ndarray, scales: np.ndarray) -> bool:
        """Drop the atoms that are real values, and return whether any of those was common."""
        n_rows, n_features = self._sample.rows.n_rows, self._sample.rows.n_features
        hits = [self._values == atom.value for atom in self.atoms]
        n_left = (1 - np.sum(hits) / len(fit)) * n_rows * n_features
        determined = n_left > _ENTRIES_PER_PARAMETER * rank * (n_rows + n_features)
        judged = [
            judge_atom(atom.value, hit, fit, scales, determined)
            for atom, hit in zip(self.atoms, hits, strict=True)
        ]
        self.atoms = [atom for atom in judged if atom]
        self._sort_entries()
        real = (hit for atom, hit in zip(judged, hits, strict=True) if not atom)
        return any(hit.mean() > _RESTART_SHARE for hit in real)

    def tune(self, current: Iterate) -> tuple[Objective, RowState[Coefficients]] | None:
        objective, coefficients = current.problem.objective, current.coefficients
        rows, (fit, scales) = self._sample.rows, self._sample.fit_and_scales(current)
        self._n_rounds += 1
        judging = self._n_rounds == _MASKED_ROUNDS and self.atoms
        if judging and self._judge_atoms(objective.rank, fit, scales):
            self._cut = _MOST_CUT  # the fit is far from those entries, so the scales start again
            return self.start(objective), rows.new_state(_rescaled_rows, coefficients, None)
        some, share, cut = self._ordinary, 0.0, _MOST_CUT
        if len(self._levels) >= FEWEST_LEVELS:
            span = float(self._levels[-1])
            share, cut = _flat_outliers(self._values[some], fit[some], scales[some], span)
        sums = current.summary.sums[:, : rows.n_features]
        usual = (sums[WEIGHTED_SIZE].sum() + _TINY_WEIGHT) / (sums[WEIGHT].sum() + _TINY_WEIGHT)
        column_scales = self._column_scales(objective.scales, sums, usual)
        change = abs(np.log(column_scales / objective.scales)).mean()
        change += abs(np.log(cut / self._cut)) / _CUT_CHANGE_DIVISOR
        if change < _SETTLED_CHANGE and self._n_rounds > _MASKED_ROUNDS:
            return None
        self.flat_share, self._cut = share, cut
        if not self._fixed:
            coefficients = rows.new_state(_rescaled_rows, coefficients, usual)
        return self._with_ramps(objective, column_scales), coefficients
