import numpy as np
import pytest

from fastunsup.kernels import seeding
from fastunsup.kernels.clusters import TRAFFIC, move_to_means, squared_errors, tally
from fastunsup.kernels.codebook import encode
from fastunsup.kernels.nearest import assign
from tests.helpers import assert_close, frozen, squared_distances

NO_LABELS = np.empty(0, np.int32)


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


def test_assign(problem, dtype):
    X, _, centres = problem
    for tile_type in np.float32, dtype:
        labels = assign(X, encode(centres, dtype, tile_type))
        np.testing.assert_array_equal(labels, squared_distances(X, centres).argmin(axis=1))


@pytest.mark.parametrize("n_features", [1, 5, 70])
@pytest.mark.parametrize("kind", ["ties", "far pairs", "bisector", "far rows", "tiny"])
def test_assign_where_scores_cancel(kind, n_features, dtype, rng):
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
    distances = squared_distances(X, centres)
    labels = assign(X, encode(centres, dtype))
    np.testing.assert_allclose(distances[np.arange(300), labels], distances.min(1), rtol=1e-14)
    if kind == "ties":
        np.testing.assert_array_equal(labels, distances.argmin(axis=1))


def test_tally_and_its_changes(problem, rng):
    X, weights, centres = problem
    before, after = rng.integers(len(centres), size=(2, len(X)), dtype=np.int32)
    sums = tally(X, weights, centres, NO_LABELS, before)
    assert_close(sums[:, :TRAFFIC], plain_sums(X, weights, centres, before))
    sums += tally(X, weights, centres, before, after)
    assert_close(sums[:, :TRAFFIC], plain_sums(X, weights, centres, after))


def test_move_to_means(problem, dtype, rng):
    X, weights, centres = problem
    labels, moved = rng.integers(len(centres), size=len(X), dtype=np.int32), centres.copy()
    sums = tally(X, weights, centres, NO_LABELS, labels)
    shifts = move_to_means(moved, sums, np.empty(0, dtype))
    for j, centre in enumerate(centres):
        w = weights * (labels == j)
        assert_close(moved[j], w @ X / w.sum() if w.any() else centre, dtype)
    assert_close(shifts, np.square(moved - centres).sum(axis=1))
    assert_close(sums[:, :TRAFFIC], plain_sums(X, weights, moved, labels), slack=2000)


def test_squared_errors(problem, rng):
    X, _, centres = problem
    labels = rng.integers(len(centres), size=len(X), dtype=np.int32)
    assert_close(squared_errors(X, centres, labels), np.square(X - centres[labels]).sum(axis=1))


def test_weigh_and_draw(problem, dtype):
    X, weights, points = problem
    points, closest = points.astype(dtype), seeding.unseeded(len(X), dtype)
    potentials = seeding.weigh(X, weights, points, closest)
    distances = squared_distances(X, points)
    masses = weights[:, None] * np.minimum(distances, distances[:, :1])
    assert_close(closest[: len(X)], distances[:, 0], dtype)
    assert_close(potentials, np.add.reduceat(masses, range(0, len(X), seeding.CHUNK)).T, dtype)

    uniforms, running = np.array([0, 0.3, 0.99]), masses[: seeding.CHUNK, -1].cumsum()
    drawn = seeding.draw(X, weights, points[-1:], closest, np.zeros(3, int), uniforms)
    np.testing.assert_array_equal(drawn, X[running.searchsorted(uniforms * running[-1], "right")])
