"""Escape local optima by moving centres from where they help least to where error is greatest.

As in breathing k-means (Fritzke 2020), a breath splits some clusters of high error, descends,
dissolves as many of low utility, and descends again. It is kept if the error fell. Clusters
are ranked after multiplying by a random factor, their luck, so that breaths differ.
"""

import math

import numpy as np

from ..compiler.jit import allocator, kernel, round_up, routine, step, summation
from ..compiler.target import TILE_VECTORS
from ..parallel.tasks import rows_per_task
from ..simd.memory import scratch
from ..simd.scalar import squared_distance
from ..tuning import LEAST_PASS_WORK_FOR_THREADS
from .hartigan import Partition, Proposals, add_row, descend, move_row, move_work, pass_work
from .packed_sample import Sample

# At effort 1, the search may spend _LEAST_BUDGET multiply-adds plus the work of _PASSES passes. It
# gets fewer passes if one costs more than _LARGE_PASS.
_PASSES, _LARGE_PASS, _LEAST_BUDGET = 200, 1e8, 1e7
# A descent ends when a pass saves no more than this share of the mean error of a cluster. A breath
# that saves no more than that counts as a failure.
_SETTLED = 0.01
# The last descent ends when a pass saves no more than this share of the total error.
_FINALLY_SETTLED = 1e-5
# A descent makes at most this many passes after splitting, after dissolving, and at the end.
_PASSES_IN, _PASSES_OUT, _PASSES_AT_END = 3, 6, 20
# Luck is exp(spread·u) for u uniform in [0, 1). The spread grows by _CHANCE_PER_FAILURE with each
# failure in a row, from _LEAST_CHANCE for splitting and from zero for dissolving.
_LEAST_CHANCE, _CHANCE_PER_FAILURE = 0.3, 0.2
# At effort 1, the search ends after this many failed breaths in a row.
_PATIENCE = 20
# At effort 1, the search takes at most this many breaths.
_MOST_BREATHS = 200
# A split saves at most its cluster's error. No breath is tried if the least utility is this many
# times the largest error.
_CLEAR_CUT_RATIO = 3
# If the error falls below this share of its first value, the running sums are recomputed.
_CANCELLATION = 1e-8
# There is about one spare slot for this many clusters, which limits how many a breath can split.
_CLUSTERS_PER_SPARE_SLOT = 4


@summation
def _alignment(rows: np.ndarray, row: int, other: int, centres: np.ndarray, j: int) -> float:
    """Return (rows[row] − c)·(rows[other] − c), where c is centre j."""
    total = 0.0
    for f in range(rows.shape[1]):
        total += (rows[row, f] - centres[j, f]) * (rows[other, f] - centres[j, f])
    return total


@step
def _split(sample: Sample, part: Partition, luck: np.ndarray, count: int, pick: float) -> None:
    """Split the `count` clusters of highest error times luck in two.

    Each is cut by the hyperplane through its centre that is normal to one member's offset from it.
    `pick`, in [0, 1), sets where the scan for those members starts.
    """
    n_slots, rows, free = len(part.counts), sample.rows, 0
    scores, centres = scratch(n_slots, luck), scratch(part.centres.shape, part.centres)
    halves, pivots = scratch(n_slots, np.intp), scratch(n_slots, np.intp)
    for j in range(n_slots):
        scores[j], halves[j], pivots[j] = part.errors[j] * luck[j], -1, -1
        for f in range(rows.shape[1]):
            centres[j, f] = part.centres[j, f]
    for _ in range(count):
        best = -1
        for j in range(n_slots):
            if part.counts[j] > 1 and halves[j] < 0 and (best < 0 or scores[j] > scores[best]):
                best = j
        while part.counts[free]:
            free += 1
        if best >= 0:
            halves[best], free = free, free + 1
    offset = int(pick * len(rows))
    for i in range(len(rows)):
        row = i + offset if i + offset < len(rows) else i + offset - len(rows)
        j = int(part.labels[row])
        if halves[j] >= 0 and part.counts[j] > 1:
            pivot = row if pivots[j] < 0 else pivots[j]
            if _alignment(rows, row, pivot, centres, j) > 0:
                pivots[j] = pivot
                move_row(sample, row, part, halves[j])


