"""What `NMF` and `RobustNMF` share: the course of a fit, and `transform`."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.hals import padded
from ...kernels.rules import LOSS
from ...kernels.survey import survey
from ...kernels.sweep import sweep_rows
from ...rows import ArrayRows, Block, Rows
from ..base import ConvergenceWarning, Estimator, combine
from ..blas import one_blas_thread
from ..loop import iterate
from ..validation import (
    Seed,
    check_choice,
    check_count,
    check_matrix,
    check_non_negative,
    check_seed,
    check_share,
    check_weights,
)
from .coefficients import Solution, solutions
from .factoriser import Factoriser, Tuner
from .objective import Elastic, Objective, Problem, fix_components
from .probe import column_levels
from .starts import NNDSVD, by_squared_loss, given_start, nndsvd_start, random_start

_FLOAT32_REACH = 1e9  # units; beyond it, sums of squares are not safe in float32
Readout = Callable[[Solution, Problem], np.ndarray]


class Census(NamedTuple):
    squares: float
    n_observed: int
    n_zeros: int


def _census(block: Block) -> Census:
    squares, n_observed, n_zeros = 0.0, 0, 0
    height = max(65536 // block.X.shape[1], 1)
    for first in range(0, len(block.X), height):
        part = block.X[first : first + height].astype(float, copy=False).ravel()
        if block.weights.size:
            part = part[block.weights[first : first + height].ravel() > 0]
        if np.isnan(total := part @ part):
            part = part[part == part]
            total = part @ part
        squares, n_observed = squares + total, n_observed + part.size
        n_zeros += int(np.count_nonzero(part == 0))
    return Census(squares, n_observed, n_zeros)


def _reach(block: Block) -> np.ndarray:
    """The largest value, and whether any entry is missing or weighted."""
    _, high, has_nan = survey(block.X)
    return np.array([[high, has_nan or block.weights.size > 0]])


def _largest_weights(block: Block) -> np.ndarray:
    return block.weights.max(axis=0, keepdims=True) if block.weights.size else np.empty((0, 1))


def _read_out(
    block: Block, readout: Readout, problem: Problem, H: np.ndarray, tol: float
) -> np.ndarray:
    return np.concatenate([readout(part, problem) for part in solutions(block, problem, H, tol)])


def _coefficients(solution: Solution, problem: Problem) -> np.ndarray:
    return solution.W * problem.objective.unit**0.5


def _coefficients_and_errors(solution: Solution, problem: Problem) -> np.ndarray:
    objective, (data, emphases) = problem.objective, solution.prepared
    sums = sweep_rows(data, solution.side(), problem.H, objective.divergence, 0).sums
    return np.column_stack(
        [_coefficients(solution, problem), sums[LOSS, : len(emphases)] * emphases]
    )


class Plan(NamedTuple):
    """A subclass's part in a fit."""

    objective: Objective
    tuner: Tuner | None = None


