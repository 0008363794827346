"""Rows in the partitions of a Dask array. They stay on the workers, and only summaries travel.

A pass is one task for each partition. It takes the state that the last pass left and returns a new
one, never changing the old, so Dask can repeat any task when a worker is lost.
"""

import copy
import functools
import itertools
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np

from ..kernels.parallel.tasks import limit_threads
from .base import EQUAL_WEIGHTS, Block, Part, Result, Rows, merge
from .kernel_form import read_only

_FAN_IN = 16  # summaries that one task merges


def _visit(part: Part, start: int, last: tuple | None, call: bytes) -> tuple[dict, Any]:
    function, args = pickle.loads(call)
    block = Block(read_only(part[0]), part[1], start, copy.deepcopy(last[0]) if last else {})
    with limit_threads(1):  # Dask runs a task on each core
        result = function(block, *args)
    return block.state, result


def _result(visited: tuple) -> Any:
    return visited[1]


def _merged(*summaries: Any) -> Any:
    return functools.reduce(merge, summaries)


def _facts(part: Part) -> tuple:
    return Block(*part, 0).facts()


def _tasks(function: Callable[..., Any], *columns: Any) -> list[Any]:
    return list(map(dask.delayed(function, pure=False), *columns))


class DaskRows(Rows):
    def __init__(self, parts: list[Any]) -> None:
        """Each part is a delayed (X, weights). They are computed once, and held."""
        parts = dask.persist(*parts)
        facts = dask.compute(*_tasks(_facts, parts))
        self._parts = [part for part, fact in zip(parts, facts, strict=True) if fact.n_rows]
        self._describe(filled := [fact for fact in facts if fact.n_rows])
        self._heights = [fact.n_rows for fact in filled]
        self._starts = list(itertools.accumulate(self._heights[:-1], initial=0))
        self._last: Any = [None] * len(filled)

    def _visits(self, function: Callable[..., Any], args: tuple) -> list[Any]:
        # As bytes, the arguments are a snapshot, and Dask does not search them for tasks.
        call = itertools.repeat(cloudpickle.dumps((function, args)))
        return _tasks(_visit, self._parts, self._starts, self._last, call)

    def visit(self, function: Callable[..., object], *args: Any) -> None:
        self._last = dask.persist(*self._visits(function, args), optimize_graph=False)

    def map(self, function: Callable[..., Result], *args: Any) -> Iterator[Result]:
        self.visit(function, *args)
        return iter(dask.compute(*_tasks(_result, self._last), optimize_graph=False))

    def summarise(self, function: Callable[..., Result], *args: Any) -> Result:
        self.visit(function, *args)
        level = _tasks(_result, self._last)
        while len(level) > _FAN_IN:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_merged, pure=False)(*group) for group in groups]
        return _merged(*dask.compute(*level, optimize_graph=False))

    def per_row(self, like: np.ndarray, function: Callable[..., np.ndarray], *args: Any) -> Any:
        results = zip(_tasks(_result, self._visits(function, args)), self._heights, strict=True)
        return da.concatenate(
            [da.from_delayed(r, (n, *like.shape[1:]), meta=like) for r, n in results]
        )

    def converted(self, function: Callable[..., Part], *args: Any) -> Rows:
        return DaskRows(_tasks(_result, self._visits(function, args)))


def _partitions(array: Any) -> list[Any]:
    return list(array.rechunk(dict.fromkeys(range(1, array.ndim), -1)).to_delayed().flat)


def _aligned(weights: Any, X: Any) -> Any:
    if np.isnan(X.shape[0]):
        raise ValueError("Weights need rows of known number: call X.compute_chunk_sizes() first")
    return da.asarray(weights).rechunk({0: X.chunks[0]})


def dask_rows(X: Any, weights: Any, prepare: Callable[..., Part]) -> DaskRows:
    """`prepare(X, weights)` brings each partition into the kernels' form."""
    parts = _partitions(X)
    shares = [EQUAL_WEIGHTS] * len(parts) if weights is None else _partitions(_aligned(weights, X))
    return DaskRows(_tasks(prepare, parts, shares))


def _apply(
    call: bytes, like: np.ndarray, X: np.ndarray, *weights: np.ndarray, block_id: Any = None
) -> np.ndarray:
    try:
        with limit_threads(1):
            return pickle.loads(call)(X, *weights) if len(X) else like
    except ValueError as error:
        raise ValueError(f"Within partition {block_id[0]}: {error}") from None


def lazily(function: Callable[..., np.ndarray], like: np.ndarray, X: Any, *weights: Any) -> Any:
    """A function of rows, as a Dask array. `like` is its result for no rows."""
    apply = functools.partial(_apply, cloudpickle.dumps(function), like)
    arrays = [
        a.rechunk({1: -1})
        for a in (X, *(_aligned(w if np.ndim(w) else da.full(X.shape, w), X) for w in weights))
    ]
    chunks = X.chunks[0], *like.shape[1:]
    return da.map_blocks(apply, *arrays, chunks=chunks, drop_axis=[1] * (like.ndim == 1), meta=like)
