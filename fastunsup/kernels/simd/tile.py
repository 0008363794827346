"""The register tile: the inner loop of every matrix product in the package.

A tile is a tuple of TILE_VECTORS vectors. Kernels differ only in how they pack its operands
and in what they do with it while it is still in registers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..compiler.internals import cgutils
from ..compiler.jit import inline
from ..compiler.target import TILE_VECTORS
from .memory import accumulate, address, read
from .vector import INT32, Vector, broadcast, call_llvm, full, shuffle

Tile = tuple[Vector, ...]


@inline
def zero_tile(like: Any) -> Tile:
    zero = full(like, 0)
    return zero, zero, zero, zero


@inline
def tile_of(values: Any, first: int) -> Tile:
    """Return a tile whose vector i holds `values[first + i]` in every lane."""
    a, b, c, d = values[first], values[first + 1], values[first + 2], values[first + 3]
    return full(values, a), full(values, b), full(values, c), full(values, d)


def _step(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """Emit total + a·b. An int32 lane holds two 16-bit numbers, and `·` is then a dot product."""
    if not isinstance(total.type.element, ir.IntType):
        return call_llvm(builder, "fmuladd", a, b, total)
    count = 2 * total.type.count
    words, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(INT32, count)
    products = builder.mul(*(builder.sext(builder.bitcast(x, words), wide) for x in (a, b)))
    even, odd = (shuffle(builder, products, products, range(i, count, 2)) for i in (0, 1))
    return builder.add(total, builder.add(even, odd))


def _keep_rolled(branch: Any) -> None:
    """Forbid LLVM to unroll the loop that `branch` closes.

    Unrolled, the loop runs out of registers for its addresses, and takes longer to compile.
    """
    module = branch.module
    name = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, name  # LLVM requires a loop's metadata node to refer to itself.
    branch.set_metadata("llvm.loop", loop)


@intrinsic
def multiply_add(
    _: Any, tile: Any, left: Any, row: Any, right: Any, column: Any, depth: Any
) -> Any:
    """Return tile + left[row : row + TILE_VECTORS, :depth] @ right[:depth, column : column +
    lanes].

    `left` is broadcast one number at a time, so it may have any strides.
    """
    vector = tile.dtype
    width = vector.register_lanes

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, left_array, first_row, right_array, first_column, n_steps = args
        element = context.get_data_type(vector.dtype)
        sums = [
            [cgutils.alloca_once_value(builder, r) for r in cgutils.unpack_tuple(builder, v)]
            for v in cgutils.unpack_tuple(builder, start)
        ]
        with cgutils.for_range(builder, n_steps) as loop:
            index = [loop.index, first_column]
            pointer = address(context, builder, right, right_array, index, vector.lanes)
            operands = [
                read(builder, pointer, element, width, i * width) for i in range(vector.n_registers)
            ]
            for i in range(TILE_VECTORS):
                index = [builder.add(first_row, first_row.type(i)), loop.index]
                factor = builder.load(address(context, builder, left, left_array, index, 1))
                factor = broadcast(builder, factor, width)
                for total, operand in zip(sums[i], operands, strict=True):
                    builder.store(_step(builder, factor, operand, builder.load(total)), total)
            last_block = builder.block
        _keep_rolled(last_block.terminator)
        vectors = [cgutils.pack_array(builder, [builder.load(r) for r in v]) for v in sums]
        return cgutils.pack_array(builder, vectors)

    if not left.dtype == right.dtype == vector.dtype or len(tile) != TILE_VECTORS:
        return None
    return tile(tile, left, types.intp, right, types.intp, types.intp), emit


@inline
def add_product(left: Any, panel: Any, depth: int, sums: Any, column: int) -> None:
    """Add left[:, :depth] @ panel to sums[:, column : column + lanes], in whole tiles of rows."""
    for j in range(0, len(left), TILE_VECTORS):
        tile = multiply_add(zero_tile(panel), left, j, panel, 0, depth)
        for i in range(TILE_VECTORS):
            accumulate(sums, (j + i, column), tile[i])
