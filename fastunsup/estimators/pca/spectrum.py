"""The principal axes of centred rows, by the cheapest route that is accurate for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kernels.moments import Moments, moments
from ...rows import Block, Rows

_ONE_GROUP = np.empty(0, np.int32)
# A squared matrix errs by about eps·λ₁, so eigenvalues below these shares of λ₁ lose accuracy.
_TRUSTED_SHARE = {np.dtype(np.float32): 1e-3, np.dtype(float): 1e-9}


class Spectrum(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray  # what each column is divided by
    variances: np.ndarray  # all min(n, d) of them, falling
    axes: Callable[[int], np.ndarray]  # the first so many, as rows


def _scale_from(variances: np.ndarray, standardize: bool) -> np.ndarray:
    return np.sqrt(np.where(standardize & (variances > 0), variances, 1))


def _moments(block: Block, origin: np.ndarray) -> Moments:
    return moments(block.X, block.weights, origin, _ONE_GROUP)


def _sample_mean(rows: Rows) -> np.ndarray:
    """Near enough to the mean for one pass to be stable, and exact in a constant column."""
    sample = rows.take(np.arange(0, rows.n_rows, max(rows.n_rows // 128, 1)))
    return sample[0] + (sample - sample[0]).mean(axis=0)


def _by_covariance(rows: Rows, standardize: bool, dtype: np.dtype) -> Spectrum:
    origin = _sample_mean(rows).astype(dtype)
    (count,), (first,), (second,) = rows.summarise(_moments, origin[None])
    covariance = (second - np.outer(first, first / count)) / (count - 1)
    scale = _scale_from(covariance.diagonal(), standardize)
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    return Spectrum(
        origin + first / count, scale, values[::-1], lambda k: vectors[:, ::-1][:, :k].T
    )


def _centred(rows: Rows, standardize: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    origin = _sample_mean(rows)
    centred = rows.collect(lambda block: block.X - origin)
    shift = centred.mean(axis=0)
    centred -= shift
    scale = _scale_from(np.einsum("ij,ij->j", centred, centred) / (len(centred) - 1), standardize)
    centred /= scale
    return origin + shift, scale, centred


def _by_gram(rows: Rows, standardize: bool) -> Spectrum:
    mean, scale, centred = _centred(rows, standardize)
    values, vectors = np.linalg.eigh(centred @ centred.T)

    def axes(count: int) -> np.ndarray:
        unscaled = vectors[:, ::-1][:, :count].T @ centred
        return unscaled / np.linalg.norm(unscaled, axis=1, keepdims=True)

    return Spectrum(mean, scale, values[::-1] / (len(centred) - 1), axes)


def _by_svd(rows: Rows, standardize: bool) -> Spectrum:
    mean, scale, centred = _centred(rows, standardize)
    reduced = np.linalg.qr(centred, mode="r") if rows.n_rows > rows.n_features else centred
    _, values, vectors = np.linalg.svd(reduced, full_matrices=False)
    return Spectrum(mean, scale, values**2 / (len(centred) - 1), lambda count: vectors[:count])


def find_spectrum(rows: Rows, standardize: bool, n_wanted: Callable[[np.ndarray], int]) -> Spectrum:
    """`n_wanted` says, given the variances, how many of them must be accurate."""

    def trusted(spectrum: Spectrum, dtype: np.dtype) -> bool:
        last = spectrum.variances[n_wanted(spectrum.variances) - 1]
        return last > _TRUSTED_SHARE[dtype] * spectrum.variances[0]

    if rows.n_rows > rows.n_features:
        for dtype in dict.fromkeys([rows.float_type, np.dtype(float)]):
            if trusted(spectrum := _by_covariance(rows, standardize, dtype), dtype):
                return spectrum
    elif trusted(spectrum := _by_gram(rows, standardize), np.dtype(float)):
        return spectrum
    return _by_svd(rows, standardize)
