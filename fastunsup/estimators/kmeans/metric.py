"""Cosine k-means as Euclidean k-means on unit rows, where 1 − cos = ‖x − c‖² / 2."""

import numpy as np

from ...kernels.arrays.dense_or_sparse import divided, squared_lengths
from ...rows import Block, Rows
from ...rows.base import Part

# Rounding a unit vector to float32 changes its squared length by less than this.
_UNIT_TOLERANCE = 1e-6


def has_unit_length(points: np.ndarray) -> bool:
    return bool(abs(squared_lengths(points) - 1).max() < _UNIT_TOLERANCE)


def unit_length(points: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Scale each row to length 1. Rows of zeros stay as they are."""
    lengths = np.sqrt(squared_lengths(points))[:, None]
    return divided(points, np.where(lengths > 0, lengths, 1), dtype)


def unit_centres(centres: np.ndarray) -> np.ndarray:
    """Scale centres to length 1. A centre at zero has no direction, so it gets the first axis."""
    unit = unit_length(centres, centres.dtype)
    unit[~unit.any(axis=1), 0] = 1
    return unit


def _unit_rows(block: Block, dtype: np.dtype) -> Part:
    return unit_length(block.X, dtype), block.all_weights() * (squared_lengths(block.X) > 0)


def _blank_weight(block: Block) -> float:
    return block.total(squared_lengths(block.X) == 0)


def directions(rows: Rows) -> tuple[Rows, float]:
    """Return the rows at unit length, and the weight of those that are all zero.

    Those have no direction: they pull on no centre, and are at distance 1 from each.
    """
    return rows.converted(_unit_rows, rows.float_type), rows.summarise(_blank_weight)
