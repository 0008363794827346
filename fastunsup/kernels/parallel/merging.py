"""Add up the tasks' sums. On one thread, this would cap what many cores gain."""

import numpy as np

from ..tuning import MOST_SUMS_ON_ONE_THREAD
from .tasks import claim, parallel, rows_per_task


@parallel
def _add_to_first(queue: np.ndarray, parts: np.ndarray) -> None:
    for _, start, stop in claim(queue):
        for part in range(1, len(parts)):
            for i in range(np.uintp(start), np.uintp(stop)):
                parts[0, i] += parts[part, i]


def add_up(parts: np.ndarray) -> np.ndarray:
    """The sum over the first axis, in its order. It may overwrite `parts`."""
    if len(parts) == 1:
        return parts[0]
    if parts.size <= MOST_SUMS_ON_ONE_THREAD:
        return parts.sum(axis=0)
    flat = parts.reshape(len(parts), -1)
    _add_to_first(flat.shape[1], rows_per_task(flat.shape[1], 32 * len(parts), 64), flat)
    return flat[0].reshape(parts.shape[1:]).copy()
