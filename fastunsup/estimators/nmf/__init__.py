"""Non-negative matrix factorisation."""

from .estimator import NMF
from .robust import RobustNMF

__all__ = ["NMF", "RobustNMF"]
