"""Starting centres for k-means: seeds, and the search that improves on them."""

import numpy as np

from ...kernels.breathing import breathe
from ...kernels.clusters import UNCOUNTED, move_to_means, tally
from ...kernels.codebook import encode
from ...kernels.nearest import assign
from ...kernels.sample import TYPICAL_SIZE, Sample, pack_sample
from ...kernels.seeding import choose_seeds
from ...rows import ArrayRows, Rows
from .sampling import coreset


def _pack(X: np.ndarray, weights: np.ndarray) -> Sample:
    """Centre and scale by medians, which no outlier can drag."""
    some = X[:: len(X) // 64 + 1].astype(np.promote_types(X.dtype, np.float32))
    origin = np.sort(some, axis=0)[len(some) // 2]
    sizes = np.sort(abs(some - origin).max(axis=1))
    sizes = sizes[sizes > 0]
    spread = sizes[len(sizes) // 2] if len(sizes) else float(X.max()) - float(X.min())
    return pack_sample(X, weights, origin, TYPICAL_SIZE / float(spread or 1))


def kmeans_plus_plus(rows: Rows, n_centres: int, rng: np.random.Generator) -> np.ndarray:
    size = max(32 * n_centres, min(1 << 13, (1 << 17) // rows.n_features), 1024)
    X, weights = coreset(rows, size, n_centres, rng)
    sample = _pack(X, weights)
    running = sample.weights.cumsum(dtype=float)
    first = running.searchsorted(rng.random() * running[-1])
    uniforms = rng.random((n_centres, 2 + int(np.log(n_centres))))
    return X[choose_seeds(sample, first, uniforms)].astype(float)


class Search:
    """The search for a better local optimum, on as many rows as it takes to tell them apart."""

    def __init__(self, rows: Rows, n_centres: int, effort: float, rng: np.random.Generator) -> None:
        # The more centres, the less their local optima differ, and the more rows each needs.
        size = max(
            128 * n_centres, min(1 << 15, (1 << 21) // rows.n_features, 32 * n_centres**2), 2048
        )
        self._X, self._weights = coreset(rows, size, n_centres, rng)
        self._sample = _pack(self._X, self._weights)
        # Part of what a sample saves goes into more breaths.
        effort *= min(rows.n_rows / len(self._X), 2)
        self._n_centres, self._effort, self._rng = n_centres, effort, rng
        self.rows = ArrayRows(self._X, self._weights)

    def improve(self, centres: np.ndarray) -> np.ndarray:
        """Better centres. If too few are given, the search adds the rest."""
        labels = assign(self._X, encode(centres, self._X.dtype))
        labels = breathe(self._sample, labels, self._n_centres, self._effort, self._rng)
        means = np.resize(centres, (self._n_centres, centres.shape[1]))
        members = np.full(self._n_centres, -1)
        members[labels] = np.arange(len(labels))
        means[members >= 0] = self._X[members[members >= 0]]  # origins for the clusters' sums
        sums = tally(self._X, self._weights, means, np.full_like(labels, UNCOUNTED), labels)
        move_to_means(means, sums, np.empty(0), False)
        return means
