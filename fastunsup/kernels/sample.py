"""Rows held in memory for the many quick passes of seeding and local search.

They are centred, scaled and rounded to float32, and kept both as rows and as packed panels.
That is precise enough to choose starting centres, which Lloyd's iterations then make exact.
"""

from typing import NamedTuple

import numpy as np

from .jit import round_up
from .memory import CACHE_LINE, store
from .panel import consecutive_rows, pack, row_list, squared_norms, store_rows
from .target import lanes_of
from .tasks import claim, parallel, rows_per_task
from .vector import lanes

# Below this much work per pass, Python's overhead outweighs what threads gain.
SMALL_PASS = 1 << 23


class Sample(NamedTuple):
    rows: np.ndarray  # (n, d)
    panels: np.ndarray  # (n / lanes, d, lanes)
    norms: np.ndarray  # ‖x‖², padded to whole panels like the weights
    weights: np.ndarray  # with mean 1, and 0 in the padding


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
            store(sample.norms, first, squared_norms(panel))
            store_rows(panel, first, min(width, stop - first), sample.rows)


def pack_sample(X: np.ndarray, weights: np.ndarray, origin: np.ndarray, scale: float) -> Sample:
    """The sample of (X − origin)·scale."""
    (n_rows, n_features), width = X.shape, lanes_of(np.float32)
    n_padded = round_up(n_rows, width)
    buffer = np.empty(n_padded * n_features + CACHE_LINE, np.float32)
    aligned = buffer[-buffer.ctypes.data % CACHE_LINE // buffer.itemsize :]
    panels = aligned[: n_padded * n_features].reshape(-1, n_features, width)
    sample = Sample(np.empty(X.shape, np.float32), panels, *np.zeros((2, n_padded), np.float32))
    sample.weights[:n_rows] = weights / weights.mean() if weights.size else 1
    _pack_sample(n_rows, rows_per_task(n_rows, 64 * n_features, width), X, origin, scale, sample)
    return sample
