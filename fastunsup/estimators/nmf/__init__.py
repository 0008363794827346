"""Non-negative matrix factorisation."""

from .estimator import NMF, RobustNMF

__all__ = ["NMF", "RobustNMF"]
