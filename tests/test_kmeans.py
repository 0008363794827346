import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import cluster

from fastunsup import ConvergenceWarning, KMeans, io
from fastunsup.estimators.validation import check_matrix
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


@pytest.mark.parametrize(("n_features", "k", "n_blobs"), [(2, 150, 40), (40, 60, 30), (200, 40, 1)])
def test_skipping_work_gives_plain_lloyd(n_features, k, n_blobs, rng):
    X = blobs(rng, 2500, n_features, n_blobs, spread=1)
    model, centres = KMeans(k, init=X[:k], max_iter=15, tol=0).fit(X), X[:k]
    for loss in model.loss_history_[:-1]:
        distances = cdist(X, centres, "sqeuclidean")
        assert loss == pytest.approx(distances.min(axis=1).sum(), rel=1e-10)
        centres = np.array([X[distances.argmin(axis=1) == j].mean(axis=0) for j in range(k)])
    assert_close(model.cluster_centers_, centres)


@pytest.mark.parametrize("n_rows", [3000, 60_000])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_search_finds_the_grid_that_lloyd_misses(n_rows, init, rng):
    truth = 7.0 * np.indices((8, 8)).reshape(2, -1).T
    X = truth[np.arange(n_rows) % 64] + rng.normal(size=(n_rows, 2))
    best = KMeans(64, init=truth).fit(X).inertia_
    assert KMeans(64, init=init, random_state=0).fit(X).inertia_ < 1.001 * best
    assert KMeans(64, init=init, search=0, n_init=1, random_state=0).fit(X).inertia_ > 1.05 * best
    assert KMeans(64, init=X[:192:3] / 2, search=1, random_state=0).fit(X).inertia_ < 1.001 * best


@pytest.mark.parametrize("search", [0, 1])
def test_a_few_far_rows_among_many_get_their_centres(search, rng):
    X = rng.normal(size=(200_000, 2))
    X[[5, 777, 150_000]] = [1e4, 0], [0, 1e4], [-1e4, 0]
    labels = KMeans(4, search=search, random_state=0).fit_predict(X)
    assert sorted(np.bincount(labels)) == [1, 1, 1, len(X) - 3]


@pytest.mark.parametrize("row", [0, 501, -1])
@pytest.mark.parametrize("value", [1e12, 1e20, 9.97e36, 1e120])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_one_huge_row_costs_one_centre(row, value, init, rng):
    X = blobs(rng, 1000, 4, 20, spread=20)
    best = KMeans(20, init=X[:20]).fit(X).inertia_
    X[row] = value
    assert KMeans(21, init=init, random_state=0).fit(X).inertia_ <= best


def test_far_start_does_not_loosen_the_tolerance(rng):
    X, start = rng.normal(size=(3000, 2)) + 1e10, rng.normal(size=(8, 2))
    assert (
        KMeans(8, init=start).fit(X).inertia_ < 1.01 * KMeans(8, init=start, tol=0).fit(X).inertia_
    )


def test_many_empty_clusters_are_refilled_together(rng):
    X = rng.normal(size=(100, 2)).repeat(100, axis=0)
    model = KMeans(100, init=np.zeros((100, 2))).fit(X)
    assert len(set(model.labels_)) == 100
    assert model.n_iter_ < 10


def test_cosine_with_too_few_directions_ends_promptly(dtype, rng):
    for _ in range(10):
        X = rng.normal(size=(4, 5)).repeat(20, axis=0).astype(dtype)
        with pytest.warns(ConvergenceWarning, match="distinct rows"):
            assert KMeans(7, metric="cosine", random_state=0).fit(X).n_iter_ < 10


def test_cosine_of_rows_that_cancel():
    model = KMeans(1, metric="cosine").fit([[1, 0], [-1, 0]])
    assert (np.linalg.norm(model.cluster_centers_), model.inertia_) == (1, 2)


@pytest.mark.parametrize("weight", [1e7, 1e15])
def test_one_heavy_row_only_pins_a_centre(weight, rng):
    X, weights = blobs(rng, 30_000, 2, 10, spread=30), np.r_[weight, np.ones(29_999)]
    best = KMeans(10, init=X[:10]).fit(X, sample_weight=weights).inertia_
    assert KMeans(10, random_state=0).fit(X, sample_weight=weights).inertia_ < 1.01 * best


def test_rows_of_zero_weight_pull_no_centre(rng):
    X, weights = np.vstack([blobs(rng, 90, 2, 3), np.full((50, 2), 1e3)]), np.arange(140) < 90
    assert KMeans(3, random_state=0).fit(X, sample_weight=weights).cluster_centers_.max() < 100


