"""Hartigan's local search: move single rows between clusters whenever that lowers the error.

Taking a row of weight w out of a cluster of mass m saves w·m/(m − w)·‖x − c‖², and putting it in
costs w·m/(m + w)·‖x − c‖². That leaves fewer local optima than Lloyd's rule. A parallel pass on
the tile proposes moves, and a serial one checks each in float64 against the live centres.
"""

from typing import NamedTuple

import numpy as np

from ..compiler.jit import helper, inline, routine, shared, step, summation
from ..compiler.target import TILE_VECTORS
from ..parallel.tasks import claim, parallel
from ..simd.memory import load, store
from ..simd.scalar import squared_distance
from ..simd.tile import multiply_add, tile_of
from ..simd.vector import Vector, fma, full, lane_bits, lanes, minimum, pop_lane, where
from .packed_sample import Sample

# Proposals assume a row of weight 1. A cluster is taken to keep at least this share of its mass m
# when the row leaves, so that m / (m − 1) stays positive and bounded for light clusters.
_LEAST_MASS_LEFT = 0.25
# A row's work in a pass is estimated as slots × features. The row's own overhead counts as this
# many more slots, and ranking a slot as this many more features.
_PASS_OVERHEAD_SLOTS, _PASS_OVERHEAD_FEATURES = 2, 10
# A move is scalar, float64 and serial, so it is estimated at this many of the tile's multiply-adds
# for each feature, with an overhead equal to that of this many more features.
_MOVE_FEATURE_WORK, _MOVE_OVERHEAD_FEATURES = 32, 100


class Partition(NamedTuple):
    """Clusters in numbered slots, which fill whole tiles. A slot with no rows is free."""

    labels: np.ndarray  # each row's slot, as float32 for the tile's lanes, padded to whole panels
    centres: np.ndarray
    masses: np.ndarray
    counts: np.ndarray
    errors: np.ndarray  # each slot's Σw‖x − c‖²


class Proposals(NamedTuple):
    """The slots as the tile reads them, and for each row its best other cluster."""

    doubled: np.ndarray  # −2c
    norms: np.ndarray  # ‖c‖², or infinity for a free slot
    joining: np.ndarray  # m / (m + 1), the factor on ‖x − c‖² for a row that joins the slot
    leaving: np.ndarray  # m / (m − 1), the factor on ‖x − c‖² for a row that leaves the slot
    targets: np.ndarray  # the other slot that each row could join at least cost
    regrets: np.ndarray  # the cost of joining the target, less the row's present squared distance
    gains: np.ndarray  # the error saved if this row alone moved to its target, at weight 1


@summation
def _shift_centre(rows: np.ndarray, row: int, share: float, centres: np.ndarray, j: int) -> float:
    """Move centre j by `share` of the way to the row, and return their former squared distance."""
    distance = 0.0
    for f in range(rows.shape[1]):
        difference = rows[row, f] - centres[j, f]
        centres[j, f] += share * difference
        distance += difference * difference
    return distance


@helper
def add_row(sample: Sample, row: int, sign: int, part: Partition, j: int) -> None:
    """Put a row into slot j, or with sign −1 take it out."""
    weight, before = sign * np.float64(sample.weights[row]), part.masses[j]
    part.counts[j] += sign
    if part.counts[j] == 0 or not before + weight > 0:
        part.masses[j] = part.errors[j] = 0
        for f in range(part.centres.shape[1]):
            part.centres[j, f] = 0
    else:
        share = weight / (before + weight)
        part.errors[j] += before * share * _shift_centre(sample.rows, row, share, part.centres, j)
        part.masses[j] += weight


@inline
def move_row(sample: Sample, row: int, part: Partition, target: int) -> None:
    add_row(sample, row, -1, part, int(part.labels[row]))
    add_row(sample, row, 1, part, target)
    part.labels[row] = target


