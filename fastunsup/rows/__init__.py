"""Row sources: data as blocks of rows that a fit visits again and again.

A fit sees only `Rows`. It sends a function to the blocks and gets small results back, so the
same fit runs over an array, files or a cluster. What it keeps per row (labels, distances,
coefficients) stays in the block's `state`.
"""

from .base import EQUAL_WEIGHTS, Block, Rows, merge
from .kernel_form import read_only
from .local import ArrayRows, LocalRows
from .transformed import TransformedRows

__all__ = [
    "EQUAL_WEIGHTS",
    "ArrayRows",
    "Block",
    "LocalRows",
    "Rows",
    "TransformedRows",
    "merge",
    "read_only",
]
