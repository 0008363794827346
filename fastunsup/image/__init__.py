"""Image compression by k-means on colours or on tiles."""

from .colors import ColorCode, quantize_colors
from .tiling import cut_tiles, join_tiles

__all__ = ["ColorCode", "cut_tiles", "join_tiles", "quantize_colors"]
