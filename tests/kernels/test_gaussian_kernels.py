import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import Covariance, multivariate_normal

from fastunsup.kernels.linalg.cholesky import whiteners
from fastunsup.kernels.linalg.moments import moments
from fastunsup.kernels.mixture.density import encode_gaussians, posterior
from fastunsup.kernels.mixture.em_pass import em_pass
from tests.helpers import assert_close, frozen


def assert_moments(actual, X, shares, origins, dtype):
    offsets = X.astype(float)[:, None] - origins
    assert_close(actual.weight, shares.sum(axis=0), dtype, 2000)
    assert_close(actual.first, np.einsum("nk,nkd->kd", shares, offsets), dtype, 2000)
    pattern = "nk,nkd,nke->kde" if actual.second.ndim == 3 else "nk,nkd,nkd->kd"
    assert_close(actual.second, np.einsum(pattern, shares, offsets, offsets), dtype, 2000)


@pytest.fixture
def problem(shape, dtype, rng):
    n_rows, n_features, n_groups = shape
    X = frozen(rng.normal(size=(n_rows, n_features)).astype(dtype))
    return X, rng.random(n_rows), rng.normal(size=(n_groups, n_features)).astype(dtype) / 4


def test_moments(problem, dtype, rng):
    X, weights, origins = problem
    labels = rng.integers(len(origins), size=len(X), dtype=np.int32)
    shares = np.eye(len(origins))[labels] * weights[:, None]
    assert_moments(moments(X, weights, origins, labels), X, shares, origins, dtype)
    together = moments(X, np.empty(0), origins[:1], labels[:0])
    assert_moments(together, X, np.ones((len(X), 1)), origins[:1], dtype)


@pytest.mark.parametrize("form", ["full", "tied", "diag"])
def test_densities_and_em_pass(problem, form, dtype, rng):
    X, weights, means = problem
    n_components, n_features = means.shape
    noise = rng.normal(size=(n_components, n_features, n_features)) / (4 * n_features)
    matrices, priors = np.triu(noise) + np.eye(n_features), rng.dirichlet([5] * n_components)
    factors = {"full": matrices, "tied": matrices[:1], "diag": matrices.diagonal(0, 1, 2)}[form]
    matrices = factors[:, None] * np.eye(n_features) if form == "diag" else factors
    scores = np.log(priors) + np.column_stack(
        [
            multivariate_normal(mean, Covariance.from_precision(factor @ factor.T)).logpdf(X)
            for mean, factor in zip(means, np.resize(matrices, noise.shape), strict=True)
        ]
    )
    densities = logsumexp(scores, axis=1)
    shares = np.exp(scores - densities[:, None])

    mixture = encode_gaussians(priors, means, factors, dtype)
    found = posterior(X, mixture, True)
    assert_close(found.log_densities, densities, dtype)
    assert_close(found.responsibilities, shares, dtype, 2000)
    np.testing.assert_array_equal(found.labels, scores.argmax(axis=1))
    for given, each in (weights, weights), (np.empty(0), np.ones(len(X))):
        loss, summed = em_pass(X, given, mixture, form != "full")
        assert_close(loss, -each @ densities, dtype)
        assert_moments(summed, X, shares * each[:, None], means, dtype)


def test_whiteners(shape, rng):
    _, size, count = shape
    roots = rng.normal(size=(count + 1, size, 2 * size)) * np.geomspace(1e-6, 1e6, size)[:, None]
    covariances = roots @ roots.swapaxes(1, 2)
    covariances[0, size // 2, size // 2] *= -1
    failed, *found = whiteners(covariances)
    assert np.isnan(failed[-1, -1])
    identities = np.array(found) @ np.linalg.cholesky(covariances[1:])
    np.testing.assert_allclose(
        identities, np.broadcast_to(np.eye(size), identities.shape), atol=1e-9
    )
