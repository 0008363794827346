"""The default mixture on data that misleads a plain start, a plain floor or a plain stop."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from fastunsup import GaussianMixture, selection

KINDS = "full", "tied", "diag", "spherical"


def misleading(name, rng, n_rows=1000):
    groups = rng.integers(3, size=n_rows)
    noise = rng.normal(size=(n_rows, 2))
    triangle = noise + 11 * np.eye(3, 2)[groups]
    columns = {
        "line": lambda: [noise + np.outer(groups, [12, 0])],
        "streaks": lambda: [(noise * [12, 0.2] + np.outer(groups, [0, 2])) @ [[3, 1], [-1, 3]]],
        "units": lambda: [noise * [1e-4, 300] + np.outer(groups, [2e-3, 0])],
        "noise": lambda: [triangle, rng.normal(size=(n_rows, 24))],
        "noise in other units": lambda: [triangle / 1000, rng.normal(size=(n_rows, 12))],
        "category": lambda: [triangle, np.eye(5)[rng.integers(5, size=n_rows)]],
        "flags": lambda: [triangle, rng.random((n_rows, 4)) < [0.01, 0.03, 0.2, 0.5]],
    }[name]()
    return np.hstack(columns), groups


@pytest.mark.parametrize(
    "name", ["line", "streaks", "units", "noise", "noise in other units", "category", "flags"]
)
def test_the_default_finds_the_groups(name):
    for seed in range(4):
        X, groups = misleading(name, np.random.default_rng(seed))
        labels = GaussianMixture(3, random_state=seed).fit_predict(X)
        assert adjusted_rand_score(groups, labels) > 0.99


def test_digits():
    X, digits = load_digits(return_X_y=True)
    assert adjusted_rand_score(digits, GaussianMixture(10, random_state=1).fit_predict(X)) > 0.62


def test_a_tiny_far_group_among_many_rows(rng):
    groups = np.r_[np.arange(60_000) % 2, [2] * 12]
    X = rng.normal(size=(len(groups), 2)) + np.array([[0, 0], [7, 0], [0, 60]])[groups]
    model = GaussianMixture(3, random_state=0).fit(X)
    assert model.weights_.min() * len(X) == pytest.approx(12, abs=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_search_mends_a_given_start_only_if_asked(kind, rng):
    groups = np.arange(900) % 3
    X = rng.normal(size=(900, 2)) + np.outer(groups, [15, 0])
    model = GaussianMixture(3, covariance_type=kind, means_init=[[0, -1], [0, 1], [22, 0]])
    assert adjusted_rand_score(groups, model.fit_predict(X)) < 0.6
    model.set_params(search=1, random_state=0)
    assert adjusted_rand_score(groups, model.fit_predict(X)) == 1
    with pytest.raises(ValueError, match="search"):
        model.set_params(search=-1).fit(X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("search", [0, 1])
def test_converged_means_near_the_optimum(kind, search, rng):
    X = rng.normal(size=(12_000, 2)) * [1, 1.3] + np.outer(rng.random(12_000) < 0.25, [1.6, 1.2])
    model = GaussianMixture(2, covariance_type=kind, search=search, random_state=0).fit(X)
    assert model.converged_
    assert (np.diff(model.loss_history_) <= 0).all()
    loss = model.loss_history_[-1]
    assert loss == pytest.approx(-model.score(X) * len(X), rel=1e-12)
    model.set_params(warm_start=True, search=0, tol=0, max_iter=1000).fit(X)
    assert loss - model.loss_history_[-1] < 1


@pytest.mark.parametrize("step", [1, 0.1, 250])
def test_the_floor_knows_a_columns_grid(step, dtype, rng):
    rare, mostly_zero = np.arange(5000) == 7, rng.exponential(size=5000) * (rng.random(5000) < 0.02)
    X = np.c_[step * (3 + rare), mostly_zero, rng.normal(size=5000)].astype(dtype)
    model = GaussianMixture(2, covariance_type="diag", init_params=X[[0, mostly_zero.argmax()]])
    least = model.fit(X).covariances_.min(axis=0)
    assert least[0] == pytest.approx(step**2 / (2 * np.pi), rel=1e-4)
    assert least[1] < 1e-3


def test_a_later_batch_can_show_a_finer_grid(rng):
    coarse, fine = 10.0 * rng.integers(2, size=(50, 1)), rng.normal(0, 0.1, (5000, 1))
    model = GaussianMixture(2, random_state=0).partial_fit(coarse)
    assert model.covariances_.min() > 10
    assert model.partial_fit(fine).covariances_.min() < 0.02


@pytest.mark.parametrize("n_rows", [700, 5000])
def test_rounding_and_flags_add_no_components(n_rows, rng):
    X = rng.normal(size=(n_rows, 2)) + np.outer(np.arange(n_rows) % 2, [4, 5])
    X = np.c_[X[:, 0].round(), X[:, 1], rng.random((n_rows, 2)) < [0.5, 0.03]]
    choice = selection.choose_mixture(X, range(1, 9), ["full", "diag"], random_state=0)
    assert choice.best.n_components == 2
    assert choice.table[0].bic == pytest.approx(choice.best.bic(X))
    assert "floor gain" in str(choice)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_batches", [5, 100])
def test_a_stream_finds_groups_that_come_late(kind, n_batches, rng):
    groups = np.arange(5).repeat(400)
    X = rng.normal(size=(2000, 4)) + 12 * np.eye(5, 4)[groups]
    model = GaussianMixture(5, covariance_type=kind, random_state=0)
    for batch in np.split(X, n_batches):
        model.partial_fit(batch)
    assert adjusted_rand_score(groups, model.predict(X)) > 0.99
    np.testing.assert_allclose(model.weights_, 0.2, atol=0.01)
    np.testing.assert_allclose(model.weights_ @ model.means_, X.mean(axis=0), atol=0.01)


@pytest.mark.parametrize("n_rows", [1500, 30_000])
def test_a_few_values_in_a_column_of_zeros_are_a_group(n_rows, rng):
    X = np.c_[rng.normal(size=n_rows), np.zeros(n_rows)]
    X[3:8, 1] = rng.normal(80, 1, 5)
    model = GaussianMixture(2, random_state=0).fit(X)
    assert model.weights_.min() * n_rows == pytest.approx(5)
    assert model.converged_ is True


@pytest.mark.parametrize("scale", [1e-38, 1, 100])
def test_one_column_does_not_set_a_spherical_floor(scale, rng):
    groups = np.arange(800) % 4
    X = np.c_[0.02 * (rng.normal(size=(800, 2)) + 10 * groups[:, None]), scale * (groups % 2)]
    model = GaussianMixture(4, covariance_type="spherical", random_state=0).fit(X)
    np.testing.assert_allclose(model.covariances_, 0.02**2 * 2 / 3, rtol=0.3)


def test_a_table_of_counts_is_rounded_as_its_rows_would_be():
    values, counts = np.arange(5.0)[:, None], [90, 240, 400, 240, 90]
    model = GaussianMixture(5, init_params=values).fit(values, sample_weight=counts)
    assert model.covariances_.min() == pytest.approx(1 / (2 * np.pi))


@pytest.mark.parametrize("is_flag", [True, False])
def test_a_column_that_first_changes_in_a_later_batch(is_flag, rng):
    groups = rng.integers(3, size=3000)
    late = rng.random(3000) < 0.02 if is_flag else rng.normal(0, 1e-5, 3000)
    X = np.c_[rng.normal(size=(3000, 2)) + 8 * np.eye(3, 2)[groups], late * (np.arange(3000) > 299)]
    model = GaussianMixture(3, random_state=0)
    for batch in np.split(X, 10):
        model.partial_fit(batch)
    assert adjusted_rand_score(groups, model.predict(X)) > 0.99
    expected = 1 / (2 * np.pi) if is_flag else 0.9e-10
    np.testing.assert_allclose(model.covariances_[:, 2, 2], expected, rtol=0.2)
