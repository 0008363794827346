"""Rows seen through a function, applied to a small piece at a time and never kept."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..kernels.tuning import TRANSFORMED_PIECE_ENTRIES
from .base import Block, Result, Rows, merge
from .kernel_form import read_only

Transform = Callable[[np.ndarray], np.ndarray]


def _results(
    block: Block, transform: Transform, function: Callable[..., Result], args: tuple
) -> Iterator[Result]:
    n_features = block.X.shape[1]
    height = max(TRANSFORMED_PIECE_ENTRIES // n_features, min(n_features, 1024))
    for first in range(0, len(block.X), height):
        part, state = slice(first, first + height), block.state.setdefault(f"{first}", {})
        X = read_only(transform(block.X[part]))
        yield function(Block(X, block.weights[part], block.start + first, state), *args)


def _listed(*job: Any) -> list:
    return list(_results(*job))


def _merged(*job: Any) -> Any:
    return functools.reduce(merge, _results(*job))


class TransformedRows(Rows):
    def __init__(self, rows: Rows, transform: Transform) -> None:
        example = transform(read_only(np.zeros((1, rows.n_features), rows.stored_type)))
        self.n_rows, self.total_weight = rows.n_rows, rows.total_weight
        self.n_features, self.stored_type = example.shape[1], example.dtype
        self.float_type, self.weighted, self.row_size = (
            example.dtype,
            rows.weighted,
            self.n_features,
        )
        self._rows, self._transform = rows, transform

    def map(self, function: Callable[..., Result], *args: Any) -> Iterator[Result]:
        return itertools.chain.from_iterable(
            self._rows.map(_listed, self._transform, function, args)
        )

    def summarise(self, function: Callable[..., Result], *args: Any) -> Result:
        return self._rows.summarise(_merged, self._transform, function, args)

    def take(self, indices: np.ndarray) -> np.ndarray:
        rows = self._rows.take(indices).astype(self._rows.stored_type)
        return self._transform(read_only(rows)).astype(float)
