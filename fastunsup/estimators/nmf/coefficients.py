"""The best W for a fixed H: what `transform` returns, and what a fit ends with.

Quick majorising steps come close, and exact least squares finish. A row's result depends on that
row alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...kernels.arrays.dense_or_sparse import is_sparse
from ...kernels.linalg.projection import project
from ...kernels.nmf.factor import Factor, Penalty, padded, per_item
from ...kernels.nmf.loss_terms import LOSS
from ...kernels.nmf.nnls import solve_even, solve_weighted
from ...kernels.nmf.sweep import Side, Sweep, entry_weights, sweep_rows
from ...kernels.tuning import NMF_PIECE_ENTRIES
from ...rows import Block
from .outliers import row_scales, without_atoms
from .route import SQUARED, Route, RowSolver
from .scaled_rows import ScaledBlock, scale_block
from .steps import Problem, step

# Annealing has this many stages of a few steps each. The scale is final in the last two, and in
# the first two the adaptive loss treats entries on its atoms as missing.
_N_STAGES, _STAGE_STEPS, _FINAL_STAGES, _MASKED_STAGES = 7, 3, 2, 2
# A row's brightness is the median over about this many evenly spaced columns.
_BRIGHTNESS_COLUMNS = 32
# Coordinate descent makes at most 32 sweeps, and stops when one gains 0.1% of what the first did.
_SWEEPS = 32, 1e-3
# Reweighting takes at most this many exact steps, and stops when one gains less than this share.
_MOST_EXACT_STEPS, _SETTLED = 100, 1e-3
# Multiplicative steps come in rounds, after each of which the rows that have settled are left out.
_ROUND_STEPS, _MOST_ROUNDS = 10, 200
# A smaller gain counts as none, so that a row which is fitted exactly settles too.
_LEAST_GAIN = 1e-12
# Multiplicative steps cannot leave zero, so momentum keeps at least this share of an entry.
_LEAST_KEPT_BY_MOMENTUM = 0.3
# A piece's height is a multiple of this, which is whole vectors on every processor.
_PIECE_ROWS = 128


class Solution(NamedTuple):
    """Some rows with their coefficients, in the engine's units."""

    block: ScaledBlock
    W: np.ndarray  # (rows, rank), float64
    scales: np.ndarray  # the scale of each row's residuals

    def take(self, rows: np.ndarray) -> "Solution":
        if len(rows) == len(self.W):
            return self
        return Solution(self.block.take(rows), self.W[rows], self.scales[rows])

    def side(self) -> Side:
        dtype = self.block.data.X.dtype
        ones = per_item(np.ones(len(self.W)), dtype)
        return Side(padded(self.W.T, dtype), per_item(self.scales, dtype), ones)


def _judge(
    found: Sweep, W: np.ndarray, block: ScaledBlock, route: Route
) -> tuple[np.ndarray, Penalty]:
    """Return each row's objective, and the penalty relative to the weight of the row's entries."""
    on_rows, n_rows = route.objective.on_rows, len(block.row_weights)
    losses, emphases = block.weigh(found.sums[LOSS, :n_rows], route.objective)
    penalty = Penalty(*on_rows, per_item(1 / emphases, route.dtype))
    return losses + on_rows.by_item(W[:, :n_rows]), penalty


def _descend(
    start: Solution,
    problem: Problem,
    ages: np.ndarray,
    n_steps: int,
    before: np.ndarray | None = None,
) -> tuple[Solution, Sweep, np.ndarray, np.ndarray]:
    """Take Nesterov's steps, where a row that gets worse goes back and loses its momentum.

    `ages` counts each row's steps since then, and is updated in place. `before` is Wᵀ one step
    before the start. Returns the solution, the last sweep, each row's loss and the next `before`.
    """
    (route, H, gram), side, n_rows = problem, start.side(), len(start.W)
    plain, best = side.factor, np.full(n_rows, np.inf)
    earlier = plain if before is None else padded(before, route.dtype)
    least_share = _LEAST_KEPT_BY_MOMENTUM * route.multiplicative
    for _ in range(n_steps):
        momentum = per_item(ages / (ages + 3), route.dtype)
        point = np.maximum(plain + momentum * (plain - earlier), least_share * plain)
        pushed = side._replace(factor=point)
        found = sweep_rows(start.block.data, pushed, H, route.rule, route.n_products)
        losses, penalty = _judge(found, point, start.block, route)
        worse = np.flatnonzero(losses > best)
        factor = Factor(point, point)
        stepped = step(route, factor, n_rows, found.products, gram, penalty, 0.0, _SWEEPS).plain
        stepped[:, worse] = plain[:, worse]
        earlier, plain, best = plain, stepped, np.minimum(losses, best)
        ages += 1
        ages[worse] = 0
    W, before = (part[: route.objective.rank, :n_rows] for part in (plain, earlier))
    return start._replace(W=np.array(W.T, float)), found, best, before