class Factorisation(Estimator):
    """X ≈ WH with W, H ≥ 0. A subclass chooses the loss."""

    n_components: int | str | None
    init: str | None
    tol: float
    max_iter: int
    random_state: Seed
    alpha_W: float
    alpha_H: float | str
    l1_ratio: float
    verbose: int

    def _plan(
        self, rows: Rows, objective: Objective, census: Census, rng: np.random.Generator
    ) -> Plan:
        return Plan(
            objective._replace(
                levels=column_levels(rows, np.empty(0), np.inf, rng) / objective.unit
            )
        )

    def _learned(self, plan: Plan) -> None:
        """Store what the tuner found."""

    def _rows(self, X: ArrayLike, weights: ArrayLike | None) -> Rows:
        matrix = check_matrix(X, allow_nan=True, allow_negative=False)
        return ArrayRows(matrix, check_weights(weights, matrix.shape, "weights"))

    def _for_rows(self, objective: Objective, rows: Rows) -> Objective:
        high, incomplete = rows.collect(_reach).max(axis=0)
        narrow = high < _FLOAT32_REACH * objective.unit and 1 <= objective.beta <= 3
        dtype = objective.dtype if narrow else np.dtype(float)
        return objective._replace(complete=not incomplete, dtype=dtype)

    def _first_objective(self, rows: Rows, rank: int, census: Census) -> Objective:
        if not census.n_observed:
            raise ValueError("X has nothing to fit: every entry is NaN or has no weight")
        unit, ones = (
            float(np.sqrt(census.squares / census.n_observed)) or 1.0,
            np.ones(rows.n_features),
        )
        objective = Objective(rank, unit, np.dtype(np.float32), True, ones, ones, ones)
        if not (largest := rows.collect(_largest_weights)).size:
            return objective
        emphases = largest.max(axis=0) / largest.max()
        emphases = np.where(emphases > 0, np.maximum(emphases, 1e-30), 1)
        return objective._replace(emphases=emphases, weight_unit=float(largest.max()))

    def _penalised(self, objective: Objective, rows: Rows) -> Objective:
        alpha_W = check_non_negative("alpha_W", self.alpha_W)
        alpha_H = alpha_W if self.alpha_H == "same" else check_non_negative("alpha_H", self.alpha_H)
        ratio = check_share("l1_ratio", self.l1_ratio)

        def elastic(strength: float) -> Elastic:
            if not strength:
                return Elastic()
            # The factors are in units of √unit, and the loss in units of unit ** beta.
            strength *= objective.unit ** (1 - objective.beta) / objective.weight_unit
            return Elastic(strength * ratio / objective.unit**0.5, strength * (1 - ratio))

        on_rows, on_columns = elastic(alpha_W * rows.n_features), elastic(alpha_H * rows.n_rows)
        return objective._replace(on_rows=on_rows, on_columns=on_columns)

    def _rank(self, rows: Rows, H: ArrayLike | None) -> int:
        if self.n_components not in (None, "auto"):
            return check_count("n_components", self.n_components)
        return rows.n_features if H is None or self.n_components is None else len(np.atleast_2d(H))

    def _start(
        self,
        rows: Rows,
        objective: Objective,
        given: tuple[ArrayLike | None, ...],
        rng: np.random.Generator,
    ) -> np.ndarray:
        rank = objective.rank
        check_choice("init", self.init, [None, "random", *NNDSVD, "custom"])
        if any((factor is None) == (self.init == "custom") for factor in given):
            raise ValueError("init='custom' needs both W and H, and no other init takes either")
        if self.init == "custom":
            shapes = {"W": (rows.n_rows, rank), "H": (rank, rows.n_features)}
            return given_start(rows, objective, *map(_check_factor, given, shapes, shapes.values()))
        if self.init not in NNDSVD:
            return random_start(rows, objective, rng)
        if rank > min(rows.n_rows, rows.n_features):
            raise ValueError(f"init={self.init!r} needs n_components ≤ min(n_samples, n_features)")
        return nndsvd_start(rows, objective, str(self.init), rng)

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        W: ArrayLike | None = None,
        H: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """W and H are the start for init="custom". `weights` has one for each entry of X."""
        self._fit_rows(self._rows(X, weights), W, H)
        return self

    def fit_transform(
        self,
        X: ArrayLike,
        y: object = None,
        W: ArrayLike | None = None,
        H: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> np.ndarray:
        """Fit, and return the coefficients that `transform` gives for X."""
        return self._fit_rows(self._rows(X, weights), W, H)

    def _fit_rows(
        self, rows: Rows, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> np.ndarray:
        max_iter, tol = check_count("max_iter", self.max_iter), check_non_negative("tol", self.tol)
        verbose, rng = check_non_negative("verbose", self.verbose), check_seed(self.random_state)
        with one_blas_thread():
            census = rows.summarise(_census)
            plan = self._plan(
                rows, self._first_objective(rows, self._rank(rows, H), census), census, rng
            )
            objective = self._penalised(self._for_rows(plan.objective, rows), rows)
            squares = census.squares / objective.unit**2
            start = self._start(rows, objective, (W, H), rng)
            if objective.beta != 2 and not objective.plain and self.init != "custom":
                start = by_squared_loss(rows, objective, start, squares, max_iter)
            run = Factoriser(
                start,
                objective,
                squares if plan.tuner is None else census.n_observed,
                tol,
                plan.tuner,
            )
            losses, converged = iterate(run, rows, max_iter)
            rows.visit(Block.forget)
        self._objective = objective = run.objective
        loss_unit = objective.unit**objective.beta * objective.weight_unit
        self.components_ = (run.components.astype(float) * objective.unit**0.5).astype(
            rows.float_type
        )
        self.loss_history_, self.n_iter_ = np.array(losses) * loss_unit, len(losses) - 1
        self.n_components_, self.n_features_in_ = objective.rank, rows.n_features
        self._learned(plan)
        for i, loss in enumerate(self.loss_history_ if verbose else []):
            print(f"Iteration {i}, loss {loss}")
        found = self._read(rows, _coefficients_and_errors)
        self.reconstruction_err_ = float(np.sqrt(2 * max(found[:, -1].sum(), 0) * loss_unit))
        if tol and not converged:
            message = (
                f"The fit has not converged in max_iter={max_iter} iterations: raise it or tol"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return found[:, :-1].astype(rows.float_type)

    def _read(self, rows: Rows, readout: Readout) -> np.ndarray:
        """Solve for the rows' coefficients, and collect what `readout` makes of them."""
        self._check_columns(rows)
        objective = self._for_rows(self._objective, rows)._replace(plain=False, direct=False)
        if not rows.collect(_largest_weights).size:  # every entry has weight 1
            on_rows = Elastic(*(part * objective.weight_unit for part in objective.on_rows))
            objective = objective._replace(
                emphases=np.ones(rows.n_features), weight_unit=1.0, on_rows=on_rows
            )
        H = self.components_.astype(float) / objective.unit**0.5
        with one_blas_thread():
            problem = fix_components(objective, padded(H, objective.dtype))
            return rows.collect(_read_out, readout, problem, H, self.tol or 1e-4)

    def transform(self, X: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        """The coefficients W that fit X best under the model's loss, with H fixed."""
        rows = self._rows(X, weights)
        W = self._read(rows, _coefficients)
        return W.astype(np.promote_types(rows.float_type, self.components_.dtype), copy=False)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """WH for the given coefficients."""
        self._check_fitted()
        return combine(X, self.components_)


def _check_factor(values: Any, name: str, shape: tuple[int, int]) -> np.ndarray:
    factor = check_matrix(values, name, allow_negative=False).astype(float)
    if factor.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but its shape is {factor.shape}")
    if not factor.any():
        raise ValueError(f"{name} is all zeros, which no update could leave")
    return factor
