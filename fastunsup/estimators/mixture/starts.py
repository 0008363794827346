"""Ways to give each row a first component. Each returns centres, and a labelling of blocks."""

from collections.abc import Callable

import numpy as np

from ...kernels.kmeans.codebook import encode
from ...kernels.kmeans.nearest import assign
from ...kernels.mixture.density import encode_gaussians, posterior
from ...rows import ArrayRows, Block, Rows, TransformedRows
from ..kmeans import KMeans
from ..kmeans.sampling import coreset, random_rows
from ..kmeans.seeding import kmeans_plus_plus
from ..validation import draw_seed
from .units import Units

Start = tuple[np.ndarray, Callable[[Block], np.ndarray]]
NAMED_STARTS = "kmeans", "k-means++", "random_from_data", "random"
# k-means runs on a sample with this many rows for each component, and at least this many in all.
_ROWS_PER_COMPONENT, _LEAST_ROWS = 256, 8192
# It makes this share of its usual search, since EM moves the centres again.
_SEARCH_EFFORT = 0.3


def given_start(rows: Rows, centres: np.ndarray) -> Start:
    book = encode(centres, rows.stored_type)
    return centres, lambda block: assign(block.X, book)


def named_start(
    name: str, rows: Rows, k: int, units: Units, search: bool, rng: np.random.Generator
) -> Start:
    if name == "random":
        seed = draw_seed(rng)

        def at_random(block: Block) -> np.ndarray:
            # Each run of k rows is dealt out from a random first, so that none is left empty.
            runs, places = np.divmod(block.start + np.arange(len(block.X)), k)
            bits = np.random.PCG64(seed).advance(int(runs[0]))
            firsts = np.random.Generator(bits).random(runs[-1] - runs[0] + 1) * k
            return (firsts[runs - runs[0]] + places).astype(np.int32) % k

        return np.tile(units.mean, (k, 1)), at_random

    standardised = TransformedRows(rows, lambda X: (X - units.mean) / units.deviations)
    if name == "kmeans":
        sample = ArrayRows(
            *coreset(standardised, max(_ROWS_PER_COMPONENT * k, _LEAST_ROWS), k, rng)
        )
        model = KMeans(min(k, sample.n_rows), search=_SEARCH_EFFORT * search, random_state=rng)
        centres = np.resize(model._fit_rows(sample).cluster_centers_, (k, rows.n_features))
    else:
        centres = (kmeans_plus_plus if name == "k-means++" else random_rows)(standardised, k, rng)
    centres = units.mean + centres * units.deviations
    # The likeliest of equal Gaussians is the nearest centre in standardised columns.
    scales = np.tile(1 / units.deviations, (k, 1))
    equals = encode_gaussians(np.ones(k), centres, scales, float)
    return centres, lambda block: posterior(block.X, equals, False).labels.astype(np.int32)
