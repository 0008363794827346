"""Every model's operations over a wide grid of shapes, types and kinds of data."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn import cluster, decomposition, mixture
from sklearn.base import clone

from fastunsup import NMF, PCA, GaussianMixture, KMeans, RobustNMF

from ..suite.inputs import blobs, low_rank
from .harness import best_time

# Rows, features, k, the type, and whether the data has structure.
GRID = [
    (100, 4, 2, "float64", True),
    (331, 1, 3, "float32", False),
    (1009, 13, 7, "float64", True),
    (700, 4096, 5, "float32", True),
    (5003, 97, 31, "float32", False),
    (3001, 513, 17, "float64", True),
    (60_013, 27, 11, "uint8", True),
    (40_000, 19, 4096, "float32", True),
    (400_009, 9, 6, "float64", False),
    (10_000_000, 2, 2, "float32", True),
]
_MOST_WORK = 3e9  # multiply-adds in one pass of a mixture, beyond which the peer takes minutes
Pair = tuple[Any, list[Any], np.ndarray]


def _typed(X: np.ndarray, dtype: str) -> np.ndarray:
    return (X if dtype != "uint8" else (X - X.min()) * (255 / np.ptp(X))).astype(dtype)


def _pairs(n_rows: int, n_features: int, k: int, dtype: str, structured: bool) -> Iterator[Pair]:
    """Ours, the peers and the data. Iterative models start alike, so they end alike."""
    X = _typed(blobs(n_rows, n_features, k * structured), dtype)
    start = X[:k].astype(float)
    same: dict[str, Any] = {"init": start, "n_init": 1, "max_iter": 10, "tol": 0}
    peers = [cluster.KMeans(k, **same)]
    with contextlib.suppress(ImportError):
        from sklearnex.cluster import KMeans as Intel

        peers.append(Intel(k, **same))
    yield KMeans(k, **same), peers, X
    if n_rows * k * (n_features + 8) ** 2 < _MOST_WORK:
        same = {"means_init": start, "weights_init": np.full(k, 1 / k), "reg_covar": 1e-3}
        same |= {"precisions_init": np.tile(np.eye(n_features) / X.var(), (k, 1, 1))}
        same |= {"max_iter": 3, "tol": 0, "init_params": "random_from_data"}
        yield GaussianMixture(k, **same), [mixture.GaussianMixture(k, **same)], X
    if (rank := min(k, n_features // 2)) and k < 100:
        X = _typed(low_rank(n_rows, n_features, 2 * rank) if structured else abs(X), dtype)
        yield PCA(rank), [decomposition.PCA(rank, random_state=0)], X
        if n_rows < 1e6:
            yield NMF(rank, tol=0, random_state=0), [decomposition.NMF(rank, random_state=0)], X


def _match_error(ours: NMF, theirs: Any, X: np.ndarray) -> None:
    goal, ours.max_iter = 1.001 * theirs.fit(X).reconstruction_err_, 1
    while ours.fit(X).reconstruction_err_ > goal and ours.max_iter < 256:
        ours.max_iter *= 2


def _ratio(ours: Any, peers: list[Any], call: Callable[[Any], Any]) -> tuple[float, float]:
    call(ours)
    own, *theirs = (best_time(functools.partial(call, m), 0.1, 0.1)[0] for m in (ours, *peers))
    return min(theirs) / own, own


def grid() -> None:
    ratios: dict[str, list[float]] = {}
    print(f"\n{'The fastest peer over us (our ms)':<50}{'fit':>18}{'apply':>18}{'one row':>18}")
    for case in GRID:
        for ours, peers, X in _pairs(*case):
            if isinstance(ours, NMF):
                _match_error(ours, peers[0], X)
            method = "predict" if hasattr(ours, "predict") else "transform"
            calls = {"fit": ("fit", X), method: (method, X), "one row": (method, X[:1])}
            line = f"  {type(ours).__name__:<16}{' '.join(map(str, case)):<32}"
            for name, call in calls.items():
                ratio, seconds = _ratio(ours, peers, methodcaller(*call))
                ratios.setdefault(f"{type(ours).__name__} {name}", []).append(ratio)
                line += f"{ratio:>7.1f}{f'({seconds * 1e3:.3f})':>11}"
            print(line, flush=True)
    ratios["All"] = [ratio for found in ratios.values() for ratio in found]
    for name, found in ratios.items():
        print(
            f"== {name}: least {min(found):.1f}, geometric mean {np.exp(np.log(found).mean()):.1f}"
        )


def scaling() -> None:
    print("\nOne thread over two")
    X, V = blobs(300_000, 128, 0), low_rank(20_000, 784, 60)
    for model, data in (
        (KMeans(256, init=X[:256], max_iter=5, tol=0), X),
        (KMeans(256, random_state=0, max_iter=5), X),
        (GaussianMixture(8, init_params=X[:8], max_iter=3, tol=0), X),
        (PCA(20), blobs(100_000, 512, 20)),
        (NMF(40, max_iter=30, tol=0, random_state=0), V),
        (RobustNMF(40, max_iter=30, tol=0, random_state=0), V),
    ):
        model.fit(data)
        one, two = (
            best_time(functools.partial(clone(model).set_params(n_threads=n).fit, data))[0]
            for n in (1, 2)
        )
        start = "given start" if isinstance(getattr(model, "init", 0), np.ndarray) else ""
        print(f"  {type(model).__name__:<18}{start:<14}{one / two:.2f}", flush=True)
