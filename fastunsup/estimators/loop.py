"""The one loop behind every iterative fit: summarise the rows, merge, update."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ..rows import Rows


class Iteration(Protocol):
    """The parameters of a model while it is being fitted."""

    def summarise(self, rows: Rows) -> float:
        """Pass over the rows, keep their merged summary, and return the current loss."""

    def update(self, rows: Rows) -> None:
        """Improve the parameters from the last summary."""

    def has_converged(self, losses: Sequence[float]) -> bool: ...


class Outcome(NamedTuple):
    losses: list[float]  # at the start, then after each iteration
    converged: bool


def iterate(model: Iteration, rows: Rows, max_iter: int) -> Outcome:
    """Every way out follows a pass, so the loss and the per-row state fit the final parameters."""
    losses = [model.summarise(rows)]
    for _ in range(max_iter):
        model.update(rows)
        losses.append(model.summarise(rows))
        if model.has_converged(losses):
            return Outcome(losses, converged=True)
    return Outcome(losses, converged=False)
