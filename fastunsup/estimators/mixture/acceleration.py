"""EM with quasi-Newton steps, which stops when the optimum is near and not when progress is slow.

An EM step is roughly the gradient times the inverse of the complete data's information. That
makes it a preconditioner for L-BFGS, which learns the rest of the curvature from the last few
steps (Jamshidian and Jennrich 1997). The same curvature predicts how much is left to gain.
"""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..validation import ROUNDINGS
from .covariances import Singular
from .em import EM, Parameters, Problem

# The curvature is learned from this many steps.
_MEMORY = 8
# An iteration takes up to this many steps, as a cycle of SQUAREM does.
_STEPS_PER_ITERATION = 3
# What is left to gain must be below `tol` for each of this share of the rows, or of this many, or
# of as many as there are parameters, each of which is uncertain by far more.
_SHARE_OF_ROWS, _LEAST_ROWS = 0.01, 100
# The prediction is trusted once this many steps together have also gained that little, or at
# once if it is below this share of the limit.
_QUIET_STEPS, _SURE_SHARE = 3, 0.003
# Responsibilities below this multiple of `tol`, taken as at most the second number, are left out.
_SHARE_PER_TOL, _LOOSEST_TOL = 1e-3, 1e-3
# What a step adds to EM's own is cut by this factor after a failure, and restored by the other.
_SHRINK, _GROW = 0.25, 2.0
_MOST_SHRINKS = 3


class _Point(NamedTuple):
    """Vectors that hold the logarithms of the weights, the means and the covariances."""

    place: np.ndarray
    gradient: np.ndarray  # of the log-likelihood
    step: np.ndarray  # to where EM would go


class _Plan(NamedTuple):
    plain: Parameters  # where EM would go
    extra: np.ndarray | None  # what the curvature adds to that step
    gain: float  # the log-likelihood that is predicted to be left


def _flat(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate([part.ravel() for part in parts])


def _place(parameters: Parameters) -> np.ndarray:
    return _flat(np.log(parameters.weights + np.finfo(float).tiny), *parameters[1:3])


class AcceleratedEM(EM):
    """A step that would lower the likelihood is replaced by EM's own, at the cost of a pass."""

    def __init__(self, problem: Problem, tol: float, n_parameters: int) -> None:
        n_rows = problem.rows.n_rows
        counted = min(max(_SHARE_OF_ROWS * n_rows, n_parameters, _LEAST_ROWS), n_rows)
        super().__init__(problem, tol * counted / n_rows)
        self._least_share = _SHARE_PER_TOL * min(tol, _LOOSEST_TOL)

    def start_from(self, parameters: Parameters) -> None:
        self.parameters, self._trust = parameters, 1.0
        self._changes: collections.deque[tuple[_Point, float]] = collections.deque(maxlen=_MEMORY)
        self._losses: list[float] = []  # at the start, and after each step
        self._last: _Point | None = None
        self._planned: _Plan | None = None
        self._converged = False

    def summarise(self) -> float:
        """Return the loss. Only the start needs a pass here, since each step ends with one."""
        if not self._losses:
            self._losses.append(super().summarise())
        return self._losses[-1]

    def _point(self, plain: Parameters) -> _Point:
        form, now, masses = self.form, self.parameters, self.statistics.masses
        precisions, shifts = form.precisions(now.factors), plain.means - now.means
        # The scatter about the present means exceeds that of the present covariances by this.
        excess = form.scatter(plain.covariances - now.covariances, masses)
        excess += form.outer(shifts, masses)
        gradient = _flat(
            masses - masses.sum() * now.weights,
            masses[:, None] * form.times(precisions, shifts),
            form.product(form.product(precisions, excess), precisions) / 2,
        )
        return _Point(place := _place(now), gradient, _place(plain) - place)

    def _plan(self) -> _Plan:
        """Run L-BFGS's two loops, in which EM's steps stand for the preconditioned gradients."""
        if self._planned is not None:
            return self._planned
        last, plain = self._last, self._maximised()
        self._last = here = self._point(plain)
        if last is not None:
            change = _Point(*map(np.subtract, here, last, strict=True))
            if (curvature := -change.place @ change.gradient) > 0:
                self._changes.append((change, curvature))
        gradient, direction, shares = here.gradient.copy(), here.step.copy(), []
        for change, curvature in reversed(self._changes):
            shares.append(share := change.place @ gradient / curvature)
            gradient += share * change.gradient
            direction += share * change.step
        for change, curvature in self._changes:
            direction += (shares.pop() + change.gradient @ direction / curvature) * change.place
        slope, plain_slope = direction @ here.gradient, here.step @ here.gradient
        if not slope > 0:
            self._changes.clear()
        extra = direction - here.step if self._changes else None
        self._planned = _Plan(plain, extra, max(slope / 2, plain_slope))
        return self._planned

    def _moved(self, plain: Parameters, extra: np.ndarray) -> Parameters:
        k, d = plain.means.shape
        weights = plain.weights * np.exp(extra[:k].clip(-1, 1))
        means = plain.means + extra[k : k + k * d].reshape(k, d)
        covariances = plain.covariances + extra[k + k * d :].reshape(plain.covariances.shape)
        factors = self.form.factors(covariances)
        if (
            self._floor is not None
            and self.form.thinness(factors, self.form.own_floor(self._floor)).max() > 1
        ):
            factors = self.form.factors(covariances, self._floor)
        return Parameters(weights / weights.sum(), means, covariances, factors)

    def _leap(self, plain: Parameters, extra: np.ndarray) -> float | None:
        """Add to EM's step, and return the new loss if it is no higher."""
        for _ in range(_MOST_SHRINKS):
            try:
                self.parameters = self._moved(plain, self._trust * extra)
            except Singular:
                self._trust *= _SHRINK
                continue
            succeeded = (loss := super().summarise()) <= self._losses[-1]
            self._trust = min(self._trust * (_GROW if succeeded else _SHRINK), 1)
            return loss if succeeded else None
        return None

    def _step(self) -> None:
        (plain, extra, _), losses = self._plan(), self._losses
        if extra is None or (loss := self._leap(plain, extra)) is None:
            self.parameters = plain
            loss = super().summarise()
        self._losses, self._planned = [*losses[-_QUIET_STEPS:], loss], None
        is_quiet = len(losses) >= _QUIET_STEPS and abs(self._losses[0] - loss) < self._tol
        limit = self._tol * (1 if is_quiet else _SURE_SHARE)
        # A step that only rounding made worse has nowhere to go. One that `reg_covar` did, has.
        is_stalled = (
            0 <= loss - losses[-1] <= ROUNDINGS * np.finfo(self.units.work_type).eps * abs(loss)
        )
        self._converged = bool(is_stalled or self._plan().gain < limit)

    def update(self) -> None:
        for _ in range(_STEPS_PER_ITERATION):
            if not self._converged:
                self._step()

    def has_converged(self, losses: Sequence[float]) -> bool:
        return self._converged
