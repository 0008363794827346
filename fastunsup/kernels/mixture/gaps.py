"""Densities and moments of rows with missing values, which are marginalised exactly.

Let z be a row's offset from a component's mean, with 0 in its gaps M, and let R be the precision.
With A = R[M, M] and b = (Rz)[M], the gaps have the conditional mean −A⁻¹b and covariance A⁻¹. The
observed values have the squared distance zᵀRz − bᵀA⁻¹b, and their covariance has the determinant
det(A) / det(R).

Components lie along the lanes, so each row may have a pattern of its own. Consecutive rows with
one pattern share A's factors. All is in float64, since the difference above cancels digits.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compiler.jit import allocator, helper, inline, round_up
from ..compiler.target import short_lanes_of
from ..linalg.moments import Sums
from ..parallel.tasks import claim, parallel
from ..simd.elementary import exp, log
from ..simd.memory import accumulate, load_short, scratch, store
from ..simd.scalar import weight_of
from ..simd.vector import Vector, fma, full, lane_bits, lane_sum, maximum, minimum, where
from .density import HALF_LOG_TAU, Gaussians, Posterior

_LANES = short_lanes_of(float)
# A pivot of a matrix with a unit diagonal is only rounding below this.
_LEAST_PIVOT = 1e-15
# This many pivots can be multiplied without underflow, so they share one logarithm.
_PIVOTS_PER_LOG = 16
_LARGEST = np.finfo(float).max


class LaneGaussians(NamedTuple):
    """A mixture in bands of components. The last axis runs over a band's lanes.

    Each component's columns are scaled so that its precision has a unit diagonal.
    """

    origins: np.ndarray  # (k, d): the means, by component
    offsets: np.ndarray  # (bands, lanes), as in `Gaussians`, and −∞ in spare lanes
    means: np.ndarray  # (bands, d, lanes)
    scales: np.ndarray  # (bands, d, lanes)
    log_scales: np.ndarray  # (bands, d, lanes)
    precisions: np.ndarray  # (bands, d, d, lanes), or (bands, d, 0, lanes) if they are diagonal


def by_lanes(mixture: Gaussians) -> LaneGaussians:
    k, d = mixture.means.shape
    n_bands = round_up(k, _LANES) // _LANES

    def banded(array: np.ndarray) -> np.ndarray:
        repeated = array[np.arange(n_bands * _LANES) % len(array)]
        bands = repeated.reshape(n_bands, _LANES, *array.shape[1:])
        return np.array(np.moveaxis(bands, 1, -1), float, order="C")

    if len(mixture.whiteners):
        lower = mixture.whiteners[:, :d].astype(float)
        scales = np.linalg.norm(lower, axis=1)
        lower /= scales[:, None]
        precisions = lower.swapaxes(1, 2) @ lower
    else:
        scales, precisions = mixture.scales * np.ones(d), np.empty((k, d, 0))
    offsets = banded(mixture.offsets)
    offsets.reshape(-1)[k:] = -np.inf
    parts = mixture.means, scales, np.log(scales), precisions
    return LaneGaussians(mixture.means.astype(float), offsets, *map(banded, parts))


class _Workspace(NamedTuple):
    """What is known of the current pattern of m gaps, and of the current row."""

    gaps: np.ndarray  # (d + 1,): the missing columns come first
    seen: np.ndarray  # (d + 1,): the observed columns come first
    factors: np.ndarray  # (bands, m, m, lanes): L of A = LDLᵀ, with 1 / D on its diagonal
    offsets: np.ndarray  # (bands, lanes): those of the marginal densities
    masses: np.ndarray  # (bands, lanes): the weight of the pattern's rows so far
    vectors: np.ndarray  # (d, lanes): room for a row of a factor, or for a column of A⁻¹
    centred: np.ndarray  # (bands, d, lanes): z, in scaled columns
    solved: np.ndarray  # (bands, d, lanes): L⁻¹b, and later A⁻¹b
    shares: np.ndarray  # (bands, lanes): the responsibilities


@allocator
def _new_workspace(mixture: LaneGaussians) -> _Workspace:
    n_bands, d, width, _ = mixture.precisions.shape
    return _Workspace(
        scratch(d + 1, np.intp),
        scratch(d + 1, np.intp),
        scratch((n_bands, width, width, _LANES), np.float64),
        scratch((n_bands, _LANES), np.float64),
        scratch((n_bands, _LANES), np.float64),
        scratch((d, _LANES), np.float64),
        scratch((n_bands, d, _LANES), np.float64),
        scratch((n_bands, d, _LANES), np.float64),
        scratch((n_bands, _LANES), np.float64),
    )


class _LaneSums(NamedTuple):
    """A task's expected moments of z, in scaled columns."""

    masses: np.ndarray  # (bands, lanes)
    first: np.ndarray  # (bands, d, lanes)
    second: np.ndarray  # (bands, d, d, lanes) as lower triangles, or (bands, d, 1, lanes)


@inline
def _is_coupled(mixture: LaneGaussians) -> bool:
    return mixture.precisions.shape[2] > 0


