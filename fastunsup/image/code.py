"""What colour and tile codes share: checks of pixels, the integer codebook, and its error."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..estimators.kmeans import KMeans
from ..estimators.kmeans.sampling import distinct
from ..io.atomic import PathLike
from ..kernels.kmeans.cluster_sums import squared_errors
from ..kernels.kmeans.codebook import encode
from ..kernels.kmeans.nearest import assign
from ..rows import EQUAL_WEIGHTS, ArrayRows, read_only


class Distortion(NamedTuple):
    mse_per_pixel: float  # the mean squared error over pixels and channels
    mse_per_tile: float  # the mean of ‖tile − prototype‖²; for colours, a pixel is the tile
    psnr: float  # the peak signal-to-noise ratio in dB, infinite if nothing was lost


def check_pixels(pixels: ArrayLike) -> np.ndarray:
    """Return the pixels as a read-only, contiguous image of uint8 or uint16, or raise."""
    image = np.asarray(pixels)
    if not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)) or not image.size:
        raise ValueError(
            "pixels must have shape (height, width) or (height, width, up to 4 channels), "
            f"not {image.shape}"
        )
    if image.dtype.kind == "b":
        image = image * np.uint8(255)
    deep = image.dtype.kind == "u" and image.itemsize == 2
    if not deep and image.dtype != np.uint8:
        in_range = image.dtype.kind in "iuf" and image.min() >= 0 and image.max() <= 255
        if not in_range or (image % 1).any():
            raise ValueError(
                "pixels must be uint8, uint16 or whole numbers from 0 to 255. Convert floats "
                "from 0 to 1 with (255 * pixels).round()"
            )
    return read_only(np.ascontiguousarray(image, np.uint16 if deep else np.uint8))


def has_alpha(pixels: np.ndarray) -> bool:
    return pixels.ndim == 3 and pixels.shape[2] in (2, 4)


def compact(codes: np.ndarray, n_entries: int) -> np.ndarray:
    """Return the codes in the smallest unsigned type that can index `n_entries` entries."""
    return codes.astype(np.min_scalar_type(n_entries - 1), copy=False)


def nearest_entries(vectors: np.ndarray, codebook: np.ndarray) -> np.ndarray:
    rows = ArrayRows(np.ascontiguousarray(vectors))
    book = encode(codebook.reshape(len(codebook), -1).astype(float), vectors.dtype)
    return compact(rows.collect(lambda block: assign(block.X, book)), len(codebook))


def fit_codebook(
    model: KMeans, vectors: np.ndarray, weights: np.ndarray = EQUAL_WEIGHTS
) -> tuple[np.ndarray, np.ndarray]:
    """Fit `model` to the vectors, and return the codebook and each vector's code.

    The entries are the centres, rounded to whole numbers in the vectors' type. Every entry is the
    nearest to some vector.
    """
    codebook = model._fit_rows(ArrayRows(vectors, weights)).cluster_centers_.round()
    while True:
        codes = nearest_entries(vectors, codebook)
        used = np.bincount(codes, minlength=len(codebook)) > 0
        if used.all():
            return codebook.astype(vectors.dtype), codes
        # Rounding left some entries unused, so the vectors with the largest errors replace them.
        errors = squared_errors(vectors, codebook, codes.astype(np.int32))
        worst = np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]
        spare = distinct(vectors[worst].astype(float))[: np.count_nonzero(~used)]
        codebook = np.vstack([codebook[used], spare])


class ImageCode(ABC):
    """An image as a `codebook`, and a grid of `codes` that index it."""

    codebook: np.ndarray
    codes: np.ndarray

    @abstractmethod
    def decode(self) -> np.ndarray:
        """Return the coded image, in the shape and type of the original."""

    @abstractmethod
    def apply(self, pixels: ArrayLike) -> Self:
        """Code another image with this codebook."""

    @abstractmethod
    def save(self, path: PathLike) -> None: ...

    def distortion(self, pixels: ArrayLike) -> Distortion:
        """Return the error of `decode()` against the original `pixels`.

        A pixel that is fully transparent in both images has no error, whatever its colour.
        """
        original, decoded = check_pixels(pixels), self.decode()
        if (original.shape, original.dtype) != (decoded.shape, decoded.dtype):
            raise ValueError(
                f"pixels is {original.dtype} {original.shape}, "
                f"but the coded image is {decoded.dtype} {decoded.shape}"
            )
        differences = np.subtract(original, decoded, dtype=np.int32)
        if has_alpha(original):
            differences[(original[..., -1] == 0) & (decoded[..., -1] == 0)] = 0
        total = float(np.einsum("i,i", differences.ravel(), differences.ravel(), dtype=float))
        mean, top = total / original.size, np.iinfo(original.dtype).max
        psnr = 10 * math.log10(top**2 / mean) if mean else math.inf
        return Distortion(mean, total / self.codes.size, psnr)
