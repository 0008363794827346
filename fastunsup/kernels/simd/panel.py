"""Pack rows of the input into a panel: one vector per feature, one row per lane.

With rows along the lanes, a minimum or a sum over centres needs no horizontal step, and the same
code is fast for 3 features and for 3000. Packing also casts, centres and scales, so no kernel
needs a converted copy of its input.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..compiler.jit import allocator, helper, inline
from ..compiler.target import TARGET
from ..tuning import LEAST_COLUMNS_TO_STORE_BY_ROW
from .memory import CACHE_LINE, address, convert, load, prefetch_row, read, scratch, write
from .vector import Vector, VectorType, broadcast, fma, full, lanes, shuffle

_GROUP = 4  # Packing transposes this many features at once.


def _concatenate(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [shuffle(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _transpose_groups(builder: Any, registers: list[Any]) -> list[Any]:
    """Transpose the 4 × 4 blocks that lie side by side in four registers."""

    def mix(a: Any, b: Any, pattern: tuple[int, ...]) -> Any:
        n = a.type.count
        picks = [start + p % 4 + p // 4 * n for start in range(0, n, 4) for p in pattern]
        return shuffle(builder, a, b, picks)

    a, b, c, d = registers
    low = mix(a, b, (0, 4, 1, 5)), mix(c, d, (0, 4, 1, 5))
    high = mix(a, b, (2, 6, 3, 7)), mix(c, d, (2, 6, 3, 7))
    return [mix(*half, pattern) for half in (low, high) for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]


@intrinsic
def _pack_group(
    _: Any, X: Any, rows: Any, lane: Any, feature: Any, origin: Any, scale: Any, panel: Any
) -> Any:
    """Pack four features of the rows listed from `lane` on, and return how many rows it packed."""
    # Centring comes before any narrowing, or it would lose the digits it is there to keep.
    wide = origin.dtype
    n_rows = max(8 * TARGET.register_bytes // wide.bitwidth, _GROUP)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x_array, row_array, first_lane, first_feature, origin_array, factor, panel_array = args
        number, element = first_lane.type, context.get_data_type(X.dtype)
        n_features = context.make_array(origin)(context, builder, origin_array).nitems
        pieces = []
        for i in range(n_rows):
            index = [builder.add(first_lane, number(i))]
            row = builder.load(address(context, builder, rows, row_array, index, 1))
            pointer = address(context, builder, X, x_array, [row, first_feature], 1)
            pieces.append(read(builder, pointer, element, _GROUP))
        registers = [_concatenate(builder, pieces[i::_GROUP]) for i in range(_GROUP)]
        registers = [convert(context, builder, r, X.dtype, wide) for r in registers]
        factor = broadcast(builder, context.cast(builder, factor, scale, wide), n_rows)
        for i, register in enumerate(_transpose_groups(builder, registers)):
            column = builder.add(first_feature, number(i))
            with builder.if_then(builder.icmp_signed("<", column, n_features), likely=True):
                centre = builder.load(address(context, builder, origin, origin_array, [column], 1))
                register = builder.fsub(register, broadcast(builder, centre, n_rows))
                register = convert(
                    context, builder, builder.fmul(register, factor), wide, panel.dtype
                )
                index = [column, first_lane]
                write(
                    builder, address(context, builder, panel, panel_array, index, n_rows), register
                )
        return number(n_rows)

    return types.intp(X, rows, types.intp, types.intp, origin, scale, panel), emit


@intrinsic
def _pack_run(_: Any, X: Any, row: Any, f: Any, centre: Any, factor: Any, panel: Any) -> Any:
    """Set panel[f] = (X[row : row + lanes, f] − centre)·factor, for a contiguous run of X."""
    width = VectorType(panel.dtype).lanes

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, X, args[0], list(args[1:3]), 1)
        run = read(builder, pointer, context.get_data_type(X.dtype), width)
        run = convert(context, builder, run, X.dtype, centre)
        run = builder.fsub(run, broadcast(builder, args[3], width))
        run = builder.fmul(run, broadcast(builder, args[4], width))
        goal = address(context, builder, panel, args[5], [args[2], args[2].type(0)], width)
        write(builder, goal, convert(context, builder, run, centre, panel.dtype))

    return types.void(X, types.intp, types.intp, centre, centre, panel), emit


@allocator
def row_list(like: np.ndarray) -> np.ndarray:
    """Allocate room for the row numbers of one panel, followed by those of the next to prefetch."""
    return scratch(2 * lanes(like), np.intp)


@inline
def consecutive_rows(first: int, n_rows: int, rows: np.ndarray) -> None:
    """Fill a row list from `first`. Lanes past the end repeat the last row."""
    for lane in range(rows.size):
        rows[lane] = min(first + lane, n_rows - 1)


@inline
def prefetch_share(X: np.ndarray, count: int, n_steps: int) -> int:
    """Return how many of `count` rows to prefetch in each of `n_steps` steps.

    Rows shorter than half a cache line are left to the hardware prefetcher.
    """
    return -(-count // n_steps) if 2 * X.strides[0] >= CACHE_LINE else 0


@inline
def prefetch(X: np.ndarray, upcoming: np.ndarray, step: int, share: int) -> None:
    """Prefetch one step's share of the upcoming rows, to overlap memory traffic with arithmetic."""
    for i in range(step * share, min((step + 1) * share, upcoming.size)):
        prefetch_row(X, upcoming[np.uintp(i)])


