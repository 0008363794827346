"""Greedy k-means++ (Arthur and Vassilvitskii 2007) on a sample.

Distances are direct differences, so a copy of a seed is at exactly zero and is not drawn again.
"""

import numpy as np

from ..compiler.jit import inline, kernel, routine, step, summation
from ..parallel.tasks import claim, parallel, rows_per_task
from ..simd.memory import load, store
from ..simd.scalar import row_sum
from ..simd.vector import Vector, fma, full, lanes, minimum
from ..tuning import LEAST_PASS_WORK_FOR_THREADS
from .packed_sample import Sample

# Weighting and summing a panel's costs for one trial is estimated to take as long as this many more
# entries in the panel.
_PANEL_OVERHEAD = 256


@inline
def _distance_pair(
    panel: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[Vector, Vector]:
    """Return the squared distances from the panel's rows to two points.

    Two independent sums hide the latency of the multiply-adds.
    """
    to_first = to_second = full(panel, 0)
    for f in range(len(panel)):
        x = load(panel, f)
        a, b = x - first[f], x - second[f]
        to_first, to_second = fma(a, a, to_first), fma(b, b, to_second)
    return to_first, to_second


@summation
def _panel_sum(costs: np.ndarray, trial: int, first: int) -> float:
    total = np.float32(0)
    for lane in range(lanes(costs)):
        total += costs[np.uintp(trial), np.uintp(first + lane)]
    return float(total)


@parallel
def _weigh(
    queue: np.ndarray,
    sample: Sample,
    trials: np.ndarray,
    before: np.ndarray,
    costs: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Compute each row's cost w·distance² to its nearest seed, with each trial row as a new seed.

    `before` holds the costs without the trial. `totals` receives the new sum over each panel.
    """
    for _, start, stop in claim(queue):
        for panel in range(start, stop):
            first = panel * lanes(costs)
            weight, cost = load(sample.weights, first), load(before, first)
            for i in range(0, len(trials), 2):
                j = min(i + 1, len(trials) - 1)
                points = sample.rows[trials[i]], sample.rows[trials[j]]
                a, b = _distance_pair(sample.panels[panel], *points)
                store(costs, (i, first), minimum(weight * a, cost))
                store(costs, (j, first), minimum(weight * b, cost))
            for i in range(len(trials)):
                totals[i, panel] = _panel_sum(costs, i, first)


@inline
def _locate(masses: np.ndarray, start: int, stop: int, goal: float) -> tuple[int, float]:
    """Return the index at which the running sum of masses passes `goal`, and the remainder."""
    found = start
    for i in range(start, stop):
        if masses[i] > 0:
            found = i
            if goal < masses[i]:
                break
            goal -= masses[i]
    return found, goal


@step
def _draw(costs: np.ndarray, totals: np.ndarray, uniforms: np.ndarray, drawn: np.ndarray) -> int:
    """Return the trial of least total cost, and draw the next trials in proportion to its costs."""
    best, least = 0, np.inf
    for trial in range(len(totals)):
        total = row_sum(totals, trial)
        if total < least:
            best, least = trial, total
    for i in range(len(drawn)):
        panel, goal = _locate(totals[best], 0, totals.shape[1], uniforms[i] * least)
        drawn[i] = _locate(costs[best], panel * lanes(costs), (panel + 1) * lanes(costs), goal)[0]
    return best


@routine
def _choose_seeds(
    sample: Sample, seeds: np.ndarray, uniforms: np.ndarray, work: tuple, height: int
) -> None:
    n_panels, (costs, totals, drawn) = len(sample.panels), work
    best, trials = 0, seeds[:1]
    for j in range(len(seeds)):
        side = j % 2
        _weigh(n_panels, height, sample, trials, costs[1 - side, best], costs[side], totals)
        best = _draw(costs[side], totals[: len(trials)], uniforms[j], drawn[side])
        seeds[j], trials = trials[best], drawn[side]


_choose_seeds_compiled = kernel(_choose_seeds)


def choose_seeds(sample: Sample, first: int, uniforms: np.ndarray) -> np.ndarray:
    """Return the row numbers of the seeds, starting with `first`.

    `uniforms` is (seeds, trials). Each later seed is the best of that many randomly drawn rows.
    """
    (n_seeds, n_trials), n_panels = uniforms.shape, len(sample.panels)
    seeds = np.full(n_seeds, first, np.intp)
    costs = np.full((2, n_trials, len(sample.weights)), np.inf, np.float32)
    panel_work = 2 * n_trials * (sample.panels[0].size + _PANEL_OVERHEAD)
    choose = (
        _choose_seeds_compiled
        if n_panels * panel_work < LEAST_PASS_WORK_FOR_THREADS // 2
        else _choose_seeds
    )
    work = costs, np.empty((n_trials, n_panels)), np.empty((2, n_trials), np.intp)
    choose(sample, seeds, uniforms, work, rows_per_task(n_panels, panel_work, 1))
    return seeds
