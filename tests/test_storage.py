import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastunsup import NMF, GaussianMixture, KMeans, NotFittedError, RobustNMF, load
from tests.helpers import apply, parameters
from tests.test_robust_nmf import GemanMcClure

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_loaded_model_is_the_saved_one(model, X, dtype, tmp_path):
    frame = pd.DataFrame(X.astype(dtype), columns=list("abcdef"))
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "m")
    model.fit(frame).save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert repr(loaded) == repr(model)
    assert vars(loaded).keys() == vars(model).keys()
    np.testing.assert_array_equal(apply(loaded, frame), apply(model, frame))
    if hasattr(model, "partial_fit"):
        np.testing.assert_array_equal(
            *(parameters(m.partial_fit(frame[:50])) for m in (model, loaded))
        )


@pytest.mark.parametrize(
    "model",
    [
        NMF(2, beta_loss=1, alpha_W=0.01),
        *(RobustNMF(2, loss=n) for n in ("l21", "cim", GemanMcClure())),
    ],
    ids=repr,
)
def test_every_loss_is_stored(model, X, tmp_path):
    model.set_params(random_state=np.random.default_rng(0), callback=lambda *_: None).fit(X).save(
        tmp_path / "m"
    )
    loaded = load(tmp_path / "m", loss=GemanMcClure())
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))
    if "Geman" in repr(model):
        with pytest.raises(ValueError, match=r"pass loss=GemanMcClure\(\)"):
            load(tmp_path / "m")


@pytest.mark.parametrize("name", ["kmeans", "gmm", "pca", "nmf", "robust", "preprocessed"])
def test_version_1_files_still_open(name):
    with np.load(FIXTURES / "models-v1-results.npz") as known:
        found = apply(load(FIXTURES / f"{name}-v1.npz"), known["X"])
        np.testing.assert_allclose(found, known[name], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "needs a newer fastunsup"),
        ({"format": "fastunsup tiles"}, "something else"),
        ({"model.cluster_centers_": np.ones((3, 2))}, "do not fit together"),
        ({"model.cluster_centers_": np.array([print])}, "do not fit together"),
        ({"settings": '{"model": {"model": "os.system"}}'}, "lacks 'os.system'"),
    ],
)
def test_foreign_files_are_refused(change, message, X, tmp_path):
    KMeans(3).fit(X).save(tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as saved:
        np.savez(tmp_path / "changed.npz", **dict(saved) | change)
    with pytest.raises(ValueError, match=f"changed.npz: not a readable model file: .*{message}"):
        load(tmp_path / "changed.npz")


def test_a_huge_claim_is_refused_before_it_is_allocated(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    with zipfile.ZipFile(tmp_path / "m", "w") as archive, archive.open("a.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(ValueError, match="smaller than its shape"):
        load(tmp_path / "m")


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_loaded_mixture_scores_to_the_bit(kind, tmp_path, rng):
    X = rng.normal(size=(500, 6)) + 3
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    model.save(tmp_path / "m.npz")
    np.testing.assert_array_equal(load(tmp_path / "m.npz").score_samples(X), model.score_samples(X))