@inline
def squared_norms(panel: np.ndarray) -> Vector:
    norm = full(panel, 0)
    for f in range(len(panel)):
        x = load(panel, f)
        norm = fma(x, x, norm)
    return norm


@helper
def pack(
    X: np.ndarray, rows: np.ndarray, origin: np.ndarray, scale: float, panel: np.ndarray
) -> None:
    """Set panel[f, lane] = (X[rows[lane], f] − origin[f])·scale, for each feature of `origin`.

    The row numbers must increase, except that the last may repeat. The arithmetic is done in the
    type of `origin`.
    """
    n_features = origin.size
    # Reading a group of features from a shorter row runs on into the next rows. Near the end of X
    # that would leave the array, so such a panel takes the general path below.
    near_end = n_features < _GROUP and rows[lanes(panel) - 1] + _GROUP > len(X)
    if near_end or X.strides[1] != X.itemsize:
        width, factor = lanes(panel), origin.dtype.type(scale)
        # Rows with gaps can span a panel's width too, but only if the last one repeats.
        last = rows[width - 1]
        consecutive = last - rows[0] == width - 1 and last != rows[width - 2]
        in_a_run = consecutive and X.strides[0] == X.itemsize
        for f in range(n_features):
            centre = origin[f]
            if in_a_run:  # X is column-major, as in a data frame, so a run is one load.
                _pack_run(X, rows[0], f, centre, factor, panel)
            else:
                for lane in range(width):
                    panel[f, lane] = (X[np.uintp(rows[lane]), f] - centre) * factor
        return
    lane = step = 0
    while lane < lanes(panel):
        for f in range(0, n_features, _GROUP):
            # The last group overlaps the one before rather than read past the row.
            step = _pack_group(
                X, rows, lane, max(min(f, n_features - _GROUP), 0), origin, scale, panel
            )
        lane += step


@helper
def pack_columns(
    X: np.ndarray, depth: int, origin: np.ndarray, scale: float, panel: np.ndarray
) -> None:
    """Pack with features along the lanes: panel = (X[:depth, :lanes] − origin)·scale.

    Lanes past the last column are left as they are.
    """
    factor, count = origin.dtype.type(scale), min(lanes(panel), X.shape[1])
    # In this branch LLVM knows the trip count and the stride, and so copies whole vectors.
    if count == lanes(panel) and X.strides[1] == X.itemsize:
        for i in range(depth):
            for lane in range(lanes(panel)):
                panel[i, lane] = (X[i, lane] - origin[lane]) * factor
    else:
        for i in range(depth):
            for lane in range(count):
                panel[i, lane] = (X[i, lane] - origin[lane]) * factor


@inline
def store_rows(panel: np.ndarray, first: int, count: int, out: np.ndarray) -> None:
    """Unpack a panel: its first `count` lanes become the rows of `out` from row `first` on."""
    if out.shape[1] == 1:  # One column is contiguous, so LLVM can copy whole vectors.
        for lane in range(count):
            out[np.uintp(first + lane), 0] = panel[0, lane]
    elif out.shape[1] < LEAST_COLUMNS_TO_STORE_BY_ROW:
        for j in range(out.shape[1]):
            for lane in range(count):
                out[np.uintp(first + lane), j] = panel[j, lane]
    else:
        for lane in range(count):
            for j in range(out.shape[1]):
                out[np.uintp(first + lane), j] = panel[j, lane]
