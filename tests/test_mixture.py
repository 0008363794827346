import numpy as np
import pytest
from sklearn import mixture

from fastunsup import ConvergenceWarning, GaussianMixture, KMeans, io
from tests.helpers import blobs, squared_distances


def test_matches_scikit_learn_from_the_same_start(rng):
    X = blobs(rng, 1500, 5, 4, spread=1.5)
    labels = squared_distances(X, X[:4]).argmin(axis=1)
    groups = [X[labels == j] for j in range(4)]
    theirs = mixture.GaussianMixture(
        4,
        reg_covar=1e-3,
        weights_init=[len(group) / len(X) for group in groups],
        means_init=[group.mean(axis=0) for group in groups],
        precisions_init=[np.linalg.inv(np.cov(g.T, ddof=0) + 1e-3 * np.eye(5)) for g in groups],
    ).fit(X)
    ours = GaussianMixture(4, reg_covar=1e-3, init_params=X[:4]).fit(X)
    names = "weights means covariances precisions precisions_cholesky n_iter lower_bound"
    for name in names.split():
        np.testing.assert_allclose(getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"), 1e-8)
    for name in "predict", "predict_proba", "score_samples", "score":
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), 1e-8)
    assert ours.loss_history_[-1] == pytest.approx(-ours.score(X) * len(X))


@pytest.mark.parametrize("reg_covar", [0, None])
def test_loss_never_rises(reg_covar, rng):
    X = blobs(rng, 800, 3, 4, spread=1)
    losses = GaussianMixture(5, reg_covar=reg_covar, tol=0, random_state=0).fit(X).loss_history_
    assert len(losses) == 101
    assert (np.diff(losses) < 1e-9).all()


@pytest.mark.parametrize("kind", ["copy", "constant", "lone point", "two points", "unused start"])
def test_degenerate_data_gives_valid_covariances(kind, dtype, rng):
    X, start = blobs(rng, 300, 3, 2), "kmeans"
    if kind == "copy":
        X = 1e6 * X[:, [0, 1, 1]]
    elif kind == "constant":
        X[:, 1] = 0.1
    elif kind == "lone point":
        X[0] = 1e3
    elif kind == "two points":
        X = np.array([[0.0], [10000.3]])
    else:
        start = [X[0], X[0] + 1e3]
    model = GaussianMixture(2, init_params=start, random_state=0).fit(X.astype(dtype))
    assert (np.linalg.eigvalsh(model.covariances_.astype(float)) > 0).all()
    assert np.isfinite(model.score_samples(X)).all()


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
