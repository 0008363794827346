"""Sparse input: 100,000 documents over 20,000 words, with 0.5% non-zeros."""

import functools
from typing import Any

import numpy as np
from sklearn import cluster, decomposition, preprocessing

from fastunsup import NMF, PCA, KMeans

from ..suite.inputs import documents
from .harness import OURS, Entry, best_time, race, show, show_memory, summarise

K = 20


def _fits(X: Any, ours: Any, theirs: Any) -> dict[str, Any]:
    return {OURS: functools.partial(ours.fit, X), "scikit-learn": functools.partial(theirs.fit, X)}


def _race_nmf(X: Any, beta: int, n_iterations: int) -> float:
    shared = {"beta_loss": beta, "tol": 0, "random_state": 0}
    solver = "cd" if beta == 2 else "mu"
    theirs = decomposition.NMF(K, solver=solver, max_iter=n_iterations, **shared)
    peer = Entry(best_time(functools.partial(theirs.fit, X))[0], theirs.reconstruction_err_)
    ours = NMF(K, max_iter=4, **shared)
    # The errors agree to four digits, and the rest is in which optimum a start falls.
    while ours.fit(X).reconstruction_err_ > 1.0001 * peer.quality and ours.max_iter < 200:
        ours.max_iter *= 2
    entry = Entry(best_time(functools.partial(ours.fit_transform, X))[0], ours.reconstruction_err_)
    entries = {OURS: entry, f"scikit-learn, {n_iterations} iterations": peer}
    return show(f"NMF, beta={beta}, {ours.max_iter} iterations", entries, "error")


def fits() -> None:
    X = preprocessing.normalize(documents(100_000, 20_000, 100, 30))
    print(f"\n{X.shape}, {X.nnz} non-zeros, k={K}")
    same = {"init": X[:K].toarray(), "n_init": 1, "max_iter": 20, "tol": 0}
    ratios = [
        race(
            title,
            _fits(X, KMeans(K, **params), cluster.KMeans(K, **params)),
            lambda m: -m.score(X),
            "inertia",
        )
        for title, params in (
            ("k-means, the same start", same),
            ("k-means, defaults", {"random_state": 0}),
        )
    ]
    contenders = _fits(X, PCA(K), decomposition.PCA(K))
    ratios.append(race("PCA", contenders, lambda m: np.sum(m.explained_variance_), "variance"))
    summarise("Sparse", [*ratios, _race_nmf(X, 2, 50), _race_nmf(X, 1, 20)])
    for model in (
        KMeans(K),
        PCA(K),
        NMF(K, max_iter=5, tol=0),
        NMF(K, beta_loss=1, max_iter=5, tol=0),
    ):
        show_memory(repr(model), model, X, X.data.nbytes + X.indices.nbytes)
