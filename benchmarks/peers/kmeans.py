"""k-means from given centres, against scikit-learn, its Intel extension, Faiss and SuperKMeans."""

import importlib.util
from collections.abc import Callable

import faiss
import numpy as np
from PIL import Image
from sklearn import cluster
from superkmeans import SuperKMeans

from fastunsup import KMeans, datasets

from ..suite.inputs import blobs
from .harness import OURS, race, summarise, tiles

ITERATIONS = 20
SCIKITS = {"scikit-learn": cluster.KMeans}
if importlib.util.find_spec("sklearnex"):
    from sklearnex.cluster import KMeans as IntelKMeans

    SCIKITS["scikit-learn-intelex"] = IntelKMeans


def pixels() -> np.ndarray:
    photo = Image.fromarray(datasets.load_photo()).resize((800, 600))
    return np.asarray(photo, np.float32).reshape(-1, 3)


def mean_error(X: np.ndarray, centres: np.ndarray) -> float:
    labels = cluster.KMeans(len(centres), init=centres, max_iter=1).fit(centres)
    labels.cluster_centers_ = centres.astype(X.dtype)
    return -labels.score(X) / len(X)


def _contenders(X: np.ndarray, start: np.ndarray) -> dict[str, Callable[[], np.ndarray]]:
    (k, n_features), single = start.shape, X.astype(np.float32, copy=False)

    def scikit(kind: type, **options: str) -> Callable[[], np.ndarray]:
        model = kind(k, init=start, n_init=1, max_iter=ITERATIONS, tol=0, **options)
        return lambda: model.fit(X).cluster_centers_

    def with_faiss() -> np.ndarray:
        limits = {"min_points_per_centroid": 1, "max_points_per_centroid": len(X)}
        model = faiss.Kmeans(n_features, k, niter=ITERATIONS, **limits)
        model.train(single, init_centroids=start.astype(np.float32))
        return model.centroids

    def with_superkmeans() -> np.ndarray:
        everything = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X)}
        options = {"hierarchical": False, "iters": ITERATIONS, "early_termination": False}
        return SuperKMeans(k, n_features, **everything, **options).train(single)

    contenders = {name: scikit(kind) for name, kind in ({OURS: KMeans} | SCIKITS).items()}
    contenders["scikit-learn, Elkan"] = scikit(cluster.KMeans, algorithm="elkan")
    # SuperKMeans takes no starting centres, so it starts from other random rows.
    return contenders | {"faiss": with_faiss, "SuperKMeans (own start)": with_superkmeans}


def _race(name: str, X: np.ndarray, k: int) -> float:
    start = X[np.random.default_rng(0).choice(len(X), k, replace=False)]
    title = f"{name} {len(X)} × {X.shape[1]}, k={k}, {X.dtype}"
    return race(title, _contenders(X, start), lambda found: mean_error(X, found), "error per row")


LARGE_SHAPES = (1_000_000, 32, 64), (200_000, 128, 1024), (50_000, 768, 1024)
OTHER_SHAPES = (
    (300, 4, 3),
    (20_000, 2, 500),
    (3000, 1000, 10),
    (100_000, 13, 37),
    (30_001, 300, 130),
)


def lloyd() -> None:
    ratios = [
        _race("tiles", tiles(), 8),
        _race("tiles", tiles().astype(np.float32), 256),
        _race("pixels", pixels(), 16),
        *(_race("blobs", blobs(n, d, k), k) for n, d, k in LARGE_SHAPES),
    ]
    summarise(f"{ITERATIONS} iterations, against the fastest peer", ratios)


def lloyd_on_noise() -> None:
    shapes = (7500, 64, 8), (7500, 64, 256), (480_000, 3, 16), *LARGE_SHAPES
    summarise("With no clusters", [_race("noise", blobs(n, d, 0), k) for n, d, k in shapes])


def lloyd_on_other_shapes() -> None:
    ratios = [_race("blobs", blobs(n, d, k, "float64"), k) for n, d, k in OTHER_SHAPES]
    summarise("Other shapes", ratios)