def _by_multiplying(start: Solution, problem: Problem, tol: float) -> Solution:
    W, active = start.W.copy(), np.arange(len(start.W))
    part, ages, before, last = start, np.zeros(len(W)), None, np.full(len(W), np.inf)
    for _ in range(_MOST_ROUNDS):
        part, _, losses, before = _descend(part, problem, ages, _ROUND_STEPS, before)
        W[active] = part.W
        going = np.flatnonzero(last - losses > _ROUND_STEPS * tol * losses + _LEAST_GAIN)
        if not len(going):
            break
        part, active, ages = part.take(going), active[going], ages[going]
        before, last = before[:, going], losses[going]
    return start._replace(W=W)


def _by_annealing(start: Solution, problem: Problem) -> Solution:
    """Start each row at a scale that takes in all of it, since a robust loss has local minima."""
    route, objective, X = problem.route, problem.objective, start.block.data.X
    ages, before, adaptive = np.zeros(len(X)), None, bool(objective.outlier_ramps)
    some = slice(None, None, X.shape[1] // _BRIGHTNESS_COLUMNS + 1)
    brightness = np.sort(np.nan_to_num(X[:, some] / np.maximum(objective.levels[some], 1)), axis=1)
    widest = np.maximum(brightness[:, brightness.shape[1] // 2], 1, dtype=float)
    widest *= max((objective.levels / objective.scales).max(), 1)
    solution = start._replace(scales=widest) if route.residual_rule else start
    masked = problem._replace(route=route.for_objective(without_atoms(objective)))
    for stage in range(_N_STAGES):
        staged = masked if stage < _MASKED_STAGES else problem
        solution, found, _, before = _descend(solution, staged, ages, _STAGE_STEPS, before)
        eased = widest ** max(1 - (stage + 1) / (_N_STAGES - _FINAL_STAGES), 0)
        if adaptive:
            own = row_scales(solution.scales, found.sums, 1.0)
            eased = np.where(eased > 1, np.maximum(own, eased), own)
        solution = solution._replace(scales=eased) if route.residual_rule else solution
    return solution


def _by_reweighting(start: Solution, problem: Problem, H: np.ndarray) -> Solution:
    route, W, active = problem.route, start.W.copy(), np.arange(len(start.W))
    rule, part, last = route.rule or SQUARED, start, np.full(len(W), np.inf)
    for _ in range(_MOST_EXACT_STEPS):
        side = part.side()
        found = sweep_rows(part.block.data, side, problem.H, rule, 0)
        losses, penalty = _judge(found, side.factor, part.block, route)
        going = np.flatnonzero(last - losses > _SETTLED * losses + _LEAST_GAIN)
        if not len(going):
            break
        part, active, last = part.take(going), active[going], losses[going]
        data, penalty = part.block.data, penalty._replace(costs=penalty.costs[going])
        weights = entry_weights(data, part.side(), problem.H, rule) * route.objective.emphases
        W[active] = solve_weighted(data.X, weights, H, penalty, part.W)
        part = part._replace(W=W[active])
    return start._replace(W=W)


def least_squares(X: np.ndarray, route: Route, H: np.ndarray, out: np.ndarray) -> None:
    """Write W for unscaled rows that share one Gram matrix. Only XHᵀ is needed of them."""
    gram, (l1, l2) = H @ H.T, route.objective.on_rows
    project(X, np.zeros(X.shape[1]), H / route.objective.unit, out)
    if l1 or l2:
        out -= l1
        gram += l2 * np.eye(len(H))
    height = NMF_PIECE_ENTRIES // len(H)
    for first in range(0, len(out), height):
        solve_even(out[first : first + height], gram, route.dtype)


def _solve(piece: Block, problem: Problem, H: np.ndarray, tol: float) -> Solution:
    route, n_rows = problem.route, len(piece.X)
    start = Solution(scale_block(piece, route), np.zeros((n_rows, len(H))), np.ones(n_rows))
    match route.row_solver:
        case RowSolver.LEAST_SQUARES:
            least_squares(piece.X, route, H, start.W)
            return start
        case RowSolver.MULTIPLICATIVE:
            return _by_multiplying(start._replace(W=start.W + 1), problem, tol)
        case RowSolver.REWEIGHTED:
            return _by_reweighting(_by_annealing(start, problem), problem, H)


def solutions(block: Block, problem: Problem, H: np.ndarray, tol: float) -> Iterator[Solution]:
    """Solve one piece of the block after another. H is the components in float64."""
    height = max(NMF_PIECE_ENTRIES // block.X.shape[1] // _PIECE_ROWS, 1) * _PIECE_ROWS
    # A piece of sparse rows must be worth the copy of H that each of its sweeps makes.
    height = max(height, block.X.shape[1]) if is_sparse(block.X) else height
    for first in range(0, len(block.X), height):
        part = slice(first, first + height)
        yield _solve(
            Block(block.X[part], block.weights[part], block.start + first), problem, H, tol
        )
