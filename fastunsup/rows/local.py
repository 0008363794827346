"""Rows on this machine: in memory, or mapped from files."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .. import host
from .base import EQUAL_WEIGHTS, Block, Part, Result, Rows
from .kernel_form import read_only
from .store import Store

# A kernel call on a block takes a fraction of a second, so Ctrl-C is heard between calls.
_BLOCK_ENTRIES = 1 << 24
_LEAST_BLOCK_ROWS = 4096


def default_budget() -> float:
    return host.memory_bytes() / 2


class LocalRows(Rows):
    """With a store, what a fit keeps per row goes through it."""

    def __init__(self, parts: Iterable[Part], store: Store | None) -> None:
        self.store, self.blocks, start = store, [], 0
        for X, weights in parts:
            if len(X):
                self.blocks.append(Block(read_only(X), weights, start))
                start += len(X)
        self._describe([block.facts() for block in self.blocks])

    def map(self, function: Callable[..., Result], *args: Any) -> Iterator[Result]:
        for block in self.blocks:
            result = function(block, *args)
            if self.store:
                block.state, block.cached = self.store.keep((block.state, block.cached))
            yield result

    def per_row(self, like: np.ndarray, function: Callable[..., np.ndarray], *args: Any) -> Any:
        if len(self.blocks) == 1:
            return function(self.blocks[0], *args)
        whole = (self.store or np).empty((self.n_rows, *like.shape[1:]), like.dtype)
        for block, found in zip(self.blocks, self.map(function, *args), strict=True):
            whole[block.start : block.start + len(found)] = found
        return whole

    def converted(self, function: Callable[..., Part], *args: Any) -> Rows:
        def stored(block: Block) -> Part:
            X, weights = function(block, *args)
            if self.store:
                X, weights = X if X is block.X else self.store.keep(X), self.store.keep(weights)
            return X, weights

        return LocalRows(map(stored, self.blocks), self.store)


class ArrayRows(LocalRows):
    """The rows of an array, without a copy."""

    def __init__(self, X: np.ndarray, weights: np.ndarray = EQUAL_WEIGHTS) -> None:
        height = max(_BLOCK_ENTRIES // (X.size // len(X) or 1), _LEAST_BLOCK_ROWS)
        if len(X) <= height:
            super().__init__([(X, weights)], None)
            return
        spans = itertools.starmap(slice, itertools.pairwise(range(0, len(X) + height, height)))
        super().__init__(((X[span], weights[span]) for span in spans), Store(default_budget()))
