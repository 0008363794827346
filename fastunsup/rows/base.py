"""Blocks of rows, and the interface through which a fit visits them."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..kernels.arrays.dense_or_sparse import dense
from .kernel_form import stack

Result = TypeVar("Result")

Part = tuple[np.ndarray, np.ndarray]  # rows and their weights

EQUAL_WEIGHTS = np.empty(0)


class Facts(NamedTuple):
    n_rows: int
    n_features: int
    dtype: np.dtype
    weight: float | None
    n_stored: int | None  # if it is sparse


@dataclass
class Block:
    X: np.ndarray  # read-only, and C-contiguous unless the caller took any order
    weights: np.ndarray  # float64, of each row or for NMF of each entry; empty if all are 1
    start: int  # the index of its first row in the whole
    state: dict[str, Any] = field(default_factory=dict)
    cached: tuple[Any, Any] | None = None

    def derived(self, key: object, make: Callable[[], Result]) -> Result:
        """Another form of the rows, kept while they are in memory and until the key changes."""
        if self.cached is None or self.cached[0] != key:
            self.cached = None
            self.cached = key, make()
        return self.cached[1]

    def forget(self) -> None:
        self.state.clear()
        self.cached = None

    def facts(self) -> Facts:
        weight = float(self.weights.sum()) if self.weights.size else None
        return Facts(
            len(self.X), self.X.shape[1], self.X.dtype, weight, getattr(self.X, "nnz", None)
        )

    def uniforms(self, seed: int, count: int = 1) -> np.ndarray:
        """`count` random numbers for each row: the same ones, however the rows are cut up."""
        bits = np.random.PCG64(seed).advance(self.start * count)
        return np.random.Generator(bits).random((len(self.X), count))

    def all_weights(self) -> np.ndarray:
        """A weight for every row, even where they are equal."""
        return self.weights if self.weights.size else np.broadcast_to(1.0, len(self.X))

    def total(self, values: np.ndarray) -> float:
        """The weighted sum of a value per row."""
        return float((values * self.weights if self.weights.size else values).sum())


def merge(first: Any, second: Any) -> Any:
    """Add two summaries: numbers, arrays, or tuples of them."""
    if not isinstance(first, tuple):
        narrow = getattr(first, "dtype", None) == np.float32
        return (first.astype(float) if narrow else first) + second
    parts = map(merge, first, second)
    return first._make(parts) if hasattr(first, "_make") else tuple(parts)


class Rows(ABC):
    n_rows: int
    n_features: int
    total_weight: float
    stored_type: np.dtype  # of the blocks
    float_type: np.dtype  # of the results
    weighted: bool
    sparse = False
    row_size: int  # the values that a row holds, on average

    def _describe(self, blocks: list[Facts]) -> None:
        if not blocks:
            raise ValueError("X is empty: it has no rows")
        heights, (self.n_features, *_), (dtype, *_), weights, n_stored = zip(*blocks, strict=True)
        self.n_rows, self.weighted = sum(heights), weights[0] is not None
        self.total_weight = sum(weights) if self.weighted else self.n_rows
        self.stored_type, self.float_type = dtype, dtype if dtype.kind == "f" else np.dtype(float)
        self.sparse = n_stored[0] is not None
        self.row_size = sum(n_stored) // self.n_rows + 1 if self.sparse else self.n_features

    @abstractmethod
    def map(self, function: Callable[..., Result], *args: Any) -> Iterator[Result]:
        """`function(block, *args)` for each block, in row order."""

    def summarise(self, function: Callable[..., Result], *args: Any) -> Result:
        """The sum of the blocks' results, added in row order so that the bits never vary."""
        return functools.reduce(merge, self.map(function, *args))

    def collect(self, function: Callable[..., np.ndarray], *args: Any) -> np.ndarray:
        """The blocks' per-row results as one array."""
        return stack(list(self.map(function, *args)))

    def fill(self, out: np.ndarray, function: Callable[..., object], *args: Any) -> np.ndarray:
        """`function(block.X, *args, part)` writes each block's part of `out`. For local rows."""
        self.visit(lambda block: function(block.X, *args, out[block.start :][: len(block.X)]))
        return out

    def per_row(self, like: np.ndarray, function: Callable[..., np.ndarray], *args: Any) -> Any:
        """As `collect`, for a result as long as the rows, which is kept where they are.

        `like` is an array of its type with no rows.
        """
        return self.collect(function, *args)

    def converted(self, function: Callable[..., Part], *args: Any) -> "Rows":
        """New rows, kept as these are, from the rows and weights that each block turns into."""
        raise NotImplementedError

    def visit(self, function: Callable[..., object], *args: Any) -> None:
        """Run a function for its effect on each block's state."""
        for _ in self.map(function, *args):
            pass

    def take(self, indices: np.ndarray) -> np.ndarray:
        """The rows at the given indices, in that order, as float64."""
        taken = np.empty((len(indices), self.n_features))
        for places, values in self.map(_rows_at, indices):
            taken[places] = values
        return taken

    def spread_sample(self, count: int) -> np.ndarray:
        """From `count` to twice as many evenly spaced rows, or all."""
        return self.take(np.arange(0, self.n_rows, max(self.n_rows // count, 1)))


def _rows_at(block: Block, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.flatnonzero((indices >= block.start) & (indices < block.start + len(block.X)))
    return places, dense(block.X[indices[places] - block.start])
