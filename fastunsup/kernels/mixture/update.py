"""The M step's arithmetic on whole matrices, with the components spread over the threads."""

import numpy as np

from ..compiler.jit import summation
from ..parallel.tasks import claim, parallel, rows_per_task

# An entry that is read from memory and written back is estimated to cost this many multiply-adds.
_WORK_PER_ENTRY = 16


def _height(matrices: np.ndarray) -> int:
    return rows_per_task(len(matrices), _WORK_PER_ENTRY * matrices[0].size, 1)


@parallel
def _centre(queue: np.ndarray, masses: np.ndarray, shifts: np.ndarray, second: np.ndarray) -> None:
    for _, start, stop in claim(queue):
        for j in range(start, stop):
            own, shift, mass = second[j], shifts[j], masses[j]
            for f in range(len(shift)):
                for g in range(len(shift)):
                    own[f, g] -= shift[f] * shift[g] * mass


def centre(masses: np.ndarray, shifts: np.ndarray, second: np.ndarray) -> None:
    """Turn each Σwzzᵀ into the scatter about z's mean, in place: subtract mass·shift·shiftᵀ."""
    _centre(len(second), _height(second), masses, shifts, second)


@parallel
def _divide(queue: np.ndarray, scatter: np.ndarray, masses: np.ndarray, out: np.ndarray) -> None:
    for _, start, stop in claim(queue):
        for j in range(start, stop):
            own, goal, mass = scatter[j], out[j], masses[j]
            for f in range(len(own)):
                for g in range(len(own)):
                    goal[f, g] = own[f, g] / mass


def divided(scatter: np.ndarray, masses: np.ndarray) -> np.ndarray:
    _divide(len(scatter), _height(scatter), scatter, masses, out := np.empty(scatter.shape))
    return out


@summation
def _trace(lower: np.ndarray, floor: np.ndarray) -> float:
    total = 0.0
    for f in range(len(lower)):
        for g in range(f + 1):
            total += lower[f, g] * floor[g] * lower[f, g]
    return total


@parallel
def _traces(queue: np.ndarray, lower: np.ndarray, floor: np.ndarray, out: np.ndarray) -> None:
    for _, start, stop in claim(queue):
        for j in range(start, stop):
            out[j] = _trace(lower[j], floor)


def precision_traces(whiteners: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Return tr(WᵀW·diag(floor)) for each lower triangular W."""
    lower, out = np.ascontiguousarray(whiteners), np.empty(len(whiteners))
    _traces(len(lower), _height(lower), lower, floor, out)
    return out
