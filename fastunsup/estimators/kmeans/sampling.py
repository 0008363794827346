"""Draw a few rows that stand for all of them."""

import functools
from collections.abc import Callable

import numpy as np

from ...kernels.kmeans.cluster_sums import squared_errors
from ...kernels.kmeans.codebook import Codebook, encode
from ...kernels.kmeans.nearest import assign
from ...rows import Block, Rows, read_only
from ...rows.kernel_form import stack
from ..validation import draw_seed

type Measure = Callable[[np.ndarray], np.ndarray]  # gives each row's error, in float64

# A draw with too few distinct rows grows by this factor, up to this many rows for each centre.
_DRAW_GROWTH, _MOST_DRAWN_PER_CENTRE = 8, 64
# Sampling is not worth its passes unless there are this many times the rows that are wanted.
_LEAST_SURPLUS = 1.5
# The rough clustering behind a sample's chances has at most this many centres.
_MOST_ROUGH_CENTRES = 64


def distinct(points: np.ndarray) -> np.ndarray:
    """Return the points without repeats, in their order."""
    # Rows are compared as bytes. Adding 0.0 turns −0.0 into 0.0, which has other bytes.
    whole_rows = (points + 0.0).view(f"V{points.itemsize * points.shape[1]}").ravel()
    return points[np.sort(np.unique(whole_rows, return_index=True)[1])]


def _race(block: Block, count: int, seed: int) -> np.ndarray:
    """Give each row an exponential time at the rate of its weight, and return the earliest.

    The `count` earliest over all blocks are a draw by weight without replacement.
    """
    weighty = np.flatnonzero(block.weights)
    times = -np.log1p(-block.uniforms(seed)[weighty, 0]) / block.weights[weighty]
    earliest = np.argpartition(times, count)[:count] if count < len(times) else slice(None)
    return np.column_stack([times[earliest], block.start + weighty[earliest]])


def _draw(rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw up to `count` different indices of rows, by weight."""
    if not rows.weighted:
        return rng.choice(rows.n_rows, min(count, rows.n_rows), replace=False)
    times, indices = rows.collect(_race, count, draw_seed(rng)).T
    return indices[times.argsort()[:count]].astype(int)


def random_rows(rows: Rows, n_centres: int, rng: np.random.Generator) -> np.ndarray:
    """Draw distinct rows by weight.

    If even a large draw holds too few they repeat, and Lloyd's iterations place the rest.
    """
    n_drawn = n_centres
    while True:
        centres = distinct(rows.take(indices := _draw(rows, n_drawn, rng)))
        exhausted = len(indices) < n_drawn or n_drawn >= _MOST_DRAWN_PER_CENTRE * n_centres
        if len(centres) >= n_centres or exhausted:
            return np.resize(centres, (n_centres, rows.n_features))
        n_drawn *= _DRAW_GROWTH


def _errors(block: Block, measure: Measure) -> tuple[np.ndarray, float]:
    errors = measure(block.X)
    return errors, block.total(errors)


def _squared_errors(book: Codebook, X: np.ndarray) -> np.ndarray:
    return squared_errors(X, book.centres, assign(X, book))


def _draw_rows(
    block: Block, errors: np.ndarray, per_row: float, per_weight: float, per_error: float, seed: int
) -> tuple[np.ndarray, ...]:
    """Keep each row by chance, and weigh it by the inverse of that chance."""
    chances = np.multiply(errors, per_error, out=errors)  # this is the errors' last use
    chances += per_weight
    if block.weights.size:
        chances = chances * block.weights + per_row * (block.weights > 0)
    kept = np.flatnonzero(block.uniforms(seed)[:, 0] < chances)
    return block.X[kept], block.all_weights()[kept] / np.minimum(chances[kept], 1)


def _weighty_rows(block: Block) -> tuple[np.ndarray, ...]:
    if block.weights.all():
        return block.X, block.weights
    return block.X[block.weights > 0], block.weights[block.weights > 0]


def draw_by_error(
    rows: Rows, size: int, rough_model: Callable[[], Measure], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return about `size` rows with weights, or all weighty rows if they are not many more.

    Half are drawn evenly, and half by their error under a rough model, so that small and far
    groups are not missed. With weights, half as many again are drawn regardless of them, in case
    a few rows hold nearly all the weight.
    """
    if rows.n_rows <= _LEAST_SURPLUS * size:
        parts = list(rows.map(_weighty_rows))
    else:
        errors, error = rows.advance(_errors, rough_model())
        rates = size / 2 / rows.n_rows, size / 2 / rows.total_weight, size / 2 / (error or np.inf)
        parts = list(rows.map(_draw_rows, errors, *rates, draw_seed(rng)))
    X, weights = map(stack, zip(*parts, strict=True))
    return read_only(X), weights


def coreset(
    rows: Rows, size: int, n_centres: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows by their distances to a few random ones."""

    def rough_model() -> Measure:
        centres = random_rows(rows, min(n_centres, _MOST_ROUGH_CENTRES), rng)
        return functools.partial(_squared_errors, encode(centres, rows.stored_type))

    return draw_by_error(rows, size, rough_model, rng)