@allocator
def _utilities(sample: Sample, part: Partition, proposals: Proposals) -> np.ndarray:
    """Return each cluster's utility: the error added if its rows joined their next best ones."""
    utilities = scratch(len(part.counts), part.errors)
    for row in range(len(sample.rows)):
        utilities[np.uintp(part.labels[row])] += sample.weights[row] * proposals.regrets[row]
    return utilities


@step
def _is_clear_cut(sample: Sample, part: Partition, proposals: Proposals) -> bool:
    """Return whether dissolving any cluster would cost far more than splitting any could save."""
    utilities, least, worst = _utilities(sample, part, proposals), np.inf, 0.0
    for j in range(len(utilities)):
        if part.counts[j]:
            least, worst = min(least, utilities[j]), max(worst, part.errors[j])
    return least >= _CLEAR_CUT_RATIO * worst


@step
def _dissolve(
    sample: Sample, part: Partition, proposals: Proposals, luck: np.ndarray, n_kept: int
) -> None:
    """Dissolve the clusters of least utility times luck, until `n_kept` remain."""
    n_slots, n_used = len(part.counts), 0
    utilities, heirs = _utilities(sample, part, proposals), scratch(n_slots, np.intp)
    for j in range(n_slots):
        n_used += part.counts[j] > 0
        utilities[j], heirs[j] = utilities[j] * luck[j], -1
    for _ in range(n_used - n_kept):
        least, heir, nearest = -1, -1, np.inf
        for j in range(n_slots):
            if part.counts[j] and heirs[j] < 0 and (least < 0 or utilities[j] < utilities[least]):
                least = j
        for j in range(n_slots):
            if part.counts[j] and heirs[j] < 0 and j != least:
                distance = squared_distance(part.centres, least, part.centres, j)
                if heir < 0 or distance < nearest:
                    heir, nearest = j, distance
        # Two close centres both have low utility, but only one can be spared. So the nearest
        # neighbour of a dissolved cluster is protected.
        heirs[least], utilities[heir] = heir, np.inf
    for row in range(len(sample.rows)):
        if heirs[np.uintp(part.labels[row])] >= 0:
            target = int(proposals.targets[row])
            while heirs[target] >= 0:
                target = heirs[target]
            move_row(sample, row, part, target)


@step
def _fill(sample: Sample, part: Partition) -> None:
    """Recompute every slot's centre, mass, count and error from the labels."""
    for j in range(len(part.counts)):
        part.counts[j] = part.masses[j] = part.errors[j] = 0
        for f in range(part.centres.shape[1]):
            part.centres[j, f] = 0
    for row in range(len(sample.rows)):
        add_row(sample, row, 1, part, int(part.labels[row]))


@step
def _copy(source: Partition, goal: Partition) -> None:
    for row in range(len(source.labels)):
        goal.labels[row] = source.labels[row]
    for j in range(len(source.counts)):
        goal.masses[j], goal.counts[j] = source.masses[j], source.counts[j]
        goal.errors[j] = source.errors[j]
        for f in range(source.centres.shape[1]):
            goal.centres[j, f] = source.centres[j, f]


@step
def _totals(part: Partition) -> tuple[float, int]:
    """Return the total error and the number of slots in use."""
    error, n_used = 0.0, 0
    for j in range(len(part.counts)):
        error, n_used = error + part.errors[j], n_used + (part.counts[j] > 0)
    return error, n_used


@step
def _shake(uniforms: np.ndarray, spread: float, luck: np.ndarray) -> None:
    """Draw each slot's luck as exp(spread·u), from the uniform numbers u."""
    for j in range(len(luck)):
        luck[j] = np.exp(spread * uniforms[j])