def test_transform_and_score_match_scikit_learn(dtype, rng):
    X, weights = blobs(rng, 300, 7, 4).astype(dtype), rng.random(300)
    ours, theirs = (kind(4, init=X[:4], n_init=1) for kind in (KMeans, cluster.KMeans))
    found = ours.fit_transform(X)
    assert found.dtype == dtype
    assert_close(found, theirs.fit_transform(X), dtype)
    assert ours.score(X, None, weights) == pytest.approx(theirs.score(X, None, weights), 1e-5)
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()


def test_callable_init_is_called_for_each_start(rng):
    X, starts = blobs(rng, 200, 2, 5), []

    def init(X, n_clusters, random_state):
        starts.append(X[random_state.choice(len(X), n_clusters, replace=False)])
        return starts[-1]

    model = KMeans(5, init=init, random_state=0).fit(X)
    assert len(starts) == 10
    assert model.inertia_ == min(KMeans(5, init=start).fit(X).inertia_ for start in starts)


def test_cosine_ignores_lengths_and_blank_rows(dtype, rng):
    X = blobs(rng, 400, 6, 4)
    scaled = np.vstack([X * rng.uniform(0.01, 100, (400, 1)), np.zeros(6)]).astype(dtype)
    model = KMeans(4, metric="cosine", tol=0, random_state=0).fit(scaled)
    distances = np.vstack([cdist(X, model.cluster_centers_, "cosine"), np.ones(4)])
    np.testing.assert_allclose(model.transform(scaled), distances, atol=1e-5)
    np.testing.assert_array_equal(model.labels_[:-1], distances[:-1].argmin(axis=1))
    np.testing.assert_array_equal(model.labels_, model.predict(scaled))
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum(), 1e-5)
    assert model.score(scaled) == pytest.approx(-model.inertia_)
    sums = np.eye(4)[model.labels_[:-1]].T @ (X / np.linalg.norm(X, axis=1, keepdims=True))
    assert_close(model.cluster_centers_, sums / np.linalg.norm(sums, axis=1, keepdims=True), dtype)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("order", ["mixed", "sorted by cluster"])
def test_partial_fit_comes_close_to_fit(metric, order, rng):
    X, model = blobs(rng, 3000, 5, 6), KMeans(6, metric=metric, random_state=0)
    stream = X if order == "mixed" else X[np.argsort(np.arange(3000) % 6)]
    for batch in np.split(stream, [100, 101, *range(200, 3000, 100)]):
        model.partial_fit(batch)
    np.testing.assert_array_equal(model.labels_, model.predict(batch))
    assert model.inertia_ == pytest.approx(-model.score(batch))
    assert -model.score(X) < 1.001 * KMeans(6, metric=metric, random_state=0).fit(X).inertia_


def test_large_integer_input_is_not_copied(rng):
    X = (blobs(rng, 70_000, 64, 5) * 4 + 128).clip(0, 255).astype(np.uint8)
    model = KMeans(5, random_state=0)
    expected = model.fit(X.astype(float)).cluster_centers_
    assert np.shares_memory(check_matrix(X), X)
    assert_close(np.sort(model.fit(X).cluster_centers_, axis=0), np.sort(expected, axis=0))


@pytest.mark.parametrize(
    ("name", "optima"),
    [
        ("iris.txt", {2: 152.348, 3: 78.8514, 5: 46.4462, 8: 29.9889, 10: 25.8340}),
        ("ruspini.txt", {2: 89337.8, 4: 12881.0, 6: 8575.41, 8: 6149.64, 10: 4446.28}),
        ("gr666.txt", {2: 1754012, 5: 485088, 10: 224183, 20: 106276, 50: 35179.5}),
    ],
)
def test_defaults_come_close_to_proven_optima(name, optima, data):
    X = np.loadtxt(data(f"clustering/{name}"), skiprows=1)
    for k, optimum in optima.items():
        inertias = [KMeans(k, random_state=seed).fit(X).inertia_ for seed in range(20)]
        assert 0.99999 * optimum < np.mean(inertias) < 1.01 * optimum


def test_known_tile_errors(data):
    X = io.read_matrix(data("tiles/tiles.mat"))
    for k, error in (2, 60525.46), (4, 31347.78), (8, 22063.10):
        model = KMeans(k, n_init=30, tol=0, random_state=0).fit(X)
        # The published figures are the best of 30 runs, not proven optima: 22062.07 exists.
        assert 0.9999 * error < model.inertia_ / len(X) < error + 0.01


def test_known_first_step(data):
    X, start = io.read_matrix(data("ex7/ex7data2.mat")), [[3, 3], [6, 2], [8, 5]]
    assert KMeans(3, init=start).fit(start).predict(X[:3]).tolist() == [0, 2, 1]
    expected = [[2.428301, 3.157924], [5.813503, 2.633656], [7.119387, 3.616684]]
    found = KMeans(3, init=start, max_iter=1).fit(X).cluster_centers_
    np.testing.assert_allclose(found, expected, atol=1e-6)
