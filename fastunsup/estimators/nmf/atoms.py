"""Atoms: single values that are far more common than their neighbours, as stuck pixels are.

An atom may be a fault, or a real value such as the zeros of counts. The fit tells them apart.
"""

from typing import NamedTuple

import numpy as np

# Data with fewer distinct values than this has no atoms and no evenly spread outliers.
FEWEST_LEVELS = 10
_MOST_ATOMS = 4
# A value's count is compared with the largest among this many neighbours on each side.
_NEIGHBOURS = 3
# An atom is this many times as common as its neighbours, or less so if it is a minor share.
_PEAK, _MINOR_PEAK, _MINOR_SHARE = 3, 1.5, 0.15
# Counts that rise towards an end of the range are expected to go on rising, by up to this factor.
_MOST_RISE = 8
# An atom has more than this share and this number of the sampled entries.
_LEAST_SHARE, _LEAST_COUNT = 0.002, 8
# Values that make up more than this share of the data are what it is, and no fault in it.
_MOST_SHARE = 0.8
# An atom is certainly a fault if under this share of its entries has a fit within this many scales.
_CERTAIN_SHARE, _NEAR_SCALES = 0.15, 2
# The entries beyond this quantile of the fit's distance from an atom count as far from it.
_FAR_QUANTILE = 0.9
# A fault strikes whatever the truth is, and a real value occurs where the fit is near it. So an
# atom is a fault if its odds among the far entries are at least this share of its overall odds.
_LEAST_ODDS_RATIO = 0.55


class Atom(NamedTuple):
    value: float
    share: float  # the share of all entries that a fault sets to this value
    certain: bool  # whether no inlier comes near it


def find_atoms(values: np.ndarray) -> np.ndarray:
    """Return the candidates among a sample's values, the most common first."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < FEWEST_LEVELS:
        return np.empty(0)
    padded = np.pad(counts, _NEIGHBOURS)
    around = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1)
    neighbours = np.delete(around, _NEIGHBOURS, axis=1).max(axis=1)
    minor = (counts > _MINOR_PEAK * neighbours) & (counts < _MINOR_SHARE * len(values))
    for end, first, second in (0, 1, 2), (-1, -2, -3):
        neighbours[end] *= np.clip(counts[first] / counts[second], 1, _MOST_RISE)
    common = counts > max(_LEAST_SHARE * len(values), _LEAST_COUNT)
    found = np.flatnonzero((minor | (counts > _PEAK * neighbours)) & common)
    found = found[np.argsort(-counts[found], kind="stable")[:_MOST_ATOMS]]
    return levels[found[counts[found].cumsum() < _MOST_SHARE * len(values)]]


def judge_atom(
    value: float, hits: np.ndarray, fit: np.ndarray, scales: np.ndarray, determined: bool
) -> Atom | None:
    """Return the atom if it is a fault, and None if the value is real.

    `hits` marks the entries that have the value, which the fit has not seen. `determined` says
    whether the other entries were enough to fix the fit.
    """
    distances, overall = abs(fit - value), float(hits.mean())
    if np.mean(distances[hits] < _NEAR_SCALES * scales[hits]) < _CERTAIN_SHARE:
        return Atom(value, overall, certain=True)
    far = float(hits[distances >= np.quantile(distances, _FAR_QUANTILE)].mean())
    as_likely_far_off = far * (1 - overall) > _LEAST_ODDS_RATIO * overall * (1 - far)
    return Atom(value, min(far, overall), False) if determined and as_likely_far_off else None