@routine
def _breathe(
    sample: Sample,
    best: Partition,
    trial: Partition,
    proposals: Proposals,
    n_clusters: int,
    uniforms: np.ndarray,
    luck: np.ndarray,
    budget: int,
    patience: int,
    height: int,
) -> None:
    n_slots = len(best.counts)
    most = n_slots - n_clusters
    _fill(sample, best)
    _shake(uniforms, 0.0, luck)
    for _ in range(n_clusters):
        error, n_used = _totals(best)
        if n_used == n_clusters or error <= 0:
            break
        _split(sample, best, luck, n_clusters - n_used, uniforms[0])
    enough = _SETTLED * error / n_clusters
    budget -= descend(sample, best, proposals, height, enough, _PASSES_OUT)
    # When outliers leave a cluster, subtracting their huge terms cancels the digits of its sums.
    if _totals(best)[0] < _CANCELLATION * error:
        _fill(sample, best)
    depth, failures = most, 0
    for breath in range(len(uniforms) - 2 * n_slots):
        if (
            budget <= 0
            or failures >= patience
            or (not failures and _is_clear_cut(sample, best, proposals))
        ):
            break
        error = _totals(best)[0]
        enough = _SETTLED * error / n_clusters
        _copy(best, trial)
        # Each failure leaves more to chance, so that the next breath tries something else.
        chance = _CHANCE_PER_FAILURE * (failures % _PATIENCE)
        _shake(uniforms[breath:], _LEAST_CHANCE + chance, luck)
        _split(sample, trial, luck, depth, uniforms[breath])
        budget -= descend(sample, trial, proposals, height, enough, _PASSES_IN)
        _shake(uniforms[breath + n_slots :], chance, luck)
        _dissolve(sample, trial, proposals, luck, n_clusters)
        budget -= descend(sample, trial, proposals, height, enough, _PASSES_OUT)
        budget -= depth * len(sample.rows) // n_clusters * move_work(sample)
        gain = error - _totals(trial)[0]
        if gain > 0:
            _copy(trial, best)
        if gain > enough:
            failures = 0
        else:
            depth, failures = depth * 2 // 3 or most, failures + 1
    descend(sample, best, proposals, height, _FINALLY_SETTLED * error, _PASSES_AT_END)


_breathe_compiled = kernel(_breathe)


def breathe(
    sample: Sample, labels: np.ndarray, n_clusters: int, effort: float, rng: np.random.Generator
) -> np.ndarray:
    """Return improved labels in range(n_clusters).

    The given labels may use fewer clusters. A cluster that survives keeps its number.
    """
    (n_rows, n_features), n_padded = sample.rows.shape, len(sample.weights)
    n_slots = round_up(n_clusters + 1 + n_clusters // _CLUSTERS_PER_SPARE_SLOT, TILE_VECTORS)
    best, trial = (
        Partition(
            np.zeros(n_padded, np.float32),
            np.zeros((n_slots, n_features)),
            *np.zeros((3, n_slots)),
        )
        for _ in range(2)
    )
    best.labels[:n_rows] = labels
    proposals = Proposals(
        np.empty((n_slots, n_features), np.float32),
        *np.empty((3, n_slots), np.float32),
        *np.empty((3, n_padded), np.float32),
    )
    work = pass_work(sample, n_slots)
    # Large problems get fewer passes, since each of their breaths moves more centres.
    n_passes = _PASSES * min(1, (_LARGE_PASS / work) ** (1 / 3))
    budget = int(effort * (_LEAST_BUDGET + n_passes * work))
    height = rows_per_task(len(sample.panels), work // len(sample.panels), 1)
    run = _breathe_compiled if work < LEAST_PASS_WORK_FOR_THREADS else _breathe
    uniforms = rng.random(math.ceil(effort * _MOST_BREATHS) + 2 * n_slots)
    luck, patience = np.empty(n_slots), math.ceil(effort * _PATIENCE)
    run(sample, best, trial, proposals, n_clusters, uniforms, luck, budget, patience, height)

    numbers, used = np.arange(n_slots), best.counts > 0
    extra = n_clusters + used[n_clusters:].nonzero()[0]
    numbers[extra] = (~used[:n_clusters]).nonzero()[0][: len(extra)]
    return numbers.astype(np.int32)[best.labels[:n_rows].astype(np.intp)]
