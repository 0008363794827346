"""Principal component analysis."""

from .estimator import PCA

__all__ = ["PCA"]
