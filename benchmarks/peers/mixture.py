"""Gaussian mixtures against scikit-learn and gmmx (float32 only), from the same start."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import gmmx
import jax
import numpy as np
from sklearn import mixture
from threadpoolctl import threadpool_limits

from fastunsup import GaussianMixture

from ..suite.inputs import blobs
from .harness import OURS, Entry, best_time, race, show, summarise, tiles

SETTINGS = {"reg_covar": 1e-6, "tol": 0}
FEW, MANY = 1, 4  # iterations
GMMX_MOST_FEATURES = 64  # beyond this, one fit of its full covariances takes minutes


def _problems(dtype: str) -> Iterator[tuple[str, np.ndarray, int]]:
    yield "tiles", tiles().astype(dtype), 8
    for n, d, k in (200_000, 16, 32), (1_000_000, 3, 16), (20_000, 256, 16):
        yield "blobs", blobs(n, d, k, dtype), k


def _start(X: np.ndarray, k: int, kind: str) -> GaussianMixture:
    return GaussianMixture(
        k, covariance_type=kind, max_iter=0, search=0, random_state=0, **SETTINGS
    ).fit(X)


def _given(start: GaussianMixture) -> dict[str, Any]:
    names = "weights", "means", "precisions"
    given = {f"{name}_init": getattr(start, f"{name}_") for name in names}
    if start.covariance_type in ("full", "tied"):  # scikit-learn wants them exactly symmetric
        given["precisions_init"] = (start.precisions_ + start.precisions_.swapaxes(-1, -2)) / 2
    given["weights_init"] = start.weights_ / start.weights_.sum(dtype=float)
    return given | SETTINGS | {"covariance_type": start.covariance_type}


def _in_gmmx(X: np.ndarray, start: GaussianMixture) -> Any:
    fits = X.dtype == np.float32 and X.shape[1] <= GMMX_MOST_FEATURES
    if fits and start.covariance_type in ("full", "diag"):
        parts = start.means_, start.covariances_, start.weights_, start.covariance_type
        return gmmx.GaussianMixtureModelJax.from_squeezed(*parts)
    return None


def _in_scikit(X: np.ndarray, start: GaussianMixture) -> mixture.GaussianMixture:
    model = mixture.GaussianMixture(start.n_components, **_given(start))
    model._initialize(X, None)
    model.covariances_, model.n_features_in_ = start.covariances_, X.shape[1]
    return model


def _by_difference(fit: Callable[[int], float]) -> Entry:
    """An iteration's time is that between a long and a short fit, so that set-up cancels."""
    fit(FEW), fit(MANY)  # compile
    (short, score), (long, _) = (best_time(functools.partial(fit, n), 0.4) for n in (FEW, MANY))
    return Entry((long - short) / (MANY - FEW), -score)


def _race_iteration(name: str, X: np.ndarray, k: int, kind: str) -> float:
    start = _start(X, k, kind)

    def ours(n: int) -> float:
        return GaussianMixture(k, max_iter=n, **_given(start)).fit(X).lower_bound_

    def theirs() -> float:
        model = _in_scikit(X, start)
        score, log_shares = model._e_step(X)
        model._m_step(X, log_shares)
        return -score

    entries = {OURS: _by_difference(ours), "scikit-learn": Entry(*best_time(theirs, 0.6))}
    with threadpool_limits(1, "blas"):
        entries["scikit-learn, one BLAS thread"] = Entry(*best_time(theirs, 0.6))
    if (model := _in_gmmx(X, start)) is not None:
        data = jax.numpy.asarray(X)
        entries["gmmx"] = _by_difference(
            lambda n: float(gmmx.EMFitter(n, **SETTINGS).fit(data, model).log_likelihood)
        )
    title = f"EM iteration, {kind}, {name} {len(X)} × {X.shape[1]}, k={k}"
    return show(title, entries, "loss per row")


def _compare(race_one: Callable[..., float], variants: tuple[str, ...]) -> None:
    for variant, dtype in itertools.product(variants, ["float64", "float32"]):
        summarise(f"{variant}, {dtype}", [race_one(*one, variant) for one in _problems(dtype)])


def em() -> None:
    _compare(_race_iteration, ("full",))


def other_covariances() -> None:
    _compare(_race_iteration, ("tied", "diag", "spherical"))


def _race_method(name: str, X: np.ndarray, k: int, variant: str) -> float:
    method, _, kind = variant.partition(" ")
    ours = _start(X, k, kind or "full")
    run = functools.partial(getattr(_in_scikit(X, ours), method), X)
    contenders = {
        OURS: functools.partial(getattr(ours, method), X),
        "scikit-learn": run,
        "scikit-learn, one BLAS thread": threadpool_limits.wrap(1, "blas")(run),
    }
    if (model := _in_gmmx(X, ours)) is not None:
        data = jax.numpy.asarray(X)
        contenders["gmmx"] = lambda: np.asarray(getattr(model, method)(data))
    title = f"{variant}, {name} {len(X)} × {X.shape[1]}, k={k}"
    return race(title, contenders, lambda result: np.square(result).mean(), "mean square")


def densities() -> None:
    _compare(_race_method, ("score_samples", "predict_proba"))


def other_densities() -> None:
    _compare(_race_method, tuple(f"score_samples {kind}" for kind in ("tied", "diag", "spherical")))


def one_row() -> None:
    for kind in "full", "tied", "diag", "spherical":
        ratios = []
        for d, k in (3, 2), (64, 8), (333, 12), (800, 4):
            ours = _start(X := blobs(4000, d, k, "float64"), k, kind)
            models = {OURS: ours, "scikit-learn": _in_scikit(X, ours)}
            calls = {name: functools.partial(m.score_samples, X[:1]) for name, m in models.items()}
            ratios.append(race(f"One row, {kind}, {d} features, k={k}", calls, np.sum, "density"))
        summarise(f"One row, {kind}", ratios)


def _iteration_seconds(X: np.ndarray, start: GaussianMixture) -> float:
    def fit(n: int) -> float:
        return GaussianMixture(start.n_components, max_iter=n, **_given(start)).fit(X).lower_bound_

    return _by_difference(fit).seconds


def gaps() -> None:
    """An iteration with a quarter of the cells missing at random, over a complete one."""
    for kind, dtype in itertools.product(
        ["full", "tied", "diag", "spherical"], ["float64", "float32"]
    ):
        costs = []
        for k in 3, 8, 32:
            start = _start(X := blobs(200_000, 16, k, dtype), k, kind)
            gapped = np.where(np.random.default_rng(0).random(X.shape) < 0.25, np.nan, X)
            costs.append(_iteration_seconds(gapped, start) / _iteration_seconds(X, start))
        summarise(f"Cost of gaps for k = 3, 8, 32; {kind}, {dtype}", costs)
