"""Help with choosing the number of clusters."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .estimators.kmeans import KMeans
from .estimators.validation import Seed, check_rows, check_seed


class Elbow(NamedTuple):
    ks: np.ndarray
    inertias: np.ndarray


def elbow(X: ArrayLike, ks: Iterable[int], *, random_state: Seed = None) -> Elbow:
    """The k-means inertia for each number of clusters."""
    rows, rng, counts = check_rows(X), check_seed(random_state), sorted(ks)
    inertias = [KMeans(k, random_state=rng)._fit_rows(rows).inertia_ for k in counts]
    return Elbow(np.array(counts), np.array(inertias))
