"""Starting centres for k-means."""

import numpy as np

from ..kernels import seeding
from ..rows import Block, Rows


def distinct(points: np.ndarray) -> np.ndarray:
    """The points without repeats, in their order."""
    whole_rows = (points + 0.0).view(f"V{points[0].nbytes}").ravel()  # −0.0 + 0.0 is 0.0
    return points[np.sort(np.unique(whole_rows, return_index=True)[1])]


def _chances(rows: Rows) -> np.ndarray | None:
    weights = rows.collect(lambda block: block.weights)
    return weights / weights.sum() if weights.size else None


def random_rows(rows: Rows, n_centres: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct rows drawn by weight. They repeat only if there are too few."""
    chances = _chances(rows)
    available = rows.n_rows if chances is None else np.count_nonzero(chances)
    n_drawn = n_centres
    while True:
        indices = rng.choice(rows.n_rows, min(n_drawn, available), replace=False, p=chances)
        centres = distinct(rows.take(indices))
        if len(centres) >= n_centres or n_drawn >= available:
            return np.resize(centres, (n_centres, rows.n_features))
        n_drawn *= 8


def _forget_seeds(block: Block, dtype: np.dtype) -> None:
    block.state["closest"] = seeding.unseeded(len(block.X), dtype)


def _weigh(block: Block, points: np.ndarray) -> np.ndarray:
    return seeding.weigh(block.X, block.weights, points, block.state["closest"])


def _draw(block: Block, seed: np.ndarray, places: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    here = (places >= block.start) & (places < block.start + len(block.X))
    chunks = (places[here] - block.start) // seeding.CHUNK
    return seeding.draw(
        block.X, block.weights, seed, block.state["closest"], chunks, uniforms[here]
    )


def kmeans_plus_plus(rows: Rows, n_centres: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007), with one pass over the rows per centre."""
    n_trials = 2 + int(np.log(n_centres))
    centres = np.empty((n_centres, rows.n_features), rows.float_type)
    centres[0] = random_rows(rows, 1, rng)
    chunk_starts = rows.collect(lambda b: b.start + np.arange(0, len(b.X), seeding.CHUNK))
    rows.visit(_forget_seeds, rows.float_type)
    by_chunk = np.hstack(list(rows.map(_weigh, centres[:1])))[0]
    for j, (for_chunks, for_rows) in enumerate(rng.random((n_centres - 1, 2, n_trials)), start=1):
        running = by_chunk.cumsum()
        if running[-1] == 0:  # every row is a centre already
            centres[j:] = centres[0]
            break
        places = chunk_starts[running[:-1].searchsorted(for_chunks * running[-1], side="right")]
        newest = centres[j - 1 : j]
        points = np.concatenate([newest, *rows.map(_draw, newest, places, for_rows)])
        potentials = np.concatenate(list(rows.map(_weigh, points)), axis=1)
        best = 1 + potentials[1:].sum(axis=1).argmin()
        centres[j], by_chunk = points[best], potentials[best]
    rows.visit(lambda block: block.state.pop("closest"))
    return centres.astype(float)
