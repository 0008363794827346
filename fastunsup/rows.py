"""Row sources: data as blocks of rows that a fit visits again and again.

A fit sees only `Rows`. It sends a function to the blocks and gets small results back, so the
same fit can run over an array, files or a cluster. What it keeps per row (labels, distances,
coefficients) stays in the block's `state`.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

# A kernel call on a block takes a fraction of a second, so Ctrl-C is heard between calls.
_BLOCK_ENTRIES = 1 << 24
_LEAST_BLOCK_ROWS = 4096
_PIECE_ENTRIES = 1 << 18
EQUAL_WEIGHTS = np.empty(0)


@dataclass
class Block:
    X: np.ndarray  # read-only and C-contiguous
    weights: np.ndarray  # float64, of each row or for NMF of each entry; empty if all are 1
    start: int  # the index of its first row in the whole
    state: dict[str, Any] = field(default_factory=dict)
    _derived: tuple[Any, Any] | None = None

    def derived(self, key: object, make: Callable[[], Result]) -> Result:
        """Another form of the rows, kept while they are in memory and until the key changes."""
        if self._derived is None or self._derived[0] != key:
            self._derived = None
            self._derived = key, make()
        return self._derived[1]

    def forget(self) -> None:
        self.state.clear()
        self._derived = None

    def all_weights(self) -> np.ndarray:
        """A weight for every row, even where they are equal."""
        return self.weights if self.weights.size else np.broadcast_to(1.0, len(self.X))

    def total(self, values: np.ndarray) -> float:
        """The weighted sum of a value per row."""
        return float((values * self.weights if self.weights.size else values).sum())


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles again for a read-only array, so all rows are made so."""
    view = array.view()
    view.flags.writeable = False
    return view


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

    @abstractmethod
    def map(self, function: Callable[..., Result], *args: Any) -> Iterator[Result]:
        """`function(block, *args)` for each block, in row order."""

    def summarise(self, function: Callable[..., Result], *args: Any) -> Result:
        """The sum of the blocks' results, added in row order so that the bits never vary."""
        return functools.reduce(merge, self.map(function, *args))

    def collect(self, function: Callable[..., np.ndarray], *args: Any) -> np.ndarray:
        """The blocks' per-row results as one array."""
        parts = list(self.map(function, *args))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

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
    return places, block.X[indices[places] - block.start]


class ArrayRows(Rows):
    """The rows of a C-contiguous array, without a copy."""

    def __init__(self, X: np.ndarray, weights: np.ndarray = EQUAL_WEIGHTS) -> None:
        self.n_rows, self.n_features = X.shape
        self.total_weight = float(weights.sum()) if weights.size else self.n_rows
        self.stored_type = X.dtype
        self.float_type = X.dtype if X.dtype.kind == "f" else np.dtype(float)
        X = read_only(X)
        height = max(_BLOCK_ENTRIES // self.n_features, _LEAST_BLOCK_ROWS)
        self._blocks = [
            Block(X[start : start + height], weights[start : start + height], start)
            for start in range(0, self.n_rows, height)
        ]

    def map(self, function: Callable[..., Result], *args: Any) -> Iterator[Result]:
        return (function(block, *args) for block in self._blocks)


class MappedRows(Rows):
    """Other rows seen through a function, applied to a small piece at a time and never kept."""

    def __init__(self, rows: Rows, transform: Callable[[np.ndarray], np.ndarray]) -> None:
        example = transform(read_only(np.zeros((1, rows.n_features), rows.stored_type)))
        self.n_rows, self.total_weight = rows.n_rows, rows.total_weight
        self.n_features, self.stored_type = example.shape[1], example.dtype
        self.float_type = example.dtype
        self._rows, self._transform = rows, transform
        self._height = max(_PIECE_ENTRIES // rows.n_features, rows.n_features)

    def _map_pieces(
        self, block: Block, function: Callable[..., Result], args: tuple
    ) -> list[Result]:
        results = []
        for first in range(0, len(block.X), self._height):
            part = slice(first, first + self._height)
            X, state = (
                read_only(self._transform(block.X[part])),
                block.state.setdefault(f"{first}", {}),
            )
            results.append(
                function(Block(X, block.weights[part], block.start + first, state), *args)
            )
        return results

    def map(self, function: Callable[..., Result], *args: Any) -> Iterator[Result]:
        return itertools.chain.from_iterable(self._rows.map(self._map_pieces, function, args))

    def take(self, indices: np.ndarray) -> np.ndarray:
        rows = self._rows.take(indices).astype(self._rows.stored_type)
        return self._transform(read_only(rows)).astype(float)
