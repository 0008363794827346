"""Fill the cache of compiled kernels, by running each model on data that takes all its routes."""

import logging
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
lazy from scipy import sparse

from . import datasets, image, selection
from .estimators.kmeans import KMeans
from .estimators.mixture import GaussianMixture
from .estimators.nmf import NMF, RobustNMF
from .estimators.pca import PCA
from .kernels.parallel.tasks import always_spread
from .losses import LOSSES

_log = logging.getLogger(__name__)
_METHODS = "predict", "predict_proba", "transform", "score", "reconstruction_error"


def _rows(n_rows: int, n_features: int, dtype: str) -> np.ndarray:
    return np.random.default_rng(0).random((n_rows, n_features)).astype(dtype)


def _use(X: Any, *models: Any) -> None:
    """Fit each model to X and call its methods, which compiles the kernels that they need."""
    for model in models:
        model.set_params(random_state=0).fit(X)
        for name in _METHODS:
            getattr(model, name, lambda X: None)(X)
        if hasattr(model, "inverse_transform"):
            model.inverse_transform(model.transform(X))


def _kmeans(dtype: str) -> None:
    _use(small := _rows(200, 4, dtype), KMeans(3))
    _use(_rows(32, 40_000, dtype).T, KMeans(64, max_iter=2))
    selection.silhouette_score(small, np.arange(len(small)) % 2)


def _gmm(dtype: str) -> None:
    kinds = "full", "tied", "diag", "spherical"
    X = _rows(3000, 4, dtype)
    for rows in X, np.where(X < 0.1, np.nan, X):
        _use(rows, *(GaussianMixture(2, covariance_type=kind) for kind in kinds))
        _use(rows, GaussianMixture(2, search=0))
        GaussianMixture(2).partial_fit(rows).partial_fit(rows).impute(rows)


def _pca(dtype: str) -> None:
    for shape in (200, 4), (400, 300), (20, 300), (20_000, 200):
        _use(_rows(*shape, dtype), PCA(2), PCA())
    _use(_rows(8, 5000, dtype).T, PCA(2))


def _nmf(dtype: str) -> None:
    X = _rows(50, 20, dtype)
    for solver in "cd", "mu":
        _use(X, *(NMF(2, beta_loss=beta, solver=solver, max_iter=3) for beta in (2, 1, 0)))
    _use(_rows(3000, 30, dtype), NMF(2, max_iter=3))
    _use(np.where(X < 0.1, np.nan, X), NMF(2, init="nndsvda", max_iter=3))


def _robust_nmf(dtype: str) -> None:
    for loss in "adaptive", *LOSSES:
        _use(_rows(50, 20, dtype), RobustNMF(2, loss=loss, tol=0))


def _sparse(dtype: str) -> None:
    X = sparse.random_array((600, 500), density=0.02, dtype=dtype)
    _use(X, KMeans(3), PCA(2), NMF(2, max_iter=3), NMF(2, beta_loss=1, max_iter=3))


def _images(dtype: str) -> None:
    photo = datasets.load_photo()
    image.quantize_colors(photo, 16, dither=True)
    image.quantize_tiles(photo, 16).distortion(photo)


PARTS: dict[str, Callable[[str], None]] = {
    "kmeans": _kmeans,
    "gmm": _gmm,
    "pca": _pca,
    "nmf": _nmf,
    "robust-nmf": _robust_nmf,
    "sparse": _sparse,
    "images": _images,
}


def warm_up(parts: Iterable[str], dtypes: Iterable[str]) -> None:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for dtype in dtypes:
            for part in parts:
                _log.info("%s, %s", part, dtype)
                PARTS[part](dtype)
                with always_spread():
                    PARTS[part](dtype)
