"""Robust NMF as papers implement it: reweighted multiplicative updates in NumPy."""

import numpy as np

from fastunsup.losses import Loss


def objective(X: np.ndarray, fit: np.ndarray, loss: Loss, scale: float) -> float:
    sizes = np.linalg.norm(X - fit, axis=1) if loss.per_sample else abs(X - fit)
    return float(scale**2 * loss.value(sizes / scale).sum())


def factorise(X: np.ndarray, rank: int, loss: Loss, scale: float, n_iterations: int) -> np.ndarray:
    """WH. The weights are taken once per iteration, and the large arrays are reused."""
    rng, size = np.random.default_rng(0), 2 * np.sqrt(X.mean() / rank)
    W, H = size * rng.random((len(X), rank)), size * rng.random((rank, X.shape[1]))
    fit, work = np.empty_like(X), np.empty_like(X)
    for _ in range(n_iterations):
        np.subtract(X, np.matmul(W, H, out=fit), out=work)
        if loss.per_sample:
            weights = loss.weight(np.sqrt(np.einsum("ij,ij->i", work, work)) / scale)[:, None]
            W *= X @ H.T / (W @ (H @ H.T) + 1e-12)
            H *= (weights * W).T @ X / ((weights * W).T @ W @ H + 1e-12)
            continue
        weights = loss.weight(np.multiply(np.abs(work, out=work), 1 / scale, out=work))
        np.multiply(weights, X, out=work)
        W *= work @ H.T / (np.multiply(fit, weights, out=fit) @ H.T + 1e-12)
        H *= W.T @ work / (W.T @ np.multiply(np.matmul(W, H, out=fit), weights, out=fit) + 1e-12)
    return W @ H
