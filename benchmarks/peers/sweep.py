"""Every model's operations over a wide grid of shapes, types and kinds of data."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import decomposition, mixture
from sklearn.base import clone

from fastunsup import NMF, PCA, GaussianMixture, KMeans, RobustNMF

from ..suite.inputs import blobs, low_rank
from .harness import best_time


class Case(NamedTuple):
    n_rows: int
    n_features: int
    k: int
    form: str  # a type, or one of _FORMS
    structured: bool


GRID = [
    Case(100, 4, 2, "float64", True),
    Case(331, 1, 3, "float32", False),
    Case(1009, 13, 7, "float64", True),
    Case(700, 4096, 5, "float32", True),
    Case(5003, 97, 31, "float32", False),
    Case(3001, 513, 17, "float64", True),
    Case(60_013, 27, 11, "uint8", True),
    Case(40_000, 19, 4096, "float32", True),
    Case(400_009, 9, 6, "float64", False),
    Case(10_000_000, 2, 2, "float32", True),
]
_FORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "float32": lambda X: X.astype(np.float32),
    "float64": lambda X: X.astype(float),
    "uint8": lambda X: ((X - X.min()) * (255 / np.ptp(X))).astype(np.uint8),
    "fortran": lambda X: np.asfortranarray(X, np.float32),
    "frame": lambda X: pd.DataFrame(X.astype(float)).add_prefix("x"),
}
_METHODS = {
    KMeans: ["predict", "transform", "score"],
    GaussianMixture: ["predict", "predict_proba", "score_samples"],
    PCA: ["transform", "score_samples", "inverse_transform"],
    NMF: ["transform", "inverse_transform"],
}
_MOST_WORK = 3e9  # multiply-adds in one pass, beyond which the peer takes minutes


def drawn_grid(seed: int) -> Iterator[Case]:
    """Sizes that are even on a log scale, and each form with and without structure."""
    rng = np.random.default_rng(seed)
    for form in _FORMS:
        for structured in True, False:
            n = d = k = 0
            while not (4 * k < n and n * max(d, k) < 2e7 and n * d * k < _MOST_WORK):
                n, d, k = np.exp(rng.uniform(*np.log([[100, 1, 2], [1e7, 4096, 4096]]))).astype(int)
            yield Case(int(n), int(d), int(k), form, structured)


def _modules(name: str) -> list[Any]:
    libraries = filter(importlib.util.find_spec, ["sklearn", "sklearnex"])
    return [importlib.import_module(f"{library}.{name}") for library in libraries]


def _pairs(case: Case) -> Iterator[tuple[Any, list[Any], Any]]:
    """Ours, the peers and the data. Iterative models start alike, so they end alike."""
    n_rows, n_features, k, form, structured = case
    X = _FORMS[form](blobs(n_rows, n_features, k * structured))
    values = np.asarray(X)
    start = values[:k].astype(float)
    same: dict[str, Any] = {"init": start, "n_init": 1, "max_iter": 10, "tol": 0}
    yield KMeans(k, **same), [peer.KMeans(k, **same) for peer in _modules("cluster")], X
    if n_rows * k * (n_features + 8) ** 2 < _MOST_WORK:
        same = {"means_init": start, "weights_init": np.full(k, 1 / k), "reg_covar": 1e-3}
        same |= {"precisions_init": np.tile(np.eye(n_features) / values.var(), (k, 1, 1))}
        same |= {"max_iter": 3, "tol": 0, "init_params": "random_from_data"}
        yield GaussianMixture(k, **same), [mixture.GaussianMixture(k, **same)], X
    if (rank := min(k, n_features // 2)) and rank < 100 and k < 4096:
        X = _FORMS[form](low_rank(n_rows, n_features, 2 * rank) if structured else abs(values))
        peers = [peer.PCA(rank, random_state=0) for peer in _modules("decomposition")]
        yield PCA(rank), peers, X
        if n_rows < 1e6:
            yield NMF(rank, tol=0, random_state=0), [decomposition.NMF(rank, random_state=0)], X


def _match_error(ours: NMF, theirs: Any, X: np.ndarray) -> None:
    """Set the iterations that reach the peer's error, or our own optimum's if that is higher."""
    goal = theirs.fit(X).reconstruction_err_
    if (own := clone(ours).set_params(tol=1e-6).fit(X).reconstruction_err_) > 1.001 * goal:
        print(f"  (our NMF ends in another optimum, {own / goal - 1:.2%} higher)")
        goal = own
    ours.max_iter = 1
    while ours.fit(X).reconstruction_err_ > 1.001 * goal:
        ours.max_iter += -(-ours.max_iter // 3)


def _ratio(ours: Any, peers: list[Any], call: Callable[[Any], Any]) -> float:
    call(ours)
    own, *theirs = (best_time(functools.partial(call, m), 0.1, 0.15)[0] for m in (ours, *peers))
    return min(theirs) / own


def _ratios(ours: Any, peers: list[Any], X: Any) -> dict[str, float]:
    if isinstance(ours, NMF):
        _match_error(ours, peers[0], X)
    found, methods = {}, _METHODS[type(ours)]
    for method in "fit", *methods:
        given = ours.transform(X) if method == "inverse_transform" else X
        found[method] = _ratio(ours, peers, methodcaller(method, given))
    return found | {"one row": _ratio(ours, peers, methodcaller(methods[0], X[:1]))}


def grid(seed: int | None = None) -> None:
    """The fixed grid, or one that is drawn from a seed."""
    ratios: dict[str, list[float]] = {}
    for case in GRID if seed is None else drawn_grid(seed):
        print("\n", case, sep="")
        for ours, peers, X in _pairs(case):
            found, model = _ratios(ours, peers, X), type(ours).__name__
            print(
                f"  {model:<16}", *(f"{n} {r:.1f}" for n, r in found.items()), sep="  ", flush=True
            )
            for name, ratio in found.items():
                ratios.setdefault(f"{model} {name}", []).append(ratio)
    ratios["All"] = [ratio for found in ratios.values() for ratio in found]
    for name, found in sorted(ratios.items()):
        mean = np.exp(np.log(found).mean())
        print(f"== {name}: geometric mean {mean:.1f}, least {min(found):.1f}")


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