@inline
def _same_pattern(X: np.ndarray, row: int) -> bool:
    """Whether a row has the same gaps as the one before."""
    differs = False
    for f in range(X.shape[1]):
        differs |= np.isnan(X[np.uintp(row), f]) != np.isnan(X[np.uintp(row - 1), f])
    return not differs


@helper
def _take_pattern(X: np.ndarray, row: int, mixture: LaneGaussians, space: _Workspace) -> int:
    """List a row's gaps, factorise A for them, and return their number."""
    gaps, factors, m = space.gaps, space.factors, 0
    for f in range(X.shape[1]):
        gaps[np.uintp(m)] = space.seen[np.uintp(f - m)] = f
        m += np.isnan(X[np.uintp(row), f])
    for band in range(len(factors)):
        offset = load_short(mixture.offsets, band) + m * HALF_LOG_TAU
        product = full(offset, 1)
        for i in range(m):
            offset -= load_short(mixture.log_scales, (band, gaps[i]))
        for i in range(m * _is_coupled(mixture)):
            pivot = full(offset, 1)
            for j in range(i):
                entry = load_short(mixture.precisions, (band, gaps[i], gaps[j]))
                for t in range(j):
                    entry -= load_short(space.vectors, t) * load_short(factors, (band, j, t))
                store(space.vectors, j, entry)
                multiple = entry * load_short(factors, (band, j, j))
                store(factors, (band, i, j), multiple)
                pivot -= entry * multiple
            pivot = maximum(pivot, _LEAST_PIVOT)
            store(factors, (band, i, i), 1 / pivot)
            product *= pivot
            if i == m - 1 or i % _PIVOTS_PER_LOG == _PIVOTS_PER_LOG - 1:
                offset, product = fma(log(product), -0.5, offset), full(offset, 1)
        store(space.offsets, band, offset)
    return m


@helper
def _expect(X: np.ndarray, row: int, m: int, mixture: LaneGaussians, space: _Workspace) -> float:
    """Put a row's responsibilities into `space.shares`, and return its log-density."""
    seen, shares = space.seen, space.shares
    n_seen, coupled = X.shape[1] - m, _is_coupled(mixture)
    for band in range(len(shares)):
        z, precisions = space.centred[band], mixture.precisions[band]
        distance = zero = full(load_short(z, 0), 0)
        for a in range(n_seen):
            f, half = seen[np.uintp(a)], zero
            own = X[np.uintp(row), np.uintp(f)] - load_short(mixture.means, (band, f))
            own *= load_short(mixture.scales, (band, f))
            store(z, f, own)
            for c in range(a * coupled):
                g = seen[np.uintp(c)]
                half = fma(load_short(precisions, (f, g)), load_short(z, g), half)
            distance = fma(own, fma(half, 2, own), distance)
        for i in range(m * coupled):
            f, y = space.gaps[np.uintp(i)], zero
            for c in range(n_seen):
                g = seen[np.uintp(c)]
                y = fma(load_short(precisions, (f, g)), load_short(z, g), y)
            for t in range(i):
                y -= load_short(space.factors, (band, i, t)) * load_short(space.solved, (band, t))
            store(space.solved, (band, i), y)
            distance -= y * y * load_short(space.factors, (band, i, i))
        distance = maximum(minimum(distance, _LARGEST), 0)
        store(shares, band, fma(distance, -0.5, load_short(space.offsets, band)))
    peak, total = -np.inf, 0.0
    for band in range(len(shares)):
        for lane in range(_LANES):
            peak = max(peak, shares[band, lane])
    for band in range(len(shares)):
        share = exp(load_short(shares, band) - peak)
        store(shares, band, share)
        total += lane_sum(share)
    for band in range(len(shares)):
        share = load_short(shares, band) * (1 / total)
        store(shares, band, share)
    return peak + math.log(total)


@inline
def _back_substitute(factors: np.ndarray, band: int, top: int, m: int, y: np.ndarray) -> None:
    """Turn y = L⁻¹b into A⁻¹b, in its entries from `top` on."""
    for i in range(m - 1, top - 1, -1):
        x = load_short(y, i) * load_short(factors, (band, i, i))
        for t in range(i + 1, m):
            x -= load_short(factors, (band, t, i)) * load_short(y, t)
        store(y, i, x)


@helper
def _add_spreads(m: int, mixture: LaneGaussians, space: _Workspace, own: _LaneSums) -> None:
    """Add the pattern's conditional covariance, times its rows' weight, to the second moments."""
    gaps, column = space.gaps, space.vectors
    for band in range(len(space.masses)):
        mass = load_short(space.masses, band)
        accumulate(own.masses, band, mass)
        for j in range(m if lane_bits(mass > 0) else 0):
            if not _is_coupled(mixture):
                accumulate(own.second, (band, gaps[j]), mass)
                continue
            # Column j of mass·A⁻¹ is needed from its diagonal down.
            store(column, j, mass)
            for i in range(j + 1, m):
                y = full(mass, 0)
                for t in range(j, i):
                    y -= load_short(space.factors, (band, i, t)) * load_short(column, t)
                store(column, i, y)
            _back_substitute(space.factors, band, j, m, column)
            for i in range(j, m):
                accumulate(own.second, (band, gaps[i], gaps[j]), load_short(column, i))
        store(space.masses, band, full(mass, 0))