@step
def _encode_slots(part: Partition, proposals: Proposals) -> None:
    for j in range(len(part.centres)):
        norm, mass = 0.0, part.masses[j]
        for f in range(part.centres.shape[1]):
            proposals.doubled[j, f] = -2 * part.centres[j, f]
            norm += part.centres[j, f] ** 2
        proposals.norms[j] = norm if part.counts[j] else np.inf
        proposals.joining[j] = mass / (mass + 1) if mass > 0 else 1
        proposals.leaving[j] = (
            mass / max(mass - 1, _LEAST_MASS_LEFT * mass) if part.counts[j] > 1 else 0
        )


@inline
def _consider(
    state: tuple[Vector, ...], distance: Vector, label: Vector, j: int, proposals: Proposals
) -> tuple[Vector, ...]:
    own, saving, cost, target = state
    is_own = label == j
    other = where(is_own, np.inf, distance * proposals.joining[np.uintp(j)])
    return (
        where(is_own, distance, own),
        where(is_own, proposals.leaving[np.uintp(j)], saving),
        minimum(other, cost),
        where(other < cost, j, target),
    )


@parallel
def _propose(queue: np.ndarray, sample: Sample, labels: np.ndarray, proposals: Proposals) -> None:
    norms, doubled = proposals.norms, proposals.doubled
    for _, start, stop in claim(queue):
        for index in range(start, stop):
            first, panel = index * lanes(labels), sample.panels[index]
            label, norm = load(labels, first), load(sample.norms, first)
            state = norm, norm, full(panel, np.inf), label
            for j in range(0, len(norms), TILE_VECTORS):
                a, b, c, d = multiply_add(tile_of(norms, j), doubled, j, panel, 0, len(panel))
                state = _consider(state, a + norm, label, j, proposals)
                state = _consider(state, b + norm, label, j + 1, proposals)
                state = _consider(state, c + norm, label, j + 2, proposals)
                state = _consider(state, d + norm, label, j + 3, proposals)
            own, leaving, cost, target = state
            store(proposals.targets, first, target)
            store(proposals.regrets, first, cost - own)
            store(proposals.gains, first, fma(own, leaving, 0 - cost))


@step
def _make_moves(sample: Sample, part: Partition, proposals: Proposals) -> tuple[float, int]:
    """Make the proposed moves that still lower the error.

    Return the error saved and the number of moves tried.
    """
    saved, n_tried, rows = 0.0, 0, sample.rows
    for first in range(0, len(rows), lanes(rows)):
        hopeful = lane_bits(load(proposals.gains, first) > 0)
        while hopeful:
            lane, hopeful = pop_lane(hopeful)
            row = first + lane
            if row >= len(rows):
                break
            n_tried += 1
            source, target = int(part.labels[row]), int(proposals.targets[row])
            weight, here, there = sample.weights[row], part.masses[source], part.masses[target]
            gain = squared_distance(rows, row, part.centres, source) * here / (here - weight)
            gain -= squared_distance(rows, row, part.centres, target) * there / (there + weight)
            if part.counts[source] > 1 and 0 < gain < np.inf:
                move_row(sample, row, part, target)
                saved += weight * gain
    return saved, n_tried


@shared
def pass_work(sample: Sample, n_slots: int) -> int:
    """Return the estimated work of proposing a move for every row, in multiply-adds."""
    return (
        len(sample.weights)
        * (n_slots + _PASS_OVERHEAD_SLOTS)
        * (sample.rows.shape[1] + _PASS_OVERHEAD_FEATURES)
    )


@shared
def move_work(sample: Sample) -> int:
    """Return the estimated work of checking and making one move, in multiply-adds."""
    return _MOVE_FEATURE_WORK * (sample.rows.shape[1] + _MOVE_OVERHEAD_FEATURES)


@routine
def descend(
    sample: Sample, part: Partition, proposals: Proposals, height: int, enough: float, most: int
) -> int:
    """Make up to `most` passes, until one saves no more than `enough`, and return the work done."""
    work = 0
    for _ in range(most):
        _encode_slots(part, proposals)
        _propose(len(sample.panels), height, sample, part.labels, proposals)
        saved, n_tried = _make_moves(sample, part, proposals)
        work += pass_work(sample, len(part.counts)) + n_tried * move_work(sample)
        if saved <= enough:
            break
    return work
