"""EM with quasi-Newton steps, which stops when the optimum is near and not when progress is slow.

An EM step is roughly the gradient times the inverse of the complete data's information. That
makes it a preconditioner for L-BFGS, which learns the rest of the curvature from the last few
steps (Jamshidian and Jennrich 1997). The same curvature predicts how much is left to gain.
"""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .covariances import Singular
from .em import EM, Parameters, Problem

# The curvature is learned from this many steps.
MEMORY = 8
# What is left to gain must be below `tol` for each of this share of the rows, or of this many.
_SHARE_OF_ROWS, _LEAST_ROWS = 0.01, 100
# The prediction is trusted once this many iterations together have also gained that little, or at
# once if it is below this share of the limit.
_QUIET_ITERATIONS, _SURE_SHARE = 3, 0.003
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

    def __init__(self, problem: Problem, tol: float) -> None:
        super().__init__(
            problem, tol * min(max(_SHARE_OF_ROWS, _LEAST_ROWS / problem.rows.n_rows), 1)
        )

    def start_from(self, parameters: Parameters) -> None:
        self.parameters, self._loss, self._trust = parameters, np.inf, 1.0
        self._changes: collections.deque[tuple[_Point, float]] = collections.deque(maxlen=MEMORY)
        self._last: _Point | None = None
        self._fallback: Parameters | None = None
        self._planned: _Plan | None = None

    def summarise(self) -> float:
        loss = super().summarise()
        if self._fallback is None or loss <= self._loss:
            self._trust = min(_GROW * self._trust, 1)
        else:
            self.parameters, self._trust = self._fallback, _SHRINK * self._trust
            loss = super().summarise()
        self._loss, self._planned = loss, None
        return loss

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
        if self._floor is not None and self.form.thinness(factors, self._floor).max() > 1:
            factors = self.form.factors(covariances, self._floor)
        return Parameters(weights / weights.sum(), means, covariances, factors)

    def update(self) -> None:
        plain, extra, _ = self._plan()
        self.parameters, self._fallback = plain, None
        for _ in range(0 if extra is None else _MOST_SHRINKS):
            try:
                self.parameters, self._fallback = self._moved(plain, self._trust * extra), plain
                return
            except Singular:
                self._trust *= _SHRINK

    def has_converged(self, losses: Sequence[float]) -> bool:
        if self._fallback is None and losses[-1] >= losses[-2]:
            return True  # even EM's own step gains nothing that rounding does not hide
        gain, quiet = self._plan().gain, losses[-_QUIET_ITERATIONS - 1 :]
        settled = len(quiet) > _QUIET_ITERATIONS and quiet[0] - quiet[-1] < self._tol
        return gain < self._tol * (1 if settled else _SURE_SHARE)
