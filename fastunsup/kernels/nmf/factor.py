"""How a factor of NMF is held: as (components, items), padded to whole tiles and vectors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..compiler.jit import inline, round_up
from ..compiler.target import TILE_VECTORS, lanes_of
from ..simd.memory import CACHE_LINE, aligned_empty, load, store


class Penalty(NamedTuple):
    """The elastic-net penalty cost·(l1·Σv + l2·‖v‖² / 2) on each item's vector v.

    An item is a row of X for W, and a column of X for H. `costs` has one entry for each.
    """

    l1: float
    l2: float
    costs: np.ndarray


class Factor(NamedTuple):
    """A factor under extrapolation (Ang and Gillis 2019)."""

    point: np.ndarray  # the factor in use: `plain` extrapolated along its last step
    plain: np.ndarray  # the result of the last update, before extrapolation


def stride_for(n_items: int, dtype: DTypeLike) -> int:
    """Return the padded length of a factor's rows.

    It covers whole vectors, and is an odd number of cache lines so that a column spreads over the
    cache's sets.
    """
    line = CACHE_LINE // np.dtype(dtype).itemsize
    return round_up(round_up(n_items, lanes_of(dtype)), 2 * line) + line


def new_factor(n_components: int, n_items: int, dtype: DTypeLike) -> np.ndarray:
    """Return a (components, items) factor of zeros, padded to whole tiles and vectors."""
    factor = aligned_empty(
        (round_up(n_components, TILE_VECTORS), stride_for(n_items, dtype)), dtype
    )
    factor.fill(0)
    return factor


def padded(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    factor = new_factor(len(values), values.shape[1], dtype)
    factor[: len(values), : values.shape[1]] = values
    return factor


def as_factor(values: np.ndarray, dtype: DTypeLike) -> Factor:
    """Return a factor that starts at `values`, with no momentum."""
    return Factor(padded(values, dtype), padded(values, dtype))


def per_item(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Pad a positive number for each row or column with ones, to the width of a factor."""
    vector = np.empty(stride_for(len(values), dtype), dtype)
    vector[: len(values)], vector[len(values) :] = values, 1
    return vector


def successor(old: Factor, n_items: int) -> Factor:
    """Allocate a factor shaped like `old`. Only the padding beyond the items is zeroed."""
    both = aligned_empty((2, *old.point.shape), old.point.dtype)
    both[:, :, n_items:] = 0
    return Factor(both[0], both[1])


@inline
def copy_strip(factor: np.ndarray, first: int, strip: np.ndarray) -> None:
    for j in range(len(strip)):
        store(strip, j, load(factor, (j, first)))
