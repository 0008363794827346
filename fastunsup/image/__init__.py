"""Image compression by k-means on colours or on tiles."""

from pathlib import Path

from ..io.atomic import PathLike
from .code import Distortion, ImageCode
from .colors import ColorCode, load_colors, quantize_colors
from .tiles import TileCode, load_tiles, quantize_tiles
from .tiling import cut_tiles, join_tiles

__all__ = [
    "ColorCode",
    "Distortion",
    "ImageCode",
    "TileCode",
    "cut_tiles",
    "join_tiles",
    "load",
    "quantize_colors",
    "quantize_tiles",
]
# A tile file is an NPZ, and so starts like every zip archive.
_ZIP_MAGIC = b"PK"


def load(path: PathLike) -> ImageCode:
    """Read back what `save` wrote, be it a tile file or a PNG."""
    with Path(path).open("rb") as file:
        is_archive = file.read(2) == _ZIP_MAGIC
    return load_tiles(path) if is_archive else load_colors(path)
