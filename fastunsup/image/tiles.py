"""Code an image by a few prototype tiles, and store it as a tile file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..estimators.kmeans import KMeans
from ..estimators.validation import Seed, check_count
from ..io.archive import open_archive, write_archive
from ..io.atomic import PathLike
from ..io.images import MOST_PIXELS, check_ending, match_format
from .code import ImageCode, check_pixels, fit_codebook, has_alpha, nearest_entries
from .tiling import LARGEST_TILE, cut_tiles, join_tiles, tile_grid

_KIND, _VERSION = "tiles", 1
# Tiles may overhang the image, so a file may cover more pixels than the largest image has.
_MOST_TILED_PIXELS = 2 * MOST_PIXELS
# A pixel takes at most 8 bytes, in four channels of 16 bits. No file may unpack to more.
_MOST_FILE_BYTES = 8 * _MOST_TILED_PIXELS


def _visible_tiles(image: np.ndarray, tile: int) -> np.ndarray:
    """Cut the image into tiles with transparent pixels zeroed, so hidden colour costs nothing."""
    return cut_tiles(image * (image[..., -1:] > 0) if has_alpha(image) else image, tile)


@dataclass(frozen=True, eq=False)
class TileCode(ImageCode):
    codebook: np.ndarray  # (prototypes, tile, tile) for grey, or with a last axis of channels
    codes: np.ndarray  # each tile's index into the codebook, as (tiles down, tiles across)
    size: tuple[int, int]  # the image's height and width

    @property
    def tile(self) -> int:
        return self.codebook.shape[1]

    def decode(self) -> np.ndarray:
        shape = *self.size, *self.codebook.shape[3:]
        return np.ascontiguousarray(join_tiles(self.codebook[self.codes], shape, self.tile))

    def apply(self, pixels: ArrayLike) -> Self:
        """Code another image with these prototypes, in their channels and depth."""
        image = match_format(check_pixels(pixels), self.codebook[0])
        codes = nearest_entries(_visible_tiles(image, self.tile), self.codebook)
        grid = tile_grid(image.shape, self.tile)
        return type(self)(self.codebook, codes.reshape(grid), image.shape[:2])

    def save(self, path: PathLike) -> None:
        check_ending(path, None)
        arrays = {"size": self.size, "codebook": self.codebook, "codes": self.codes}
        write_archive(path, _KIND, _VERSION, None, arrays)


def _is_whole(codebook: np.ndarray, codes: np.ndarray, size: np.ndarray) -> bool:
    """Return whether the arrays of a tile file have types and shapes that fit together."""
    return bool(
        codebook.dtype in (np.uint8, np.uint16)
        and codebook.ndim in (3, 4)
        and 0 < codebook.shape[1] == codebook.shape[2] <= LARGEST_TILE
        and all(0 < n_channels <= 4 for n_channels in codebook.shape[3:])
        and (size.shape, size.dtype.kind, codes.dtype.kind) == ((2,), "i", "u")
        and size.min() > 0
        and codes.shape == tile_grid(size.tolist(), codebook.shape[1])
        and codes.max() < len(codebook)
    )


def load_tiles(path: PathLike) -> TileCode:
    with open_archive(path, _KIND, _VERSION, _MOST_FILE_BYTES) as (_, _, arrays):
        codebook, codes, size = (arrays[name] for name in ("codebook", "codes", "size"))
        codebook = codebook.astype(codebook.dtype.newbyteorder("="), copy=False)
        if not _is_whole(codebook, codes, size):
            raise ValueError("its codebook, codes and size do not fit together")
        if codes.size * codebook.shape[1] ** 2 > _MOST_TILED_PIXELS:
            raise ValueError(f"its image exceeds the limit of {MOST_PIXELS} pixels")
    return TileCode(codebook, codes, (int(size[0]), int(size[1])))


def quantize_tiles(
    pixels: ArrayLike, n_prototypes: int, tile: int = 8, *, random_state: Seed = 0
) -> TileCode:
    """Choose up to `n_prototypes` square tiles by k-means, and code each tile by the nearest."""
    image = check_pixels(pixels)
    tiles = _visible_tiles(image, tile)
    count = min(check_count("n_prototypes", n_prototypes), len(tiles))
    codebook, codes = fit_codebook(KMeans(count, random_state=random_state), tiles)
    codebook = codebook.reshape(-1, tile, tile, *image.shape[2:])
    return TileCode(codebook, codes.reshape(tile_grid(image.shape, tile)), image.shape[:2])
