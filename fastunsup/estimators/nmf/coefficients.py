"""The best W for a fixed H: what `transform` returns, and what a fit ends with.

Quick majorising steps come close, and exact least squares finish. A row's result depends on that
row alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...kernels.arrays.dense_or_sparse import is_sparse
from ...kernels.linalg.projection import project
from ...kernels.nmf.factor import Factor, Penalty, padded
from ...kernels.nmf.loss_terms import LOSS, mixture
from ...kernels.nmf.nnls import solve_even, solve_weighted
from ...kernels.nmf.sweep import Side, Sweep, entry_weights, sweep_rows
from ...kernels.tuning import NMF_PIECE_ENTRIES
from ...rows import Block
from .objective import (
    SQUARED,
    Objective,
    Prepared,
    Problem,
    per_item,
    prepare,
    weigh_rows,
)
from .outliers import row_scales, without_atoms

_N_STAGES, _STAGE_STEPS = 7, 3
_SWEEPS = 32, 1e-3  # the most, and their tolerance
_MOST_EXACT_STEPS, _SETTLED = 100, 1e-3
_ROUND_STEPS, _MOST_ROUNDS = 10, 200  # of multiplicative steps


class Solution(NamedTuple):
    prepared: Prepared
    W: np.ndarray  # (rows, rank), float64
    scales: np.ndarray

    def take(self, rows: np.ndarray) -> "Solution":
        whole = len(rows) == len(self.W)
        return (
            self if whole else Solution(self.prepared.take(rows), self.W[rows], self.scales[rows])
        )

    def side(self) -> Side:
        dtype = self.prepared.data.X.dtype
        ones = per_item(np.ones(len(self.W)), dtype)
        return Side(padded(self.W.T, dtype), per_item(self.scales, dtype), ones)


def _judge(
    found: Sweep, W: np.ndarray, prepared: Prepared, problem: Problem
) -> tuple[np.ndarray, Penalty]:
    """Each row's objective, and the penalty in proportion to its entries' weights."""
    objective, n_rows = problem.objective, len(prepared.emphases)
    losses, emphases = weigh_rows(found.sums[LOSS, :n_rows], prepared, objective)
    penalty = Penalty(*objective.on_rows, per_item(1 / emphases, objective.dtype))
    return losses + objective.on_rows.by_item(W[:, :n_rows]), penalty


def _descend(
    start: Solution,
    problem: Problem,
    ages: np.ndarray,
    n_steps: int,
    before: np.ndarray | None = None,
) -> tuple[Solution, Sweep, np.ndarray, np.ndarray]:
    """Nesterov's steps, where a row that gets worse goes back and starts its momentum again.

    `ages` counts each row's steps since then, and is updated in place.
    """
    (objective, H, gram), side, n_rows = problem, start.side(), len(start.W)
    plain, best = side.factor, np.full(n_rows, np.inf)
    earlier = plain if before is None else padded(before, objective.dtype)
    for _ in range(n_steps):
        momentum = per_item(ages / (ages + 3), objective.dtype)
        point = np.maximum(
            plain + momentum * (plain - earlier), 0.3 * objective.multiplicative * plain
        )
        found = sweep_rows(
            start.prepared.data,
            side._replace(factor=point),
            H,
            objective.rule,
            objective.n_products,
        )
        losses, penalty = _judge(found, point, start.prepared, problem)
        worse = np.flatnonzero(losses > best)
        stepped = objective.step(
            Factor(point, point), n_rows, found.products, gram, penalty, 0.0, _SWEEPS
        ).plain
        stepped[:, worse] = plain[:, worse]
        earlier, plain, best = plain, stepped, np.minimum(losses, best)
        ages += 1
        ages[worse] = 0
    W, before = (part[: objective.rank, :n_rows] for part in (plain, earlier))
    return start._replace(W=np.array(W.T, float)), found, best, before


def _by_multiplying(start: Solution, problem: Problem, tol: float) -> Solution:
    W, active = start.W.copy(), np.arange(len(start.W))
    part, ages, before, last = start, np.zeros(len(W)), None, np.full(len(W), np.inf)
    for _ in range(_MOST_ROUNDS):
        part, _, losses, before = _descend(part, problem, ages, _ROUND_STEPS, before)
        W[active] = part.W
        going = np.flatnonzero(last - losses > _ROUND_STEPS * tol * losses + 1e-12)
        if not len(going):
            break
        part, active, ages = part.take(going), active[going], ages[going]
        before, last = before[:, going], losses[going]
    return start._replace(W=W)


def _by_annealing(start: Solution, problem: Problem) -> Solution:
    """A robust loss has local minima, so each row starts at a scale that takes in all of it."""
    objective, X = problem.objective, start.prepared.data.X
    rule, ages, before = objective.residual_rule, np.zeros(len(X)), None
    learned = rule is not None and rule.terms is mixture
    some = slice(None, None, X.shape[1] // 32 + 1)
    brightness = np.sort(np.nan_to_num(X[:, some] / np.maximum(objective.levels[some], 1)), axis=1)
    widest = np.maximum(brightness[:, brightness.shape[1] // 2], 1, dtype=float)
    widest *= max((objective.levels / objective.scales).max(), 1)
    solution = start._replace(scales=widest) if rule else start
    for stage in range(_N_STAGES):
        masked = (
            problem._replace(objective=without_atoms(objective))
            if learned and stage < 2
            else problem
        )
        solution, found, _, before = _descend(solution, masked, ages, _STAGE_STEPS, before)
        eased = widest ** max(1 - (stage + 1) / (_N_STAGES - 2), 0)
        if learned:
            own = row_scales(solution.scales, found.sums, 1.0)
            eased = np.where(eased > 1, np.maximum(own, eased), own)
        solution = solution._replace(scales=eased) if rule else solution
    return solution


def _by_reweighting(start: Solution, problem: Problem, H: np.ndarray) -> Solution:
    objective, W, active = problem.objective, start.W.copy(), np.arange(len(start.W))
    rule, part, last = objective.rule or SQUARED, start, np.full(len(W), np.inf)
    for _ in range(_MOST_EXACT_STEPS):
        side = part.side()
        found = sweep_rows(part.prepared.data, side, problem.H, rule, 0)
        losses, penalty = _judge(found, side.factor, part.prepared, problem)
        going = np.flatnonzero(last - losses > _SETTLED * losses + 1e-12)
        if not len(going):
            break
        part, active, last = part.take(going), active[going], losses[going]
        data, penalty = part.prepared.data, penalty._replace(costs=penalty.costs[going])
        weights = entry_weights(data, part.side(), problem.H, rule) * objective.emphases
        W[active] = solve_weighted(data.X, weights, H, penalty, part.W)
        part = part._replace(W=W[active])
    return start._replace(W=W)


def least_squares(X: np.ndarray, objective: Objective, H: np.ndarray, out: np.ndarray) -> None:
    """All that a `quadratic` objective needs of the rows is XHᵀ."""
    gram, (l1, l2) = H @ H.T, objective.on_rows
    project(X, np.zeros(X.shape[1]), H / objective.unit, out)
    if l1 or l2:
        out -= l1
        gram += l2 * np.eye(len(H))
    height = NMF_PIECE_ENTRIES // len(H)
    for first in range(0, len(out), height):
        solve_even(out[first : first + height], gram, objective.dtype)


def _solve(
    X: np.ndarray, weights: np.ndarray, problem: Problem, H: np.ndarray, tol: float
) -> Solution:
    objective, n_rows = problem.objective, len(X)
    start = Solution(
        prepare(X, weights, objective), np.zeros((n_rows, objective.rank)), np.ones(n_rows)
    )
    if objective.quadratic:
        least_squares(X, objective, H, start.W)
        return start
    if objective.multiplicative:
        return _by_multiplying(start._replace(W=start.W + 1), problem, tol)
    return _by_reweighting(_by_annealing(start, problem), problem, H)


def solutions(block: Block, problem: Problem, H: np.ndarray, tol: float) -> Iterator[Solution]:
    """For one piece of the block after another. H is the components in float64."""
    # A piece of sparse rows must be worth the copy of H that each of its sweeps makes.
    height = max(NMF_PIECE_ENTRIES // block.X.shape[1] // 128, 1) * 128
    height = max(height, block.X.shape[1]) if is_sparse(block.X) else height
    for first in range(0, len(block.X), height):
        part = slice(first, first + height)
        yield _solve(block.X[part], block.weights[part], problem, H, tol)
