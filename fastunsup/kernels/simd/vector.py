"""An explicit SIMD vector for Numba, with arithmetic, comparisons and selection.

A vector spans a few machine registers (see `compiler/target.py`), so that a plain expression on
vectors keeps several execution units busy. A scalar operand is broadcast to every lane.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ..compiler.internals import cgutils
from ..compiler.target import TARGET

INT32 = ir.IntType(32)
# Annotations use this alias, because a vector exists only in kernels and has no Python class.
Vector = Any


class VectorType(types.Type):
    """Lanes of float32 or float64, or with `is_mask` the outcome of comparing such lanes.

    Integer lanes can only be moved, compared, cast and used in the tile.
    """

    def __init__(
        self, dtype: Any, is_mask: bool = False, n_registers: int = TARGET.registers_per_vector
    ) -> None:
        self.dtype, self.is_mask, self.n_registers = dtype, is_mask, n_registers
        self.register_lanes = 8 * TARGET.register_bytes // dtype.bitwidth
        self.lanes = self.register_lanes * n_registers
        super().__init__(f"{'Mask' if is_mask else 'Vector'}({dtype}, {n_registers})")


def _vector_for(like: Any) -> VectorType:
    return VectorType(like.dtype, False, getattr(like, "n_registers", TARGET.registers_per_vector))


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = ir.IntType(1) if vector.is_mask else manager.lookup(vector.dtype).get_value_type()
        register = ir.VectorType(lane, vector.register_lanes)
        super().__init__(manager, vector, ir.ArrayType(register, vector.n_registers))


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(list(lanes)))


def broadcast(builder: Any, scalar: Any, n_lanes: int) -> Any:
    empty = ir.VectorType(scalar.type, n_lanes)(ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, INT32(0)), empty, [0] * n_lanes)


def call_llvm(builder: Any, name: str, *registers: Any) -> Any:
    """Call one of LLVM's lane-wise functions, such as "sqrt"."""
    register = registers[0].type
    bits = 32 if register.element == ir.FloatType() else 64
    signature = ir.FunctionType(register, [register] * len(registers))
    name = f"llvm.{name}.v{register.count}f{bits}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), registers)


def _registers(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> list[Any]:
    if isinstance(kind, VectorType):
        return cgutils.unpack_tuple(builder, value)
    scalar = context.cast(builder, value, kind, vector.dtype)
    return [broadcast(builder, scalar, vector.register_lanes)] * vector.n_registers


def lanewise(function: Any, arity: int, emit: Callable[..., Any], is_mask: bool = False) -> Any:
    """Define `function` on vectors by `emit(builder, *registers)`, and return it."""

    def result_type(*operands: Any) -> VectorType | None:
        shapes = {
            (kind.dtype, kind.n_registers) for kind in operands if isinstance(kind, VectorType)
        }
        if len(shapes) == 1 and all(isinstance(k, VectorType | types.Number) for k in operands):
            dtype, n_registers = shapes.pop()
            return VectorType(dtype, is_mask, n_registers)
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            _registers(context, builder, value, kind, signature.return_type)
            for value, kind in zip(args, signature.args, strict=True)
        ]
        return cgutils.pack_array(builder, [emit(builder, *r) for r in zip(*operands, strict=True)])

    # Numba reads the number of operands from the typing function's signature.
    typer = (
        lambda a: result_type(a),
        lambda a, b: result_type(a, b),
        lambda a, b, c: result_type(a, b, c),
    )[arity - 1]
    type_callable(function)(lambda context: typer)
    for first_vector in range(arity):
        others = [types.Any] * (arity - first_vector - 1)
        lower_builtin(function, *[types.Number] * first_vector, VectorType, *others)(lower)
    return function


def operation(arity: int) -> Callable[[Callable[..., Any]], Callable[..., Vector]]:
    """Make a function that emits code for one register callable on vectors in kernels."""
    return lambda emit: lanewise(emit, arity, emit)


def _comparison(symbol: str) -> Callable[..., Any]:
    def compare(builder: Any, a: Any, b: Any) -> Any:
        is_integer = isinstance(a.type.element, ir.IntType)
        return (builder.icmp_signed if is_integer else builder.fcmp_ordered)(symbol, a, b)

    return compare


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    for _operator in getattr(operator, _name), getattr(operator, f"i{_name}"):
        lanewise(_operator, 2, getattr(ir.IRBuilder, _instruction))
for _operator, _symbol in (operator.lt, "<"), (operator.gt, ">"), (operator.eq, "=="):
    lanewise(_operator, 2, _comparison(_symbol), is_mask=True)
lanewise(operator.neg, 1, ir.IRBuilder.fneg)
lanewise(operator.invert, 1, ir.IRBuilder.not_, is_mask=True)
lanewise(abs, 1, lambda builder, a: call_llvm(builder, "fabs", a))


@operation(1)
def sqrt(builder: Any, a: Any) -> Any:
    return call_llvm(builder, "sqrt", a)


@operation(3)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, in one instruction where the processor has it."""
    return call_llvm(builder, "fmuladd", a, b, c)


@operation(2)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Return the smaller of a and b in each lane, or b where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@operation(2)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Return the larger of a and b in each lane, or b where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@operation(3)
def where(builder: Any, mask: Any, yes: Any, no: Any) -> Any:
    return builder.select(mask, yes, no)


@intrinsic
def full(_: Any, like: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane, of the type of the array or vector `like`."""
    vector = _vector_for(like)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, _registers(context, builder, args[1], value, vector))

    return vector(like, value), emit


@intrinsic
def cast(_: Any, integers: Any, like: Any) -> Any:
    """Convert integer lanes to the float type of the vector `like`, which has the same width."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        registers = cgutils.unpack_tuple(builder, args[0])
        return cgutils.pack_array(
            builder, [builder.sitofp(r, args[1].type.element) for r in registers]
        )

    return like(integers, like), emit


@intrinsic
def lanes(_: Any, like: Any) -> Any:
    """Return the number of lanes for the array or vector `like`, as a compile-time constant."""
    count = _vector_for(like).lanes
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = functools.reduce(builder.fadd, cgutils.unpack_tuple(builder, args[0]))
        while half := total.type.count // 2:
            parts = (shuffle(builder, total, total, range(i, i + half)) for i in (0, half))
            total = builder.fadd(*parts)
        return builder.extract_element(total, INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """Return an integer whose bit i is lane i of the mask. `pop_lane` iterates over it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.IntType(64)(0)
        for i, register in enumerate(cgutils.unpack_tuple(builder, args[0])):
            part = builder.bitcast(register, ir.IntType(mask.register_lanes))
            part = builder.shl(builder.zext(part, bits.type), bits.type(i * mask.register_lanes))
            bits = builder.or_(bits, part)
        return bits

    return types.int64(mask), emit


@intrinsic
def count_lanes(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def pop_lane(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit, and `bits` with that bit cleared."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lane = builder.cttz(args[0], cgutils.true_bit)
        rest = builder.and_(args[0], builder.sub(args[0], lane.type(1)))
        return cgutils.pack_array(builder, [lane, rest])

    return types.UniTuple(types.int64, 2)(types.int64), emit
