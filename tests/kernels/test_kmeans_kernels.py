import numpy as np
import pytest

from fastunsup.kernels.compiler.target import lanes_of
from fastunsup.kernels.kmeans import codebook
from fastunsup.kernels.kmeans.bounds import Bounded, describe_movement, reassign, unbounded
from fastunsup.kernels.kmeans.cluster_sums import (
    TRAFFIC,
    UNCOUNTED,
    add_sums,
    move_to_means,
    squared_errors,
    tally,
)
from fastunsup.kernels.kmeans.codebook import encode
from fastunsup.kernels.kmeans.distances import distances, group_sums
from fastunsup.kernels.kmeans.nearest import NOT_FINITE, assign, assign_few
from tests.helpers import assert_close, frozen, squared_distances


@pytest.fixture(params=["float32", "int16"])
def scores(request, monkeypatch):
    """Run with each kind of score, whichever this processor and these sizes would choose."""
    monkeypatch.setattr(codebook, "coarse_pays", lambda *_: request.param == "int16")


def plain_sums(X, weights, centres, labels):
    sums = []
    for j, centre in enumerate(centres):
        offsets, w = X[labels == j] - centre, weights[labels == j]
        sums.append([*(w @ offsets), w @ np.square(offsets).sum(axis=1), w.sum(), (w > 0).sum()])
    return np.array(sums)


@pytest.fixture
def problem(shape, dtype, rng):
    n_rows, n_features, n_centres = shape
    X = frozen(rng.normal(size=(n_rows, n_features)).astype(dtype))
    weights = rng.integers(4, size=n_rows) + (np.arange(n_rows) == 0.0) / 2
    return X, weights, rng.normal(size=(n_centres, n_features))


def test_assign(problem, dtype, scores):
    X, _, centres = problem
    labels = assign(X, encode(centres, dtype))
    np.testing.assert_array_equal(labels, squared_distances(X, centres).argmin(axis=1))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_assign_marks_rows_that_are_not_finite(problem, dtype, scores, value):
    X, centres = np.array(problem[0]), problem[2]
    X[-1, -1] = value
    marked = assign(frozen(X), encode(centres, dtype)) == NOT_FINITE
    assert marked.nonzero()[0].tolist() == [len(X) - 1]


@pytest.mark.parametrize("n_features", [1, 3, 33])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_reassign_keeps_labels_and_bounds_true(n_features, offset, dtype, scores, rng):
    X = rng.normal(size=(700, n_features)) + offset * rng.choice([-1, 1], (700, 1))
    X, state = frozen(X.round(1).astype(dtype)), unbounded(700)
    centres, drifts = X[:50].astype(float), np.zeros(50)
    for share, step in (1, 0.1), (0.3, 0.01), (0.1, 3), (0, 0), (0.5, 0.1), (1, 1e-3), (0, 0):
        reassign(X, describe_movement(encode(centres, dtype), drifts), state)
        exact = np.sqrt(squared_distances(X, centres))
        own = np.arange(700), state.labels
        np.testing.assert_allclose(exact[own], exact.min(axis=1), rtol=1e-14)
        np.testing.assert_array_equal(state.labels, assign(X, encode(centres, dtype)))
        assert (state.upper >= exact[own]).all()
        exact[own] = np.inf
        assert (state.lower <= exact.min(axis=1)).all()
        moves = step * rng.normal(size=centres.shape) * (rng.random((50, 1)) < share)
        centres, drifts = centres + moves, np.linalg.norm(moves, axis=1)


@pytest.mark.parametrize("n_features", [1, 5, 70])
@pytest.mark.parametrize("kind", ["ties", "far pairs", "bisector", "far rows", "tiny"])
def test_assign_where_scores_cancel(kind, n_features, dtype, scores, rng):
    X, centres = rng.normal(size=(300, n_features)), rng.normal(size=(10, n_features))
    if kind == "ties":
        X, centres = X.round(), np.tile(centres[:5].round(), (2, 1))
    elif kind == "far pairs":
        X, centres = (a + rng.choice([-1e5, 1e5], (len(a), 1)) for a in (X, centres))
    elif kind == "bisector":
        X = (centres[2] + centres[7]) / 2 + 1e-7 * X
    elif kind == "far rows":
        X, centres = X * 1e8, centres * 1e-2
        X[0] *= 1e29
        centres[3] = -1e36
    else:
        X, centres = X * 1e-25, np.vstack([centres * 1e-25, np.ones(n_features)])
    X = frozen(X.astype(dtype))
    exact = squared_distances(X, centres)
    labels = assign(X, encode(centres, dtype))
    np.testing.assert_allclose(exact[np.arange(300), labels], exact.min(1), rtol=1e-14)
    if kind == "ties":
        np.testing.assert_array_equal(labels, exact.argmin(axis=1))


