"""Cut an image into square tiles, and put it together again."""

import numpy as np

from ..estimators.validation import check_count

# The side of a tile is limited, since the image is padded to a whole number of tiles.
LARGEST_TILE = 512


def tile_grid(shape: tuple[int, ...], tile: int) -> tuple[int, int]:
    """Return how many tiles cover an image of this shape, down and across."""
    return -(-shape[0] // tile), -(-shape[1] // tile)


def cut_tiles(pixels: np.ndarray, tile: int = 8) -> np.ndarray:
    """Return a row per tile, in raster order. Overhanging tiles repeat the edge pixels."""
    if check_count("tile", tile) > LARGEST_TILE:
        raise ValueError(f"tile={tile} is more than the limit of {LARGEST_TILE} pixels a side")
    down, across = tile_grid(pixels.shape, tile)
    overhang = (0, down * tile - pixels.shape[0]), (0, across * tile - pixels.shape[1]), (0, 0)
    padded = np.pad(np.atleast_3d(pixels), overhang, mode="edge")
    tiles = np.ascontiguousarray(padded.reshape(down, tile, across, -1).swapaxes(1, 2))
    return tiles.reshape(down * across, -1)


def join_tiles(tiles: np.ndarray, shape: tuple[int, ...], tile: int = 8) -> np.ndarray:
    """Assemble tiles in raster order into an image, and crop it to `shape`."""
    down, across = tile_grid(shape, tile)
    padded = tiles.reshape(down, across, tile, -1).swapaxes(1, 2)
    return padded.reshape(down * tile, across * tile, *shape[2:])[: shape[0], : shape[1]]
