import numpy as np
import pytest

from fastunsup.kernels.arrays.transpose import transposed
from fastunsup.kernels.linalg import gram
from fastunsup.kernels.linalg.few_feature_moments import narrow_moments
from fastunsup.kernels.linalg.projection import combine_rows, project, residuals
from fastunsup.kernels.linalg.reconstruction import expand
from fastunsup.kernels.parallel.merging import add_up
from tests.helpers import assert_close, frozen


@pytest.fixture
def problem(shape, dtype, rng):
    X, origin = rng.normal(size=shape[:2]).astype(dtype), rng.normal(size=shape[1]).astype(dtype)
    return frozen(X), origin, X.astype(float) - origin, rng.normal(size=shape[:0:-1])


def test_project_and_back(problem, dtype):
    X, origin, centred, axes = problem
    coordinates = centred @ axes.T
    assert_close(project(X, origin, axes), coordinates, dtype)
    assert_close(combine_rows(X, origin, coordinates.T), coordinates.T @ centred, dtype)


def test_residuals(problem, dtype, rng):
    X, origin, centred, axes = problem
    basis, emphases, penalties = (
        rng.random(axes.shape),
        rng.random(len(origin)),
        rng.random(len(axes)),
    )
    coordinates = centred @ axes.T
    terms = np.hstack([(centred - coordinates @ basis) * emphases, coordinates * penalties])
    found = residuals(X, origin, axes, basis, emphases, penalties)
    assert_close(found, np.square(terms).sum(axis=1), dtype)


@pytest.mark.parametrize("between_rows", [False, True])
@pytest.mark.parametrize("repeats", [1, 5])
def test_gram(problem, between_rows, repeats, dtype, rng, monkeypatch):
    monkeypatch.setattr(gram, "GRAM_BAND_ENTRIES", 40_000)
    X, origin = frozen(np.tile(problem[0], (repeats, repeats))), np.tile(problem[1], repeats)
    Z = X.astype(float) - origin if between_rows else (X.astype(float) - origin).T
    scales = rng.random(Z.shape[1])
    assert_close(gram.gram(X, origin, scales, between_rows), Z * scales**2 @ Z.T, dtype)


@pytest.mark.parametrize("weighted", [False, True])
def test_narrow_moments(shape, weighted, dtype, rng):
    X = frozen(rng.normal(size=(7 * shape[0] - 6, min(shape[1], 20))).astype(dtype))
    weights, origin = rng.random(len(X) * weighted), X[0] + dtype(1)
    Z, w = X - origin.astype(float), weights if weighted else np.ones(len(X))
    found = narrow_moments(X, weights, origin, False)
    for (part,), expected in zip(found, (w.sum(), w @ Z, Z.T * w @ Z), strict=True):
        assert_close(part, expected, dtype)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (67, 24, 5), (3, 25, 2), (3001, 33, 3), (901, 141, 6)]
)
def test_expand(shape, dtype, rng):
    n_rows, n_features, rank = shape
    Y, basis = rng.normal(size=(n_rows, rank)), rng.normal(size=(rank, n_features))
    found = expand(frozen(Y.astype(dtype)), basis.astype(dtype), offset := rng.random(n_features))
    assert_close(found, Y @ basis + offset, dtype)


def test_transposed(problem):
    np.testing.assert_array_equal(transposed(problem[0]), problem[0].T)


@pytest.mark.parametrize("shape", [(1, 5), (3, 2, 2), (9, 101, 103)])
def test_add_up(shape, rng):
    parts = rng.random(shape)
    np.testing.assert_array_equal(add_up(parts.copy()), parts.sum(axis=0))
