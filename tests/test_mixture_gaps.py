"""Mixtures of rows with missing values."""

import dask.array as da
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from fastunsup import GaussianMixture, load, selection


@pytest.fixture(params=["full", "tied", "diag", "spherical"])
def kind(request):
    return request.param


@pytest.fixture
def gapped(rng):
    groups = np.arange(1200) % 3
    X = rng.normal(size=(1200, 6)) + 9 * np.tile(np.eye(3), 2)[groups] * [1, 1, 1, -1, -1, -1]
    return np.where(rng.random(X.shape) < 0.15, np.nan, X), groups


def test_gaps_make_no_group(kind, gapped, dtype, tmp_path):
    X, groups = gapped[0].astype(dtype), gapped[1]
    GaussianMixture(3, covariance_type=kind, random_state=0).fit(X).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert adjusted_rand_score(groups, model.predict(X)) > 0.98
    assert model.loss_history_[-1] == pytest.approx(-model.score(X) * len(X), rel=1e-5)
    imputed = model.impute(X)
    assert imputed.dtype == dtype
    np.testing.assert_array_equal(imputed[X == X], X[X == X])
    assert np.isfinite(imputed).all()


def test_one_gaussian_has_the_closed_form_of_a_regression(rng):
    X = rng.normal(size=(500, 2)) @ [[1, 2], [0, 1]]
    seen = X[:, 0] < 0.3
    slope, intercept = np.polyfit(*X[seen].T, 1)
    X[~seen, 1] = np.nan
    model = GaussianMixture(tol=1e-9).fit(X)
    np.testing.assert_allclose(
        model.means_[0], np.polyval([[1, slope], [0, intercept]], X[:, 0].mean()), atol=1e-4
    )
    np.testing.assert_allclose(
        model.impute(X)[~seen, 1], intercept + slope * X[~seen, 0], atol=1e-3
    )


@pytest.mark.parametrize("start", ["k-means++", "random_from_data", "random"])
def test_loss_never_rises(kind, start, gapped):
    model = GaussianMixture(4, covariance_type=kind, init_params=start, search=0, tol=0)
    losses = model.set_params(max_iter=20, random_state=0).fit(gapped[0]).loss_history_
    assert (np.diff(losses) < 1e-8).all()


def test_weights_batches_and_partitions_agree(kind, gapped, rng):
    X, weights = gapped[0], rng.integers(3, size=1200)

    def model():
        start = 9 * np.tile(np.eye(3), 2) * [1, 1, 1, -1, -1, -1]
        return GaussianMixture(3, covariance_type=kind, init_params=start, random_state=0)

    expected = model().fit(repeats := X.repeat(weights, axis=0))
    lazy = da.from_array(repeats, (500, 6))
    for found in model().fit(X, sample_weight=weights), model().fit(lazy):
        np.testing.assert_allclose(found.covariances_, expected.covariances_, atol=1e-9)
    np.testing.assert_allclose(expected.impute(lazy).compute(), expected.impute(repeats))
    stream = model()
    for batch in np.array_split(repeats, 4):
        stream.partial_fit(batch)
    assert stream.score(repeats) == pytest.approx(expected.score(repeats), abs=0.01)


def test_empty_rows_and_columns(gapped):
    X = gapped[0]
    model = selection.choose_mixture(X, range(2, 5), "diag", random_state=0).best
    assert model.n_components == 3
    nothing = np.full((1, 6), np.nan)
    assert model.score_samples(nothing) == pytest.approx(0)
    np.testing.assert_allclose(model.predict_proba(nothing)[0], model.weights_)
    np.testing.assert_allclose(model.impute(nothing)[0], model.weights_ @ model.means_)
    X[:, 4] = np.nan
    assert np.isfinite(model.partial_fit(X).covariances_).all()
    with pytest.raises(ValueError, match=r"Column 4 .* has no value"):
        model.fit(X)


def test_columns_of_very_different_sizes(kind, gapped):
    X, groups = gapped
    X = np.c_[X * 1e-60, np.full(len(X), 1e40)]
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert kind == "spherical" or adjusted_rand_score(groups, model.predict(X)) > 0.98
