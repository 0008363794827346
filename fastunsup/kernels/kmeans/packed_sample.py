"""Rows held in memory for the many quick passes of seeding and local search.

They are centred, scaled and rounded to float32, and kept both as rows and as packed panels.
That is precise enough to choose starting centres, which Lloyd's iterations then make exact.
"""

from typing import NamedTuple

import numpy as np

from ..compiler.jit import round_up
from ..compiler.target import lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import aligned_empty, load, store
from ..simd.panel import consecutive_rows, pack, row_list, squared_norms, store_rows
from ..simd.vector import lanes, maximum, minimum

# Rows are scaled so that a typical entry is about TYPICAL_SIZE, which leaves outliers room before
# their squares overflow. Entries beyond _LARGEST_SIZE are clamped, and remain far from the rest.
TYPICAL_SIZE, _LARGEST_SIZE = 2.0**-30, 1e13
# The unit of weight is at least this share of the largest weight, to keep float32 sums in range.
_LEAST_WEIGHT_UNIT = 1e-8
# Packing, clamping and storing one entry is estimated to cost this many multiply-adds.
_PACKING_WORK_PER_FEATURE = 64


class Sample(NamedTuple):
    rows: np.ndarray  # (n, d)
    panels: np.ndarray  # (n / lanes, d, lanes)
    norms: np.ndarray  # ‖x‖², padded to whole panels like the weights
    weights: np.ndarray  # the rows' weights relative to a typical one, and 0 in the padding


@parallel
def _pack_sample(
    queue: np.ndarray, X: np.ndarray, origin: np.ndarray, scale: float, sample: Sample
) -> None:
    rows, width = row_list(sample.rows), lanes(sample.rows)
    for _, start, stop in claim(queue):
        for first in range(start, stop, width):
            panel = sample.panels[first // width]
            consecutive_rows(first, len(X), rows)
            pack(X, rows, origin, scale, panel)
            for f in range(len(panel)):
                store(panel, f, minimum(maximum(load(panel, f), -_LARGEST_SIZE), _LARGEST_SIZE))
            store(sample.norms, first, squared_norms(panel))
            store_rows(panel, first, min(width, stop - first), sample.rows)


def _usual(weights: np.ndarray) -> float:
    """Return the unit of weight: the median, raised if the largest weight is far above it."""
    return max(
        np.partition(weights, len(weights) // 2)[len(weights) // 2],
        _LEAST_WEIGHT_UNIT * weights.max(),
    )


def pack_sample(X: np.ndarray, weights: np.ndarray, origin: np.ndarray, scale: float) -> Sample:
    """Return (X − origin)·scale as a float32 sample, with weights relative to a typical one."""
    (n_rows, n_features), width = X.shape, lanes_of(np.float32)
    n_padded = round_up(n_rows, width)
    panels = aligned_empty((n_padded // width, n_features, width), np.float32)
    sample = Sample(np.empty(X.shape, np.float32), panels, *np.zeros((2, n_padded), np.float32))
    sample.weights[:n_rows] = weights / _usual(weights) if weights.size else 1
    _pack_sample(
        n_rows,
        rows_per_task(n_rows, _PACKING_WORK_PER_FEATURE * n_features, width),
        X,
        origin,
        scale,
        sample,
    )
    return sample
