import pickle

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn import decomposition
from sklearn.base import clone

from fastunsup import PCA, io, plots
from fastunsup.estimators.pca import krylov, spectrum
from fastunsup.report.charts import png
from tests.helpers import assert_close


def with_spectrum(rng, n_rows, n_features, singular_values):
    left = rng.normal(size=(n_rows, len(singular_values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return left * singular_values @ np.linalg.qr(rng.normal(size=(n_features, left.shape[1])))[0].T


@pytest.mark.parametrize("shape", [(300, 12), (12, 300), (40, 40), (400, 170)])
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


def test_constant_column_has_no_variance_in_any_units(rng):
    X = np.column_stack([rng.normal(size=(50, 3)), np.full(50, 0.1), rng.normal(size=50)]) * 1e-12
    variances = PCA().fit(X).explained_variance_
    assert variances[-1] < 1e-25 * variances[0]


def test_row_order_does_not_change_signs(rng):
    X = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 2))
    expected = PCA(standardize=True).fit(X).components_
    for _ in range(10):
        assert_close(PCA(standardize=True).fit(rng.permutation(X)).components_, expected)


ROUTES = {
    "covariance": ((900, 40), "_by_covariance", False),
    "covariance, Krylov": ((700, 400), "_by_covariance", True),
    "Gram": ((60, 500), "_by_gram", False),
    "Gram, Krylov": ((400, 700), "_by_gram", True),
    "products": ((1300, 1400), "_by_products", True),
}


@pytest.fixture(params=ROUTES)
def route(request):
    return ROUTES[request.param]


def exact_pca(X, standardize=False):
    centred = X.astype(float) - X.mean(axis=0, dtype=float)
    _, values, axes = np.linalg.svd(centred / centred.std(0, ddof=1) ** standardize, False)
    return values**2 / (len(X) - 1), axes


@pytest.mark.parametrize("standardize", [False, True])
def test_every_route_is_accurate(route, standardize, dtype, rng, monkeypatch):
    (shape, name, by_krylov), calls = route, []
    for spied in name, "block_lanczos":

        def spy(*args, function=getattr(spectrum, spied)):  # noqa: B008
            calls.append(function(*args))
            return calls[-1]

        monkeypatch.setattr(spectrum, spied, spy)
    X = (with_spectrum(rng, *shape, 1 / np.arange(1, 40)) + 1e-4 * rng.random(shape) + 3).astype(
        dtype
    )
    model, (variances, axes) = PCA(10, standardize=standardize).fit(X), exact_pca(X, standardize)
    assert len(calls) == 1 + by_krylov
    assert all(call is not None for call in calls)
    tolerance = 1e-4 if dtype == np.float32 else 1e-9
    np.testing.assert_allclose(model.explained_variance_, variances[:10], tolerance)
    np.testing.assert_allclose(
        abs(model.components_ @ axes[:10].T), np.eye(10), atol=1e3 * tolerance
    )
    assert model.noise_variance_ == pytest.approx(variances[10:].mean(), 10 * tolerance)


@pytest.mark.parametrize("case", ["steep", "flat", "repeated", "rank 3", "constant"])
def test_every_route_copes_with_a_hard_spectrum(route, case, rng):
    shape, k = route[0], 18
    X = {
        "steep": lambda: with_spectrum(rng, *shape, np.logspace(0, -9, k)),
        "flat": lambda: rng.normal(size=shape),
        "repeated": lambda: with_spectrum(rng, *shape, np.repeat([1, 0.5], [20, 15])),
        "rank 3": lambda: with_spectrum(rng, *shape, np.ones(3)),
        "constant": lambda: np.full(shape, 0.1),
    }[case]()
    model = PCA(k, whiten=True).fit(X)
    expected = exact_pca(X)[0][:k]
    np.testing.assert_allclose(model.explained_variance_, expected, rtol=1e-6, atol=1e-25)
    assert_close(model.components_ @ model.components_.T, np.eye(k), slack=1e7)
    np.testing.assert_allclose(model.transform(X).var(axis=0, ddof=1), expected > 1e-25, atol=1e-5)
    assert np.isfinite(model.score(X))


def test_a_lanczos_block_keeps_its_new_directions_among_dependent_ones(rng):
    """That happens when the basis is about to span a matrix of low rank."""
    basis, block = np.eye(60)[:32], np.zeros((16, 60))
    block[:4, 32:] = rng.normal(size=(4, 28))
    found = krylov._orthonormal_rest(block, basis)
    assert_close(block @ found.T @ found, block)
    assert_close(found @ np.vstack([found, basis]).T, np.eye(16, 48))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e164])
def test_every_route_notices_bad_values(route, value, rng):
    X = rng.normal(size=route[0])
    X[17, 4] = value
    with pytest.raises(ValueError, match=r"row 17, column 4|Rescale"):
        PCA(3).fit(X)


def test_a_share_of_the_variance_on_a_large_matrix(rng):
    X = with_spectrum(rng, 900, 700, 1 / np.arange(1, 600))
    kept = exact_pca(X)[0].cumsum()
    for share in 0.9, 0.99, 0.9999:
        assert PCA(share).fit(X).n_components_ == 1 + (kept < share * kept[-1]).sum()


@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_float32_whose_squares_do_not_fit(factor, rng):
    X = (rng.normal(size=(100, 3)) * factor).astype(np.float32)
    np.testing.assert_allclose(PCA().fit(X).explained_variance_, exact_pca(X)[0], 1e-6)


