import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse
from sklearn.base import clone

from benchmarks.suite.inputs import documents
from fastunsup import NMF, PCA, GaussianMixture, KMeans, RobustNMF, load
from fastunsup.cli import main
from fastunsup.io import read_table
from fastunsup.metrics import nmi
from fastunsup.rows import local
from tests.helpers import apply, parameters

S = documents(900, 600, 25, 4, "float64")
CENTRES = S[:4].toarray() * np.random.default_rng(0).uniform(0.9, 1, (4, 600))  # so with no ties
MODELS = [
    KMeans(4, init=CENTRES),
    KMeans(4, init=CENTRES, metric="cosine"),
    PCA(3),
    PCA(0.5, standardize=True),
    *(
        NMF(4, beta_loss=beta, solver="mu", init="custom", max_iter=20, tol=0, random_state=0)
        for beta in (1, 2)
    ),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("part", [np.s_[:], np.s_[:50]], ids=["tall", "wide"])
def test_the_dense_result(model, part, monkeypatch):
    X, start = S[part], {"W": np.ones((S[part].shape[0], 4)), "H": CENTRES + 0.1}
    start = start if isinstance(model, NMF) else {}
    twin = clone(model).fit(X.toarray(), **start)
    monkeypatch.setattr(local, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(local, "_LEAST_BLOCK_ROWS", 400)
    model = clone(model).fit(X, **start)
    np.testing.assert_allclose(parameters(model), parameters(twin), atol=1e-5)
    np.testing.assert_allclose(model.transform(X), twin.transform(X.toarray()), atol=1e-3)
    if hasattr(model, "partial_fit") and len(model.transform(X)) > 50:
        assert model.score(X) == pytest.approx(twin.score(X.toarray()))
        found, expected = (
            model.partial_fit(X) if isinstance(model, KMeans) else clone(model).partial_fit(X),
            twin,
        )
        np.testing.assert_allclose(parameters(found), parameters(expected), atol=0.05)


@pytest.mark.parametrize("kind", [KMeans, PCA, NMF])
def test_every_layout_gives_one_result_and_stays_as_it_was(kind):
    wide = sparse.csr_array((S.data, S.indices.astype(int), S.indptr.astype(int)), S.shape)
    halves = sparse.csr_matrix((S.data.repeat(2) / 2, S.indices.repeat(2), 2 * S.indptr), S.shape)
    halves.data.flags.writeable = halves.indices.flags.writeable = False
    expected = parameters(model := kind(4, random_state=0).fit(S))
    for X in S.tocsc(), S.tocoo(), wide, halves:
        np.testing.assert_array_equal(parameters(model.fit(X)), expected)


def test_default_k_means_finds_the_topics():
    labels = KMeans(12, metric="cosine", random_state=0).fit_predict(documents(6000, 4000, 80, 12))
    assert nmi(np.arange(6000) % 12, labels) > 0.95


@pytest.mark.parametrize("model", [KMeans(5), PCA(5), NMF(5), NMF(50, beta_loss=1)], ids=repr)
def test_it_is_never_made_dense(model):
    X = documents(20_000, 30_000, 20, 5)  # 2.4 GB if it were
    model.set_params(**{"max_iter": 3, "tol": 0} if isinstance(model, NMF) else {})
    clone(model).set_params(random_state=0).fit(S.astype(np.float32))
    tracemalloc.start()
    apply(model.fit(X), X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e8


@pytest.mark.parametrize(
    "model", [GaussianMixture(), RobustNMF(2), NMF(2, beta_loss=0.5)], ids=repr
)
def test_others_refuse_it(model):
    with pytest.raises(TypeError, match="X is sparse"):
        model.fit(S)


def test_bad_entries_are_located():
    X = sparse.csr_array(([1, np.nan], ([0, 7], [0, 3])))
    for call in PCA(1).fit, NMF(1).fit, KMeans(2).fit(np.eye(4)).predict:
        with pytest.raises(ValueError, match="NaN at row 7, column 3"):
            call(X)
    X.indices[1] = 99
    with pytest.raises(ValueError, match="damaged"):
        KMeans(1).fit(X)


@pytest.mark.parametrize(
    "command", ["kmeans --metric cosine", "kmeans --pca 5", "pca", "nmf --loss kl"]
)
def test_from_files(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sparse.save_npz("X.npz", S.tocsc())
    io.mmwrite("X.mtx", S)
    assert main(f"{command} X.npz -k 4 -o out".split()) == 0
    assert main(["apply", "out/model.npz", "X.mtx", "-o", "rows.csv"]) == 0
    pd.testing.assert_frame_equal(rows := pd.read_csv("rows.csv"), pd.read_csv("out/rows.csv"))
    np.testing.assert_allclose(
        apply(load("out/model.npz"), S).reshape(900, -1)[:, 0], rows.iloc[:, 0]
    )


def test_scores_where_the_components_span_the_rows():
    model = PCA().fit(S[:20])
    assert model.score(S[:20]) == pytest.approx(model.score(S[:20].toarray()))


def test_parts_of_equal_height(tmp_path):
    model = KMeans(4, init=CENTRES).partial_fit(S[:100])
    assert model.partial_fit(S[100:104]).labels_.shape == (4,)  # as many rows as centres
    halves = [S[:450], S[450:]]
    for name, half in zip("ab", halves, strict=True):
        sparse.save_npz(tmp_path / f"{name}.npz", half)
    chunked = da.from_array(S.toarray(), (450, -1)).map_blocks(sparse.csr_array, dtype=float)
    for model in KMeans(4, random_state=0), PCA(3), NMF(3, max_iter=5, tol=0, random_state=0):
        expected = parameters(clone(model).fit(S))
        for rows in read_table(tmp_path / "*.npz"), chunked:
            found = parameters(clone(model).fit(rows))
            np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())
