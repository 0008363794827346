"""Time, and quality beside it, for each estimator. Lower is better throughout."""

import numpy as np

from fastunsup import NMF, PCA, GaussianMixture, KMeans, RobustNMF

from .inputs import blobs, low_rank

FLOAT_TYPES = ["float32", "float64"]


class _Estimator:
    param_names = ("shape", "dtype")
    timeout = 300  # the first `setup` compiles

    def setup(self, shape: tuple[int, int, int], dtype: str) -> None:
        self.prepare(*shape, dtype)
        self.model.fit(self.X)
        self.apply = getattr(self.model, "predict", None) or self.model.transform
        self.apply(self.X)

    def time_fit(self, *_: object) -> None:
        self.model.fit(self.X)

    def time_apply(self, *_: object) -> None:
        self.apply(self.X)


class KMeansSuite(_Estimator):
    params = ([(7500, 64, 8), (200_000, 32, 64)], FLOAT_TYPES)

    def prepare(self, n_rows: int, n_features: int, k: int, dtype: str) -> None:
        self.X, self.model = blobs(n_rows, n_features, k, dtype), KMeans(k, random_state=0)

    def track_inertia_per_row(self, *_: object) -> float:
        return self.model.inertia_ / len(self.X)


class GaussianMixtureSuite(_Estimator):
    params = ([(7500, 64, 8), (100_000, 8, 16)], FLOAT_TYPES)

    def prepare(self, n_rows: int, n_features: int, k: int, dtype: str) -> None:
        self.X = blobs(n_rows, n_features, k, dtype)
        self.model = GaussianMixture(k, init_params=self.X[:k], max_iter=10, tol=0)

    def track_loss_per_row(self, *_: object) -> float:
        return -self.model.score(self.X)


class PCASuite(_Estimator):
    params = ([(200_000, 64, 10), (400, 10_000, 50)], FLOAT_TYPES)

    def prepare(self, n_rows: int, n_features: int, rank: int, dtype: str) -> None:
        self.X, self.model = low_rank(n_rows, n_features, rank, dtype), PCA(rank)

    def track_variance_lost(self, *_: object) -> float:
        return float(1 - self.model.explained_variance_ratio_.sum())


class NMFSuite(_Estimator):
    params = ([(400, 1110, 40), (5000, 784, 20)], FLOAT_TYPES)
    kind = NMF

    def prepare(self, n_rows: int, n_features: int, rank: int, dtype: str) -> None:
        self.X = low_rank(n_rows, n_features, rank, dtype)
        self.model = self.kind(rank, max_iter=50, tol=0, random_state=0)

    def track_relative_error(self, *_: object) -> float:
        return float(self.model.reconstruction_err_ / np.linalg.norm(self.X))


class RobustNMFSuite(NMFSuite):
    kind = RobustNMF
