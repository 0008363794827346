"""The engine of NMF: extrapolated HALS on a reweighted target, for any loss.

It works on X / unit, where the unit is the root mean square of X, so that no rule depends on
the data's units.
"""

from collections.abc import Sequence

import numpy as np

from ...kernels.factorization import (
    BIN_EDGES,
    Problem,
    Summary,
    gram_of,
    improve_coefficients,
    summarise_coefficients,
)
from ...kernels.hals import Descent, Factor, improve, new_factor
from ...kernels.losses import Loss, Squared
from ...rows import Block, Rows

_SWEEPS, _SWEEP_TOLERANCE = 8, 0.01
# A step can move a residual by about the scale, so the scale comes down gradually, and a learned
# one has a floor. A smaller scale never raises the loss.
FIRST_SCALE, _SCALE_DECAY, _SCALE_FLOOR = 1.0, 0.8, 0.01
_CANCELLATION = 1e4  # roundings of ‖X‖²
_WINDOW = 10  # iterations over which progress is judged


def as_factor(values: np.ndarray, dtype: np.dtype) -> Factor:
    padded = new_factor(len(values), values.shape[1], dtype)
    padded[: len(values), : values.shape[1]] = values
    return Factor(padded, padded)


def median_size(histogram: np.ndarray) -> float:
    running = np.concatenate([[0], histogram.cumsum()])
    return float(np.interp(running[-1] / 2, running, BIN_EDGES)) if running[-1] else 0.0


def _summarise(block: Block, problem: Problem) -> Summary:
    return summarise_coefficients(block.X, block.state["W"].point, problem)


def _try_step(block: Block, problem: Problem, descent: Descent) -> Summary:
    block.state["trial"] = improve_coefficients(block.X, block.state["W"], problem, descent)
    return summarise_coefficients(block.X, block.state["trial"].point, problem)


def _accept_step(block: Block) -> None:
    block.state["W"] = block.state.pop("trial")


class Factoriser:
    """H and the summary of the last accepted step. Wᵀ is in the blocks' state.

    A step that raises the loss is dropped, and the next is taken without momentum.
    """

    def __init__(
        self,
        components: np.ndarray,
        rows: Rows,
        unit: float,
        loss: Loss | None,
        learn_scale: bool,
        tol: float,
    ) -> None:
        self.components = self._trial = as_factor(components, rows.float_type)
        self.unit, self._tol = unit, tol
        self._final_scale = None if loss is None or learn_scale else loss.scale
        self.loss = None if loss is None else loss._replace(scale=max(loss.scale, FIRST_SCALE))
        self._summary: Summary | None = None
        self._loss_value = np.inf
        self._momentum, self._push, self._most_push = 0.0, 0.5, 1.0

    def _value(self, summary: Summary, H: np.ndarray, rows: Rows) -> float:
        if self.loss is not None:
            return summary.loss
        # ‖X − WH‖² = ‖X‖² − 2⟨WᵀX, H⟩ + ⟨WᵀW, HHᵀ⟩, and ‖X‖² is the number of entries.
        cross = np.einsum("ij,ij", summary.products, H[:, : rows.n_features])
        fit = np.vdot(summary.gram, self._gram)
        return max(rows.n_rows * rows.n_features - 2 * cross + fit, 0) / 2

    def _descent(self, gram: np.ndarray, rows: Rows) -> Descent:
        return Descent(gram.astype(rows.float_type), _SWEEPS, _SWEEP_TOLERANCE, self._momentum)

    def _guard_against_cancellation(self, rows: Rows) -> None:
        """Once the fit is close, the expanded loss has too few digits left to judge a step."""
        share = 2 * self._loss_value / (rows.n_rows * rows.n_features)
        if self.loss is None and share < _CANCELLATION * np.finfo(rows.float_type).eps:
            self.loss, self._final_scale = Squared(FIRST_SCALE), FIRST_SCALE
            problem = Problem(self.components.point, self.unit, self.loss)
            self._loss_value = rows.summarise(_summarise, problem).loss

    def summarise(self, rows: Rows) -> float:
        H = self._trial.point
        problem, self._gram = Problem(H, self.unit, self.loss), gram_of(H, rows.n_features)
        if self._summary is None:
            self._summary = rows.summarise(_summarise, problem)
            self._loss_value = self._value(self._summary, H, rows)
            return self._loss_value
        summary = rows.summarise(_try_step, problem, self._descent(self._gram, rows))
        value = self._value(summary, H, rows)
        if value <= self._loss_value:
            rows.visit(_accept_step)
            self.components, self._summary, self._loss_value = self._trial, summary, value
            self._momentum = self._push = min(1.05 * self._push, self._most_push)
            self._most_push = min(1.01 * self._most_push, 1.0)
        else:
            self._most_push, self._push, self._momentum = self._push, self._push / 1.5, 0.0
        self._guard_against_cancellation(rows)
        return self._loss_value

    def update(self, rows: Rows) -> None:
        assert self._summary is not None
        products, gram, _, histogram = self._summary
        self._trial = improve(self.components, products, self._descent(gram, rows))
        if self.loss is not None and self.loss.scale != self._final_scale:
            scale = self.loss.scale
            goal = self._final_scale or max(median_size(histogram), _SCALE_FLOOR)
            # A learned scale lets small changes go, so that the objective comes to stand still.
            if self._final_scale or goal < 0.97 * scale:
                self.loss = self.loss._replace(scale=max(goal, _SCALE_DECAY * scale))

    def has_converged(self, losses: Sequence[float]) -> bool:
        if len(losses) <= _WINDOW or not self._tol:
            return False
        return losses[-1 - _WINDOW] - losses[-1] <= _WINDOW * self._tol * losses[-1]
