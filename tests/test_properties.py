"""Each estimator's invariants, over shapes, types and scales."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastunsup import NMF, PCA, GaussianMixture, KMeans, RobustNMF
from tests.helpers import frozen, squared_distances

pytestmark = pytest.mark.filterwarnings("ignore::fastunsup.ConvergenceWarning")


@st.composite
def problems(draw):
    """Non-negative rows, perhaps with repeats and a constant column, and a number of groups."""
    n_rows, n_features = draw(st.integers(2, 150)), draw(st.integers(1, 70))
    X = np.random.default_rng(draw(st.integers(0, 99))).gamma(1, 3, (n_rows, n_features))
    X = X[np.arange(n_rows) % draw(st.sampled_from([3, n_rows, n_rows]))]
    X[:, 1:2] *= draw(st.sampled_from([0, 1, 100]))
    kind, scale = draw(st.sampled_from([np.float32, float, int])), 10.0 ** draw(st.integers(-9, 9))
    X = (X if kind is int else X * scale).astype(kind)
    return frozen(X), draw(st.integers(1, min(n_rows, n_features, 6)))


def slack(X):
    return 1e-4 if X.dtype == np.float32 else 1e-9


@given(problems())
def test_k_means(problem):
    X, k = problem
    model = KMeans(k, random_state=0).fit(X)
    squares, size = squared_distances(X, model.cluster_centers_), np.square(X, dtype=float).sum()
    np.testing.assert_allclose(
        squares[np.arange(len(X)), model.labels_], squares.min(axis=1), 1e-12
    )
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum(), abs=1e-9 * size)
    assert (np.diff(model.loss_history_) <= 1e-9 * size).all()
    assert len(set(model.labels_)) == min(k, len(np.unique(X, axis=0)))


@given(problems(), st.sampled_from(["full", "tied", "diag", "spherical"]))
def test_mixture(problem, kind):
    X, k = problem
    model = GaussianMixture(k, covariance_type=kind, random_state=0).fit(X)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1, atol=slack(X))
    assert model.weights_.sum() == pytest.approx(1, abs=slack(X))
    assert np.isfinite(model.score_samples(X)).all()
    assert (np.diff(model.loss_history_) <= 1e-3 * X.size).all()


@given(problems())
def test_pca(problem):
    X, k = problem
    model, centred = PCA(k).fit(X), X - X.mean(axis=0, dtype=float)
    variances = np.linalg.svd(centred, compute_uv=False)[:k] ** 2 / (len(X) - 1)
    floor = slack(X) ** 2 * np.square(X, dtype=float).max()
    np.testing.assert_allclose(model.explained_variance_, variances, 10 * slack(X), floor)
    np.testing.assert_allclose(
        model.components_ @ model.components_.T, np.eye(k), atol=100 * slack(X)
    )
    np.testing.assert_allclose(
        model.transform(X).var(axis=0, ddof=1), variances, 100 * slack(X), floor
    )


@given(problems(), st.sampled_from([NMF(), NMF(beta_loss=1), RobustNMF(), RobustNMF(loss="huber")]))
def test_nmf(problem, model):
    X, k = problem
    W = model.set_params(n_components=k, max_iter=30, random_state=0).fit_transform(X)
    for factor in W, model.components_:
        assert (np.isfinite(factor) & (factor >= 0)).all()
    np.testing.assert_array_equal(W, model.transform(X))
    rounding = (
        0.01 * np.power(X, 1 if getattr(model, "beta_loss", 2) == 1 else 2, dtype=float).sum()
    )
    if getattr(model, "loss", "") != "adaptive":
        assert (np.diff(model.loss_history_) <= 1e-4 * (model.loss_history_[0] + rounding)).all()
