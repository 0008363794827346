import numpy as np
import pytest
from scipy.optimize import minimize, nnls
from scipy.special import huber
from sklearn import decomposition

from fastunsup import NMF, RobustNMF, datasets, io, noise
from fastunsup.metrics import relative_reconstruction_error
from tests.helpers import frozen, rebuild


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


@pytest.mark.parametrize("model", [NMF(3), RobustNMF(3, loss="huber", scale=0.05)])
def test_loss_falls_and_fit_transform_is_transform(model, low_rank):
    W = model.set_params(random_state=0).fit_transform(low_rank)
    np.testing.assert_array_equal(W, model.transform(low_rank))
    np.testing.assert_allclose(W[7:8], model.transform(low_rank[7:8]), rtol=1e-12)
    assert (np.diff(model.loss_history_) <= 0).all()
    loss = huber(getattr(model, "scale", np.inf), low_rank - W @ model.components_).sum()
    assert model.loss_history_[-1] == pytest.approx(loss, rel=2e-3)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_the_loss_does_not_rise_when_it_is_measured_with_more_digits(kind):
    """Without a tolerance, every fit goes on until rounding hides its progress."""
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = (rng.random((90, 3)) @ rng.random((3, 45))).astype(kind)
        model = NMF(2, tol=0, max_iter=60, random_state=seed)
        left = np.square(X - model.fit_transform(X).astype(float) @ model.components_).sum() / 2
        assert (np.diff(model.loss_history_) <= 0).all()
        rounding = 4 * np.finfo(np.float32).eps * np.square(X, dtype=float).sum()
        assert model.loss_history_[-1] == pytest.approx(left, abs=rounding)


def test_transform_is_non_negative_least_squares(low_rank, rng):
    model, X = NMF(3, random_state=0).fit(low_rank), rng.random((20, 60)) ** 8
    expected = [nnls(model.components_.T, row)[0] for row in X]
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-5)


@pytest.mark.parametrize("model", [NMF(10), RobustNMF(10, loss="huber")])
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
    model = RobustNMF(4, loss="huber", random_state=0).fit(X)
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


@pytest.mark.parametrize("beta", [2, 1, 0, 0.5, 2.5])
@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_multiplicative_updates_are_scikit_learns(beta, alpha, low_rank, rng):
    X, W, H = low_rank + 0.1, rng.random((150, 3)), rng.random((3, 60))
    shared = {"init": "custom", "solver": "mu", "beta_loss": beta, "tol": 0, "max_iter": 30}
    shared |= {"alpha_W": alpha, "l1_ratio": 0.3}
    ours = NMF(**shared).fit(X, W=frozen(W), H=frozen(H))
    theirs = decomposition.NMF(**shared).fit(X, W=W, H=H)
    np.testing.assert_allclose(ours.components_, theirs.components_, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("beta", [1, 0, 1.5])
def test_divergences_fall_and_end_below_scikit_learns(beta, low_rank, rng):
    X = rng.gamma(20, (low_rank + 0.05) / 20)
    ours = NMF(4, beta_loss=beta, random_state=0).fit(X)
    theirs = decomposition.NMF(4, beta_loss=beta, solver="mu", tol=0, max_iter=300).fit(X)
    assert (np.diff(ours.loss_history_) <= 0).all()
    assert ours.reconstruction_err_ <= 1.002 * theirs.reconstruction_err_
    assert ours.reconstruction_err_**2 / 2 == pytest.approx(ours.loss_history_[-1], rel=0.01)


def test_zeros_are_refused_where_the_divergence_is_infinite(low_rank):
    low_rank[3, 4] = 0
    with pytest.raises(ValueError, match="1 zeros"):
        NMF(3, beta_loss="itakura-saito").fit(low_rank)


@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_penalties_mean_what_they_do_in_scikit_learn(ratio, low_rank):
    shared = {"alpha_W": 0.01, "alpha_H": 0.003, "l1_ratio": ratio, "random_state": 0}
    X, values = 7 * low_rank, []
    for kind in NMF, decomposition.NMF:
        model = kind(4, tol=0, max_iter=2000, **shared)
        W, H = model.fit_transform(X), model.components_
        on_W, on_H = (ratio * F.sum() + (1 - ratio) * np.square(F).sum() / 2 for F in (W, H))
        values.append(np.square(X - W @ H).sum() / 2 + 0.01 * 60 * on_W + 0.003 * 150 * on_H)
        assert getattr(model, "loss_history_", values)[-1] == pytest.approx(values[-1], rel=1e-4)
    assert values[0] <= 1.002 * values[1]


@pytest.mark.parametrize("init", ["nndsvd", "nndsvda", "nndsvdar"])
def test_singular_starts(init, low_rank):
    model = NMF(4, init=init, random_state=0).fit(low_rank + 0.01)
    share = 1 if init == "nndsvda" else 0.7  # it fills in its zeros with large values
    assert model.loss_history_[0] < share * NMF(4, random_state=0).fit(low_rank).loss_history_[0]
    assert model.reconstruction_err_ < 0.02 * np.linalg.norm(low_rank)


@pytest.mark.parametrize("size", [1, 1e4])
def test_a_poor_start_does_not_end_the_fit_early(size, rng):
    X = datasets.load_faces(reduce=6).X
    long = NMF(8, tol=0, max_iter=3000, random_state=0).fit(X)
    model = NMF(init="custom").fit(X, W=size * rng.random((130, 8)), H=rng.random((8, 270)))
    assert model.reconstruction_err_ < 1.01 * long.reconstruction_err_


@pytest.mark.parametrize("beta", [2, 1])
def test_entry_weights_of_zero_are_missing_entries(beta, low_rank, rng):
    lost, model = rng.random(low_rank.shape) < 0.3, NMF(3, beta_loss=beta, random_state=0)
    expected = model.fit(np.where(lost, np.nan, low_rank)).components_
    found = model.fit(np.where(lost, 2, low_rank), weights=~lost).components_
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_weighted_fit_minimises_the_weighted_loss(low_rank, rng):
    weights, model = 5 * rng.random(low_rank.shape) ** 3, NMF(3, random_state=0)
    W = model.fit_transform(low_rank, weights=weights)
    loss = (weights * np.square(low_rank - W @ model.components_)).sum() / 2
    assert model.loss_history_[-1] == pytest.approx(loss, rel=2e-3)
    roots = np.sqrt(weights[0])
    best = nnls((model.components_ * roots).T, low_rank[0] * roots)[0]
    np.testing.assert_allclose(W[0], best, atol=1e-5)


@pytest.mark.parametrize(("level", "expected"), [(0.1, 0.240), (0.2, 0.348), (0.4, 0.568)])
def test_published_errors_on_orl(level, expected, data):
    clean = io.read_faces(data("ORL"), reduce=2).X
    noisy = noise.white(clean, level, random_state=0)[0]
    customary, converged = (
        relative_reconstruction_error(clean, rebuild(NMF(40, random_state=0, **params), noisy))
        for params in ({"solver": "mu", "max_iter": 100, "tol": 0}, {})
    )
    assert customary == pytest.approx(expected, rel=0.02)
    assert 0.9 * expected < converged < 1.005 * expected
