"""Scores from 16-bit integers, at twice the float32 rate on processors with VNNI.

Each row and centre is scaled to fill 16 bits, and neighbouring features share a 32-bit lane. The
rounding is bounded, so a search stays exact by settling more near-ties.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..compiler.internals import cgutils
from ..compiler.jit import inline, kernel, summation
from ..compiler.target import HAS_WORD_PRODUCTS
from ..simd.memory import load, store
from ..simd.tile import Tile, multiply_add, zero_tile
from ..simd.vector import INT32, Vector, VectorType, cast, fma
from ..tuning import INT16_LEAST_CENTRES, INT16_LEAST_FEATURES

# Rows are scaled to the first Euclidean length. Centres are scaled to the second, or less if an
# entry would exceed the largest int16. The product of the lengths, rounding included, fits int32.
_ROW_LENGTH, _CENTRE_LENGTH, _LARGEST_WORD = 32700, 64000, 32767
# Rounding lengthens a vector by up to √d / 2. The lengths above leave room for that up to this d.
_MOST_FEATURES = 16384
# Adding this rounds a float32 to an integer, which is left in the low bits of the sum.
_SHIFTER = 1.5 * 2.0**23
# A centre's unit is at least this, so that a centre at the origin causes no division by zero.
_LEAST_UNIT = 1e-30


class CoarseCentres(NamedTuple):
    """The codebook's doubled centres, rounded to 16-bit integers."""

    pairs: np.ndarray  # (k, ⌈d / 2⌉) int32 with two features each, or empty if not in use
    units: np.ndarray  # for each centre, the real value of an integer step of 1
    roundoff: float  # a bound on the error of x·c, as a share of ‖x‖‖c‖


NO_COARSE_CENTRES = CoarseCentres(np.empty((0, 0), np.int32), np.empty(0, np.float32), 0.0)


def coarse_pays(n_centres: int, n_features: int) -> bool:
    return (
        HAS_WORD_PRODUCTS
        and n_centres >= INT16_LEAST_CENTRES
        and INT16_LEAST_FEATURES <= n_features <= _MOST_FEATURES
    )


@summation
def _norm(row: np.ndarray) -> float:
    norm = 0.0
    for f in range(len(row)):
        norm += np.float64(row[f]) ** 2
    return norm


@inline
def _largest(row: np.ndarray) -> float:
    """Return the largest magnitude in the row.

    Non-negative floats order as their bit patterns do, and a maximum of integers vectorises.
    """
    bits = np.int32(0)
    for f in range(len(row)):
        bits = max(bits, np.float32(abs(row[f])).view(np.int32))
    return np.int32(bits).view(np.float32).item()


@summation
def _round_row(row: np.ndarray, scale: float, words: np.ndarray) -> float:
    residual = 0.0
    for f in range(len(row)):
        word = np.rint(row[f] * scale)
        words[f] = np.int32(word)
        residual += (row[f] * scale - word) ** 2
    return residual


@kernel
def _round_centres(doubled: np.ndarray, words: np.ndarray, units: np.ndarray) -> float:
    """Round each centre into `words`, set its unit, and return the largest relative error."""
    worst = 0.0
    for j in range(len(doubled)):
        norm, largest = _norm(doubled[j]), _largest(doubled[j])
        units[j] = max(np.sqrt(norm) / _CENTRE_LENGTH, largest / _LARGEST_WORD, _LEAST_UNIT)
        residual = _round_row(doubled[j], 1 / np.float64(units[j]), words[j])
        worst = max(worst, np.sqrt(residual / norm) * units[j] if norm else 0.0)
    return worst


def round_centres(doubled: np.ndarray) -> CoarseCentres:
    n_centres, n_features = doubled.shape
    words = np.zeros((n_centres, n_features + n_features % 2), np.int16)
    units = np.empty(n_centres, np.float32)
    of_centres = _round_centres(doubled, words, units)
    of_rows = n_features**0.5 / 2 / _ROW_LENGTH
    return CoarseCentres(words.view(np.int32), units, of_rows + of_centres * (1 + of_rows))


@intrinsic
def _low_words(_: Any, first: Any, second: Any) -> Any:
    """Pack the low 16 bits of each lane of two float32 vectors side by side in an int32 lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, pairs = ir.VectorType(INT32, first.register_lanes), []
        for a, b in zip(*(cgutils.unpack_tuple(builder, arg) for arg in args), strict=True):
            low = builder.and_(builder.bitcast(a, kind), kind(0xFFFF))
            pairs.append(builder.or_(low, builder.shl(builder.bitcast(b, kind), kind(16))))
        return cgutils.pack_array(builder, pairs)

    return VectorType(types.int32)(first, second), emit


@inline
def round_panel(panel: np.ndarray, length: Vector, pairs: np.ndarray) -> Vector:
    """Round a panel, whose rows have the given lengths, to 16-bit integers in `pairs`.

    Return each row's unit: the real value of an integer step of 1.
    """
    scale = _ROW_LENGTH / length
    for i in range(len(pairs)):
        # An odd last feature is repeated, and meets a zero in the centres.
        first, second = load(panel, 2 * i), load(panel, min(2 * i + 1, len(panel) - 1))
        store(pairs, i, _low_words(fma(first, scale, _SHIFTER), fma(second, scale, _SHIFTER)))
    return length * (1 / _ROW_LENGTH)


@inline
def coarse_tile(
    centres: CoarseCentres, norms: np.ndarray, j: int, pairs: np.ndarray, unit: Vector
) -> Tile:
    """Return the scores ‖c‖² − 2x·c of centres j to j + 3, from 16-bit products."""
    a, b, c, d = multiply_add(zero_tile(pairs), centres.pairs, j, pairs, 0, len(pairs))
    units, offsets = centres.units[j:], norms[j:]
    return (
        fma(cast(a, unit) * units[0], unit, offsets[0]),
        fma(cast(b, unit) * units[1], unit, offsets[1]),
        fma(cast(c, unit) * units[2], unit, offsets[2]),
        fma(cast(d, unit) * units[3], unit, offsets[3]),
    )
