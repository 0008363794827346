import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import Covariance, multivariate_normal

from fastunsup.kernels.linalg.cholesky import whiteners
from fastunsup.kernels.linalg.moments import moments
from fastunsup.kernels.mixture.cuts import GAUSSIAN_SCORE, best_cuts
from fastunsup.kernels.mixture.density import along_means, encode_gaussians, posterior
from fastunsup.kernels.mixture.em_pass import em_pass
from fastunsup.kernels.mixture.overlaps import add_overlaps, draw_labels
from fastunsup.kernels.mixture.patterns import (
    em_pass_with_gaps,
    impute,
    pattern_order,
    posterior_with_gaps,
)
from fastunsup.kernels.mixture.update import centre, divided, precision_traces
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


def random_mixture(form, means, rng):
    """Return the weights, the factors in this form, and the same factors as k whole matrices."""
    n_components, n_features = means.shape
    noise = rng.normal(size=(n_components, n_features, n_features)) / (4 * n_features)
    matrices, priors = np.triu(noise) + np.eye(n_features), rng.dirichlet([5] * n_components)
    factors = {
        "full": matrices,
        "tied": matrices[:1],
        "diag": matrices.diagonal(0, 1, 2),
        "spherical": matrices[:, :1, 0].repeat(n_features, axis=1),
    }[form]
    matrices = factors[:, None] * np.eye(n_features) if factors.ndim == 2 else factors
    return priors, factors, np.resize(matrices, noise.shape)


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_densities_and_em_pass(problem, form, dtype, rng):
    X, weights, means = problem
    priors, factors, matrices = random_mixture(form, means, rng)
    scores = np.log(priors) + np.column_stack(
        [
            multivariate_normal(mean, Covariance.from_precision(factor @ factor.T)).logpdf(X)
            for mean, factor in zip(means, matrices, strict=True)
        ]
    )
    densities = logsumexp(scores, axis=1)
    shares = np.exp(scores - densities[:, None])

    mixture = encode_gaussians(priors, means, factors, dtype)
    found = posterior(X, mixture, True)
    assert_close(found.log_densities, densities, dtype)
    assert_close(found.responsibilities, shares, dtype, 2000)
    np.testing.assert_array_equal(found.labels, scores.argmax(axis=1))
    assert_close(posterior(X[:1], mixture, False).log_densities, densities[:1], dtype)
    if form == "tied" and 1 < len(means) < X.shape[1] / 4:
        narrow, rest = along_means(mixture)
        shared = np.square((X - mixture.origin.astype(float)) @ rest.T).sum(axis=1) / 2
        assert_close(posterior(X, narrow, False).log_densities - shared, densities, dtype)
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


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize(("n_rows", "d", "k"), [(230, 3, 2), (40, 1, 3), (25, 19, 17)])
def test_rows_with_gaps(n_rows, d, k, form, rng):
    X = np.where(rng.random((n_rows, d)) < 0.3, np.nan, rng.normal(size=(n_rows, d)))
    X[0], X[1] = np.nan, 0
    X, means, weights = frozen(X), rng.normal(size=(k, d)) / 2, rng.random(n_rows)
    priors, factors, matrices = random_mixture(form, means, rng)
    covariances = np.linalg.inv(matrices @ matrices.swapaxes(1, 2))
    scores, offsets, spreads = [], [], []
    for x, seen in zip(X, X == X, strict=True):
        own, z = covariances[:, seen][:, :, seen], (x - means)[:, seen]
        slopes = covariances[:, :, seen] @ (inverses := np.linalg.inv(own))
        distances = np.vecdot(z, np.matvec(inverses, z))
        scores.append(np.log(priors) - (np.linalg.slogdet(2 * np.pi * own)[1] + distances) / 2)
        offsets.append(np.matvec(slopes, z))
        spreads.append(covariances - slopes @ covariances[:, seen])
    densities = logsumexp(scores, axis=1)
    shares = np.exp(scores - densities[:, None])

    mixture = encode_gaussians(priors, means, factors, float)
    found = posterior_with_gaps(X, mixture, True)
    np.testing.assert_allclose(found.log_densities, densities, atol=1e-12)
    np.testing.assert_allclose(found.responsibilities, shares, atol=1e-12)
    np.testing.assert_array_equal(found.labels, shares.argmax(axis=1))
    np.testing.assert_allclose(impute(X, mixture), np.vecmat(shares, offsets + means), atol=1e-12)

    order, diagonal = pattern_order(X), factors.ndim == 2
    loss, summed = em_pass_with_gaps(X[order], weights[order], mixture, diagonal)
    shares *= weights[:, None]
    second = np.einsum(
        "nk,nkde->kde", shares, np.einsum("nkd,nke->nkde", offsets, offsets) + spreads
    )
    assert loss == pytest.approx(-weights @ densities)
    np.testing.assert_allclose(summed.weight, shares.sum(axis=0))
    np.testing.assert_allclose(summed.first, np.einsum("nk,nkd->kd", shares, offsets), atol=1e-10)
    expected = second.diagonal(0, 1, 2) if diagonal else second
    np.testing.assert_allclose(summed.second, expected, atol=1e-10)


def test_update_arithmetic(rng):
    masses, shifts, second = rng.random(3), rng.normal(size=(3, 5)), rng.normal(size=(3, 5, 5))
    lower, floor = np.tril(second), rng.random(5)
    np.testing.assert_allclose(precision_traces(lower, floor), (lower**2 @ floor).sum(axis=1))
    np.testing.assert_allclose(divided(second, masses), second / masses[:, None, None])
    expected = second - np.einsum("k,kd,ke->kde", masses, shifts, shifts)
    centre(masses, shifts, second)
    np.testing.assert_allclose(second, expected)


def test_best_cuts(rng):
    labels, sides = np.arange(6000, dtype=np.int32) % 3, rng.random(6000) < 0.3
    gaps = np.array([[0, 0, 0], [0, 14, 0], [20, -20, 20]])
    X = frozen(rng.normal(size=(6000, 3)) + sides[:, None] * gaps[labels])
    found = best_cuts(X, X, np.ones(6000), labels, rng.normal(size=(4, 1, 3)), np.zeros(3))
    assert found.scores[[0, 3]] == pytest.approx([GAUSSIAN_SCORE, 0], abs=0.03)
    for j in 1, 2:
        cut, true = found.sides[labels == j], sides[labels == j]
        assert (cut == true).all() or (cut != true).all()
    x, cut = X[labels == 1, 1], sides[labels == 1]
    score = np.log(x.var()) / 2
    for half in x[cut], x[~cut]:
        share, variance = len(half) / len(x), (len(half) * half.var() + x.var()) / (len(half) + 1)
        score += share * (0.6 * np.log(share) - np.log(variance) / 2)
    assert found.scores[1] == pytest.approx(score, abs=0.01)


def test_overlaps_and_drawn_labels(rng):
    shares, (weights, uniforms) = rng.dirichlet([9] * 4, 50), rng.random((2, 50))
    draw_labels(shares, uniforms, labels := np.zeros(50, np.int32))
    np.testing.assert_array_equal(labels, (shares.cumsum(axis=1) > uniforms[:, None]).argmax(1))
    add_overlaps(shares, weights, overlaps := np.zeros((4, 4)))
    a, b = shares[:, :, None], shares[:, None]
    lost = (a + b) * np.log(a + b) - a * np.log(a) - b * np.log(b)
    np.testing.assert_allclose(overlaps, np.triu(np.tensordot(weights, lost, 1), 1))
