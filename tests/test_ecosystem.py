"""The estimators in scikit-learn's company, and with frames."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.exceptions
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import estimator_checks

from fastunsup import NMF, PCA, GaussianMixture, KMeans, RobustNMF
from tests.helpers import apply

# Weighted and repeated rows draw different random starts.
SEEDED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "seeding" for kind in ("dense", "sparse")
}
EXTRA_CHECKS = ["check_dataframe_column_names_consistency"]
TRANSFORMER_CHECKS = [
    "check_get_feature_names_out_error",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_global_output_transform_pandas",
    "check_set_output_transform_polars",
]


@pytest.mark.filterwarnings(
    "ignore:Estimator .* does not inherit", "ignore::fastunsup.ConvergenceWarning"
)
@pytest.mark.parametrize("kind", [KMeans, GaussianMixture, PCA, NMF, RobustNMF])
def test_scikit_learns_checks(kind):
    excused = SEEDED if kind in (KMeans, GaussianMixture) else None
    results = estimator_checks.check_estimator(
        kind(), expected_failed_checks=excused, on_skip=None, on_fail=None
    )
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    extra = EXTRA_CHECKS + TRANSFORMER_CHECKS * hasattr(kind, "transform")
    for name in extra + ["check_clustering", "check_clusterer_compute_labels_predict"] * (
        kind is KMeans
    ):
        getattr(estimator_checks, name)(kind.__name__, kind())


def test_pipeline_in_a_parallel_search(X, tmp_path):
    steps = PCA(4), MinMaxScaler(clip=True), KMeans(random_state=0), LogisticRegression()
    grid = GridSearchCV(make_pipeline(*steps), {"kmeans__n_clusters": [2, 3]}, n_jobs=2, cv=2)
    grid.fit(pd.DataFrame(X, columns=list("abcdef")), y := np.arange(len(X)) % 3)
    joblib.dump(grid.best_estimator_, tmp_path / "best")
    assert joblib.load(tmp_path / "best").score(pd.DataFrame(X, columns=list("abcdef")), y) > 0.95


def test_polars_frames(model, X):
    frame = pl.DataFrame(X, schema=list("abcdef"), orient="row")
    np.testing.assert_array_equal(apply(model.fit(frame), frame), apply(clone(model).fit(X), X))
    with pytest.raises(ValueError, match="same order"):
        apply(model, frame.select(list("bacdef")))
    assert not hasattr(model.fit(X), "feature_names_in_")


@pytest.mark.parametrize("kind", [KMeans, GaussianMixture, NMF, RobustNMF])
def test_a_callback_watches_and_stops(kind, rng, capsys):
    seen = []

    def watch(step, loss):
        seen.append(loss)
        return step == 2

    model = kind(5, tol=1e-12, verbose=1, callback=watch, random_state=0).fit(
        9 * rng.random((9000, 8))
    )
    assert (model.n_iter_, model.converged_) == (2, False)
    np.testing.assert_allclose(seen, model.loss_history_)
    assert "2/2" in capsys.readouterr().err


def test_scikit_learns_warning_filters_apply(X):
    with pytest.warns(sklearn.exceptions.ConvergenceWarning) as caught:
        NMF(3, max_iter=1).fit(X)
    assert caught[0].filename == __file__
