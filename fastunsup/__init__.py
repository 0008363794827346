"""Fast k-means, Gaussian mixtures, PCA and robust NMF for CPUs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, image, io, losses, metrics, noise, plots, selection, study
    from .estimators.ecosystem import ConvergenceWarning, NotFittedError
    from .estimators.kmeans import KMeans
    from .estimators.mixture import GaussianMixture
    from .estimators.model_file.reading import load
    from .estimators.nmf import NMF, RobustNMF
    from .estimators.pca import PCA

__version__ = "0.1.0.dev0"
__all__ = [
    "NMF",
    "PCA",
    "ConvergenceWarning",
    "GaussianMixture",
    "KMeans",
    "NotFittedError",
    "RobustNMF",
    "datasets",
    "image",
    "io",
    "load",
    "losses",
    "metrics",
    "noise",
    "plots",
    "selection",
    "study",
]

# Names are imported on first use, so that `fastunsup --help` does not wait for Numba.
_HOMES = {
    "ConvergenceWarning": "ecosystem",
    "NotFittedError": "ecosystem",
    "KMeans": "kmeans",
    "GaussianMixture": "mixture",
    "NMF": "nmf",
    "RobustNMF": "nmf",
    "PCA": "pca",
    "load": "model_file.reading",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f".estimators.{_HOMES[name]}", __name__), name)
    if name in __all__:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
