"""Corrupt images, a row each, for studies of robustness."""

import numpy as np
from numpy.typing import ArrayLike

from .estimators.validation import Seed, check_matrix, check_seed


def white(
    X: ArrayLike, fraction: float, *, value: float = 255, random_state: Seed = None
) -> tuple[np.ndarray, np.ndarray]:
    """Set round(fraction · n_features) random pixels of each row to `value`.

    Returns the noisy copy, and the mask of the pixels that were hit.
    """
    clean = check_matrix(X)
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be from 0 to 1, not {fraction}")
    first_pixels = np.arange(clean.shape[1]) < round(fraction * clean.shape[1])
    mask = check_seed(random_state).permuted(np.tile(first_pixels, (len(clean), 1)), axis=1)
    return np.where(mask, float(value), clean), mask
