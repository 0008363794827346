"""Measures of how good a fit is."""

import numpy as np
from numpy.typing import ArrayLike

from .estimators.validation import check_array, check_matrix


def relative_reconstruction_error(clean: ArrayLike, rebuilt: ArrayLike) -> float:
    """‖clean − rebuilt‖ / ‖clean‖, in the Frobenius norm."""
    truth = check_matrix(clean, "clean").astype(float, copy=False)
    if not truth.any():
        raise ValueError("clean is all zeros, so no error is relative to it")
    difference = truth - check_array(rebuilt, "rebuilt", truth.shape)
    return float(np.linalg.norm(difference) / np.linalg.norm(truth))
