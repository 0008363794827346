import numpy as np
import pytest
from sklearn import decomposition

from fastunsup import PCA, io
from tests.helpers import assert_close


def with_spectrum(rng, n_rows, n_features, singular_values):
    left = rng.normal(size=(n_rows, len(singular_values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return left * singular_values @ np.linalg.qr(rng.normal(size=(n_features, left.shape[1])))[0].T


@pytest.mark.parametrize("shape", [(300, 12), (12, 300), (40, 40)])
@pytest.mark.parametrize("n_components", [1, 5, 0.9])
def test_matches_scikit_learn(shape, n_components, dtype, rng):
    X = (with_spectrum(rng, *shape, 0.8 ** np.arange(11)) + rng.random(shape[1]) / 9).astype(dtype)
    ours = PCA(n_components).fit(X)
    theirs = decomposition.PCA(n_components, svd_solver="full").fit(X.astype(float))
    names = "components explained_variance explained_variance_ratio singular_values mean"
    for name in [*names.split(), "noise_variance", "n_components"]:
        assert_close(getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"), dtype, 2000)
    coordinates = ours.fit_transform(X)
    assert_close(coordinates, theirs.transform(X), dtype, 2000)
    assert_close(ours.inverse_transform(coordinates), theirs.inverse_transform(coordinates), dtype)


@pytest.mark.parametrize("shape", [(100, 7), (7, 100), (2, 1)])
@pytest.mark.parametrize("standardize", [False, True])
def test_all_components_rebuild_the_data(shape, standardize, rng):
    X = np.column_stack([rng.normal(size=shape) * rng.random(shape[1]), np.full(shape[0], 0.1)])
    model = PCA(standardize=standardize).fit(X)
    assert_close(model.inverse_transform(model.transform(X)), X)
    assert_close(model.components_ @ model.components_.T, np.eye(min(X.shape)))
    assert_close(model.scale_[:-1], X[:, :-1].std(axis=0, ddof=1) ** standardize)
    assert model.scale_[-1] == 1


def test_shift_changes_nothing_in_float32(rng):
    line = rng.normal(size=(5000, 1)) * [1, -1]
    model = PCA(1).fit((line + 2e4).astype(np.float32))
    assert model.explained_variance_[0] == pytest.approx(line.var(axis=0, ddof=1).sum(), rel=1e-4)
    np.testing.assert_allclose(model.components_[0], [0.5**0.5, -(0.5**0.5)], atol=1e-4)


def test_small_variances_are_accurate(rng):
    values = np.logspace(0, -9, 10)
    model = PCA().fit(with_spectrum(rng, 1000, 10, values))
    np.testing.assert_allclose(model.singular_values_, values, rtol=1e-6)


def test_row_order_does_not_change_signs(rng):
    X = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 2))
    expected = PCA(standardize=True).fit(X).components_
    for _ in range(10):
        assert_close(PCA(standardize=True).fit(rng.permutation(X)).components_, expected)


def test_known_projection(data):
    X = io.read_matrix(data("ex7/ex7data1.mat"))
    model = PCA(1, standardize=True).fit(X)
    np.testing.assert_allclose(model.components_, [[0.707107, 0.707107]], atol=1e-6)
    np.testing.assert_allclose(model.transform(X[:1]), [[-1.481274]], atol=1e-6)
    rebuilt = (model.inverse_transform(model.transform(X[:1])) - model.mean_) / model.scale_
    np.testing.assert_allclose(rebuilt, [[-1.047419, -1.047419]], atol=1e-6)