def test_mle_matches_scikit_learn(rng):
    for rank in 1, 3, 7, 11:
        X = rng.normal(size=(60, rank)) @ rng.normal(size=(rank, 12)) + rng.normal(size=(60, 12))
        assert PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_


@pytest.mark.parametrize("k", [2, 6])
def test_whitening_and_scores_match_scikit_learn(k, rng):
    X = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)) + 5
    ours, theirs = PCA(k, whiten=True).fit(X), decomposition.PCA(k, whiten=True).fit(X)
    assert_close(ours.transform(X), theirs.transform(X), slack=1e6)
    assert_close(ours.inverse_transform(X[:, :k]), theirs.inverse_transform(X[:, :k]), slack=1e6)
    theirs.set_params(whiten=False)
    assert_close(ours.score_samples(X), theirs.score_samples(X), slack=1e6)
    for name in "get_covariance", "get_precision":
        assert_close(getattr(ours, name)(), getattr(theirs, name)(), slack=1e6)


@pytest.mark.parametrize("n_features", [5, 300])
def test_standardised_scores_and_errors_are_in_original_units(n_features, rng):
    X = rng.normal(size=(100, n_features)) * rng.uniform(0.1, 10, n_features)
    model = PCA(3, standardize=True).fit(X)
    expected = multivariate_normal(model.mean_, model.get_covariance()).logpdf(X)
    np.testing.assert_allclose(model.score_samples(X), expected)
    errors = np.square(X - model.inverse_transform(model.transform(X))).sum(axis=1)
    np.testing.assert_allclose(model.reconstruction_error(X), errors)


@pytest.mark.parametrize("shape", [(5, 9), (5, 300)])
@pytest.mark.parametrize("k", [4, 5])
def test_components_up_to_the_rank_have_a_score(shape, k, rng):
    X = rng.normal(size=shape)
    model = PCA(k).fit(X)
    assert 0 <= model.noise_variance_ < 1e-12
    assert -np.inf < model.score(X + 1) < model.score(X) < np.inf
    assert_close(model.components_ @ model.components_.T, np.eye(k))


def assert_same_fit(first, second):
    for name in (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "mean_",
        "scale_",
    ):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), atol=1e-7)


def test_weights(route, rng):
    X, weights = (
        with_spectrum(rng, *route[0], 0.7 ** np.arange(20)),
        rng.integers(3, size=route[0][0]),
    )
    model = PCA(4, standardize=True)
    assert_same_fit(
        clone(model).fit(X, sample_weight=weights), model.fit(X.repeat(weights, axis=0))
    )
    assert_same_fit(clone(model).fit(X, sample_weight=np.full(len(X), 1 / len(X))), model.fit(X))


@pytest.mark.parametrize("shape", [(400, 6), (60, 200)])
@pytest.mark.parametrize("standardize", [False, True])
def test_partial_fit_is_exact(shape, standardize, rng):
    X, weights = rng.normal(size=shape) + np.arange(shape[0])[:, None] / 50, rng.random(shape[0])
    stream = PCA(3, standardize=standardize)
    for part in np.split(np.arange(len(X)), [5, 6, 50]):
        stream = pickle.loads(pickle.dumps(stream.partial_fit(X[part], None, weights[part])))
    assert_same_fit(stream, clone(stream).fit(X, sample_weight=weights))
    assert stream.n_samples_ == len(X)


def test_partial_fit_after_fit(rng):
    X = with_spectrum(rng, 300, 8, np.logspace(0, -9, 8))
    model = PCA().fit(X[:100]).partial_fit(X[100:])
    np.testing.assert_allclose(model.explained_variance_, exact_pca(X)[0], 1e-6)
    with pytest.raises(ValueError, match="give the first rows to partial_fit"):
        PCA(2).fit(X.T).partial_fit(X.T)


def test_plots(rng):
    X = rng.normal(size=(30, 12))
    model, labels = PCA(5).fit(X), np.array(["$a$", "_b", r"$\c"])[np.arange(30) % 3]
    kept = plots.variance_kept(model).lines[0].get_ydata()
    assert_close(kept, 100 * model.explained_variance_ratio_.cumsum())
    axes = plots.projection(model, X, labels)
    assert_close(axes.collections[0].get_offsets(), model.transform(X)[labels == min(labels), :2])
    assert len(axes.get_legend().texts) == 3
    assert png(plots.projection(model, X, labels, dimensions=3)).startswith(b"\x89PNG")
    assert plots.components(model, (3, 4)).images[0].get_array().shape == (3, 24)
    assert plots.components(model, (2, 2, 3), 2).images[0].get_array().shape == (2, 5, 3)
    with pytest.raises(ValueError, match="12 values"):
        plots.components(model, (5, 5))


def test_known_projection(data):
    X = io.read_matrix(data("ex7/ex7data1.mat"))
    model = PCA(1, standardize=True).fit(X)
    np.testing.assert_allclose(model.components_, [[0.707107, 0.707107]], atol=1e-6)
    np.testing.assert_allclose(model.transform(X[:1]), [[-1.481274]], atol=1e-6)
    rebuilt = (model.inverse_transform(model.transform(X[:1])) - model.mean_) / model.scale_
    np.testing.assert_allclose(rebuilt, [[-1.047419, -1.047419]], atol=1e-6)
