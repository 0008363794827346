"""What holds for every estimator."""

import pickle

import numba
import numpy as np
import pytest
from sklearn.base import clone

from fastunsup import NMF, PCA, GaussianMixture, KMeans, NotFittedError, RobustNMF, rows
from tests.helpers import apply, assert_close, blobs, frozen, parameters


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.empty((0, 3)), "empty"),
        (np.empty((5, 0)), "empty"),
        (np.ones(5), "must be 2-D"),
        (np.ones((5, 3, 2)), "must be 2-D"),
        ([[1, 2], [3]], "rectangular"),
        ([["a", "b"]], "must hold numbers"),
        (np.ones((5, 3), complex), "Complex"),
        (np.full((5, 3), 1e164), "Rescale"),
        (np.full((5, 3), 1e-164), "Rescale"),
    ],
)
def test_bad_data_is_named(model, bad, message):
    with pytest.raises(ValueError, match=message):
        model.fit(bad)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, -1])
def test_bad_entry_is_located(model, X, value):
    model.fit(X)
    X[17, 4] = value
    factorises = isinstance(model, NMF | RobustNMF)
    takes_gaps = factorises or isinstance(model, GaussianMixture)
    if takes_gaps if np.isnan(value) else value == -1 and not factorises:
        assert np.isfinite(apply(model.fit(X), X)).all()
        return
    for call in model.fit, lambda X: apply(model, X):
        with pytest.raises(ValueError, match=r"(infinity|NaN|Negative).* row 17, column 4"):
            call(X)


@pytest.mark.parametrize("kind", [KMeans, GaussianMixture, PCA])
def test_more_groups_than_rows(kind, X):
    with pytest.raises(ValueError, match="=5 is more than"):
        kind(5).fit(X[:4])


@pytest.mark.parametrize("value", [-1, "many", np.nan])
def test_every_parameter_is_checked(model, X, value):
    for name in model.get_params().keys() - {"beta_loss" * (value == -1)}:
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: value}).fit(X)


def test_use_before_fit_or_on_other_columns(model, X):
    with pytest.raises(NotFittedError):
        apply(model, X)
    with pytest.raises(ValueError, match="X has 5 features"):
        apply(model.fit(X), X[:, :5])


def test_layouts_and_types_give_one_result(model, X):
    X = X.round()
    expected = parameters(model.fit(X))
    for form in (
        np.asfortranarray(X),
        X.repeat(2, 1)[:, ::2],
        X.astype(">f8"),
        X.astype(int).tolist(),
    ):
        np.testing.assert_array_equal(parameters(model.fit(form)), expected)


def test_read_only_arrays_and_the_other_float_type(model, X, dtype):
    model = pickle.loads(pickle.dumps(model.fit(frozen(X.astype(dtype)))))
    assert parameters(model).dtype == dtype
    for value in vars(model).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    assert_close(apply(model, X.astype(np.float32)), apply(model, X), np.float32, 5000)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_do_not_matter(model, X, factor):
    def result(X):
        found = apply(model.fit(X), X)
        return model.inverse_transform(found) if found.ndim == 2 else parameters(model)[found]

    np.testing.assert_allclose(result(X * factor) / factor, result(X), atol=1e-6)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="one core")
def test_same_bits_at_any_thread_count(model, rng):
    X, results = abs(blobs(rng, 30_000, 20, 3)), []
    for n_threads in 1, numba.config.NUMBA_NUM_THREADS:
        numba.set_num_threads(n_threads)
        results.append(parameters(model.fit(X)).tobytes() + apply(model, X).tobytes())
    assert results[0] == results[1]


def test_many_blocks_agree_with_one(model, X, monkeypatch):
    def result():
        found = apply(model.fit(X), X)
        rebuilt = model.inverse_transform(found) if found.ndim == 2 else parameters(model)[found]
        return np.linalg.norm(X - rebuilt)

    whole = result()
    monkeypatch.setattr(rows.local, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(rows.local, "_LEAST_BLOCK_ROWS", 70)
    assert result() == pytest.approx(
        whole, rel=0.02 if isinstance(model, NMF | RobustNMF) else 1e-9
    )


def test_repr_shows_what_was_set():
    assert repr(KMeans(3, tol=0)) == "KMeans(n_clusters=3, tol=0)"
    with pytest.raises(ValueError, match="no parameter 'k'"):
        KMeans().set_params(k=3)


@pytest.mark.parametrize("n_features", [2, 131])
def test_an_array_by_columns_gives_the_same_bits(n_features, dtype, rng):
    X = rng.normal(size=(70_000 // n_features, n_features)).astype(dtype)
    by_columns = np.asfortranarray(X)
    for model, method in (KMeans(5, random_state=0), "predict"), (PCA(2), "transform"):
        expected = getattr(model.fit(X), method)(X)
        np.testing.assert_array_equal(getattr(model.fit(by_columns), method)(by_columns), expected)
        spoilt = by_columns.copy("F")
        spoilt[300, 1] = np.nan
        with pytest.raises(ValueError, match="NaN at row 300, column 1"):
            getattr(model, method)(spoilt)
