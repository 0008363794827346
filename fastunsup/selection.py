"""Help with choosing the number of clusters."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .estimators.kmeans import KMeans
from .estimators.kmeans.seeding import Search
from .estimators.validation import (
    Seed,
    check_count,
    check_group_count,
    check_matrix,
    check_rows,
    check_seed,
)
from .kernels.codebook import encode
from .kernels.distances import group_sums
from .rows import Rows

_CALL_WORK = 1 << 35  # multiply-adds in one kernel call, so that Ctrl-C is heard
_CALL_SUMS = 1 << 22


class Elbow(NamedTuple):
    ks: np.ndarray
    inertias: np.ndarray
    centres: list[np.ndarray]  # for each k, ready to be an `init`

    @property
    def knee(self) -> int | None:
        """The k at which the curve sags most on log-log axes, or None if it hardly does.

        Data without clusters follows a power law, which is a straight line on those axes.
        """
        if not self.inertias[-1] > 0:
            return int(self.ks[(self.inertias <= 0).argmax()])
        x, y = np.log(self.ks), np.log(self.inertias)
        # The sag at a point is measured from the chord between the end and any earlier point.
        sags = [np.interp(x[i:], x[[i, -1]], y[[i, -1]]) - y[i:] for i in range(max(len(x) - 1, 1))]
        first = max(range(len(sags)), key=lambda i: sags[i].max())
        return int(self.ks[first + sags[first].argmax()]) if sags[first].max() > 0.1 else None

    def plot(self, axes: Any = None) -> Any:
        """Draw the curve and its knee on Matplotlib axes, or on new ones, and return them."""
        from .report.charts import elbow_curve

        return elbow_curve(self.ks, self.inertias, self.knee, axes)


def _grow(
    rows: Rows, centres: np.ndarray, k: int, limit: float, rng: np.random.Generator
) -> KMeans:
    """A fit of k clusters that starts from fewer centres, and ends no worse than `limit`."""
    start = Search(rows, k, 1, rng).improve(centres.astype(float))
    model = KMeans(k, init=start)._fit_rows(rows)
    if model.inertia_ <= limit:
        return model
    # The search saw only a sample. From the old centres and copies of them, Lloyd's cannot lose.
    return KMeans(k, init=np.resize(centres, start.shape))._fit_rows(rows)


def elbow(
    X: ArrayLike,
    ks: Iterable[int] = range(1, 21),
    *,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
) -> Elbow:
    """The k-means inertia for each k. Each fit starts from the last, so the curve never rises."""
    rows, rng = check_rows(X, sample_weight), check_seed(random_state)
    counts = sorted({check_group_count("k", k, rows.n_rows) for k in ks})
    if not counts:
        raise ValueError("ks is empty")
    model = KMeans(counts[0], random_state=rng)._fit_rows(rows)
    inertias, centres = [model.inertia_], [model.cluster_centers_]
    for k in counts[1:]:
        model = _grow(rows, centres[-1], k, inertias[-1], rng)
        inertias.append(model.inertia_)
        centres.append(model.cluster_centers_)
    return Elbow(np.array(counts), np.array(inertias), centres)


def _silhouettes(X: np.ndarray, labels: ArrayLike, chosen: np.ndarray | None) -> np.ndarray:
    if np.shape(labels) != (len(X),):
        raise ValueError(f"labels must have shape ({len(X)},), but its shape is {np.shape(labels)}")
    _, groups, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(X):
        raise ValueError(f"A silhouette needs from 2 to {len(X) - 1} clusters, not {len(sizes)}")
    book = encode(X.astype(float, copy=False), X.dtype, X.dtype if X.dtype.kind == "f" else float)
    scored, own = (X, groups) if chosen is None else (check_matrix(X[chosen]), groups[chosen])
    height = max(min(_CALL_WORK // (X.size + 32 * len(X)), _CALL_SUMS // len(sizes)), 256)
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
    """(b − a) / max(a, b) for each row, and 0 for a row alone in its cluster.

    a is its mean distance to the rest of its cluster, and b that to the nearest other cluster.
    """
    return _silhouettes(check_matrix(X), labels, None)


def silhouette_score(
    X: ArrayLike, labels: ArrayLike, *, sample_size: int | None = None, random_state: Seed = None
) -> float:
    """The mean silhouette. With `sample_size`, that of so many random rows, each against all."""
    matrix, chosen = check_matrix(X), None
    if sample_size is not None and check_count("sample_size", sample_size) < len(matrix):
        chosen = check_seed(random_state).choice(len(matrix), sample_size, replace=False)
    return float(_silhouettes(matrix, labels, chosen).mean())
