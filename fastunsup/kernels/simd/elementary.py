"""`exp` and `log` on vectors, which Numba lacks. Both are good to a few units in the last place."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import overload

from ..compiler.jit import INLINE_OPTIONS, inline
from .vector import Vector, VectorType, call_llvm, fma, maximum, minimum, operation, sqrt, where

# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HEAD = 0.693359375
_LN2_TAIL = -2.1219444005469058e-4


def _layout(register: Any) -> tuple[Any, np.finfo]:
    """The integer register of the same shape, and the facts of the float format."""
    facts = np.finfo(np.float32 if register.type.element == ir.FloatType() else np.float64)
    return ir.VectorType(ir.IntType(facts.bits), register.type.count), facts


def _horner(builder: Any, x: Any, coefficients: list[float]) -> Any:
    total = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = call_llvm(builder, "fmuladd", total, x, x.type(coefficient))
    return total


@operation(1)
def _exp_series(builder: Any, x: Any) -> Any:
    """Taylor's series of exp(x), for |x| ≤ ln(2) / 2."""
    n_terms = 8 if _layout(x)[1].bits == 32 else 14
    return _horner(builder, x, [1 / math.factorial(n) for n in range(n_terms)])


@operation(1)
def _atanh_series(builder: Any, x: Any) -> Any:
    """2·atanh(s) / s as a series in x = s², for |s| ≤ 0.172."""
    n_terms = 5 if _layout(x)[1].bits == 32 else 11
    return _horner(builder, x, [2 / (2 * n + 1) for n in range(n_terms)])


@operation(1)
def _nearest_integer(builder: Any, x: Any) -> Any:
    shifter = x.type(1.5 * 2.0 ** _layout(x)[1].nmant)  # adding it leaves no fraction bits
    return builder.fsub(builder.fadd(x, shifter), shifter)


@operation(1)
def _power_of_two(builder: Any, n: Any) -> Any:
    """2ⁿ for whole n, and 0 below the normal range."""
    integers, facts = _layout(n)
    biased = builder.fadd(n, n.type(2.0**facts.nmant + facts.maxexp - 1))
    power = builder.shl(builder.bitcast(biased, integers), integers(int(facts.nmant)))
    normal = builder.fcmp_ordered(">", n, n.type(float(facts.minexp)))
    return builder.select(normal, builder.bitcast(power, n.type), n.type(0.0))


@operation(1)
def _binary_exponent(builder: Any, x: Any) -> Any:
    """floor(log2(x)) for positive normal x."""
    integers, facts = _layout(x)
    biased = builder.lshr(builder.bitcast(x, integers), integers(int(facts.nmant)))
    shifter = 2.0**facts.nmant
    biased = builder.or_(biased, builder.bitcast(x.type(shifter), integers))
    return builder.fsub(builder.bitcast(biased, x.type), x.type(shifter + facts.maxexp - 1))


@inline
def exp(x: Vector) -> Vector:
    """exp(x) where that does not overflow, flushed to zero where it would be subnormal."""
    x = maximum(x, -1000)
    n = _nearest_integer(x * (1 / math.log(2)))
    return _exp_series(fma(n, -_LN2_TAIL, fma(n, -_LN2_HEAD, x))) * _power_of_two(n)


@inline
def log(x: Vector) -> Vector:
    """log(x) for positive x that is not within a factor of 8 of the type's limits."""
    n = _binary_exponent(x * math.sqrt(2))
    mantissa = x * _power_of_two(0 - n)  # in [1/√2, √2]
    s = (mantissa - 1) / (mantissa + 1)
    return fma(n, _LN2_HEAD, fma(n, _LN2_TAIL, s * _atanh_series(s * s)))


def _lend_name(numpy_function: Any, on_vectors: Any) -> None:
    """Let a formula written for NumPy run on vectors too."""

    def choose(*operands: Any) -> Any:
        return on_vectors if any(isinstance(kind, VectorType) for kind in operands) else None

    overload(numpy_function, jit_options=INLINE_OPTIONS, strict=False)(choose)


_lend_name(np.abs, lambda x: abs(x))
_lend_name(np.sqrt, lambda x: sqrt(x))
_lend_name(np.exp, lambda x: exp(minimum(x, 87)))
_lend_name(np.log, lambda x: log(x))
_lend_name(np.log1p, lambda x: log(1 + x))
_lend_name(np.minimum, lambda a, b: minimum(a, b))
_lend_name(np.maximum, lambda a, b: maximum(a, b))
_lend_name(np.where, lambda mask, yes, no: where(mask, yes, no))
