"""A fit owns its state, so rows can be shared and a record can be moved at any time."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

from fastunsup import NMF, GaussianMixture, KMeans, RobustNMF, io
from fastunsup.rows import LocalRows
from tests.helpers import blobs, parameters


@pytest.fixture
def X(rng):
    return abs(blobs(rng, 12_000, 16, 40, spread=1.5))


@pytest.fixture(params=["1GB", "1.05MB"])
def table(request, X, tmp_path):
    np.save(tmp_path / "X.npy", X)
    return io.read_table(tmp_path / "X.npy", memory=request.param)


def brief(model):
    return model.set_params(max_iter=7, tol=0) if hasattr(model, "max_iter") else model


def test_threads_share_a_table(model, table):
    def fit(seed):
        return parameters(brief(clone(model)).set_params(random_state=seed).fit(table))

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit, range(4))), list(map(fit, range(4))))


@pytest.mark.parametrize("kind", [KMeans, GaussianMixture, NMF, RobustNMF])
def test_an_interrupted_fit_leaves_no_trace(kind, table):
    def interrupt(step, loss):
        if step == 1:
            raise KeyboardInterrupt

    later = [brief(other(3, random_state=0)) for other in (KMeans, RobustNMF)]
    expected = [parameters(model.fit(table)) for model in later]
    fitted = brief(kind(3, random_state=0)).fit(table)
    before = parameters(fitted).copy()
    with pytest.raises(KeyboardInterrupt):
        fitted.set_params(random_state=1, callback=interrupt).fit(table)
    np.testing.assert_array_equal(parameters(fitted), before)
    np.testing.assert_array_equal([parameters(model.fit(table)) for model in later], expected)


def arrays_in(record):
    if isinstance(record, tuple):
        return [array for field in record for array in arrays_in(field)]
    return [record] if isinstance(record, np.ndarray) else []


@pytest.mark.parametrize(
    "model",
    [
        KMeans(40),
        KMeans(3, metric="cosine"),
        NMF(3, init="nndsvdar", beta_loss=1),
        RobustNMF(3),
        RobustNMF(3, loss="l21"),
    ],
    ids=repr,
)
def test_records_survive_pickling_between_any_two_passes(model, X, monkeypatch):
    model, advance, checked = brief(clone(model).set_params(random_state=0)), LocalRows.advance, []
    expected = parameters(model.fit(X))

    def advance_and_pickle(*args):
        state, summary = advance(*args)
        for record in state.records:
            pairs = itertools.combinations(arrays_in(record), 2)
            checked.append(not any(np.shares_memory(*pair) for pair in pairs))
        state.records = pickle.loads(pickle.dumps(state.records))
        return state, summary

    monkeypatch.setattr(LocalRows, "advance", advance_and_pickle)
    np.testing.assert_array_equal(parameters(model.fit(X)), expected)
    assert set(checked) == {True}
