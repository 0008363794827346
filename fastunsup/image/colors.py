"""Reduce an image to a palette."""

from dataclasses import dataclass

import numpy as np

from ..estimators.kmeans import KMeans
from ..estimators.validation import Seed


@dataclass(frozen=True)
class ColorCode:
    codebook: np.ndarray  # the palette, in the image's type
    codes: np.ndarray  # (height, width)

    def decode(self) -> np.ndarray:
        return self.codebook[self.codes]


def quantize_colors(pixels: np.ndarray, n_colors: int, *, random_state: Seed = 0) -> ColorCode:
    """Choose the palette by k-means on the distinct colours, weighted by their counts."""
    flat = pixels.reshape(pixels.shape[0] * pixels.shape[1], -1)
    colors, codes, counts = np.unique(flat, axis=0, return_inverse=True, return_counts=True)
    if len(colors) > n_colors:
        model = KMeans(n_colors, random_state=random_state).fit(colors, sample_weight=counts)
        colors, codes = model.cluster_centers_.round().astype(pixels.dtype), model.labels_[codes]
    return ColorCode(colors.reshape(-1, *pixels.shape[2:]), codes.reshape(pixels.shape[:2]))
