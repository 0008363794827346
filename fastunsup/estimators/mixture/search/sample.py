"""The rows on which a mixture's start is sought, in standardised columns."""

import functools
from typing import NamedTuple

import numpy as np

from ....kernels.mixture.density import Gaussians, encode_gaussians, posterior
from ....kernels.mixture.patterns import impute
from ....rows import Rows, read_only
from ...kmeans.sampling import Measure, draw_by_error, random_rows
from ..covariances import Spherical
from ..em import Problem, by_pattern
from ..units import RELATIVE_FLOOR

# A sample has this many rows for each component, this many for each feature of a whole covariance,
# and at least this many in all.
_ROWS_PER_COMPONENT, _ROWS_PER_FEATURE, _LEAST_ROWS = 128, 6, 1536
# A second, closer look takes one row in this many, from this to this many times the first sample.
_ROWS_PER_SAMPLED_ROW, _LEAST_GROWTH, _MOST_GROWTH = 8, 2, 32
# It has at most this many entries, since it is held in memory whatever X's size.
_MOST_ENTRIES = 1 << 21
# A row's chance to be drawn grows with its distance from the nearest of this many random rows.
_ROUGH_CENTRES = 8
# Float32 sums leave a standardised variance uncertain by about this much, as long as no value and
# no blur exceeds this.
_FLOAT32_BLUR, _FLOAT32_REACH = 1e-5, 100


class Sample(NamedTuple):
    X: np.ndarray  # (x − origin) / scales, in the order of the patterns of gaps
    weights: np.ndarray  # with a mean of 1, or empty if all are equal
    gapped: bool
    origin: np.ndarray
    scales: np.ndarray
    blur: np.ndarray  # the variance in each column of X that no component may be narrower than

    def all_weights(self) -> np.ndarray:
        return self.weights if self.weights.size else np.ones(len(self.X))

    def filled(self, mixture: Gaussians | None = None) -> np.ndarray:
        """Return X with each gap at its mean under the mixture, or else at its column's mean."""
        if not self.gapped:
            return self.X
        return read_only(np.nan_to_num(self.X) if mixture is None else impute(self.X, mixture))


def sample_size(problem: Problem, k: int) -> int:
    n_features = problem.form.n_matrices(k) * problem.rows.n_features
    return max(_ROWS_PER_COMPONENT * k + _ROWS_PER_FEATURE * n_features, _LEAST_ROWS)


def closer_size(size: int, rows: Rows) -> int:
    """Return the size of a second sample, or 0 if the rows are too few to pay for one."""
    most = min(rows.n_rows // _ROWS_PER_SAMPLED_ROW, _MOST_ENTRIES // rows.n_features)
    growth = min(most // size, _MOST_GROWTH)
    return size * growth if growth >= _LEAST_GROWTH else 0


def _errors(rough: Gaussians, means: np.ndarray | None, X: np.ndarray) -> np.ndarray:
    """Return about half the squared distance to the nearest centre. Gaps take the `means`."""
    X = X if means is None else read_only(np.where(np.isnan(X), means.astype(X.dtype), X))
    errors = np.subtract(rough.offsets[0], posterior(X, rough, False).log_densities, dtype=float)
    return np.maximum(errors, 0, out=errors)


def draw_rows(
    problem: Problem, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return about `size` of the rows, in their own units, and their weights."""
    rows, units = problem.rows, problem.units

    def rough_model() -> Measure:
        centres = random_rows(rows, _ROUGH_CENTRES, rng)
        centres = np.where(np.isnan(centres), units.mean, centres)
        scales = np.tile(1 / units.deviations, (_ROUGH_CENTRES, 1))
        rough = encode_gaussians(np.ones(_ROUGH_CENTRES), centres, scales, units.work_type)
        return functools.partial(_errors, rough, units.mean if problem.gapped else None)

    return draw_by_error(rows, size, rough_model, rng)


def standardised(problem: Problem, X: np.ndarray, weights: np.ndarray) -> Sample:
    mean, deviations, floor, *_ = problem.units
    scales = deviations
    if isinstance(problem.form, Spherical):  # its model holds only if all columns share one scale
        scales = np.full_like(scales, np.sqrt(np.mean(scales**2)))
    # Far groups, which alone lower the floor, leave float32 too few digits for each group.
    has_far_groups = (floor < RELATIVE_FLOOR / 2 * deviations**2).any()
    fits_float32 = not has_far_groups and (deviations > RELATIVE_FLOOR * scales).all()
    if problem.gapped:
        X, weights = by_pattern(X, weights)
    X, blur = (
        (X - mean) / scales,
        (problem.form.own_floor(floor) + (problem.reg_covar or 0)) / scales**2,
    )
    if fits_float32 and max(blur.max(), abs(X).max(initial=0, where=X == X)) < _FLOAT32_REACH:
        X, blur = X.astype(np.float32), blur + _FLOAT32_BLUR * (not problem.form.is_diagonal)
    weights = weights / weights.mean() if weights.size else weights
    return Sample(read_only(X), weights, problem.gapped, mean, scales, blur)


def draw_sample(problem: Problem, size: int, rng: np.random.Generator) -> Sample:
    return standardised(problem, *draw_rows(problem, size, rng))
