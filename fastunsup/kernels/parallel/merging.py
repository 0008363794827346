"""Add up the tasks' partial sums in parallel. A serial merge would cap the gain from many cores."""

import numpy as np

from ..tuning import MOST_SUMS_ON_ONE_THREAD
from .tasks import claim, parallel, rows_per_task

# Adding one partial sum from memory is estimated to cost this many multiply-adds.
_WORK_PER_SUM = 32
# A task takes a multiple of this many sums, which fill whole vector registers and cache lines.
_SUMS_MULTIPLE = 64


@parallel
def _add_to_first(queue: np.ndarray, parts: np.ndarray) -> None:
    for _, start, stop in claim(queue):
        for part in range(1, len(parts)):
            for i in range(np.uintp(start), np.uintp(stop)):
                parts[0, i] += parts[part, i]


def add_up(parts: np.ndarray) -> np.ndarray:
    """Return the sum over the first axis, added in index order. `parts` may be overwritten."""
    if len(parts) == 1:
        return parts[0]
    if parts.size <= MOST_SUMS_ON_ONE_THREAD:
        return parts.sum(axis=0)
    flat = parts.reshape(len(parts), -1)
    _add_to_first(
        flat.shape[1],
        rows_per_task(flat.shape[1], _WORK_PER_SUM * len(parts), _SUMS_MULTIPLE),
        flat,
    )
    return flat[0].reshape(parts.shape[1:]).copy()
