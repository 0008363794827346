"""Starting centres for k-means: seeds, and the search that improves on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kernels.arrays.dense_or_sparse import dense, is_sparse
from ...kernels.compiler.jit import round_up
from ...kernels.kmeans.breathing import breathe
from ...kernels.kmeans.cluster_sums import UNCOUNTED, move_to_means, tally
from ...kernels.kmeans.codebook import encode
from ...kernels.kmeans.nearest import assign
from ...kernels.kmeans.packed_sample import TYPICAL_SIZE, Sample, pack_sample
from ...kernels.kmeans.seeding import choose_seeds
from ...kernels.linalg.projection import combine_rows, project
from ...rows import ArrayRows, Rows, read_only
from ..blas import one_blas_thread
from .sampling import coreset

# Sparse rows are searched along a few more axes than there are centres, in whole vectors and up to
# a limit. The axes come from this many steps of power iteration.
_SPARE_AXES, _AXES_MULTIPLE, _MOST_AXES, _POWER_STEPS = 8, 16, 128, 4
# An axis with less than this share of the largest squared length is only rounding.
_LEAST_AXIS_SHARE = 1e-14
_TINY = 1e-300  # keeps a divisor above zero
# The medians that centre and scale a sample come from about this many of its rows.
_MEDIAN_ROWS = 64
# A sample makes each breath cheaper, and pays for up to this many times the breaths.
_MOST_EXTRA_EFFORT = 2


class _SampleSize(NamedTuple):
    """A sample has enough rows for each centre, and more where rows are short and so cheap."""

    least_rows: int
    rows_per_centre: int
    cheap_rows: int
    cheap_entries: int

    def rows_for(self, rows: Rows, n_centres: int, useful: float = np.inf) -> int:
        cheap = min(self.cheap_rows, self.cheap_entries // rows.row_size, useful)
        return int(max(self.least_rows, self.rows_per_centre * n_centres, cheap))


_FOR_SEEDS = _SampleSize(1024, rows_per_centre=32, cheap_rows=1 << 13, cheap_entries=1 << 17)
_FOR_SEARCH = _SampleSize(2048, rows_per_centre=128, cheap_rows=1 << 15, cheap_entries=1 << 21)
# The more centres there are, the less their local optima differ. So the rows that help the search
# tell them apart grow as this many times k².
_USEFUL_ROWS_PER_PAIR = 32


def _embedded(X: np.ndarray, n_centres: int) -> np.ndarray:
    """Return sparse rows' coordinates along roughly their main axes, where centres lie."""
    width = min(round_up(n_centres + _SPARE_AXES, _AXES_MULTIPLE), _MOST_AXES)
    origin = np.zeros(X.shape[1])
    if X.shape[1] <= _MOST_AXES:
        return read_only(dense(X))
    scores = np.random.default_rng(0).normal(size=(len(X), width))
    with one_blas_thread():
        for _ in range(_POWER_STEPS):
            axes = combine_rows(X, origin, scores.T)
            values, turn = np.linalg.eigh(axes @ axes.T)
            kept = values >= _LEAST_AXIS_SHARE * values[-1]
            scores = project(X, origin, axes) @ (turn[:, kept] / np.sqrt(values[kept] + _TINY))
            scores /= abs(scores).max() or 1
    return read_only(scores)


def _pack(X: np.ndarray, weights: np.ndarray, n_centres: int) -> Sample:
    """Pack rows for the search, centred and scaled by medians, which no outlier can drag."""
    X = _embedded(X, n_centres) if is_sparse(X) else X
    some = X[:: len(X) // _MEDIAN_ROWS + 1].astype(np.promote_types(X.dtype, np.float32))
    origin = np.sort(some, axis=0)[len(some) // 2]
    sizes = np.sort(abs(some - origin).max(axis=1))
    sizes = sizes[sizes > 0]
    spread = sizes[len(sizes) // 2] if len(sizes) else float(X.max()) - float(X.min())
    return pack_sample(X, weights, origin, TYPICAL_SIZE / float(spread or 1))


def kmeans_plus_plus(rows: Rows, n_centres: int, rng: np.random.Generator) -> np.ndarray:
    """Choose seeds on a sample by greedy k-means++, with 2 + log k candidates for each."""
    X, weights = coreset(rows, _FOR_SEEDS.rows_for(rows, n_centres), n_centres, rng)
    sample = _pack(X, weights, n_centres)
    running = sample.weights.cumsum(dtype=float)
    first = running.searchsorted(rng.random() * running[-1])
    uniforms = rng.random((n_centres, 2 + int(np.log(n_centres))))
    return dense(X[choose_seeds(sample, first, uniforms)]).astype(float)


def partition(
    X: np.ndarray, weights: np.ndarray, n_clusters: int, effort: float, rng: np.random.Generator
) -> np.ndarray:
    """Return k-means' labels for a few rows, found by splitting one cluster and then searching."""
    together = np.zeros(len(X), np.int32)
    return breathe(_pack(X, weights, n_clusters), together, n_clusters, effort, rng)


class Search:
    """The search for a better local optimum, on as many rows as it takes to tell them apart."""

    def __init__(self, rows: Rows, n_centres: int, effort: float, rng: np.random.Generator) -> None:
        size = _FOR_SEARCH.rows_for(rows, n_centres, _USEFUL_ROWS_PER_PAIR * n_centres**2)
        self._X, self._weights = coreset(rows, size, n_centres, rng)
        self._sample = _pack(self._X, self._weights, n_centres)
        effort *= min(rows.n_rows / len(self._X), _MOST_EXTRA_EFFORT)
        self._n_centres, self._effort, self._rng = n_centres, effort, rng
        self.rows = ArrayRows(self._X, self._weights)

    def from_scratch(self, seeding: Callable[..., np.ndarray]) -> np.ndarray:
        if not self.rows.sparse:
            return self.improve(seeding(self.rows, self._n_centres, self._rng))
        # A single sparse row is a poor centre, so seeds are drawn and used along the main axes.
        points = read_only(self._sample.rows / np.float32(TYPICAL_SIZE))
        seeds = seeding(ArrayRows(points, self._weights), self._n_centres, self._rng)
        return self._from_labels(
            assign(points, encode(seeds, points.dtype)), self.rows.take(np.zeros(1, int))
        )

    def improve(self, centres: np.ndarray) -> np.ndarray:
        """Return better centres. If too few are given, the search adds the rest."""
        return self._from_labels(assign(self._X, encode(centres, self._X.dtype)), centres)

    def _from_labels(self, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
        labels = breathe(self._sample, labels, self._n_centres, self._effort, self._rng)
        means = np.resize(centres, (self._n_centres, centres.shape[1]))
        members = np.full(self._n_centres, -1)
        members[labels] = np.arange(len(labels))
        # Each cluster's sums are taken about one of its own rows, which keeps their digits.
        means[members >= 0] = dense(self._X[members[members >= 0]])
        sums = tally(self._X, self._weights, means, np.full_like(labels, UNCOUNTED), labels)
        move_to_means(means, sums, np.empty(0), False)
        return means
