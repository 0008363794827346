"""Seeded synthetic data, shared by the asv suite and the peer benchmark."""

import numpy as np


def blobs(n_rows: int, n_features: int, n_blobs: int, dtype: str = "float32") -> np.ndarray:
    """Unit Gaussians whose centres lie about 8 apart, so that they touch. No blobs: pure noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features), dtype=np.dtype(dtype))
    if n_blobs:
        centres = rng.normal(size=(n_blobs, n_features)) * np.sqrt(32 / n_features)
        X += centres.astype(dtype)[rng.integers(n_blobs, size=n_rows)]
    return X


def low_rank(n_rows: int, n_features: int, rank: int, dtype: str = "float32") -> np.ndarray:
    """A product of sparse non-negative factors, plus noise."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, rank)) ** 4 @ rng.random((rank, n_features)) ** 4
    return (X + 0.1 * X.std() * rng.random(X.shape)).astype(dtype)
