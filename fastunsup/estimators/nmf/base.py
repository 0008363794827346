"""What `NMF` and `RobustNMF` share: the course of a fit, and `transform`."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.arrays.dense_or_sparse import is_sparse
from ...kernels.nmf.factor import padded
from ...kernels.nmf.loss_terms import LOSS
from ...kernels.nmf.sweep import sweep_rows
from ...rows import Block, Rows
from ...rows.base import Part
from ..base import Transformer, combine, warn_of_convergence
from ..blas import one_blas_thread
from ..inputs import Data, as_rows, check_values, refuse_sparse
from ..loop import iterate, watching
from ..methods import fitting, framed, per_row, rebuilding
from ..validation import (
    Seed,
    check_choice,
    check_count,
    check_matrix,
    check_memory,
    check_non_negative,
    check_seed,
    check_share,
)
from .coefficients import Solution, least_squares, solutions
from .data_summary import Census, first_objective, for_rows, take_census
from .entry_sample import column_levels
from .factoriser import Factoriser, Tuner
from .objective import Elastic, Objective, Problem, fix_components
from .starts import NNDSVD, by_squared_loss, given_start, nndsvd_start, random_start

Readout = Callable[[Solution, Problem], np.ndarray]


def _spread_weights(block: Block) -> Part:
    return block.X, block.weights[:, None].repeat(block.X.shape[1], axis=1)


def _read_out(
    block: Block, readout: Readout, problem: Problem, H: np.ndarray, tol: float
) -> np.ndarray:
    parts = [readout(part, problem) for part in solutions(block, problem, H, tol)]
    return np.concatenate(parts, dtype=float)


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


class Factorisation(Transformer):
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
    _input_tags: ClassVar = {"allow_nan": True, "positive_only": True}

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

    def _rows(self, X: Data, weights: ArrayLike | None) -> Rows:
        if weights is not None and is_sparse(X):
            refuse_sparse(as_rows(X), "NMF with weights")
        rows = as_rows(X, weights, per_entry=True)
        if not self._input_tags.get("sparse") or rows.weighted:
            refuse_sparse(rows, type(self).__name__ + " with weights" * rows.weighted)
        if isinstance(X, Rows) and X.weighted:
            rows = rows.converted(_spread_weights)
        return check_values(rows, allow_nan=not rows.sparse, allow_negative=False)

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
        (W, H), custom = given, self.init == "custom"
        if (H is None) == custom or (W is not None and not custom):
            raise ValueError("init='custom' needs H, and no other init takes W or H")
        if custom:
            start = None if W is None else _check_factor(W, "W", (rows.n_rows, rank))
            return given_start(
                rows, objective, start, _check_factor(H, "H", (rank, rows.n_features))
            )
        if self.init not in NNDSVD:
            return random_start(rows, objective, rng)
        if rank > min(rows.n_rows, rows.n_features):
            raise ValueError(f"init={self.init!r} needs n_components ≤ min(n_samples, n_features)")
        return nndsvd_start(rows, objective, str(self.init), rng)

    @fitting
    def fit(
        self,
        X: Data,
        y: object = None,
        W: ArrayLike | None = None,
        H: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """W and H are the start for init="custom". `weights` has one for each entry of X."""
        self._fit_rows(self._rows(X, weights), W, H)
        return self

    @framed
    @fitting
    def fit_transform(
        self,
        X: Data,
        y: object = None,
        W: ArrayLike | None = None,
        H: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> np.ndarray:
        """Fit, and return the coefficients that `transform` gives for X."""
        rows = self._rows(X, weights)
        return self._fit_rows(rows, W, H).astype(rows.float_type)

    def _fit_rows(
        self, rows: Rows, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> np.ndarray:
        max_iter, tol = check_count("max_iter", self.max_iter), check_non_negative("tol", self.tol)
        rank, rng = self._rank(rows, H), check_seed(self.random_state)
        check_memory(64 * rank * (rank + rows.n_features), f"NMF with {rank} components")
        with one_blas_thread():
            census = rows.summarise(take_census)
            plan = self._plan(rows, first_objective(rows, rank, census), census, rng)
            objective = self._penalised(for_rows(plan.objective, rows), rows)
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
            loss_unit = objective.unit**objective.beta * objective.weight_unit
            with watching(self, lambda loss: loss * loss_unit) as watch:
                losses, self.converged_, stopped = iterate(run, rows, max_iter, watch)
            rows.visit(Block.forget)
        self._objective = objective = run.objective
        self.components_ = (run.components.astype(float) * objective.unit**0.5).astype(
            rows.float_type
        )
        self.loss_history_, self.n_iter_ = np.array(losses) * loss_unit, len(losses) - 1
        self.n_components_, self.n_features_in_ = objective.rank, rows.n_features
        self._learned(plan)
        found = self._read(rows, _coefficients_and_errors, rank + 1)
        self.reconstruction_err_ = float(np.sqrt(2 * max(float(found[:, -1].sum()), 0) * loss_unit))
        if tol and not self.converged_ and not stopped:
            message = (
                f"The fit has not converged in max_iter={max_iter} iterations: raise it or tol"
            )
            warn_of_convergence(message, depth=1)
        return found[:, :-1]

    def _read(self, rows: Rows, readout: Readout, width: int) -> np.ndarray:
        """Solve for the rows' coefficients, and collect what `readout` makes of them."""
        self._check_columns(rows)
        objective = for_rows(self._objective, rows)._replace(plain=False, direct=False)
        if not rows.weighted:
            on_rows = Elastic(*(part * objective.weight_unit for part in objective.on_rows))
            objective = objective._replace(
                emphases=np.ones(rows.n_features), weight_unit=1.0, on_rows=on_rows
            )
        H = self.components_.astype(float) / objective.unit**0.5
        with one_blas_thread():
            if objective.quadratic and readout is _coefficients:
                W = rows.fill(np.empty((rows.n_rows, width)), least_squares, objective, H)
                return np.multiply(W, objective.unit**0.5, out=W)
            problem = fix_components(objective, padded(H, objective.dtype))
            return rows.per_row(
                np.empty((0, width)), _read_out, readout, problem, H, self.tol or 1e-4
            )

    @framed
    @per_row
    def transform(self, X: Data, weights: ArrayLike | None = None) -> np.ndarray:
        """The coefficients W that fit X best under the model's loss, with H fixed."""
        self._check_fitted()
        rows = self._rows(X, weights)
        W = self._read(rows, _coefficients, self.n_components_)
        return W.astype(np.promote_types(rows.float_type, self.components_.dtype), copy=False)

    @rebuilding
    def inverse_transform(self, X: Data) -> np.ndarray:
        """WH for the given coefficients."""
        self._check_fitted()
        return combine(X, self.components_)

    def _n_outputs(self) -> int:
        return self.n_components_

    def _stored_shapes(self) -> list[tuple[np.ndarray, tuple[int, ...]]]:
        objective, d = self._objective, self.n_features_in_
        vectors = [(v, (d,)) for v in (objective.scales, objective.emphases, objective.levels)]
        return [
            *((self.components_, (k, d)) for k in (objective.rank, self.n_components_)),
            *vectors,
        ]


def _check_factor(values: Any, name: str, shape: tuple[int, int]) -> np.ndarray:
    factor = check_matrix(values, name, allow_negative=False).astype(float)
    if factor.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but its shape is {factor.shape}")
    if not factor.any():
        raise ValueError(f"{name} is all zeros, which no update could leave")
    return factor
