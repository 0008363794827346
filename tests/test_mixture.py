import numpy as np
import pytest
from sklearn import mixture

from fastunsup import ConvergenceWarning, GaussianMixture, KMeans, io
from tests.helpers import blobs, squared_distances


@pytest.fixture(params=["full", "tied", "diag", "spherical"])
def kind(request):
    return request.param


def parameters(model):
    return np.concatenate([model.weights_, model.means_.ravel(), model.covariances_.ravel()])


def test_matches_scikit_learn_from_the_same_start(kind, rng):
    X, settings = blobs(rng, 1500, 5, 4, spread=1.5), {"covariance_type": kind, "reg_covar": 1e-3}
    start = GaussianMixture(4, init_params=X[[0, 4, 8, 9]], max_iter=0, **settings).fit(X)
    theirs = mixture.GaussianMixture(4, **settings)
    theirs._initialize(X, np.eye(4)[squared_distances(X, X[[0, 4, 8, 9]]).argmin(axis=1)])
    np.testing.assert_allclose(parameters(start), parameters(theirs), 1e-8)

    settings |= {f"{n}_init": getattr(start, f"{n}_") for n in ("weights", "means", "precisions")}
    ours, theirs = (m(4, **settings).fit(X) for m in (GaussianMixture, mixture.GaussianMixture))
    names = (
        "weights means covariances precisions precisions_cholesky n_iter lower_bound lower_bounds"
    )
    for name in names.split():
        np.testing.assert_allclose(getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"), 1e-8)
    for name in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), 1e-8)
    assert ours.loss_history_[-1] == pytest.approx(-ours.score(X) * len(X))


@pytest.mark.parametrize(("reg_covar", "flat"), [(0, False), (None, False), (None, True)])
def test_loss_never_rises(kind, reg_covar, flat, rng):
    X = blobs(rng, 800, 3, 4, spread=1)
    if flat:
        X[:300], X[300:500, 0] = 1, 0
    model = GaussianMixture(5, covariance_type=kind, reg_covar=reg_covar, tol=0, random_state=0)
    losses = model.fit(X).loss_history_
    assert len(losses) == 101
    assert (np.diff(losses) < 1e-6).all()


@pytest.mark.parametrize(
    "case", ["copy", "constant", "all equal", "lone point", "two points", "unused start", "wide"]
)
def test_degenerate_data_gives_valid_covariances(case, kind, dtype, rng):
    X = blobs(rng, 300, 3, 2)
    X = {
        "copy": 1e6 * X[:, [0, 1, 1]],
        "constant": X * [1, 0, 1] + 0.1,
        "all equal": 0 * X,
        "lone point": np.vstack([X, [1e3] * 3]),
        "two points": np.array([[0.0], [10000.3]]),
        "wide": rng.normal(size=(10, 40)),
    }.get(case, X)
    start = [X[0], X[0] + 1e3] if case == "unused start" else "kmeans"
    model = GaussianMixture(2, covariance_type=kind, init_params=start, random_state=0)
    covariances = model.fit(X.astype(dtype)).covariances_.astype(float)
    assert (
        (np.linalg.eigvalsh(covariances) if kind in ("full", "tied") else covariances) > 0
    ).all()
    assert np.isfinite(model.score_samples(X)).all()


@pytest.mark.parametrize("sides", [[1e5], [-1e5, 1e5]])
def test_far_tight_blobs_keep_their_unit_spread(sides, kind, dtype, rng):
    truth = np.array([[side + gap, side] for side in sides for gap in (0, 12)])
    X = (truth.repeat(500, axis=0) + rng.normal(size=(500 * len(truth), 2))).astype(dtype)
    model = GaussianMixture(len(truth), covariance_type=kind, random_state=0).fit(X)
    assert (np.bincount(model.predict(X)) == 500).all()
    assert model.score(X) == pytest.approx(-np.log(2 * np.pi * np.e * len(truth)), abs=0.1)


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random_from_data", "random"])
@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_units_of_a_column_do_not_matter(kind, start, rng):
    X, units = blobs(rng, 20_000, 3, 4, spread=3), np.array([1e-6, 1, 1e6])
    model = GaussianMixture(4, covariance_type=kind, init_params=start, random_state=0)
    expected = model.fit(X).means_
    np.testing.assert_allclose(model.fit(X * units).means_ / units, expected, atol=1e-6)