def test_very_far_rows_get_the_labels_of_float64_differences(scores, rng):
    X, centres = frozen(rng.normal(size=(500, 32)) * 1e14), rng.normal(size=(64, 32))
    in_order = np.square(X[:, None] - centres).cumsum(axis=2)[..., -1]
    np.testing.assert_array_equal(assign(X, encode(centres, float)), in_order.argmin(axis=1))
    assign_few(X, centres, labels := np.empty(len(X), np.int32))
    np.testing.assert_array_equal(labels, in_order.argmin(axis=1))


def test_tally_and_its_changes(problem, rng):
    X, weights, centres = problem
    before, after = rng.integers(len(centres), size=(2, len(X)), dtype=np.int32)
    counted, peaks = np.full_like(before, UNCOUNTED), np.zeros((len(centres), 2))
    sums = np.zeros((len(centres), X.shape[1] + 4))
    for labels in before, after:
        total, any_empty, _ = add_sums(sums, tally(X, weights, centres, counted, labels), peaks)
        expected = plain_sums(X, weights, centres, labels)
        assert_close(sums[:, :TRAFFIC], expected)
        assert (total, any_empty) == (pytest.approx(expected[:, -3].sum()), 0 in expected[:, -1])
        np.testing.assert_array_equal(counted, labels)


@pytest.mark.parametrize("spherical", [False, True])
def test_move_to_means(problem, dtype, spherical, rng):
    X, weights, centres = problem
    labels, moved = rng.integers(len(centres), size=len(X), dtype=np.int32), centres.copy()
    sums = tally(X, weights, centres, np.full_like(labels, UNCOUNTED), labels)
    drifts = move_to_means(moved, sums, np.empty(0, dtype), spherical)
    for j, centre in enumerate(centres):
        w = weights * (labels == j)
        divisor = np.linalg.norm(w @ X) if spherical else w.sum()
        assert_close(moved[j], w @ X / divisor if w.any() else centre, dtype)
        assert not w.any() or (moved[j] == moved[j].astype(dtype)).all()
    assert_close(drifts, np.linalg.norm(moved - centres, axis=1))
    assert_close(sums[:, :TRAFFIC], plain_sums(X, weights, moved, labels), slack=2000)


def test_squared_errors(problem, rng):
    X, _, centres = problem
    labels = rng.integers(len(centres), size=len(X), dtype=np.int32)
    assert_close(squared_errors(X, centres, labels), np.square(X - centres[labels]).sum(axis=1))


@pytest.mark.parametrize("offset", [0, 1e4])
def test_distances_and_their_sums(problem, dtype, offset, rng):
    X, _, points = problem
    X = frozen(X + dtype(offset) * rng.choice([-1, 1], (len(X), 1)).astype(dtype))
    points = np.vstack([points + offset, points - offset, X[:1]])
    book, exact = encode(points, dtype, dtype), np.sqrt(squared_distances(X, points))
    digits = 1e-4 if dtype == np.float32 else 1e-10
    np.testing.assert_allclose(distances(X, book), exact, rtol=digits)
    groups = rng.integers(3, size=len(points))
    np.testing.assert_allclose(group_sums(X, book, groups, 3), exact @ np.eye(3)[groups], digits)


def test_scattered_rows_that_span_one_panel_are_not_read_as_a_run():
    width = lanes_of(np.float32)
    X, centres = frozen(np.arange(width, dtype=np.float32)[:, None]), np.arange(100.0)[:, None]
    state = Bounded(np.arange(width, dtype=np.int32), np.zeros(width), np.ones(width))
    state.upper[[0, 5, -1]] = np.inf
    reassign(X, describe_movement(encode(centres, X.dtype), np.zeros(100)), state)
    np.testing.assert_array_equal(state.labels, np.arange(width))
