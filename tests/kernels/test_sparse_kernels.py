import numpy as np
import pytest
from scipy import sparse
from scipy.special import kl_div

from fastunsup.kernels.kmeans import cluster_sums
from fastunsup.kernels.kmeans.codebook import encode
from fastunsup.kernels.kmeans.distances import distances
from fastunsup.kernels.kmeans.nearest import assign
from fastunsup.kernels.linalg import projection
from fastunsup.kernels.linalg.gram import gram
from fastunsup.kernels.linalg.moments import moments
from fastunsup.kernels.nmf import loss_terms
from fastunsup.kernels.nmf.sweep import Data, sweep_columns, sweep_rows
from fastunsup.kernels.sparse import as_sparse
from tests.helpers import assert_close, squared_distances
from tests.kernels.test_nmf_kernels import assert_padded, side


@pytest.fixture
def problem(shape, dtype, rng):
    n_rows, n_features, k = shape
    X = (rng.random((n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.6)).astype(dtype)
    return X.astype(float), as_sparse(sparse.csr_array(X), dtype), rng.random((5 * k, n_features))


def test_k_means(problem, rng):
    X, S, centres = problem
    squares, book = squared_distances(X, centres), encode(centres, S.dtype, float)
    np.testing.assert_array_equal(labels := assign(S, book), squares.argmin(axis=1))
    assert_close(distances(S, book) ** 2, squares, slack=2000)
    assert_close(cluster_sums.squared_errors(S, centres, labels), squares.min(axis=1), slack=1e6)

    weights, old = rng.random(len(X)), rng.integers(-1, len(centres), len(X), np.int32)
    change = np.equal.outer(labels, range(len(centres))) * 1 - np.equal.outer(
        old, range(len(centres))
    )
    offsets = np.einsum("i,ij,ijf->jf", weights, change, X[:, None] - centres)
    totals = weights @ (change * squares), weights @ change, change.sum(0), abs(change).sum(0)
    found = cluster_sums.tally(S, weights, centres, old, labels)
    assert_close(found, np.column_stack([offsets, *totals]))
    np.testing.assert_array_equal(old, labels)


def test_centred_products(problem, rng):
    X, S, axes = problem
    (origin, scales), factors = rng.random((2, X.shape[1])), rng.random((3, len(X)))
    Z, penalties = X - origin, rng.random(len(axes))
    errors = (
        np.square((Z - Z @ axes.T @ axes) * scales).sum(1) + np.square(Z @ axes.T) @ penalties**2
    )
    _, (first,), (second,) = moments(S, factors[0], origin[None], diagonal=True)
    for found, expected in (
        (projection.project(S, origin, axes), Z @ axes.T),
        (projection.combine_rows(S, origin, factors), factors @ Z),
        (projection.residuals(S, origin, axes, axes, scales, penalties), errors),
        (gram(S, origin, scales, True), Z * scales**2 @ Z.T),
        (np.array([first, second]), np.array([factors[0] @ Z, factors[0] @ Z**2])),
    ):
        assert_close(found, expected, slack=1e4)


@pytest.mark.parametrize("divergence", [False, True])
def test_sweeps(divergence, problem, dtype, rng):
    X, S, H = problem
    W, H = rng.random((len(H), len(X))).astype(dtype) / len(H), H.astype(dtype)
    fit, sides = W.T.astype(float) @ H, [side(F, *np.ones((2, F.shape[1]))) for F in (W, H)]
    rule = (
        loss_terms.Rule(loss_terms.kullback_leibler, (1e-12, 1))
        if divergence
        else loss_terms.Rule(loss_terms.squared)
    )
    operand, losses = (X / fit, kl_div(X, fit)) if divergence else (X, (X - fit) ** 2 / 2)
    for sweep, product, axis in (sweep_rows, H @ operand.T, 1), (sweep_columns, W @ operand, 0):
        found = sweep(Data(S, np.empty((0, 0), dtype)), *sides, rule, 1)
        assert_padded(found.products[0], product, dtype)
        assert_padded(found.sums, losses.sum(axis)[None], dtype)
