import numpy as np
import pytest

from fastunsup.kernels.image import pixels
from fastunsup.kernels.kmeans import breathing, seeding
from fastunsup.kernels.kmeans.packed_sample import pack_sample
from tests.helpers import assert_close, blobs, frozen, squared_distances


def sample_of(X, weights):
    return pack_sample(frozen(X), weights, np.zeros(X.shape[1]), 1.0)


@pytest.fixture(params=["compiled", "from Python"])
def either_way(request, monkeypatch):
    for module in breathing, seeding:
        monkeypatch.setattr(
            module, "LEAST_PASS_WORK_FOR_THREADS", 2**62 * (request.param == "compiled")
        )


def test_pack_sample(shape, rng):
    X, weights = rng.normal(size=shape[:2]), rng.random(shape[0])
    sample, n_rows = sample_of(X, weights), len(X)
    np.testing.assert_array_equal(sample.rows, X.astype(np.float32))
    np.testing.assert_array_equal(np.hstack(sample.panels).T[:n_rows], sample.rows)
    assert_close(sample.norms[:n_rows], np.square(X).sum(axis=1), np.float32)
    assert_close(sample.weights[:n_rows], weights / np.sort(weights)[n_rows // 2], np.float32)
    assert not sample.weights[n_rows:].any()


def test_choose_seeds(shape, either_way, rng):
    X, weights = rng.normal(size=shape[:2]), rng.random(shape[0])
    uniforms, seeds = rng.random((min(shape[0], shape[2]), 3)), [0]
    for draws in uniforms[:-1]:
        closest = squared_distances(X, X[seeds]).min(axis=1, keepdims=True)
        running = (weights * closest[:, 0]).cumsum()
        trials = running.searchsorted(draws * running[-1], side="right")
        seeds.append(
            trials[(weights @ np.minimum(squared_distances(X, X[trials]), closest)).argmin()]
        )
    assert seeding.choose_seeds(sample_of(X, weights), 0, uniforms).tolist() == seeds


def plain_error(X, labels):
    return sum(np.square(X[labels == j] - X[labels == j].mean(axis=0)).sum() for j in set(labels))


@pytest.mark.parametrize("n_given", [1, 9])
def test_breathing_ends_where_no_single_move_helps(n_given, shape, either_way, rng):
    X, k = blobs(rng, *shape[:2], 4), min(shape[0], shape[2])
    given = rng.integers(min(n_given, k), size=len(X))
    labels = breathing.breathe(sample_of(X, np.empty(0)), given, k, 1, rng)
    assert set(labels) == set(range(k))
    error, sizes = plain_error(X, labels), np.bincount(labels)
    assert error <= plain_error(X, given)
    distances = squared_distances(X, [X[labels == j].mean(axis=0) for j in range(k)])
    own = np.arange(len(X)), labels
    savings = distances[own] * sizes[labels] / np.maximum(sizes[labels] - 1, 1)
    distances[own] = np.inf
    assert (savings - (distances * sizes / (sizes + 1)).min(axis=1)).max() <= 1e-4 * error


@pytest.mark.parametrize(("n_pixels", "n_channels"), [(1, 1), (500, 2), (40_000, 4)])
def test_distinct_colors(n_pixels, n_channels, rng):
    image = frozen(rng.integers(20, size=(n_pixels, n_channels), dtype=np.uint16) * np.uint16(3449))
    colors, counts, numbers = pixels.distinct_colors(image)
    np.testing.assert_array_equal(colors[numbers], image)
    np.testing.assert_array_equal(counts, np.bincount(numbers))
    np.testing.assert_array_equal(pixels.look_up(counts, numbers), counts[numbers])
    assert len(colors) == len(np.unique(image, axis=0))


@pytest.mark.parametrize("size", [(1, 1, 1), (9, 13, 3)])
def test_dither(size, rng):
    image, palette = rng.integers(256, size=size, dtype=np.uint8), rng.random((5, size[2])) * 255
    wanted, codes = np.pad(image.astype(float), ((0, 1), (1, 1), (0, 0))), np.empty(size[:2], "u1")
    pixels.dither(frozen(image), np.array(palette.T, np.float32, order="C"), 255.0, codes)
    for y in range(size[0]):
        step = -1 if y % 2 else 1
        for x in range(1, size[1] + 1)[::step]:
            color = wanted[y, x].clip(0, 255)
            entry = np.square(palette - color).sum(axis=1).argmin()
            assert codes[y, x - 1] == entry
            for down, across, share in (0, step, 7), (1, -step, 3), (1, 0, 5), (1, step, 1):
                wanted[y + down, x + across] += (color - palette[entry]) * share / 16
