"""Row sources: data as read-only blocks of rows that a fit visits again and again.

A fit sees only `Rows`. It sends a function to the blocks and gets small results back, so the
same fit runs over an array, files or a Dask cluster. Rows never change, so any number of fits may
share them. What a fit keeps for each row, such as labels or coefficients, is a `RowState` that
the fit owns.
"""

from .base import EQUAL_WEIGHTS, Block, Rows, RowState, merge
from .kernel_form import read_only
from .local import ArrayRows, LocalRows
from .transformed import TransformedRows

__all__ = [
    "EQUAL_WEIGHTS",
    "ArrayRows",
    "Block",
    "LocalRows",
    "RowState",
    "Rows",
    "TransformedRows",
    "merge",
    "read_only",
]
