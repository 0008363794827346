"""Silhouettes, which compare a row's distance to its own cluster with that to the nearest other."""

import numpy as np
from numpy.typing import ArrayLike

from ..estimators.validation import (
    Seed,
    check_count,
    check_matrix,
    check_seed,
)
from ..kernels.kmeans.codebook import encode
from ..kernels.kmeans.distances import group_sums

# One kernel call does about this many multiply-adds at most, since Ctrl-C is heard only between
# calls.
_CALL_WORK = 1 << 35
# One call returns about this many sums at most (rows × clusters), which bounds its memory.
_CALL_SUMS = 1 << 22
# The square root and sum for one pair of rows are counted as this many multiply-adds.
_PAIR_WORK = 32
# A call scores at least this many rows despite both limits, so that threads have work to share.
_LEAST_CALL_ROWS = 256


def _silhouettes(X: np.ndarray, labels: ArrayLike, chosen: np.ndarray | None) -> np.ndarray:
    if np.shape(labels) != (len(X),):
        raise ValueError(f"labels must have shape ({len(X)},), but its shape is {np.shape(labels)}")
    _, groups, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(X):
        raise ValueError(f"A silhouette needs from 2 to {len(X) - 1} clusters, not {len(sizes)}")
    book = encode(X.astype(float, copy=False), X.dtype, X.dtype if X.dtype.kind == "f" else float)
    scored, own = (X, groups) if chosen is None else (check_matrix(X[chosen]), groups[chosen])
    height = max(
        min(_CALL_WORK // (X.size + _PAIR_WORK * len(X)), _CALL_SUMS // len(sizes)),
        _LEAST_CALL_ROWS,
    )
    scores = np.zeros(len(scored))
    for start in range(0, len(scored), height):
        part = slice(start, start + height)
        sums = group_sums(scored[part], book, groups, len(sizes))
        at_home, n_others = (np.arange(len(sums)), own[part]), sizes[own[part]] - 1
        inside, sums[at_home] = sums[at_home] / np.maximum(n_others, 1), np.inf
        outside = (sums / sizes).min(axis=1)
        spread = np.maximum(inside, outside)
        np.divide(outside - inside, spread, out=scores[part], where=(n_others > 0) & (spread > 0))
    return scores


def silhouette_samples(X: ArrayLike, labels: ArrayLike) -> np.ndarray:
    """Return (b − a) / max(a, b) for each row, and 0 for a row alone in its cluster.

    a is its mean distance to the rest of its cluster, and b that to the nearest other cluster.
    """
    return _silhouettes(check_matrix(X), labels, None)


def silhouette_score(
    X: ArrayLike, labels: ArrayLike, *, sample_size: int | None = None, random_state: Seed = None
) -> float:
    """Return the mean silhouette of the rows.

    With `sample_size`, the mean is over that many random rows, each still compared with all rows.
    """
    matrix, chosen = check_matrix(X), None
    if sample_size is not None and check_count("sample_size", sample_size) < len(matrix):
        chosen = check_seed(random_state).choice(len(matrix), sample_size, replace=False)
    return float(_silhouettes(matrix, labels, chosen).mean())
