"""Reassign rows after the centres have moved, skipping work that cannot change a label.

Each row keeps an upper bound on the distance to its centre and a lower bound on the distance to
all others. A row goes through up to three stages:

1. If the bounds, widened by how far centres drifted, do not cross, it stays (Hamerly 2010).
2. It is searched against the centres that moved; its old bounds still hold for the rest.
3. If that leaves doubt, it is searched against all centres.
"""

from typing import NamedTuple

import numpy as np

from ..compiler.jit import helper, inline
from ..compiler.target import lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import scratch
from ..simd.vector import lanes
from ..tuning import (
    BOUNDS_LEAST_SEARCH_WORK,
    BOUNDS_RUN_ROWS,
    MOVERS_MOST_SHARE,
    MOVERS_OVERHEAD_CENTRES,
)
from .codebook import Codebook, encode
from .nearest import (
    NEAREST_AT_LEAST,
    NEAREST_AT_MOST,
    OTHERS_AT_LEAST,
    Search,
    new_search,
    search,
    search_work,
)

# A row's estimated work is capped at the larger of _LEAST_WORK_CAP and _WORK_CAP_PER_FEATURE for
# each feature. The cap keeps tasks many panels high when there are many centres.
_LEAST_WORK_CAP, _WORK_CAP_PER_FEATURE = 1024, 16


class Bounded(NamedTuple):
    labels: np.ndarray
    upper: np.ndarray  # an upper bound on each row's distance to its own centre
    lower: np.ndarray  # a lower bound on each row's distance to every other centre


class Movement(NamedTuple):
    book: Codebook
    drifts: np.ndarray  # how far each centre moved
    movers: np.ndarray  # the centres that moved, or none if stage 2 would not pay
    movers_book: Codebook


def bounds_pay(n_centres: int, n_features: int) -> bool:
    """Return whether searching a row costs clearly more than maintaining its bounds."""
    return search_work(n_centres, n_features) > BOUNDS_LEAST_SEARCH_WORK


def unbounded(n_rows: int) -> Bounded:
    return Bounded(np.zeros(n_rows, np.int32), np.full(n_rows, np.inf), np.zeros(n_rows))


def describe_movement(book: Codebook, drifts: np.ndarray) -> Movement:
    movers = drifts.nonzero()[0]
    if not 0 < len(movers) < MOVERS_MOST_SHARE * len(drifts) - MOVERS_OVERHEAD_CENTRES:
        return Movement(book, drifts, movers[:0], book)
    return Movement(book, drifts, movers, encode(book.centres[movers], book.origin.dtype))


@helper
def _test_bounds(
    start: int, stop: int, drifts: np.ndarray, state: Bounded, doubtful: np.ndarray
) -> int:
    """Run stage 1: widen the bounds, list the rows whose bounds cross, and return their count.

    A listed row keeps its old lower bound, which still holds for the centres that did not move.
    """
    most = runner_up = 0.0
    for drift in drifts:
        most, runner_up = max(most, drift), max(runner_up, min(most, drift))
    count = 0
    for row in range(np.uintp(start), np.uintp(stop)):
        drift, before = drifts[np.uintp(state.labels[row])], state.lower[row]
        upper, lower = state.upper[row] + drift, before - (runner_up if drift == most else most)
        state.upper[row], state.lower[row] = upper, lower if upper < lower else before
        doubtful[np.uintp(count)] = row
        count += not upper < lower
    return count


@inline
def _list_panel(doubtful: np.ndarray, first: int, count: int, space: Search) -> None:
    for lane in range(len(space.rows)):
        space.rows[lane] = doubtful[np.uintp(min(first + lane, count - 1))]


@inline
def _search_movers(
    X: np.ndarray, moved: Movement, state: Bounded, doubtful: np.ndarray, count: int, space: Search
) -> int:
    """Run stage 2: search the listed rows against the centres that moved.

    The rows still in doubt are moved to the front of `doubtful`, and their count is returned.
    """
    found, unit, remaining = space.found, 1 / moved.movers_book.scale, 0
    for first in range(0, count, lanes(found)):
        _list_panel(doubtful, first, count, space)
        search(X, moved.movers_book, space, True)
        for lane in range(min(lanes(found), count - first)):
            row = np.uintp(space.rows[lane])
            label, upper, lower = state.labels[row], state.upper[row], state.lower[row]
            if found[NEAREST_AT_MOST, lane] * unit < lower and moved.drifts[np.uintp(label)] > 0:
                state.labels[row] = moved.movers[np.uintp(space.labels[lane])]
                state.upper[row] = found[NEAREST_AT_MOST, lane] * unit
                state.lower[row] = min(lower, found[OTHERS_AT_LEAST, lane] * unit)
            elif upper < found[NEAREST_AT_LEAST, lane] * unit:
                # Every centre that moved is further than the row's own, so the label stands.
                state.lower[row] = min(lower, found[NEAREST_AT_LEAST, lane] * unit)
            else:
                doubtful[remaining], remaining = row, remaining + 1
    return remaining


@parallel
def _reassign(queue: np.ndarray, X: np.ndarray, moved: Movement, state: Bounded) -> None:
    space, doubtful = new_search(moved.book), scratch(min(BOUNDS_RUN_ROWS, len(X)), np.intp)
    found, unit = space.found, 1 / moved.book.scale
    for _, start, stop in claim(queue):
        for run in range(start, stop, BOUNDS_RUN_ROWS):
            count = _test_bounds(
                run, min(run + BOUNDS_RUN_ROWS, stop), moved.drifts, state, doubtful
            )
            if moved.movers.size:
                count = _search_movers(X, moved, state, doubtful, count, space)
            for first in range(0, count, lanes(found)):
                _list_panel(doubtful, first, count, space)
                search(X, moved.book, space, True)
                for lane in range(min(lanes(found), count - first)):
                    row = np.uintp(space.rows[lane])
                    state.labels[row] = space.labels[lane]
                    state.upper[row] = found[NEAREST_AT_MOST, lane] * unit
                    state.lower[row] = found[OTHERS_AT_LEAST, lane] * unit


def reassign(X: np.ndarray, moved: Movement, state: Bounded) -> None:
    """Bring the labels and bounds up to date, in place. The labels are those of `assign`."""
    # Each task ends its stages on part-filled panels, so tasks are kept many panels high.
    row_work = min(
        search_work(*moved.book.centres.shape) // 2,
        max(_LEAST_WORK_CAP, _WORK_CAP_PER_FEATURE * X.shape[1]),
    )
    _reassign(len(X), rows_per_task(len(X), row_work, lanes_of(np.float32)), X, moved, state)
