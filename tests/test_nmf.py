import numpy as np
import pytest
from scipy.optimize import minimize, nnls
from scipy.special import huber

from fastunsup import NMF, RobustNMF, datasets, noise
from fastunsup.metrics import relative_reconstruction_error


@pytest.fixture
def low_rank(rng):
    return rng.random((150, 4)) ** 2 @ rng.random((4, 60)) ** 2


def rebuild(model, X):
    return model.inverse_transform(model.fit_transform(X))


@pytest.mark.parametrize("kind", [NMF, RobustNMF])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_recovers_a_low_rank_matrix(kind, missing, low_rank, dtype, rng):
    X = low_rank + 1e-3 * rng.random(low_rank.shape)
    X = np.where(rng.random(X.shape) < missing, np.nan, X).astype(dtype)
    model = kind(4, random_state=0)
    rebuilt = rebuild(model, X)
    assert relative_reconstruction_error(low_rank, rebuilt) < 0.01
    assert model.reconstruction_err_ == pytest.approx(np.nansum((X - rebuilt) ** 2) ** 0.5, 1e-3)
    assert model.components_.min() >= 0


@pytest.mark.parametrize("model", [NMF(3), RobustNMF(3, scale=0.05)])
def test_loss_falls_and_fit_transform_is_transform(model, low_rank):
    W = model.set_params(random_state=0).fit_transform(low_rank)
    np.testing.assert_array_equal(W, model.transform(low_rank))
    np.testing.assert_array_equal(W[7:8], model.transform(low_rank[7:8]))
    assert (np.diff(model.loss_history_) <= 0).all()
    loss = huber(getattr(model, "scale", np.inf), low_rank - W @ model.components_).sum()
    assert model.loss_history_[-1] == pytest.approx(loss, rel=2e-3)


def test_transform_is_non_negative_least_squares(low_rank, rng):
    model, X = NMF(3, random_state=0).fit(low_rank), rng.random((20, 60)) ** 8
    expected = [nnls(model.components_.T, row)[0] for row in X]
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-5)


@pytest.mark.parametrize("model", [NMF(10), RobustNMF(10)])
def test_columns_of_unlike_sizes_end_no_worse_than_the_fit(model, rng):
    X = (1 + 0.2 * rng.random((150, 13))) * np.logspace(-1, 3, 13)
    W = model.set_params(random_state=0, tol=0, max_iter=300).fit_transform(X)
    loss = huber(getattr(model, "scale_", np.inf), X - W @ model.components_).sum()
    assert loss <= 1.001 * model.loss_history_[-1]


def test_mostly_missing_data_is_solved_as_well_as_it_was_fitted(rng):
    X = rng.random((300, 3)) @ rng.random((3, 200))
    X[rng.random(X.shape) < 0.9] = np.nan
    model = NMF(3, random_state=0, tol=0).fit(X)
    assert model.reconstruction_err_**2 / 2 <= 1.01 * model.loss_history_[-1]


def test_close_float32_fit_keeps_a_true_loss(rng):
    X = (rng.random((200, 10)) @ rng.random((10, 60))).astype(np.float32)
    single, double = (NMF(10, random_state=0, tol=0).fit(data) for data in (X, X.astype(float)))
    assert single.reconstruction_err_ < 2 * double.reconstruction_err_
    assert single.loss_history_[-1] == pytest.approx(single.reconstruction_err_**2 / 2, rel=0.1)


def test_robust_transform_minimises_the_huber_loss(low_rank, rng):
    X = np.where(rng.random(low_rank.shape) < 0.1, 3, low_rank)
    model = RobustNMF(4, random_state=0).fit(X)
    for row, found in zip(X[:5], model.transform(X[:5]), strict=True):

        def loss(w, row=row):
            return huber(model.scale_, row - w @ model.components_).sum() / model.scale_

        assert loss(found) <= 1.001 * minimize(loss, found, bounds=[(0, None)] * 4).fun


@pytest.mark.parametrize("kind", [NMF, RobustNMF])
@pytest.mark.parametrize("case", ["few rows", "zero row and column", "all zero", "missing row"])
def test_degenerate_data_gives_finite_factors(kind, case, low_rank):
    X = {"few rows": low_rank[:3], "all zero": 0 * low_rank}.get(case, low_rank)
    if case.endswith(("column", "row")):
        X[2] = X[:, 5] = np.nan if case == "missing row" else 0
    model = kind(6, random_state=0, tol=0, max_iter=100)
    W = model.fit_transform(X)
    assert np.isfinite(W).all()
    assert np.isfinite(model.components_).all()
    assert np.nanmax(abs(W @ model.components_ - X)) <= 0.1 * np.nanmax(X)


def test_huber_resists_white_pixels():
    clean = datasets.load_faces(reduce=3).X
    noisy, mask = noise.white(clean, 0.2, random_state=0)
    assert (mask.sum(axis=1) == 222).all()
    np.testing.assert_array_equal(noisy, np.where(mask, 255, clean))
    squared, robust = (
        relative_reconstruction_error(clean, rebuild(kind(13, random_state=0), noisy))
        for kind in (NMF, RobustNMF)
    )
    assert robust < 0.2 < 0.3 < squared
