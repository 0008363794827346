"""The range of an array's values, in one pass at the speed of memory."""

import numpy as np

from ..compiler.target import lanes_of
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import load, scratch, store
from ..simd.vector import full, lanes, maximum, minimum, where
from .dense_or_sparse import stored

# Scanning one value is estimated to cost this many multiply-adds.
_WORK_PER_VALUE = 8


@parallel
def _find_ranges(queue: np.ndarray, values: np.ndarray, found: np.ndarray) -> None:
    """Write (−minimum, maximum, any NaN) for each task, so that one maximum merges all three."""
    width = lanes(values)
    spill = scratch((3, width), values)
    for task, start, stop in claim(queue):
        low, high, missing = full(values, np.inf), full(values, -np.inf), full(values, 0)
        tail = stop - (stop - start) % width
        for i in range(start, tail, width):
            x = load(values, i)
            low, high, missing = minimum(x, low), maximum(x, high), where(x == x, missing, 1)
        store(spill, 0, low)
        store(spill, 1, high)
        store(spill, 2, missing)
        lowest, highest, any_missing = np.inf, -np.inf, False
        for lane in range(width):
            lowest, highest = min(lowest, spill[0, lane]), max(highest, spill[1, lane])
            any_missing |= spill[2, lane] > 0
        for i in range(tail, stop):
            if np.isnan(values[i]):
                any_missing = True
            else:
                lowest, highest = min(lowest, values[i]), max(highest, values[i])
        found[task, 0], found[task, 1], found[task, 2] = -lowest, highest, any_missing


def value_range(X: np.ndarray) -> tuple[float, float, bool]:
    """Return a contiguous array's minimum and maximum, ignoring NaN, and whether it holds NaN."""
    if not (X := stored(X)).size:
        return 0, 0, False
    if X.dtype.kind != "f":
        return float(X.min()), float(X.max()), False
    height = rows_per_task(X.size, _WORK_PER_VALUE, lanes_of(X.dtype))
    found = np.empty((-(-X.size // height), 3))
    values = X.reshape(-1)
    # Numba compiles apart for read-only and writable arrays, so every input is made read-only.
    values.flags.writeable = False
    _find_ranges(X.size, height, values, found)
    negated_low, high, missing = (found.max(axis=0) if len(found) > 1 else found[0]).tolist()
    return -negated_low, high, bool(missing)
