"""Losses of one residual, for the reweighting engine of NMF.

A loss is a named tuple of floats with a method `terms`, which is compiled into the engine. It
gives the value ρ(e) and the weight ρ'(e) / e. The engine needs ρ(0) = 0 and ρ'' ≤ 1.
"""

from typing import Any, NamedTuple

from numba.extending import overload

from .jit import INLINE_OPTIONS
from .vector import Vector, full, maximum, minimum


class Squared(NamedTuple):
    """e² / 2. It has no use for the scale."""

    scale: float

    def terms(self, residual: Vector) -> tuple[Vector, Vector]:
        return 0.5 * residual * residual, full(residual, 1)


class Huber(NamedTuple):
    """e² / 2 up to |e| = scale, and linear beyond (Huber 1964)."""

    scale: float

    def terms(self, residual: Vector) -> tuple[Vector, Vector]:
        size = abs(residual)
        inner = minimum(size, self.scale)
        return inner * (size - 0.5 * inner), self.scale / maximum(size, self.scale)


Loss = Squared | Huber


def terms(self: Loss, residual: Vector) -> tuple[Vector, Vector]:
    """`self.terms(residual)` for kernels, where a named tuple has no methods."""
    return self.terms(residual)


@overload(terms, jit_options=INLINE_OPTIONS, strict=False)
def _compile_terms(self: Any, residual: Any) -> Any:
    return self.instance_class.terms
