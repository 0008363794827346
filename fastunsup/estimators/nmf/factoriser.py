"""The fit of NMF under any loss: a step on H and one on W, with momentum while that helps."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...kernels.nmf.factor import Factor, Penalty
from ...kernels.nmf.loss_terms import LOSS
from ...kernels.nmf.sweep import Side, sweep_columns, sweep_rows
from ...rows import Block, Rows
from .objective import (
    SQUARED,
    Objective,
    Prepared,
    Problem,
    as_factor,
    fix_components,
    per_item,
    prepare,
    weigh_rows,
)

_CANCELLATION = 1e4  # roundings of ‖X‖²
_WINDOW = 10  # iterations over which progress is judged
_NEGLIGIBLE = 1e-8  # of ‖X‖²
_TUNING_GAP, _SETTLED_GAP, _MOST_TUNINGS = 3, 12, 40


class Coefficients(NamedTuple):
    """What a block keeps for its rows."""

    W: Factor
    scales: np.ndarray
    emphases: np.ndarray
    sums: np.ndarray  # of the last sweep over the rows

    def side(self) -> Side:
        return Side(self.W.point, self.scales, self.emphases)


class Summary(NamedTuple):
    products: np.ndarray  # Wᵀ times the operands
    gram: np.ndarray
    sums: np.ndarray  # by column
    loss: float  # with the penalty on W; without the data's part if there is no rule


class Tuner(Protocol):
    def tune(self, rows: Rows, problem: Problem, summary: Summary) -> Objective | None:
        """The objective with new scales, or None if they have settled."""


def start_coefficients(values: np.ndarray, dtype: np.dtype) -> Coefficients:
    ones = per_item(np.ones(values.shape[1]), dtype)
    return Coefficients(as_factor(values, dtype), ones, ones, np.empty(0))


def prepared_rows(block: Block, objective: Objective) -> Prepared:
    return block.derived(objective.dtype, lambda: prepare(block.X, block.weights, objective))


def _summarise(block: Block, problem: Problem, key: str = "kept") -> Summary:
    (objective, H, _), own, n_rows = problem, block.state[key], len(block.X)
    prepared, loss = prepared_rows(block, objective), 0.0
    if objective.row_loss:
        sums = sweep_rows(prepared.data, own.side(), H, SQUARED, 0).sums
        losses, emphases = weigh_rows(sums[LOSS, :n_rows], prepared, objective)
        own, loss = own._replace(sums=sums), losses.sum()
    if objective.row_loss or block.weights.size:
        emphases = emphases if objective.row_loss else prepared.emphases
        block.state[key] = own = own._replace(emphases=per_item(emphases, objective.dtype))
    found = sweep_columns(prepared.data, own.side(), H, objective.rule, objective.n_products)
    if objective.rule and not objective.row_loss:
        loss = found.sums[LOSS, : len(objective.emphases)] @ objective.emphases
    if objective.direct and not objective.rule:
        loss = sweep_rows(prepared.data, own.side(), H, SQUARED, 0).sums[LOSS, :n_rows].sum()
    loss += objective.on_rows.total(own.W.point, n_rows)
    return Summary(found.products, objective.gram(own.side(), n_rows), found.sums, float(loss))


def _try_step(block: Block, problem: Problem, momentum: float) -> Summary:
    (objective, H, gram), own = problem, block.state["kept"]
    rule = None if objective.complete and objective.row_loss else objective.rule
    data = prepared_rows(block, objective).data
    products, sums = sweep_rows(data, own.side(), H, rule, objective.n_products)
    penalty = Penalty(*objective.on_rows, 1 / own.emphases)
    W = objective.step(own.W, len(block.X), products, gram, penalty, momentum)
    block.state["trial"] = Coefficients(W, own.scales, own.emphases, sums)
    return _summarise(block, problem, "trial")


def _accept_step(block: Block) -> None:
    block.state["kept"] = block.state.pop("trial")


def _widen(block: Block) -> None:
    own, dtype, n_rows = block.state["kept"], np.dtype(float), len(block.X)
    wide = start_coefficients(own.W.point[:, :n_rows], dtype)
    block.state["kept"] = wide._replace(scales=per_item(own.scales[:n_rows], dtype), sums=own.sums)


class Factoriser:
    """H and the summary of the last accepted step. Wᵀ is in the blocks' state.

    A step that raises the loss is dropped, and the next is taken without momentum (Ang and
    Gillis 2019). `squares` is ‖X‖² in the engine's units.
    """

    def __init__(
        self,
        H: np.ndarray,
        objective: Objective,
        squares: float,
        tol: float,
        tuner: Tuner | None = None,
    ) -> None:
        self.objective, self._squares, self._tol, self._tuner = objective, squares, tol, tuner
        self._kept = self._trial = as_factor(H, objective.dtype)
        self._n_features, self._loss = H.shape[1], np.nan
        self._momentum, self._push, self._most_push = 0.0, 0.5, 1.0
        self._n_steps, self._n_tunings, self._last_change, self._next_tuning = 0, 0, 0, _TUNING_GAP

    @property
    def components(self) -> np.ndarray:
        return self._kept.point[: self.objective.rank, : self._n_features]

    def _value(self, summary: Summary, problem: Problem) -> float:
        objective, H = self.objective, problem.H.factor
        value = summary.loss + objective.on_columns.total(H, self._n_features)
        if objective.rule or objective.direct:
            return max(float(value), 0.0)
        # ‖X − WH‖² = ‖X‖² − 2⟨WᵀX, H⟩ + ⟨WᵀW, HHᵀ⟩
        cross = np.vecdot(summary.products[0], H).sum(dtype=float)
        fit = np.vdot(summary.gram.astype(float), problem.gram)
        return float(value + max(self._squares - 2 * cross + fit, 0) / 2)

    def _measure(self, rows: Rows) -> None:
        self._problem = fix_components(self.objective, self._kept.point)
        self._summary = rows.summarise(_summarise, self._problem)
        self._loss = self._value(self._summary, self._problem)

    def _sharpen(self, rows: Rows) -> None:
        """Rounding hides the progress that is left, so compute with more digits if possible."""
        objective = self.objective
        if objective.dtype.itemsize < rows.float_type.itemsize:
            self._kept = as_factor(self.components, rows.float_type)
            self.objective = objective._replace(dtype=rows.float_type)
            rows.visit(_widen)
        elif not objective.rule and not objective.direct:
            self.objective = objective._replace(direct=True)
        else:
            return
        self._measure(rows)

    def _step(self, rows: Rows) -> None:
        problem = fix_components(self.objective, self._trial.point, self._problem.H)
        summary = rows.summarise(_try_step, problem, self._momentum)
        value, rounded_away = self._value(summary, problem), False
        if value <= self._loss or self.objective.plain:
            rows.visit(_accept_step)
            self._kept, self._problem, self._summary = self._trial, problem, summary
            self._loss = value
            self._momentum = self._push = min(1.05 * self._push, self._most_push)
            self._most_push = min(1.01 * self._most_push, 1.0)
        else:
            rounded_away = self._momentum == 0
            self._most_push, self._push, self._momentum = self._push, self._push / 1.5, 0.0
        cancels = (
            2 * self._loss < _CANCELLATION * np.finfo(self.objective.dtype).eps * self._squares
        )
        if rounded_away or (cancels and not self.objective.rule):
            self._sharpen(rows)

    def _tune(self, rows: Rows) -> None:
        assert self._tuner is not None
        objective = self._tuner.tune(rows, self._problem, self._summary)
        self._next_tuning += _TUNING_GAP if objective else _SETTLED_GAP
        if objective:
            self.objective, self._last_change = objective, self._n_steps
            self._n_tunings += 1
            self._measure(rows)
            self._reported = self._loss

    def summarise(self, rows: Rows) -> float:
        if np.isnan(self._loss):
            self._measure(rows)
            self._reported = self._loss
            self._step(rows)  # on W alone, which comes first as in Lee and Seung
            return self._reported
        before = self._reported
        self._step(rows)
        self._n_steps += 1
        # A kept step never raises the loss. A new measurement with more digits can still come
        # out a rounding above the last, and is then reported once it has fallen below that.
        self._reported = self._loss if self.objective.plain else min(self._loss, before)
        if self._tuner and self._n_steps == self._next_tuning and self._n_tunings < _MOST_TUNINGS:
            self._tune(rows)
        return self._reported

    def update(self, rows: Rows) -> None:
        products, gram, _, _ = self._summary
        penalty = Penalty(*self.objective.on_columns, 1 / self._problem.H.emphases)
        self._trial = self.objective.step(
            self._kept, self._n_features, products, gram, penalty, self._momentum
        )

    def has_converged(self, losses: Sequence[float]) -> bool:
        if self._n_steps < self._last_change + _WINDOW or not self._tol:
            return False
        size = losses[-1] + _NEGLIGIBLE * self._squares
        return losses[-1 - _WINDOW] - losses[-1] <= _WINDOW * self._tol * size
