import numpy as np
import pytest
from scipy.optimize import nnls

from fastunsup.estimators.nmf.factoriser import as_factor
from fastunsup.kernels.factorization import (
    BIN_EDGES,
    Problem,
    gram_of,
    improve_coefficients,
    summarise_coefficients,
)
from fastunsup.kernels.hals import Descent, improve
from fastunsup.kernels.losses import Huber, Squared
from fastunsup.kernels.nnls import polish
from tests.helpers import assert_close, frozen

UNIT, SCALE, SWEEPS, MOMENTUM = 2.0, 0.25, 2, 0.5


def plain_hals(factor, targets, gram):
    new = factor.astype(float)
    for _ in range(SWEEPS):
        for j in range(len(new)):
            new[j] = np.maximum(new[j] + (targets[j] - gram[j] @ new) / gram[j, j], 0)
    return np.maximum(new + MOMENTUM * (new - factor), 0), new


def assert_factor(actual, expected, dtype):
    for found, wanted in zip(actual, expected, strict=True):
        assert_close(found[: len(wanted), : wanted.shape[1]], wanted, dtype, 2000)


@pytest.fixture
def factors(shape, dtype, rng):
    n_rows, n_features, rank = shape
    W, H = (rng.uniform(0.1, 1, (rank, n)).astype(dtype) / rank**0.5 for n in (n_rows, n_features))
    return rng.uniform(0.5, 2, (n_rows, n_features)).astype(dtype), W.astype(dtype), H.astype(dtype)


def test_improve(factors, dtype):
    X, W, H = factors
    gram = gram_of(as_factor(W, dtype).point, len(X))
    found = improve(as_factor(H, dtype), W @ X, Descent(gram.astype(dtype), SWEEPS, 0.0, MOMENTUM))
    assert_factor(found, plain_hals(H, W @ X, W.astype(float) @ W.T), dtype)


@pytest.mark.parametrize("loss", [None, Huber(SCALE)])
def test_both_passes(factors, loss, dtype):
    X, W, H = factors
    fit, target = W.T.astype(float) @ H, X / UNIT
    if loss:
        X.flat[1::7] = np.nan
        residuals = X / UNIT - fit
        target = fit + np.nan_to_num(residuals).clip(-SCALE, SCALE)
    X, problem = frozen(X), Problem(as_factor(H, dtype).point, UNIT, loss)

    descent = Descent(gram_of(problem.components, X.shape[1]).astype(dtype), SWEEPS, 0.0, MOMENTUM)
    found = improve_coefficients(X, as_factor(W, dtype), problem, descent)
    assert_factor(found, plain_hals(W, H @ target.T, H.astype(float) @ H.T), dtype)

    summary = summarise_coefficients(X, as_factor(W, dtype).point, problem)
    assert_close(summary.products[: len(W)], W @ target, dtype)
    assert_close(summary.gram[: len(W), : len(W)], W.astype(float) @ W.T)
    if loss:
        sizes = abs(residuals)
        values = np.where(sizes < SCALE, sizes**2 / 2, SCALE * (sizes - SCALE / 2))
        assert_close(summary.loss, np.nansum(values), dtype)
        expected = np.histogram(sizes[::4], BIN_EDGES)[0]
        assert abs(summary.histogram.cumsum() - expected.cumsum()).max() <= 1
        assert summary.histogram.sum() == expected.sum()


@pytest.mark.parametrize("loss", [None, Squared(1.0)])
def test_polish(shape, loss, rng):
    n_rows, n_features, rank = shape[0] // 8 + 1, shape[1], 6 * shape[2]
    X, H, W = (rng.random(s) for s in ((n_rows, n_features), (rank, n_features), (n_rows, rank)))
    if loss:
        X[:, 1::3] = np.nan
    polish(frozen(X), UNIT, H, loss, W)
    seen = ~np.isnan(X[0])
    for row, found in zip(X[:, seen] / UNIT, W, strict=True):
        best = nnls(H[:, seen].T, row, maxiter=10_000)[1]
        assert np.linalg.norm(row - found @ H[:, seen]) == pytest.approx(best, abs=1e-5)
    assert W.min() >= 0
