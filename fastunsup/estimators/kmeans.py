"""The k-means estimator."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.clusters import COUNT
from ..kernels.codebook import encode
from ..kernels.nearest import assign
from ..rows import Rows
from .base import ConvergenceWarning, Estimator
from .lloyd import Lloyd
from .loop import iterate
from .seeding import kmeans_plus_plus, random_rows
from .validation import (
    Seed,
    check_array,
    check_choice,
    check_count,
    check_group_count,
    check_non_negative,
    check_rows,
    check_seed,
)

SEEDINGS = {"k-means++": kmeans_plus_plus, "random": random_rows}


def nearest_labels(rows: Rows, centres: np.ndarray) -> np.ndarray:
    book = encode(np.array(centres, float, order="C"), rows.stored_type)
    return rows.collect(lambda block: assign(block.X, book))


class KMeans(Estimator):
    """Cluster rows around the centres that minimise Σ‖x − nearest centre‖².

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random" or array (n_clusters, n_features)
        Greedy k-means++, distinct random rows, or the given centres.
    n_init : int or "auto"
        Starts to try, keeping the best. "auto" is 10 for "random" and otherwise 1. Given centres
        are one start.
    max_iter : int
        The most iterations of one start.
    tol : float
        Stop when the centres' total squared shift is at most this share of the columns' mean
        variance. With 0, stop when no label changes.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    cluster_centers_ : array (n_clusters, n_features)
    labels_ : array (n_samples,)
    inertia_ : float
        The weighted sum of squared distances to the nearest centres.
    loss_history_ : array (n_iter_ + 1,)
        The inertia at the start and after each iteration.
    n_iter_ : int
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        return self._fit_rows(check_rows(X, sample_weight))

    def _fit_rows(self, rows: Rows) -> Self:
        max_iter, tol = check_count("max_iter", self.max_iter), check_non_negative("tol", self.tol)
        best = None
        for start in self._starts(rows):
            run = Lloyd(start, rows, tol)
            losses = iterate(run, rows, max_iter).losses
            if best is None or losses[-1] < best[1][-1]:
                best = run, losses, rows.collect(lambda block: block.state["labels"])
        assert best is not None
        run, losses, self.labels_ = best
        self.cluster_centers_ = run.centres.astype(rows.float_type)
        self.inertia_, self.loss_history_ = losses[-1], np.array(losses)
        self.n_iter_, self.n_features_in_ = len(losses) - 1, rows.n_features
        n_found = np.count_nonzero(run.sums[:, COUNT])
        if n_found < self.n_clusters:
            cause = "X has too few distinct rows" if self.inertia_ == 0 else "raise max_iter"
            message = f"Only {n_found} of the {self.n_clusters} clusters have rows: {cause}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _starts(self, rows: Rows) -> list[np.ndarray]:
        n_clusters = check_group_count("n_clusters", self.n_clusters, rows.n_rows)
        n_init = None if self.n_init == "auto" else check_count("n_init", self.n_init)
        if not isinstance(self.init, str):
            if n_init not in (None, 1):
                message = f"Given centres are one start, so n_init={n_init} runs only once"
                warnings.warn(message, RuntimeWarning, stacklevel=4)
            return [check_array(self.init, "init", (n_clusters, rows.n_features))]
        check_choice("init", self.init, SEEDINGS)
        rng, n_init = check_seed(self.random_state), n_init or (10 if self.init == "random" else 1)
        return [SEEDINGS[self.init](rows, n_clusters, rng) for _ in range(n_init)]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The index of each row's nearest centre."""
        return nearest_labels(self._new_rows(X), self.cluster_centers_)

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).labels_
