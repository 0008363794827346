import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import cluster

from fastunsup import ConvergenceWarning, KMeans, io
from tests.helpers import assert_close, blobs, squared_distances


def assert_consistent(model, X, weights=1):
    distances = squared_distances(X, model.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    assert model.inertia_ == pytest.approx((distances.min(axis=1) * weights).sum(), rel=1e-9, abs=0)
    assert model.inertia_ == model.loss_history_[-1]
    assert len(model.loss_history_) == model.n_iter_ + 1
    assert (np.diff(model.loss_history_) <= 1e-9 * model.loss_history_[:-1]).all()


@pytest.mark.parametrize(("max_iter", "tol"), [(1, 0), (5, 0), (300, 0), (300, 1e-3)])
def test_given_centres_match_scikit_learn(max_iter, tol, rng):
    X = blobs(rng, 2000, 5, 7, spread=1.5)
    settings = {"init": X[:9], "n_init": 1, "max_iter": max_iter, "tol": tol}
    ours, theirs = KMeans(9, **settings).fit(X), cluster.KMeans(9, **settings).fit(X)
    assert_close(ours.cluster_centers_, theirs.cluster_centers_)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.loss_history_[0] == pytest.approx(squared_distances(X, X[:9]).min(axis=1).sum())
    assert_consistent(ours, X)


@given(
    st.integers(1, 400),
    st.integers(1, 20),
    st.integers(1, 12),
    st.sampled_from(["k-means++", "random"]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([1e-8, 1, 1e8]),
)
def test_any_fit_is_consistent(n_rows, n_features, k, init, dtype, scale):
    X = (blobs(np.random.default_rng(n_rows), n_rows, n_features, 3) * scale).astype(dtype)
    assert_consistent(KMeans(min(k, n_rows), init=init, random_state=0).fit(X), X)


@pytest.mark.parametrize("sides", [[1e5], [-1e5, 1e5]])
def test_far_float32_blobs(sides, rng):
    truth = np.array([[side + gap, side] for side in sides for gap in (0, 12)])
    X = (truth.repeat(200, axis=0) + rng.normal(size=(200 * len(truth), 2))).astype(np.float32)
    model = KMeans(len(truth), random_state=0).fit(X)
    assert_consistent(model, X)
    assert (np.bincount(model.labels_) == 200).all()


def test_outlier_passing_through_a_cluster_leaves_no_trace(rng):
    X = np.vstack([rng.normal(size=(200, 2)), [[1e13, 0]]])
    model = KMeans(2, init=[[0, 0], [2.1e13, 0]], tol=0).fit(X)
    assert_consistent(model, X)
    assert_close(model.cluster_centers_[model.labels_[0]], X[:200].mean(axis=0), slack=1e4)


@pytest.mark.parametrize("max_iter", [1, 2, 300])
def test_centre_nearest_to_no_row(max_iter, rng):
    X = blobs(rng, 200, 2, 3)
    model = KMeans(4, init=[*X[:3], [1e3, 1e3]], max_iter=max_iter).fit(X)
    assert_consistent(model, X)
    assert len(set(model.labels_)) == 4


@pytest.mark.parametrize("init", ["k-means++", "random", "same"])
@pytest.mark.parametrize("k", [12, 19, 20])
def test_repeated_rows_fill_every_cluster(k, init, dtype, rng):
    X = rng.normal(size=(20, 3)).astype(dtype).repeat(rng.integers(1, 60, 20), axis=0)
    model = KMeans(k, init=X[[0] * k] if init == "same" else init, random_state=0).fit(X)
    assert len(set(model.labels_)) == k


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_more_clusters_than_distinct_rows(init, dtype, rng):
    X = rng.normal(size=(5, 3)).astype(dtype).repeat(30, axis=0)
    with pytest.warns(ConvergenceWarning, match="Only 5 of the 9 .* distinct rows"):
        model = KMeans(9, init=init, random_state=0).fit(X)
    assert model.n_iter_ <= 2
    assert model.inertia_ == 0


def test_integer_weights_are_repeats(rng):
    X, weights = blobs(rng, 500, 4, 5, spread=1), rng.integers(4, size=500)
    weighted = KMeans(6, init=X[:6]).fit(X, sample_weight=weights)
    repeated = KMeans(6, init=X[:6]).fit(X.repeat(weights, axis=0))
    assert_close(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_close(weighted.loss_history_, repeated.loss_history_)
    assert_consistent(weighted, X, weights)


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        KMeans(2).fit(np.eye(3), sample_weight=weights)


def test_sums_do_not_saturate():
    X = np.ones((2**24 + 1000, 1), np.float32)
    X[::2] = 3
    model = KMeans(1, init=[[0]]).fit(X)
    assert (model.cluster_centers_[0, 0], model.inertia_) == (2, len(X))


def test_known_tile_errors(data):
    X = io.read_matrix(data("tiles/tiles.mat"))
    for k, error in (2, 60525.46), (4, 31347.78), (8, 22063.10):
        model = KMeans(k, n_init=30, tol=0, random_state=0).fit(X)
        assert model.inertia_ / len(X) == pytest.approx(error, abs=0.01)


def test_known_first_step(data):
    X, start = io.read_matrix(data("ex7/ex7data2.mat")), [[3, 3], [6, 2], [8, 5]]
    assert KMeans(3, init=start).fit(start).predict(X[:3]).tolist() == [0, 2, 1]
    expected = [[2.428301, 3.157924], [5.813503, 2.633656], [7.119387, 3.616684]]
    found = KMeans(3, init=start, max_iter=1).fit(X).cluster_centers_
    np.testing.assert_allclose(found, expected, atol=1e-6)
