"""Weighted means and scatter matrices, about an origin per group.

Rows wait in a queue per group and are multiplied out a batch at a time, so a group pays only
for the rows that it has a share in.
"""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from ..compiler.jit import allocator, helper, inline, round_up, summation
from ..compiler.target import TILE_VECTORS, lanes_of
from ..parallel.merging import add_up
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import CACHE_LINE, accumulate, load, load_short, prefetch_row, scratch
from ..simd.scalar import row_sum, weight_of
from ..simd.tile import multiply_add, zero_tile
from ..simd.vector import Vector, lanes
from ..tuning import MOMENT_BATCH_ROWS

ONE_GROUP = np.empty(0, np.int32)
# Diagonal sums have this many rows. Full sums are padded to whole tiles and so never do, which lets
# the shape tell the two apart.
DIAGONAL_ROWS = 2
# Beyond its products, a row is estimated to cost this many multiply-adds for centring each feature,
# and this many for passing through a queue.
_WORK_PER_FEATURE, _WORK_PER_ROW = 16, 256


class Moments(NamedTuple):
    """The weighted sums of z = x − origin up to second order, for each of k groups."""

    weight: np.ndarray  # (k,) Σw
    first: np.ndarray  # (k, d) Σwz
    second: np.ndarray  # (k, d, d) Σwzzᵀ, or (k, d) for its diagonal alone


class Sums(NamedTuple):
    """The partial sums of each task.

    A group's `products` hold Σwzzᵀ, as a lower triangle or as one row for its diagonal, followed by
    a row for Σwz.
    """

    weights: np.ndarray  # (tasks, k)
    products: np.ndarray  # (tasks, k, d + 1, d) padded to whole tiles, or (tasks, k, 2, d)


class Waiting(NamedTuple):
    """One thread's queues of rows that have yet to be added to the sums, one for each group."""

    counts: np.ndarray  # (k,)
    rows: np.ndarray  # (k, MOMENT_BATCH_ROWS)
    weights: np.ndarray  # (k, MOMENT_BATCH_ROWS)
    batch: np.ndarray  # (MOMENT_BATCH_ROWS, > d): √w·z, then √w


