"""Group rows by their pattern of gaps, so that complete rows take the kernels made for them."""

import bisect

import numpy as np

from ..compiler.jit import kernel
from ..linalg.moments import Moments, merge_sums, plan_sums
from ..parallel.tasks import rows_per_task
from .density import Gaussians, Posterior, density_work, posterior
from .em_pass import em_pass
from .gaps import by_lanes, gapped_em_pass, gapped_posterior

# A row with gaps is estimated to cost this many times a complete one.
_WORK_FACTOR = 4
# A pattern's key is its number of gaps, followed by this many bits of a hash of their places.
_HASH_BITS = 40
_HASH_FACTOR = 0x5851F42D4C957F2D  # Knuth's multiplier for 64-bit congruential generators


@kernel
def _pattern_keys(X: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(X)):
        count = code = 0
        for f in range(X.shape[1]):
            missing = np.isnan(X[row, f])
            count, code = count + missing, (code + missing) * _HASH_FACTOR
        keys[row] = count << _HASH_BITS | (code >> (64 - _HASH_BITS)) & ((1 << _HASH_BITS) - 1)


def pattern_order(X: np.ndarray) -> np.ndarray:
    """Return the order that puts complete rows first, and rows with the same gaps together."""
    _pattern_keys(X, keys := np.empty(len(X), np.int64))
    return keys.argsort(kind="stable")


def _split(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut rows that are in `pattern_order` into the complete ones and the rest."""
    count = bisect.bisect(range(len(X)), False, key=lambda row: np.isnan(X[row]).any())
    X = X.view()
    X.setflags(write=False)
    return X[:count], X[count:]


def em_pass_with_gaps(
    X: np.ndarray, weights: np.ndarray, mixture: Gaussians, diagonal: bool, least_share: float = 0
) -> tuple[float, Moments]:
    """Return what `em_pass` does, for rows in `pattern_order`.

    The moments are those expected of the complete rows. They can be `diagonal` only if the
    covariances are.
    """
    complete, gapped = _split(X)
    if not len(gapped):
        return em_pass(complete, weights, mixture, diagonal, least_share)
    lanewise, work = by_lanes(mixture), _WORK_FACTOR * density_work(mixture)
    height, sums = plan_sums(len(gapped), work, lanewise.origins, diagonal)
    losses = np.empty(len(sums.weights))
    gapped_em_pass(
        len(gapped),
        height,
        gapped,
        weights[len(complete) :],
        lanewise,
        max(least_share, np.finfo(float).eps.item() / 2),
        sums,
        losses,
    )
    loss, summed = float(losses.sum()), merge_sums(sums, X.shape[1])
    if not len(complete):
        return loss, summed
    other_loss, others = em_pass(complete, weights[: len(complete)], mixture, diagonal, least_share)
    return loss + other_loss, Moments(*map(np.add, summed, others, strict=True))


def _redo_gapped(X: np.ndarray, mixture: Gaussians, found: Posterior, imputed: np.ndarray) -> None:
    order = pattern_order(X)
    complete, gapped = _split(X[order])
    height = rows_per_task(len(gapped), _WORK_FACTOR * density_work(mixture), 1)
    rows = order[len(complete) :]
    gapped_posterior(len(gapped), height, gapped, rows, by_lanes(mixture), found, imputed)


def posterior_with_gaps(
    X: np.ndarray, mixture: Gaussians, with_responsibilities: bool
) -> Posterior:
    """Return what `posterior` does, for rows in any order. Densities are those of what is seen."""
    found = posterior(X, mixture, with_responsibilities)
    _redo_gapped(X, mixture, found, np.empty((0, 0), X.dtype))
    return found


def impute(X: np.ndarray, mixture: Gaussians) -> np.ndarray:
    """Return a copy of float rows in which each NaN is its mean, given the rest of its row."""
    n_rows, dtype, imputed = len(X), mixture.means.dtype, X.copy()
    unused = np.empty(n_rows, dtype), np.empty(n_rows, np.int64), np.empty((n_rows, 0), dtype)
    _redo_gapped(X, mixture, Posterior(*unused), imputed)
    return imputed
