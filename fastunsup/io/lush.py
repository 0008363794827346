"""The matrix formats of Lush and EBLearn.

Binary: int32 magic, int32 ndim, max(3, ndim) int32 sizes (none if ndim is 0), then row-major
data, all in the writer's byte order. Text: ".MAT ndim d1 … dn", then the numbers.
"""

import math
import struct
from pathlib import Path

import numpy as np

# A binary file's magic number is this base plus the code of its element type.
_MAGIC_BASE = 0x1E3D4C00
_TYPES = {0x51: "f4", 0x53: "f8", 0x54: "i4", 0x55: "u1", 0x56: "i2", 0x57: "i1"}
_MAGICS = {
    struct.pack(f"{order}i", _MAGIC_BASE + code): order + kind
    for code, kind in _TYPES.items()
    for order in "<>"
}
# A header that claims more dimensions than this is taken to be damaged.
_MOST_DIMENSIONS = 32


def is_binary_lush(start: bytes) -> bool:
    return start[:4] in _MAGICS


def _checked_shape(ndim: int, sizes: list[int]) -> tuple[int, ...]:
    if not 0 <= ndim <= _MOST_DIMENSIONS or len(sizes) < ndim or min(sizes, default=0) < 0:
        raise ValueError("the Lush header is damaged or cut short")
    return tuple(sizes[:ndim])


def read_binary_lush(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        dtype = np.dtype(code := _MAGICS[file.read(4)])
        ndim, *sizes = np.fromfile(file, f"{code[0]}i4", 1 + _MOST_DIMENSIONS).tolist() or [-1]
        shape = _checked_shape(ndim, sizes[: max(ndim, 0)])
        start = file.seek(8 + 4 * (ndim and max(3, ndim)))
        needed, present = math.prod(shape) * dtype.itemsize, path.stat().st_size - start
        if needed != present:
            raise ValueError(
                f"the header gives shape {shape}, which takes {needed} bytes, "
                f"but {max(present, 0)} follow"
            )
        return np.fromfile(file, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def read_text_lush(path: Path) -> np.ndarray:
    marker, *words = path.read_text("utf-8-sig").split()
    if marker.upper() != ".MAT" or not words:
        raise ValueError("a Lush text matrix starts with .MAT and the number of dimensions")
    ndim = int(words[0])
    shape = _checked_shape(ndim, [int(word) for word in words[1 : 1 + max(ndim, 0)]])
    values = words[1 + ndim :]
    if len(values) != math.prod(shape):
        raise ValueError(
            f"the header gives shape {shape}, which takes {math.prod(shape)} numbers, "
            f"but {len(values)} follow"
        )
    numbers = np.empty(len(values))
    for i, word in enumerate(values):
        try:
            numbers[i] = float(word)
        except ValueError:
            row, column = divmod(i, shape[-1] if shape else 1)
            raise ValueError(f"row {row + 1}, column {column + 1}: {word!r} is no number") from None
    return numbers.reshape(shape)