def plan_sums(n_rows: int, row_work: int, origins: np.ndarray, diagonal: bool) -> tuple[int, Sums]:
    """Return the height of a task, and zeroed sums for each of the resulting tasks."""
    n_groups, n_features = origins.shape
    width = lanes_of(origins.dtype)
    shape = round_up(n_features + 1, TILE_VECTORS), round_up(n_features, width)
    shape = (DIAGONAL_ROWS, n_features) if diagonal else shape
    row_work += shape[0] * shape[1] + _WORK_PER_FEATURE * n_features + _WORK_PER_ROW
    height = rows_per_task(n_rows, row_work, width, n_groups * shape[0] * shape[1])
    n_tasks = -(-n_rows // height)
    return height, Sums(np.zeros((n_tasks, n_groups)), np.zeros((n_tasks, n_groups, *shape)))


@parallel
def _mirror(queue: np.ndarray, products: np.ndarray, second: np.ndarray) -> None:
    for _, start, stop in claim(queue):
        for j in range(start, stop):
            for f in range(second.shape[1]):
                for g in range(f + 1):
                    second[j, f, g] = second[j, g, f] = products[j, f, g]


def merge_sums(sums: Sums, n_features: int) -> Moments:
    weight, products = add_up(sums.weights), add_up(sums.products)
    if products.shape[1] == DIAGONAL_ROWS:
        return Moments(weight, products[:, 1], products[:, 0])
    second = np.empty((len(weight), n_features, n_features))
    height = rows_per_task(len(weight), _WORK_PER_FEATURE * n_features**2, 1)
    _mirror(len(weight), height, products, second)
    return Moments(weight, products[:, n_features, :n_features].copy(), second)


@allocator
def empty_queues(origins: np.ndarray) -> Waiting:
    n_groups, n_features = origins.shape
    # The extra cache line holds √w, and keeps the rows from sharing a cache set.
    stride = round_up(n_features, lanes(origins)) + CACHE_LINE // origins.itemsize
    rows, weights = (
        scratch((n_groups, MOMENT_BATCH_ROWS), np.intp),
        scratch((n_groups, MOMENT_BATCH_ROWS), np.float64),
    )
    return Waiting(
        scratch(n_groups, np.intp), rows, weights, scratch((MOMENT_BATCH_ROWS, stride), origins)
    )


@inline
def _waiting_row(X: np.ndarray, waiting: Waiting, group: int, i: int) -> tuple[np.ndarray, float]:
    """Return row i of a group's queue and its weight, which is zero past the end of the queue."""
    count = waiting.counts[group]
    place = np.uintp(min(i, count - 1))
    return X[np.uintp(waiting.rows[group, place])], waiting.weights[group, place] * (i < count)


@inline
def _offsets(origin: float, a: float, b: float, c: float, d: float) -> tuple[float, ...]:
    """Return four values less the origin, in float64.

    This is kept out of `_add_squares`, where reassociation could multiply before subtracting and so
    lose the digits that centring keeps.
    """
    centre = np.float64(origin)
    return a - centre, b - centre, c - centre, d - centre


@summation
def _add_squares(
    X: np.ndarray, origin: np.ndarray, waiting: Waiting, group: int, products: np.ndarray
) -> None:
    """Add a group's waiting rows to its diagonal sums Σwz² and Σwz.

    Taking four rows at a time reads and writes the sums a quarter as often.
    """
    for i in range(0, waiting.counts[group], 4):
        (a, wa), (b, wb) = (
            _waiting_row(X, waiting, group, i),
            _waiting_row(X, waiting, group, i + 1),
        )
        (c, wc), (d, wd) = (
            _waiting_row(X, waiting, group, i + 2),
            _waiting_row(X, waiting, group, i + 3),
        )
        for f in range(len(origin)):
            za, zb, zc, zd = _offsets(origin[f], a[f], b[f], c[f], d[f])
            ya, yb, yc, yd = wa * za, wb * zb, wc * zc, wd * zd
            products[0, f] += ya * za + yb * zb + yc * zc + yd * zd
            products[1, f] += ya + yb + yc + yd


@inline
def _add_tile(
    like: Vector, batch: np.ndarray, count: int, f: int, column: int, products: np.ndarray
) -> None:
    tile = multiply_add(zero_tile(like), batch.T, f, batch, column, count)
    for i in range(TILE_VECTORS):
        accumulate(products, (f + i, column), tile[i])


@helper
def flush(
    X: np.ndarray, origins: np.ndarray, waiting: Waiting, group: int, sums: Sums, task: int
) -> None:
    """Add the rows waiting for `group` to the task's sums."""
    n_features, count, batch = X.shape[1], waiting.counts[group], waiting.batch
    origin, products = origins[group], sums.products[task, group]
    if not count:
        return
    sums.weights[task, group] += row_sum(waiting.weights[:, :count], group)
    if len(products) == DIAGONAL_ROWS:
        _add_squares(X, origin, waiting, group, products)
        waiting.counts[group] = 0
        return
    for i in range(count):
        row = np.uintp(waiting.rows[group, i])
        root = batch[i, n_features] = batch.dtype.type(np.sqrt(waiting.weights[group, i]))
        for f in range(n_features):
            batch[i, f] = root * (X[row, f] - origin[f])
    waiting.counts[group] = 0
    # With one group, the next batch is the rows that follow this one, so they are prefetched.
    ahead = waiting.rows[group, count - 1] + 1
    end, share = (
        ahead + MOMENT_BATCH_ROWS * (len(origins) == 1),
        TILE_VECTORS * MOMENT_BATCH_ROWS // n_features + 1,
    )
    short = load_short(batch, 0)
    for column in range(0, n_features, lanes(batch)):
        for f in range(column, n_features + 1, TILE_VECTORS):
            for upcoming in range(ahead, min(ahead + share, end)):
                prefetch_row(X, upcoming)
            ahead += share
            # Near the diagonal, a short vector covers all that lies in the lower triangle.
            if min(f + TILE_VECTORS, n_features) <= column + lanes(short):
                _add_tile(short, batch, count, f, column, products)
            else:
                _add_tile(load(batch, 0), batch, count, f, column, products)


@inline
def enqueue(waiting: Waiting, group: int, row: int, weight: float) -> bool:
    """Append a row to a group's queue, and return whether the queue is now full."""
    j = np.uintp(group)  # An unsigned index spares Numba its test for a negative one.
    place = np.uintp(waiting.counts[j])
    waiting.rows[j, place], waiting.weights[j, place] = row, weight
    waiting.counts[j] += 1
    return waiting.counts[j] == MOMENT_BATCH_ROWS


@parallel
def _labelled(
    queue: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    origins: np.ndarray,
    labels: np.ndarray,
    sums: Sums,
) -> None:
    waiting = empty_queues(origins)
    for task, start, stop in claim(queue):
        for row in range(start, stop):
            group = np.intp(labels[row]) if labels.size else 0
            if enqueue(waiting, group, row, weight_of(weights, row)):
                flush(X, origins, waiting, group, sums, task)
        for group in range(len(origins)):
            flush(X, origins, waiting, group, sums, task)


@singledispatch
def moments(
    X: np.ndarray,
    weights: np.ndarray,
    origins: np.ndarray,
    labels: np.ndarray = ONE_GROUP,
    diagonal: bool = False,
) -> Moments:
    """Return the moments of each label's rows about that label's origin.

    The tile runs in the type of `origins`.
    """
    height, sums = plan_sums(len(X), 0, origins, diagonal)
    _labelled(len(X), height, X, weights, origins, labels, sums)
    return merge_sums(sums, X.shape[1])
