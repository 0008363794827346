"""Kernels for sparse rows. Each registers itself with its dense namesake, so fits are shared."""

from . import kmeans, linalg, nmf  # noqa: F401
from .matrix import Sparse, as_sparse, stack

__all__ = ["Sparse", "as_sparse", "stack"]
