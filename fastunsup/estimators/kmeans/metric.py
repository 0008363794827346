"""Cosine k-means as Euclidean k-means on unit rows, where 1 − cos = ‖x − c‖² / 2."""

import numpy as np

from ...rows import Block, Rows
from ...rows.base import Part


def unit_length(points: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Rows of zeros stay as they are."""
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points, dtype=float))[:, None]
    unit = np.zeros(points.shape, dtype)
    return np.divide(points, lengths, out=unit, where=lengths > 0)


def unit_centres(centres: np.ndarray) -> np.ndarray:
    """A centre at zero has no direction, and any will do."""
    unit = unit_length(centres, centres.dtype)
    unit[~unit.any(axis=1), 0] = 1
    return unit


def _unit_rows(block: Block, dtype: np.dtype) -> Part:
    return unit_length(block.X, dtype), block.all_weights() * block.X.any(axis=1)


def _blank_weight(block: Block) -> float:
    return block.total(np.logical_not(block.X.any(axis=1)))


def directions(rows: Rows) -> tuple[Rows, float]:
    """The rows at unit length, and the weight of those that are all zero.

    Those have no direction: they pull on no centre, and are at distance 1 from each.
    """
    return rows.converted(_unit_rows, rows.float_type), rows.summarise(_blank_weight)
