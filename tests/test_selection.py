import numpy as np
import pytest
from sklearn import metrics

from fastunsup import KMeans, selection
from tests.helpers import blobs


@pytest.mark.parametrize("n_blobs", [2, 5, 12])
def test_knee_is_the_number_of_blobs(n_blobs, rng):
    X = blobs(rng, 1500, 4, n_blobs, spread=10)
    curve = selection.elbow(X, random_state=0)
    assert curve.knee == n_blobs
    assert curve.ks.tolist() == [len(centres) for centres in curve.centres] == list(range(1, 21))
    axes = curve.plot()
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), curve.inertias)
    assert axes.lines[1].get_xdata()[0] == n_blobs


@pytest.mark.parametrize("n_features", [1, 2, 30])
def test_noise_has_a_falling_curve_and_no_knee(n_features, rng):
    X = rng.normal(size=(20_000, n_features))
    curve = selection.elbow(X, [12, 1, 2, 3, 5, 6, 7], random_state=0)
    assert (np.diff(curve.inertias) < 0).all()
    assert curve.inertias[-1] < 1.01 * KMeans(12, random_state=0).fit(X).inertia_
    assert curve.knee is None


def test_curve_past_the_number_of_distinct_rows(rng):
    curve = selection.elbow(rng.normal(size=(4, 2)).repeat(9, axis=0), range(1, 8), random_state=0)
    assert (curve.knee, curve.inertias[3:].tolist()) == (4, [0] * 4)


def test_silhouettes_match_scikit_learn(dtype, rng, monkeypatch):
    monkeypatch.setattr(selection.silhouettes, "_CALL_WORK", 1)
    X = (blobs(rng, 700, 5, 3, spread=2) + 1e3).astype(dtype)
    labels = np.array(list("abc"))[np.arange(700) % 3]
    labels[0] = "z"
    expected = metrics.silhouette_samples(X.astype(float) - 1e3, labels)
    np.testing.assert_allclose(selection.silhouette_samples(X, labels), expected, atol=1e-5)
    assert selection.silhouette_score(X, labels) == pytest.approx(expected.mean(), abs=1e-6)
    estimate = selection.silhouette_score(X, labels, sample_size=200, random_state=0)
    assert 1e-6 < abs(estimate - expected.mean()) < 0.03


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2], [0, 1]])
def test_bad_labels(labels):
    with pytest.raises(ValueError, match=r"clusters|shape"):
        selection.silhouette_score(np.eye(3), labels)


@pytest.mark.parametrize("kind", ["spherical", "diag", "tied", "full"])
def test_bic_finds_the_true_mixture(kind, rng):
    shapes = {
        "spherical": np.eye(3) * np.array([0.5, 1, 2])[:, None, None],
        "diag": np.eye(3) * rng.uniform(0.3, 2, (3, 1, 3)),
        "tied": [rng.normal(size=(3, 3))] * 3,
        "full": rng.normal(size=(3, 3, 3)),
    }[kind]
    X = np.vstack([rng.normal(size=(300, 3)) @ shape + 15 * i for i, shape in enumerate(shapes)])
    choice = selection.choose_mixture(X, range(1, 7), random_state=0)
    assert (
        choice.table[0][:2] == (choice.best.covariance_type, choice.best.n_components) == (kind, 3)
    )
    assert choice.table[0].bic == pytest.approx(choice.best.bic(X))
    assert len(str(choice).splitlines()) == 25
    assert choice.plot().lines[-1].get_xydata().tolist() == [[3, choice.table[0].bic]]


def test_collapsed_components_do_not_win(rng):
    choice = selection.choose_mixture(
        rng.normal(size=(30, 4)), range(1, 12), "full", random_state=0
    )
    assert min(row.bic for row in choice.table) < choice.table[0].bic
    assert not choice.table[0].collapsed
