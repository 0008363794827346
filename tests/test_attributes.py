"""A fitted attribute that a user sets takes effect everywhere, or raises a ValueError."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.base import clone

from fastunsup import NMF, PCA, ConvergenceWarning, GaussianMixture, KMeans, RobustNMF, load
from fastunsup.estimators.preprocessed import Preprocessed, Steps
from tests.helpers import BOUNDS_CHECKED, apply, parameters, run_python, squared_distances

COVARIANCE_TYPES = "full", "tied", "diag", "spherical"


def test_random_edits_with_bounds_checks(tmp_path):
    run_python("-m", "tests.random_edits", str(tmp_path), **BOUNDS_CHECKED)


@pytest.mark.parametrize("width", [2, 50])
def test_another_width_is_refused_by_every_method(model, X, width, tmp_path):
    model.fit(X)
    setattr(model, next(iter(model._arrays)), np.ones((3, width)))
    for rows in X, np.ones((5, width)):
        with pytest.raises(ValueError, match="do not fit together"):
            apply(model, rows)
    with pytest.raises(ValueError, match="do not fit together"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_shape_changed_in_place_is_noticed(model, X):
    parameters(model.fit(X)).resize((6, 3), refcheck=False)
    with pytest.raises(ValueError, match="do not fit together"):
        apply(model, X)


@pytest.mark.parametrize("rank", [2, 12])
def test_nmf_takes_components_of_another_rank(rank, rng):
    W, H = rng.random((300, rank)), rng.random((rank, 20))
    model = NMF(5, max_iter=5, tol=0).fit(W @ H)
    model.components_ = H
    np.testing.assert_allclose(model.transform(W @ H), W, atol=1e-6)
    assert model.n_components_ == len(model.get_feature_names_out()) == rank


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_nmf_takes_components_of_another_size(size, low_rank):
    model = RobustNMF(4, random_state=0).fit(low_rank)
    expected = model.transform(low_rank)
    model.components_ = model.components_ * size
    np.testing.assert_allclose(model.transform(low_rank) * size, expected, atol=1e-3)


def test_nmf_refuses_negative_components_even_in_place(X):
    model = NMF(2).fit(X)
    model.components_[0, 0] = -1
    with pytest.raises(ValueError, match="components_ must hold numbers from 0"):
        model.transform(X)


def test_the_robust_scale_takes_effect(X):
    model = RobustNMF(2, loss="huber", random_state=0).fit(X)
    model.scale_ = 0.25
    residuals = X - model.transform(X) @ model.components_
    expected = np.minimum(0.25 / abs(residuals), 1)
    np.testing.assert_allclose(model.entry_weights(X), expected, atol=1e-3)
    with pytest.raises(ValueError, match="cannot be set"):
        model.outlier_share_ = 0.5


def test_an_edited_adaptive_model_can_be_copied_and_saved(low_rank, rng, tmp_path):
    X = low_rank + rng.uniform(0, 0.05, low_rank.shape)
    X[rng.random(X.shape) < 0.1] = 5
    fitted = RobustNMF(4, random_state=0).fit(X)
    weights, edited = fitted.entry_weights(X), copy.deepcopy(fitted)
    edited.scale_, edited.components_ = 1e3, fitted.components_[:3]
    assert edited.outlier_shares(X).mean() != fitted.outlier_shares(X).mean()
    edited.save(tmp_path / "m")
    for other in load(tmp_path / "m"), copy.deepcopy(edited), pickle.loads(pickle.dumps(edited)):
        assert (other.scale_, other.n_components_) == (1e3, 3)
        np.testing.assert_array_equal(other.entry_weights(X), edited.entry_weights(X))
    for unedited in fitted, clone(edited).fit(X):
        np.testing.assert_array_equal(unedited.entry_weights(X), weights)


def test_a_dropped_centre_hands_its_rows_on(X, tmp_path):
    model = KMeans(4, random_state=0).fit(X)
    model.cluster_centers_ = centres = model.cluster_centers_[:3]
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.predict(X), squared_distances(X, centres).argmin(axis=1))
    with pytest.raises(ValueError, match="n_clusters cannot change"):
        loaded.partial_fit(X)
    loaded.set_params(n_clusters=3).partial_fit(X[:1])
    np.testing.assert_allclose(loaded.cluster_centers_, centres, atol=0.1)


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
@pytest.mark.parametrize(
    ("name", "factor"), [("covariances_", 4), ("precisions_", 0.25), ("precisions_cholesky_", 0.5)]
)
def test_the_matrices_of_a_mixture_follow_each_other(kind, name, factor, X):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    before = copy.deepcopy(model)
    setattr(model, name, getattr(model, name) * factor)
    (drawn, labels), (earlier, _) = model.sample(50), before.sample(50)
    np.testing.assert_allclose(drawn - model.means_[labels], 2 * (earlier - model.means_[labels]))
    np.testing.assert_allclose(model.covariances_, 4 * before.covariances_, atol=1e-12)
    np.testing.assert_allclose(model.precisions_, before.precisions_ / 4, atol=1e-12)
    for held in model, before, pickle.loads(pickle.dumps(model)):
        with pytest.raises(ValueError, match="read-only"):
            getattr(held, name)[0] = 1


def test_a_mixture_built_from_a_lower_triangular_factor(X, rng):
    roots, model = rng.normal(size=(2, 6, 12)), GaussianMixture(2)
    covariances = roots @ roots.mT
    model.weights_, model.means_ = [0.25, 0.75], X[:2]
    model.precisions_cholesky_ = np.linalg.cholesky(np.linalg.inv(covariances))
    densities = [multivariate_normal(X[j], covariances[j]).logpdf(X) for j in range(2)]
    expected = logsumexp(densities, axis=0, b=[[0.25], [0.75]])
    np.testing.assert_allclose(model.score_samples(X), expected)
    model.covariances_, model.precisions_ = covariances, covariances
    with pytest.raises(ValueError, match="disagree"):
        model.score(X)
    model.covariances_ = covariances
    np.testing.assert_allclose(model.score_samples(X), expected)


def test_pca_does_not_undo_an_edit_with_a_later_batch(X):
    model = PCA(3).partial_fit(X)
    model.components_ = model.components_[:2]
    np.testing.assert_allclose(model.transform(X), (X - model.mean_) @ model.components_.T)
    with pytest.raises(ValueError, match="attributes that were set"):
        model.partial_fit(X)


def test_a_preprocessed_model_passes_attributes_on(X):
    whole = Preprocessed(Steps(fill=X[0]), KMeans(3, random_state=0).fit(X), None)
    whole.cluster_centers_ = X[:2]
    assert whole.predict(X[:2]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="must be 6 strings"):
        whole.feature_names_in_ = ["a"]


def test_cosine_centres_keep_their_weight_at_any_length(X):
    plain, scaled = (KMeans(3, metric="cosine", search=0, random_state=0).fit(X) for _ in range(2))
    scaled.cluster_centers_ = scaled.cluster_centers_ * [[1], [5], [10]]
    np.testing.assert_allclose(*(parameters(m.partial_fit(X[:9] + 1)) for m in (plain, scaled)))


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
def test_reordering_a_mixture_changes_no_later_batch(kind, X):
    plain = GaussianMixture(3, covariance_type=kind, reg_covar=0.5, random_state=0).fit(X)
    turned = copy.deepcopy(plain)
    matrices = [] if kind == "tied" else ["covariances_", "precisions_", "precisions_cholesky_"]
    for name in "weights_", "means_", *matrices:
        setattr(turned, name, getattr(turned, name)[::-1])
    scores = (model.partial_fit(X[:9]).score_samples(X) for model in (plain, turned))
    np.testing.assert_allclose(*scores, rtol=1e-3)


def test_a_pca_built_from_its_attributes(X):
    fitted, built = PCA(2).fit(X), PCA()
    built.components_, built.mean_ = fitted.components_, fitted.mean_
    np.testing.assert_array_equal(built.transform(X), fitted.transform(X))


def test_a_fit_that_raises_its_warning_still_takes_its_column_names(X):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = (
        GaussianMixture(3, random_state=0)
        .fit(frame)
        .set_params(max_iter=1, search=0, tol=1e-12, n_components=6)
    )
    with pytest.raises(ConvergenceWarning):
        model.fit(frame[["b", "a"]])
    assert model.feature_names_in_.tolist() == ["b", "a"]
