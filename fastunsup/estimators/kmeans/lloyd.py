"""Lloyd's iterations."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ...kernels.arrays.dense_or_sparse import dense
from ...kernels.kmeans.bounds import Movement, bounds_pay, describe_movement, reassign, unbounded
from ...kernels.kmeans.cluster_sums import (
    COUNT,
    N_TOTALS,
    SQUARES,
    UNCOUNTED,
    WEIGHT,
    add_sums,
    move_to_means,
    squared_errors,
    tally,
)
from ...kernels.kmeans.codebook import Codebook, encode
from ...kernels.kmeans.nearest import assign
from ...rows import Block, Rows
from .sampling import distinct


def _start(block: Block, with_bounds: bool) -> None:
    n_rows, state = len(block.X), block.state
    state["counted"] = np.full(n_rows, UNCOUNTED, np.int32)
    state["bounds"] = unbounded(n_rows) if with_bounds else None
    state["labels"] = state["bounds"].labels if with_bounds else np.empty(n_rows, np.int32)


def _tally(block: Block, centres: np.ndarray) -> np.ndarray:
    return tally(block.X, block.weights, centres, block.state["counted"], block.state["labels"])


def _relabel_all(block: Block, book: Codebook) -> np.ndarray:
    assign(block.X, book, block.state["labels"])
    return _tally(block, book.centres)


def _relabel_doubtful(block: Block, movement: Movement) -> np.ndarray:
    reassign(block.X, movement, block.state["bounds"])
    return _tally(block, movement.book.centres)


def _recount(block: Block, centres: np.ndarray) -> np.ndarray:
    block.state["counted"].fill(UNCOUNTED)
    return _tally(block, centres)


def _worst_served(block: Block, centres: np.ndarray, count: int, negligible: float) -> np.ndarray:
    """Up to `count` rows that lie farthest from their centres, each after its squared error."""
    errors = squared_errors(block.X, centres, block.state["labels"])
    if block.weights.size:
        errors[block.weights == 0] = 0
    worst = np.argpartition(errors, -min(count, len(errors)))[-count:]
    if len(np.unique(errors[worst])) < len(worst):  # copies of one row could fill one cluster only
        worst = np.union1d(worst, np.unique(errors, return_index=True)[1][-count:])
    worst = worst[errors[worst] > negligible]
    return np.column_stack([errors[worst], dense(block.X[worst])])


class Lloyd:
    """Centres, with the sums of their clusters. The labels are in the blocks' state."""

    def __init__(self, centres: np.ndarray, rows: Rows, tol: float, spherical: bool) -> None:
        self._stored, self._tol, self._spherical = np.empty(0, rows.float_type), tol, spherical
        # Centres are kept to the digits they are stored with, so labels_ is what predict gives.
        self.centres = centres.astype(rows.float_type).astype(float)
        self.sums = np.zeros((len(centres), rows.n_features + N_TOTALS))
        self._peaks = np.zeros((len(centres), 2))
        self._drifts, self._shift = np.zeros(len(centres)), np.inf
        self._with_bounds = not rows.sparse and bounds_pay(*centres.shape)
        self._inertia = np.nan
        rows.visit(_start, self._with_bounds)

    def summarise(self, rows: Rows) -> float:
        if self._shift == 0:
            return self._inertia
        book = encode(self.centres, rows.stored_type)
        if self._with_bounds:
            change = rows.summarise(_relabel_doubtful, describe_movement(book, self._drifts))
        else:
            change = rows.summarise(_relabel_all, book)
        self._inertia, self._any_empty, cancelled = add_sums(self.sums, change, self._peaks)
        if cancelled:
            self.sums[:] = self._peaks[:] = 0
            change = rows.summarise(_recount, self.centres)
            self._inertia, self._any_empty, _ = add_sums(self.sums, change, self._peaks)
        return self._inertia

    @functools.cached_property
    def _mean_variance(self) -> float:
        """The mean variance of the columns: the spread within clusters plus that between.

        It is first asked for after an update, when the centres lie among the rows.
        """
        weights, offsets = self.sums[:, WEIGHT, None], self.sums[:, :SQUARES]
        total = weights.sum()
        away = self.centres - (weights * self.centres + offsets).sum(axis=0) / total
        between = (away * (2 * offsets + weights * away)).sum()
        return max(self._inertia + between, 0) / total / offsets.shape[1]

    def update(self, rows: Rows) -> None:
        self._drifts = move_to_means(self.centres, self.sums, self._stored, self._spherical)
        self._shift = math.hypot(*self._drifts.tolist()) ** 2
        if self._any_empty:
            self._refill_empty_clusters(rows)

    def _refill_empty_clusters(self, rows: Rows) -> None:
        empty = np.flatnonzero(self.sums[:, COUNT] == 0)
        # Scaling to unit length leaves rows of one direction a rounding apart.
        negligible = (4 * np.finfo(rows.float_type).eps) ** 2 if self._spherical else 0
        found = rows.collect(_worst_served, self.centres, len(empty), negligible)
        if len(found):
            points = distinct(found[np.argsort(-found[:, 0], kind="stable"), 1:])[: len(empty)]
            self.centres[empty[: len(points)]] = points
            self._drifts[empty[: len(points)]] = self._shift = np.inf

    def has_converged(self, losses: Sequence[float]) -> bool:
        if self._shift == 0:
            return True
        # A cluster that has just emptied gets its turn to be refilled.
        return (
            self._tol > 0 and not self._any_empty and self._shift <= self._tol * self._mean_variance
        )
