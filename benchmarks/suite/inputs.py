"""Seeded synthetic data, shared by the asv suite and the peer benchmark."""

from typing import Any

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


def documents(n_rows: int, n_words: int, length: int, n_topics: int, dtype: str = "float32") -> Any:
    """Sparse tf-idf of about `length` different words. Words follow Zipf's law: a row takes
    some from the common order, and the rest from the order of its topic, row % n_topics.
    """
    from scipy import sparse

    rng, n_draws = np.random.default_rng(0), int(1.08 * length)
    chances = 1 / (np.arange(n_words) + 10)
    words = rng.choice(n_words, (n_rows, n_draws), p=chances / chances.sum()).astype(np.int32)
    orders = np.array([rng.permutation(n_words) for _ in range(n_topics)])
    own = np.s_[:, : n_draws // 2]
    words[own] = orders[np.arange(n_rows)[:, None] % n_topics, words[own]]
    starts = np.arange(0, words.size + 1, n_draws, np.int32)
    X = sparse.csr_array((np.ones(words.size, dtype), words.ravel(), starts), (n_rows, n_words))
    X.sum_duplicates()
    X.data *= np.log(n_rows / np.bincount(X.indices)[X.indices], dtype=dtype) + 1
    return X
