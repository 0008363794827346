"""Centres, shifted and scaled so that the register tile can score them as ‖c‖² − 2x·c."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..compiler.jit import helper, kernel, round_up
from ..compiler.target import TILE_VECTORS
from ..simd.memory import scratch
from ..simd.scalar import squared_distance
from ..tuning import INT16_LEAST_ROWS
from .int16_scores import NO_COARSE_CENTRES, CoarseCentres, coarse_pays, round_centres

# A centre is left out of the origin if its squared distance from the mean of all centres is more
# than this many times the average.
_MOST_SPREAD_RATIO = 2


class Codebook(NamedTuple):
    """The centres c, and the tile's operands for c' = (c − origin)·scale.

    `doubled` and `norms` are padded to whole tiles.
    """

    centres: np.ndarray  # (k, d) float64, as given
    doubled: np.ndarray  # −2c'
    norms: np.ndarray  # ‖c'‖², infinite in the padding
    origin: np.ndarray
    scale: float  # a power of two that brings the centres to about unit length
    radius: float  # the largest ‖c'‖
    coarse: CoarseCentres  # `doubled` in 16-bit integers, or empty if those are not used


@helper
def _recentre(
    centres: np.ndarray, spreads: np.ndarray, limit: float, sums: np.ndarray, origin: np.ndarray
) -> tuple[float, float]:
    """Move the origin to the mean of the centres whose spread is within `limit`.

    A centre's spread is its squared distance from the origin. Update `spreads`, and return their
    mean and their maximum.
    """
    count = 0
    for j in range(len(centres)):
        if spreads[j] <= limit:
            count += 1
            for f in range(len(sums)):
                sums[f] += centres[j, f]
    for f in range(len(sums)):
        origin[0, f], sums[f] = sums[f] / count, 0
    total = largest = 0.0
    for j in range(len(centres)):
        spreads[j] = squared_distance(centres, j, origin, 0)
        total, largest = total + spreads[j], max(largest, spreads[j])
    return total / len(centres), largest


@kernel
def _encode(
    centres: np.ndarray, doubled: np.ndarray, norms: np.ndarray, origin: np.ndarray
) -> tuple[float, float]:
    n_centres, n_features = centres.shape
    spreads, sums = scratch(n_centres, centres), scratch(n_features, centres)
    # Rounding grows with the distance from the origin, so a few far centres must not drag it away.
    typical, _ = _recentre(centres, spreads, np.inf, sums, origin)
    _, largest = _recentre(centres, spreads, _MOST_SPREAD_RATIO * typical, sums, origin)
    scale = np.exp2(-np.ceil(np.log2(largest) / 2)) if largest > 0 else 1.0
    for j in range(len(norms)):
        norms[j] = spreads[j] * scale * scale if j < n_centres else np.inf
    for j in range(n_centres):
        for f in range(n_features):
            doubled[j, f] = -2 * scale * (centres[j, f] - origin[0, f])
    return scale, np.sqrt(largest) * scale


def encode(
    centres: np.ndarray,
    row_type: DTypeLike,
    tile_type: DTypeLike = np.float32,
    n_rows: float = np.inf,
) -> Codebook:
    """Prepare float64 centres for rows of `row_type`. Only distances need a float64 tile."""
    n_centres, n_features = centres.shape
    doubled = np.zeros((round_up(n_centres, TILE_VECTORS), n_features), tile_type)
    norms = np.empty(len(doubled), tile_type)
    origin = np.empty((1, n_features), np.promote_types(row_type, tile_type))
    scale, radius = _encode(centres, doubled, norms, origin)
    pays = (
        doubled.itemsize == 4 and n_rows > INT16_LEAST_ROWS and coarse_pays(n_centres, n_features)
    )
    coarse = round_centres(doubled) if pays else NO_COARSE_CENTRES
    return Codebook(centres, doubled, norms, origin[0], scale, radius, coarse)
