"""Gaussian mixtures."""

from .estimator import GaussianMixture

__all__ = ["GaussianMixture"]
