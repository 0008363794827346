"""The classical losses of `RobustNMF` by name, and the class from which to derive your own."""

from .kernels.nmf.robust_losses import LOSSES, Loss

__all__ = ["LOSSES", "Loss"]