@inline
def _fill_gaps(band: int, m: int, mixture: LaneGaussians, space: _Workspace) -> None:
    """Put a band's conditional means into the gaps of z."""
    if _is_coupled(mixture):
        _back_substitute(space.factors, band, 0, m, space.solved[band])
    for i in range(m):
        store(space.centred, (band, space.gaps[i]), -load_short(space.solved, (band, i)))


@inline
def _add_row(z: np.ndarray, weight: Vector, first: np.ndarray, second: np.ndarray) -> None:
    for f in range(len(z)):
        y = weight * load_short(z, f)
        accumulate(first, f, y)
        top = f if second.shape[1] == 1 else 0
        for g in range(top, f + 1):
            store(second, (f, g - top), fma(y, load_short(z, g), load_short(second, (f, g - top))))


@helper
def _move_sums(mixture: LaneGaussians, own: _LaneSums, sums: Sums, task: int) -> None:
    """Write a task's sums by component, in the columns' own units."""
    for j in range(len(mixture.origins)):
        band, lane, products = j // _LANES, j % _LANES, sums.products[task, j]
        scales = mixture.scales[band, :, lane]
        sums.weights[task, j] = own.masses[band, lane]
        for f in range(len(scales)):
            first = own.first[band, f, lane] / scales[f]
            if _is_coupled(mixture):
                products[len(scales), f] = first
                for g in range(f + 1):
                    products[f, g] = own.second[band, f, g, lane] / scales[f] / scales[g]
            else:
                products[0, f] = own.second[band, f, 0, lane] / scales[f] / scales[f]
                products[1, f] = first


@parallel
def gapped_em_pass(
    queue: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    mixture: LaneGaussians,
    least: float,
    sums: Sums,
    losses: np.ndarray,
) -> None:
    """Sum each task's negative log-likelihood, and the expected moments of its complete rows.

    Responsibilities up to `least` are left out of the moments.
    """
    space, (n_bands, d, width, _) = _new_workspace(mixture), mixture.precisions.shape
    for task, start, stop in claim(queue):
        own = _LaneSums(
            scratch((n_bands, _LANES), np.float64),
            scratch((n_bands, d, _LANES), np.float64),
            scratch((n_bands, d, max(width, 1), _LANES), np.float64),
        )
        loss, m = 0.0, 0
        for row in range(start, stop):
            if row == start or not _same_pattern(X, row):
                _add_spreads(m, mixture, space, own)
                m = _take_pattern(X, row, mixture, space)
            weight = weight_of(weights, row)
            loss -= weight * _expect(X, row, m, mixture, space)
            for band in range(n_bands):
                share = load_short(space.shares, band)
                if lane_bits(share > least):
                    share = where(share > least, share * weight, 0)
                    accumulate(space.masses, band, share)
                    _fill_gaps(band, m, mixture, space)
                    _add_row(space.centred[band], share, own.first[band], own.second[band])
        _add_spreads(m, mixture, space, own)
        _move_sums(mixture, own, sums, task)
        losses[task] = loss


@parallel
def gapped_posterior(
    queue: np.ndarray,
    X: np.ndarray,
    rows: np.ndarray,
    mixture: LaneGaussians,
    found: Posterior,
    imputed: np.ndarray,
) -> None:
    """Write the results of X's rows into the listed `rows` of the outputs.

    Unless `imputed` is empty, its gaps receive their conditional means under the mixture.
    """
    space = _new_workspace(mixture)
    shares, totals = space.shares, scratch(X.shape[1], np.float64)
    for _, start, stop in claim(queue):
        m = 0
        for row in range(start, stop):
            if row == start or not _same_pattern(X, row):
                m = _take_pattern(X, row, mixture, space)
            goal, best = rows[row], 0
            found.log_densities[goal] = _expect(X, row, m, mixture, space)
            for j in range(len(mixture.origins)):
                if shares[j // _LANES, j % _LANES] > shares[best // _LANES, best % _LANES]:
                    best = j
            found.labels[goal] = best
            for j in range(found.responsibilities.shape[1]):
                found.responsibilities[goal, j] = shares[j // _LANES, j % _LANES]
            if not imputed.size:
                continue
            for band in range(len(shares)):
                _fill_gaps(band, m, mixture, space)
                for i in range(m):
                    place = band, space.gaps[i]
                    offset = load_short(space.centred, place) / load_short(mixture.scales, place)
                    mean, share = (
                        offset + load_short(mixture.means, place),
                        load_short(shares, band),
                    )
                    totals[i] += lane_sum(where(share > 0, share * mean, 0))
            for i in range(m):
                imputed[goal, space.gaps[i]], totals[i] = totals[i], 0
