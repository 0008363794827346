"""Find where each component's rows fall best into two groups.

A cut is a threshold along a direction. Its score is the log-likelihood per row that two Gaussians
along that line gain over one, as in Kittler and Illingworth's (1986) minimum error thresholding.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import helper, summation
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import scratch

# Thresholds are tried between this many bins, which span this many deviations on either side.
_N_BINS, _REACH = 32, 4.0
# Hard labels overstate what telling two overlapping groups apart costs. Charging only this share
# of their entropy puts the cut through the middle, unless a small group really stands apart.
_ENTROPY_SHARE = 0.6
# The score of a Gaussian that is cut at its mean, where each half has 1 − 2/π of its variance.
GAUSSIAN_SCORE = -math.log(1 - 2 / math.pi) / 2 - _ENTROPY_SHARE * math.log(2)
# Each side's variance is padded by this share of the whole over its weight, so that a side of one
# or two rows does not pass for a tight group.
_PADDING = 1.0
_ALL = 1 - 1e-9  # a share of the rows that is all of them but for rounding
_POWER_STEPS = 4
# Cutting is estimated to cost this many multiply-adds for each entry of the rows.
_WORK_PER_ENTRY = 200


class Cuts(NamedTuple):
    scores: np.ndarray  # (k,), or 0 for a component that cannot be cut
    sides: np.ndarray  # (n,): whether a row lies beyond its component's cut


@summation
def _dot(A: np.ndarray, i: int, B: np.ndarray, j: int) -> float:
    total = 0.0
    for f in range(A.shape[1]):
        total += A[i, f] * B[j, f]
    return total


@helper
def _best_threshold(
    values: np.ndarray, weights: np.ndarray, blur: float, bins: np.ndarray
) -> tuple[float, float]:
    """Return the best score and threshold for values whose variance gets `blur` added."""
    mass = total = squares = 0.0
    for i in range(len(values)):
        mass, total = mass + weights[i], total + weights[i] * values[i]
    mean = total / mass
    for i in range(len(values)):
        squares += weights[i] * (values[i] - mean) ** 2
    if not squares > 0:
        return 0.0, 0.0
    variance = squares / mass
    width = 2 * _REACH * math.sqrt(variance) / _N_BINS
    for b in range(_N_BINS):
        bins[b, 0] = bins[b, 1] = bins[b, 2] = 0
    for i in range(len(values)):
        w, x = weights[i], values[i] - mean
        place = np.uintp(min(max(x * (1 / width) + _N_BINS / 2, 0), _N_BINS - 1))
        bins[place, 0] += w
        bins[place, 1] += w * x
        bins[place, 2] += w * x * x
    best = threshold = below = first = second = 0.0
    for b in range(_N_BINS - 1):
        below, first, second = below + bins[b, 0], first + bins[b, 1], second + bins[b, 2]
        if not bins[b, 0] or below >= _ALL * mass:
            continue
        score = math.log(variance + blur) / 2
        for weight, summed in (below, second), (mass - below, squares - second):
            own = (max(summed - first**2 / weight, 0) + _PADDING * variance) / (weight + _PADDING)
            share = weight / mass
            score += share * (_ENTROPY_SHARE * math.log(share) - math.log(own + blur) / 2)
        if score > best:
            best, threshold = score, mean + (b + 1 - _N_BINS / 2) * width
    return best, threshold


@helper
def _main_axis(Z: np.ndarray, weights: np.ndarray, blur: np.ndarray, work: np.ndarray) -> None:
    """Turn `work[0]` towards the main axis of the centred rows' correlations, by power steps."""
    for f in range(Z.shape[1]):
        work[1, f] = blur[f] * len(Z)
    for i in range(len(Z)):
        for f in range(Z.shape[1]):
            work[1, f] += weights[i] * Z[i, f] ** 2
    for _ in range(_POWER_STEPS):
        for f in range(Z.shape[1]):
            work[2, f] = 0
        for i in range(len(Z)):
            along = weights[i] * _dot(Z, i, work, 0)
            for f in range(Z.shape[1]):
                work[2, f] += along * Z[i, f]
        for f in range(Z.shape[1]):
            work[0, f] = work[2, f] / work[1, f]


@parallel
def _cut(
    queue: np.ndarray,
    X: np.ndarray,
    observed: np.ndarray,
    all_weights: np.ndarray,
    labels: np.ndarray,
    directions: np.ndarray,
    blur: np.ndarray,
    found: Cuts,
) -> None:
    d, n_given = X.shape[1], directions.shape[1]
    members, bins = scratch(len(X), np.intp), scratch((_N_BINS, 3), np.float64)
    work = scratch((3, d), np.float64)
    for _, start, stop in claim(queue):
        for j in range(start, stop):
            count = 0
            for row in range(len(X)):
                if labels[row] == j:
                    members[count], count = row, count + 1
            if count < 2:
                continue
            Z, mean = scratch((count, d), np.float64), scratch(d, np.float64)
            weights, values, mass = scratch(count, np.float64), scratch(count, np.float64), 0.0
            seen = scratch(count, np.float64)
            for i in range(count):
                weights[i] = all_weights[members[i]]
                mass += weights[i]
                for f in range(d):
                    mean[f] += weights[i] * X[members[i], f]
            for i in range(count):
                for f in range(d):
                    Z[i, f] = X[members[i], f] - mean[f] / mass
            for f in range(d):
                work[0, f] = directions[j, 0, f]
            _main_axis(Z, weights, blur, work)
            for f in range(d):
                directions[j, 0, f] = work[0, f]
            for line in range(n_given + d):
                counted = weights
                if line < n_given:
                    extra = 0.0
                    for f in range(d):
                        extra += blur[f] * directions[j, line, f] ** 2
                    for i in range(count):
                        values[i] = _dot(Z, i, directions[j], line)
                else:
                    column = np.uintp(line - n_given)
                    extra, counted = blur[column], seen
                    for i in range(count):
                        seen[i] = weights[i] * (not np.isnan(observed[members[i], column]))
                        values[i] = Z[i, column]
                score, threshold = _best_threshold(values, counted, extra, bins)
                if score > found.scores[j]:
                    found.scores[j] = score
                    for i in range(count):
                        found.sides[members[i]] = values[i] >= threshold


def best_cuts(
    X: np.ndarray,
    observed: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    directions: np.ndarray,
    blur: np.ndarray,
) -> Cuts:
    """Return each label's best cut along a column, or along one of its `directions` (k, c, d).

    X is `observed` with its gaps filled. A column is judged by its observed values alone.
    The first of a label's directions is turned, in place, towards the main axis of its rows.
    `blur` is a variance that is added to each column. Weights must be positive and near 1.
    """
    k = len(directions)
    found = Cuts(np.zeros(k), np.zeros(len(X), bool))
    height = rows_per_task(k, _WORK_PER_ENTRY * X.size // k, 1)
    _cut(k, height, X, observed, weights, labels, directions, blur, found)
    return found
