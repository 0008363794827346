"""Each estimator's methods, with the quality of a fit beside its time."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from .common import FLOAT_TYPES, SIZES, _Cases
from .inputs import blobs, documents, low_rank

_MODELS = {  # the class, its parameters, and the data for a number of rows and a type
    "kmeans": ("KMeans", {"n_clusters": 32}, lambda n, t: blobs(n, 32, 32, t)),
    "gmm": ("GaussianMixture", {"n_components": 8}, lambda n, t: blobs(n, 16, 8, t)),
    "gmm-diag": (
        "GaussianMixture",
        {"n_components": 8, "covariance_type": "diag"},
        lambda n, t: blobs(n, 16, 8, t),
    ),
    "pca": ("PCA", {"n_components": 10}, lambda n, t: low_rank(n, 64, 10, t)),
    "pca-wide": ("PCA", {"n_components": 10}, lambda n, t: low_rank(300, n // 4, 20, t)),
    "nmf": ("NMF", {"n_components": 12}, lambda n, t: low_rank(n // 16, 400, 20, t)),
    "nmf-kl": (
        "NMF",
        {"n_components": 12, "beta_loss": 1},
        lambda n, t: low_rank(n // 16, 400, 20, t),
    ),
    "robust-nmf": ("RobustNMF", {"n_components": 12}, lambda n, t: low_rank(n // 16, 400, 20, t)),
    "sparse-kmeans": ("KMeans", {"n_clusters": 8}, lambda n, t: documents(n // 4, 3000, 50, 8, t)),
    "sparse-pca": ("PCA", {"n_components": 7}, lambda n, t: documents(n // 4, 3000, 50, 8, t)),
    "sparse-nmf": ("NMF", {"n_components": 8}, lambda n, t: documents(n // 4, 3000, 50, 8, t)),
}
_METHODS = {
    "kmeans": ["predict", "transform", "score"],
    "gmm": ["predict", "predict_proba", "score_samples"],
    "pca": ["transform", "score_samples"],
    "nmf": ["transform"],
    "nmf-kl": ["transform"],
    "robust-nmf": ["transform", "entry_weights"],
}
_ROWS = {"small": 4000, "large": 200_000}


def _call(name: str, method: str, n_rows: int, dtype: str) -> Callable[[], Any]:
    import fastunsup

    kind, params, make = _MODELS[name]
    model, X = getattr(fastunsup, kind)(random_state=0, **params), make(n_rows, dtype)
    return functools.partial(getattr(model if method == "fit" else model.fit(X), method), X)


class Fit(_Cases):
    cases: ClassVar = {name: functools.partial(_call, name, "fit") for name in _MODELS}
    rows, params = _ROWS, (list(cases), SIZES, FLOAT_TYPES)

    def track_loss(self, *_: str) -> float:
        """So that a faster but worse fit shows."""
        if hasattr(self.result, "reconstruction_err_"):
            return self.result.reconstruction_err_
        if hasattr(self.result, "loss_history_"):
            return float(self.result.loss_history_[-1])
        return float(1 - self.result.explained_variance_ratio_.sum())


class Apply(_Cases):
    cases: ClassVar = {
        f"{name} {method}": functools.partial(_call, name, method)
        for name, methods in _METHODS.items()
        for method in methods
    }
    rows, params = _ROWS, (list(cases), SIZES, FLOAT_TYPES)
