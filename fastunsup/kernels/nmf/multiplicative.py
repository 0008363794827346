"""The multiplicative step of NMF (Lee and Seung 2001; Févotte and Idier 2011), with momentum."""

from typing import NamedTuple

import numpy as np

from ..compiler.target import lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.elementary import exp, log
from ..simd.memory import load, store
from ..simd.vector import fma, full, lanes, maximum, minimum, where
from .factor import Factor, Penalty, successor


class Scaling(NamedTuple):
    rank: int
    exponent: float  # at most 1: what makes the step lower this divergence
    floor: float  # the least entry as a share of its item's largest, since zeros never recover
    momentum: float


@parallel
def _rescale(
    queue: np.ndarray,
    products: np.ndarray,
    penalty: Penalty,
    scaling: Scaling,
    old: Factor,
    new: Factor,
) -> None:
    tiny = np.finfo(products.dtype).tiny ** 0.45  # products of two such numbers stay normal
    for _, start, stop in claim(queue):
        for first in range(start, stop, lanes(products)):
            cost, largest = load(penalty.costs, first), full(products, 0)
            for j in range(scaling.rank):
                point = load(old.point, (j, first))
                below = fma(cost, fma(point, penalty.l2, penalty.l1), load(products, (1, j, first)))
                ratio = where(below > 0, load(products, (0, j, first)) / below, 1)
                if scaling.exponent != 1:
                    ratio = where(
                        ratio > tiny, exp(scaling.exponent * log(maximum(ratio, tiny))), 0
                    )
                store(new.point, (j, first), where(point * ratio > tiny, point * ratio, 0))
                largest = maximum(point * ratio, largest)
            for j in range(scaling.rank):
                plain = maximum(load(new.point, (j, first)), largest * scaling.floor)
                growth = maximum(plain, tiny) / maximum(load(old.plain, (j, first)), tiny)
                push = exp(scaling.momentum * log(minimum(maximum(growth, 0.1), 4)))
                store(new.plain, (j, first), plain)
                store(new.point, (j, first), plain * push)


def rescale(
    old: Factor, n_items: int, products: np.ndarray, penalty: Penalty, scaling: Scaling
) -> Factor:
    """Multiply by products[0] / (products[1] + the penalty's slope)."""
    new = successor(old, n_items)
    new.point[scaling.rank :] = new.plain[scaling.rank :] = 0
    height = rows_per_task(n_items, 128 * len(old.point), lanes_of(old.point.dtype))
    _rescale(
        n_items, height, products.astype(old.point.dtype, copy=False), penalty, scaling, old, new
    )
    return new
