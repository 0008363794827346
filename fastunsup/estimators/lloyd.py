"""Lloyd's iterations."""

from collections.abc import Sequence

import numpy as np

from ..kernels.clusters import COUNT, SQUARES, WEIGHT, move_to_means, squared_errors, tally
from ..kernels.codebook import Codebook, encode
from ..kernels.nearest import assign
from ..rows import Block, Rows
from .seeding import distinct

NO_LABELS = np.empty(0, np.int32)
# Running sums are taken afresh once they fall to this share of their peak, which leaves them
# ten good digits.
_CANCELLATION = 1e-6


def _relabel(block: Block, book: Codebook, afresh: bool) -> np.ndarray:
    before = NO_LABELS if afresh else block.state["labels"]
    block.state["labels"] = after = assign(block.X, book)
    return tally(block.X, block.weights, book.centres, before, after)


def _recount(block: Block, centres: np.ndarray) -> np.ndarray:
    return tally(block.X, block.weights, centres, NO_LABELS, block.state["labels"])


def _worst_served(block: Block, centres: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows that lie farthest from their centres, each after its squared error."""
    errors = squared_errors(block.X, centres, block.state["labels"])
    if block.weights.size:
        errors[block.weights == 0] = 0
    count = min(count, len(errors))
    worst = np.argpartition(errors, -count)[-count:]
    worst = worst[errors[worst] > 0]
    return np.column_stack([errors[worst], block.X[worst]])


class Lloyd:
    """Centres, with the sums of their clusters. The labels are in the blocks' state."""

    def __init__(self, centres: np.ndarray, rows: Rows, tol: float) -> None:
        self._stored = np.empty(0, rows.float_type)
        # Centres are kept to the digits they are stored with, so labels_ is what predict gives.
        self.centres = centres.astype(rows.float_type).astype(float)
        self.sums = np.empty((0, 0))
        self._tol = tol
        self._shift = np.inf

    def summarise(self, rows: Rows) -> float:
        if not self.sums.size:
            self.sums = rows.summarise(_relabel, encode(self.centres, rows.stored_type), True)
            self._peaks = self.sums[:, SQUARES:COUNT].copy()
            self._small_shift = self._tol and self._tol * self._mean_variance()
        elif self._shift > 0:
            self.sums += rows.summarise(_relabel, encode(self.centres, rows.stored_type), False)
        self._guard_against_cancellation(rows)
        return float(self.sums[:, SQUARES].sum())

    def _mean_variance(self) -> float:
        """The mean variance of the columns: the spread within clusters plus that between."""
        weights, offsets = self.sums[:, WEIGHT], self.sums[:, :SQUARES]
        total = weights.sum()
        away = self.centres - ((weights[:, None] * self.centres).sum(0) + offsets.sum(0)) / total
        between = (away * (2 * offsets + weights[:, None] * away)).sum()
        return max(self.sums[:, SQUARES].sum() + between, 0) / total / offsets.shape[1]

    def _guard_against_cancellation(self, rows: Rows) -> None:
        totals = self.sums[:, SQUARES:COUNT]
        if (totals < _CANCELLATION * self._peaks).any():
            self.sums = rows.summarise(_recount, self.centres)
            self._peaks = self.sums[:, SQUARES:COUNT].copy()
        else:
            np.maximum(self._peaks, totals, out=self._peaks)

    def update(self, rows: Rows) -> None:
        self._shift = move_to_means(self.centres, self.sums, self._stored).sum()
        if not self.sums[:, COUNT].all():
            self._refill_empty_clusters(rows)

    def _refill_empty_clusters(self, rows: Rows) -> None:
        empty = np.flatnonzero(self.sums[:, COUNT] == 0)
        found = rows.collect(_worst_served, self.centres, len(empty))
        if len(found):
            points = distinct(found[np.argsort(-found[:, 0], kind="stable"), 1:])[: len(empty)]
            self.centres[empty[: len(points)]] = points
            self._shift = np.inf

    def has_converged(self, losses: Sequence[float]) -> bool:
        # A cluster that has just emptied gets its turn to be refilled.
        settled = self._shift <= self._small_shift and self.sums[:, COUNT].all()
        return bool(settled or self._shift == 0)
