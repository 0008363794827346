"""PCA against scikit-learn's solvers and its Intel extension."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import decomposition

from fastunsup import PCA, GaussianMixture, io

from ..suite.inputs import blobs, low_rank
from .harness import DATA, OURS, Entry, best_time, race, show, show_memory, summarise

DEFAULT = "scikit-learn"
KINDS = {OURS: PCA, DEFAULT: decomposition.PCA}
with contextlib.suppress(ImportError):  # its PCA does not import beside every scikit-learn
    from sklearnex.decomposition import PCA as IntelPCA

    KINDS["scikit-learn-intelex"] = IntelPCA
Problem = tuple[str, np.ndarray, int]


def _problems() -> Iterator[Problem]:
    for name, reduce, k in ("ORL", 1, 50), ("CroppedYaleB", 4, 100):
        if (DATA / name).exists():
            yield name, io.read_faces(DATA / name, reduce).X, k
    for n, d, k in (5000, 784, 50), (1_000_000, 64, 10):
        yield "low rank", low_rank(n, d, 2 * k, "float64"), k


def _other_problems() -> Iterator[Problem]:
    yield "blobs", blobs(150, 4, 3, "float64"), 2
    yield "blobs", blobs(60_000, 300, 40), 30
    yield "noise", blobs(3000, 1000, 0, "float64"), 20
    yield "low rank", low_rank(8000, 6000, 30), 10
    yield "low rank", low_rank(20_000, 200, 30, "float64"), 200


def _race_fit(name: str, X: np.ndarray, k: int) -> list[float]:
    """Our speed against the default solver, scikit-learn's fastest, and the fastest of all."""
    centred = X - X.mean(axis=0, dtype=float)
    square = centred.T @ centred if len(X) > X.shape[1] else centred @ centred.T
    exact = np.linalg.eigvalsh(square)[::-1][:k] / (len(X) - 1)
    models: dict[str, Any] = {label: kind(k) for label, kind in KINDS.items()}
    affordable = {
        "full": X.size * min(X.shape) < 2e10,
        "covariance_eigh": X.shape[1] < 3000,
        "arpack": k < min(X.shape),
        "randomized": True,
    }
    for solver in filter(affordable.get, affordable):
        models[f"{DEFAULT}, {solver}"] = decomposition.PCA(k, svd_solver=solver)
    if X.shape[1] > 7000:  # it would form the features × features covariance
        models.pop("scikit-learn-intelex", None)
    models[OURS].fit(X)
    entries = {}
    for label, model in models.items():
        seconds, _ = best_time(functools.partial(model.fit, X))
        entries[label] = Entry(
            seconds, float(f"{abs(model.explained_variance_ / exact - 1).max():.1g}")
        )
    title = f"PCA, {name} {len(X)} × {X.shape[1]}, k={k}, {X.dtype}"
    fastest = show(title, entries, "worst error of a variance")
    solvers = [entry.seconds for label, entry in entries.items() if label.split(",")[0] == DEFAULT]
    return [solvers[0] / entries[OURS].seconds, min(solvers) / entries[OURS].seconds, fastest]


def _fit(problems: Iterator[Problem]) -> None:
    ratios = zip(*(_race_fit(*problem) for problem in problems), strict=True)
    for title, column in zip(("the default", "its best solver", "any peer"), ratios, strict=True):
        summarise(f"PCA against {title}", list(column))


def fit() -> None:
    _fit(_problems())


def fit_other_shapes() -> None:
    _fit(_other_problems())


def _race_transform(name: str, X: np.ndarray, k: int) -> float:
    kinds = KINDS if X.shape[1] < 7000 else {label: KINDS[label] for label in (OURS, DEFAULT)}
    runs = {label: functools.partial(kind(k).fit(X).transform, X) for label, kind in kinds.items()}
    title = f"transform, {name} {len(X)} × {X.shape[1]}, k={k}"
    return race(title, runs, lambda found: np.square(found).sum() / len(X), "variance kept")


def transform() -> None:
    summarise("transform", [_race_transform(*problem) for problem in _problems()])


def memory() -> None:
    X = blobs(1_000_000, 64, 8)
    print("\nPeak memory of a default fit above the input, 1000000 × 64, float32")
    show_memory("PCA(10)", PCA(10), X)
    show_memory("GaussianMixture(8)", GaussianMixture(8, random_state=0), X)
