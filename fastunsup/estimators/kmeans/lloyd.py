"""Lloyd's iterations: give each row to its nearest centre, and move centres to their means."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...kernels.arrays.dense_or_sparse import dense
from ...kernels.kmeans.bounds import (
    Bounded,
    Movement,
    bounds_pay,
    describe_movement,
    reassign,
    unbounded,
)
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
from ..validation import ROUNDINGS
from .sampling import distinct


class Assignments(NamedTuple):
    """What Lloyd's iterations keep for each row of a block. Each pass overwrites it."""

    labels: np.ndarray  # the nearest centre
    counted: np.ndarray  # the cluster in whose sums the row is
    upper: np.ndarray  # a bound on the distance to the nearest centre; empty without bounds
    lower: np.ndarray  # a bound on the distance to all other centres; empty without bounds


Step = tuple[Assignments, np.ndarray]  # the next record, and the change in the clusters' sums


def _unassigned(block: Block, with_bounds: bool) -> Assignments:
    n_rows, none = len(block.X), np.empty(0)
    labels, upper, lower = (
        unbounded(n_rows) if with_bounds else (np.empty(n_rows, np.int32), none, none.copy())
    )
    return Assignments(labels, np.full(n_rows, UNCOUNTED, np.int32), upper, lower)


def _tally(block: Block, own: Assignments, centres: np.ndarray) -> Step:
    return own, tally(block.X, block.weights, centres, own.counted, own.labels)


def _relabel_all(block: Block, own: Assignments, book: Codebook) -> Step:
    assign(block.X, book, own.labels)
    return _tally(block, own, book.centres)


def _relabel_doubtful(block: Block, own: Assignments, movement: Movement) -> Step:
    reassign(block.X, movement, Bounded(own.labels, own.upper, own.lower))
    return _tally(block, own, movement.book.centres)


def _recount(block: Block, own: Assignments, centres: np.ndarray) -> Step:
    own.counted.fill(UNCOUNTED)
    return _tally(block, own, centres)


def _labels(block: Block, own: Assignments) -> np.ndarray:
    return own.labels


def _worst_served(
    block: Block, own: Assignments, centres: np.ndarray, count: int, negligible: float
) -> np.ndarray:
    """Return about `count` rows that lie farthest from their centres.

    The first column is the row's squared error, and the others are its features.
    """
    errors = squared_errors(block.X, centres, own.labels)
    if block.weights.size:
        errors[block.weights == 0] = 0
    worst = np.argpartition(errors, -min(count, len(errors)))[-count:]
    if len(np.unique(errors[worst])) < len(worst):  # copies of one row could fill one cluster only
        worst = np.union1d(worst, np.unique(errors, return_index=True)[1][-count:])
    worst = worst[errors[worst] > negligible]
    return np.column_stack([errors[worst], dense(block.X[worst])])


class Lloyd:
    """One run of Lloyd's iterations: the centres, their clusters' sums and each row's label."""

    def __init__(self, centres: np.ndarray, rows: Rows, tol: float, spherical: bool) -> None:
        self._stored, self._tol, self._spherical = np.empty(0, rows.float_type), tol, spherical
        # Centres are kept to the digits they are stored with, so labels_ is what predict gives.
        self.centres = centres.astype(rows.float_type).astype(float)
        self.sums = np.zeros((len(centres), rows.n_features + N_TOTALS))
        self._peaks = np.zeros((len(centres), 2))
        self._drifts, self._shift = np.zeros(len(centres)), np.inf
        self._with_bounds = not rows.sparse and bounds_pay(*centres.shape)
        self._inertia = np.nan
        self._rows, self._assignments = rows, rows.new_state(_unassigned, self._with_bounds)

    def labels(self) -> Any:
        """Return each row's cluster, as a Dask array if the rows are one."""
        return self._rows.per_row(np.empty(0, np.int32), _labels, self._assignments)

    def _pass(self, step: Callable[..., Step], argument: Any) -> bool:
        """Add a pass to the sums, and return whether they have lost too many digits."""
        self._assignments, change = self._rows.advance(step, self._assignments, argument)
        self._inertia, self._any_empty, cancelled = add_sums(self.sums, change, self._peaks)
        return cancelled

    def summarise(self) -> float:
        if self._shift == 0:
            return self._inertia
        book = encode(self.centres, self._rows.stored_type)
        if self._with_bounds:
            cancelled = self._pass(_relabel_doubtful, describe_movement(book, self._drifts))
        else:
            cancelled = self._pass(_relabel_all, book)
        if cancelled:
            self.sums[:] = self._peaks[:] = 0
            self._pass(_recount, self.centres)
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

    def update(self) -> None:
        self._drifts = move_to_means(self.centres, self.sums, self._stored, self._spherical)
        self._shift = math.hypot(*self._drifts.tolist()) ** 2
        if self._any_empty:
            self._refill_empty_clusters()

    def _refill_empty_clusters(self) -> None:
        """Move each empty cluster's centre onto one of the rows that are served worst."""
        rows, empty = self._rows, np.flatnonzero(self.sums[:, COUNT] == 0)
        # Scaling to unit length leaves rows of one direction a rounding apart.
        negligible = (ROUNDINGS * np.finfo(rows.float_type).eps) ** 2 if self._spherical else 0
        found = rows.collect(_worst_served, self._assignments, self.centres, len(empty), negligible)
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
