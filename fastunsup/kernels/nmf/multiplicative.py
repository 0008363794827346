"""The multiplicative step of NMF (Lee and Seung 2001; Févotte and Idier 2011), with momentum."""

from typing import NamedTuple

import numpy as np

from ..compiler.target import lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.elementary import exp, log
from ..simd.memory import load, store
from ..simd.vector import fma, full, lanes, maximum, minimum, where
from .factor import Factor, Penalty, successor

# Entries are flushed to zero below the type's least normal number to this power. It is under 1/2,
# so that the product of two entries stays normal.
_FLOOR_EXPONENT = 0.45
# Momentum extrapolates the ratio of an entry to its last value. The ratio is clamped to this range,
# so that one abrupt change cannot throw the entry far off.
_LEAST_GROWTH, _MOST_GROWTH = 0.1, 4
# Updating an entry, with its logarithms and exponentials, is estimated at this many multiply-adds.
_WORK_PER_ENTRY = 128


class Scaling(NamedTuple):
    rank: int
    exponent: float  # the power on the update's ratio, at most 1, that guarantees descent
    # Entries are kept above this share of their item's largest, because a zero never recovers.
    floor: float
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
    tiny = np.finfo(products.dtype).tiny ** _FLOOR_EXPONENT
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
                push = exp(
                    scaling.momentum * log(minimum(maximum(growth, _LEAST_GROWTH), _MOST_GROWTH))
                )
                store(new.plain, (j, first), plain)
                store(new.point, (j, first), plain * push)


def rescale(
    old: Factor, n_items: int, products: np.ndarray, penalty: Penalty, scaling: Scaling
) -> Factor:
    """Return the factor after a multiplicative step from `old` and extrapolation.

    The step multiplies by (products[0] / (products[1] + the penalty's gradient)) ** exponent.
    """
    new = successor(old, n_items)
    new.point[scaling.rank :] = new.plain[scaling.rank :] = 0
    height = rows_per_task(n_items, _WORK_PER_ENTRY * len(old.point), lanes_of(old.point.dtype))
    _rescale(
        n_items, height, products.astype(old.point.dtype, copy=False), penalty, scaling, old, new
    )
    return new