def test_integer_weights_are_repeats(kind, rng):
    X, weights = blobs(rng, 500, 3, 3, spread=1.5), rng.integers(4, size=500)
    weighted, repeated = (GaussianMixture(3, covariance_type=kind, init_params=X[:3]) for _ in "ab")
    weighted.fit(X, sample_weight=weights)
    repeated.fit(repeats := X.repeat(weights, axis=0))
    np.testing.assert_allclose(parameters(weighted), parameters(repeated), 1e-9)
    assert weighted.bic(X, weights) == pytest.approx(repeated.bic(repeats))


def test_partial_fit(kind, rng):
    X = blobs(rng, 3000, 3, 3, spread=2.5)
    for k, tolerance in (1, 1e-12), (3, 5e-3):
        whole, stream = (GaussianMixture(k, covariance_type=kind, random_state=0) for _ in "ab")
        for batch in np.split(X, [300, 301, 1000, 2000]):
            stream.partial_fit(batch)
        assert stream.score(X) == pytest.approx(whole.fit(X).score(X), abs=tolerance)
    with pytest.raises(ValueError, match="cannot change"):
        stream.set_params(n_components=4).partial_fit(X)


def test_warm_start_goes_on(kind, rng):
    X, settings = rng.random((300, 2)), {"covariance_type": kind, "tol": 0, "random_state": 0}
    twice = GaussianMixture(3, max_iter=5, warm_start=True, **settings).fit(X).fit(X)
    once = GaussianMixture(3, max_iter=10, **settings).fit(X)
    np.testing.assert_allclose(parameters(twice), parameters(once), 1e-9)


def test_more_starts_keep_the_likeliest(rng):
    seen = []
    model = GaussianMixture(6, n_init=5, max_iter=3, tol=0, callback=lambda *at: seen.append(at))
    model.set_params(random_state=0).fit(rng.random((300, 2)))
    ends = [loss for step, loss in seen if step == 3]
    assert len(ends) == 5
    assert model.loss_history_[-1] == min(ends) < max(ends)


def test_samples_follow_the_model(kind, rng):
    X = blobs(rng, 900, 3, 2) @ rng.normal(size=(3, 3))
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    samples, labels = model.sample(100_000)
    again = GaussianMixture(2, covariance_type=kind, means_init=model.means_).fit(samples)
    np.testing.assert_allclose(parameters(again), parameters(model), atol=0.05, rtol=0.05)
    confidence = model.predict_proba(samples).max(axis=1).mean()
    assert (model.predict(samples) == labels).mean() == pytest.approx(confidence, abs=0.005)


@pytest.mark.parametrize(
    "given",
    [
        {"weights_init": [0.5, 0.6]},
        {"means_init": [[0, 0]]},
        {"precisions_init": [np.eye(2), -np.eye(2)]},
        {"precisions_init": [np.eye(2), np.tri(2)]},
    ],
)
def test_bad_starting_parameters(given, rng):
    with pytest.raises(ValueError, match=next(iter(given))):
        GaussianMixture(2, **given).fit(rng.random((20, 2)))


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_thin_float32_data_is_scored_as_it_was_fitted(kind, rng):
    X = (rng.normal(size=(200, 3)) @ rng.normal(size=(3, 30)) + 1e3).astype(np.float32)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert np.diff(model.loss_history_[1:]).max() < 1e-6
    assert model.score(X) == pytest.approx(-model.loss_history_[-1] / len(X), abs=0.05)


def test_singular_covariance_without_regularisation_is_named():
    with pytest.raises(ValueError, match=r"component 0 is singular.*reg_covar"):
        GaussianMixture(reg_covar=0).fit([[1, 2], [1, 3]])


def test_warns_when_cut_short(rng):
    with pytest.warns(ConvergenceWarning):
        model = GaussianMixture(3, max_iter=2, tol=1e-9, random_state=0).fit(rng.random((99, 2)))
    assert not model.converged_


def test_known_likelihoods(data):
    X = io.read_matrix(data("tiles/tiles.mat"))
    sizes = [124, 130, 429, 775, 987, 1326, 1840, 1889]  # of the partition that they start from
    fits = (KMeans(8, tol=0, random_state=seed).fit(X) for seed in range(1000))
    centres = next(m.cluster_centers_ for m in fits if sorted(np.bincount(m.labels_)) == sizes)
    losses = GaussianMixture(8, init_params=centres, tol=1e-6).fit(X).loss_history_
    np.testing.assert_allclose(losses[[0, -1]], [1544561.2, 1414917.4], atol=0.1, rtol=0)
