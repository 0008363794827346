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
    return GaussianMixture(k, covariance_type=kind, max_iter=0, random_state=0, **SETTINGS).fit(X)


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


def _fitters(X: np.ndarray, start: GaussianMixture) -> dict[str, Callable[[int], float]]:
    """Each runs so many iterations, and returns the log-likelihood before the last."""

    def fit(kind: type, n_iterations: int) -> float:
        model = kind(start.n_components, max_iter=n_iterations, **_given(start))
        # Given parameters replace the start, so it may as well be the cheapest.
        return model.set_params(init_params="random_from_data").fit(X).lower_bound_

    theirs = functools.partial(fit, mixture.GaussianMixture)
    fitters = {
        OURS: functools.partial(fit, GaussianMixture),
        "scikit-learn": theirs,
        "scikit-learn, one BLAS thread": threadpool_limits.wrap(1, "blas")(theirs),
    }
    if (model := _in_gmmx(X, start)) is not None:
        data = jax.numpy.asarray(X)
        fitters["gmmx"] = lambda n: float(
            gmmx.EMFitter(n, **SETTINGS).fit(data, model).log_likelihood
        )
    return fitters


def _race_iteration(name: str, X: np.ndarray, k: int, kind: str) -> float:
    """An iteration's time is the difference between a long and a short fit, so set-up cancels."""
    entries = {}
    for label, fit in _fitters(X, _start(X, k, kind)).items():
        if label in (OURS, "gmmx"):  # compile
            fit(FEW), fit(MANY)
        (short, _), (long, score) = (best_time(functools.partial(fit, n)) for n in (FEW, MANY))
        entries[label] = Entry((long - short) / (MANY - FEW), -score)
    return show(
        f"EM iteration, {kind}, {name} {len(X)} × {X.shape[1]}, k={k}", entries, "loss per row"
    )


def _compare(race_one: Callable[..., float], variants: tuple[str, ...]) -> None:
    for variant, dtype in itertools.product(variants, ["float64", "float32"]):
        summarise(f"{variant}, {dtype}", [race_one(*one, variant) for one in _problems(dtype)])


def em() -> None:
    _compare(_race_iteration, ("full",))


def other_covariances() -> None:
    _compare(_race_iteration, ("tied", "diag", "spherical"))


def _race_method(name: str, X: np.ndarray, k: int, method: str) -> float:
    ours = _start(X, k, "full")
    theirs = mixture.GaussianMixture(k, max_iter=0, **_given(ours)).fit(X[:1000])
    run = functools.partial(getattr(theirs, method), X)
    contenders = {
        OURS: functools.partial(getattr(ours, method), X),
        "scikit-learn": run,
        "scikit-learn, one BLAS thread": threadpool_limits.wrap(1, "blas")(run),
    }
    if (model := _in_gmmx(X, ours)) is not None:
        data = jax.numpy.asarray(X)
        contenders["gmmx"] = lambda: np.asarray(getattr(model, method)(data))
    title = f"{method}, {name} {len(X)} × {X.shape[1]}, k={k}"
    return race(title, contenders, lambda result: np.square(result).mean(), "mean square")


def densities() -> None:
    _compare(_race_method, ("score_samples", "predict_proba"))
