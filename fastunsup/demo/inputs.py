"""The demo's data: the user's files, or the bundled samples in their place."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import datasets, io
from ..estimators.validation import check_matrix
from ..image import cut_tiles
from ..io.images import eight_bit, grey_levels

TILE = 8  # the side of a tile, in pixels
MOST_PROTOTYPES = 8
# The view in two principal components needs three faces, since centring takes away one rank.
_LEAST_FACES = 3


class Sources(NamedTuple):
    image: Path | None = None
    faces: Path | None = None
    tiles: Path | None = None
    grid: tuple[int, int] | None = None  # the numbers of tiles down and across


class Tiles(NamedTuple):
    X: np.ndarray  # a row per tile
    side: int
    shape: tuple[int, int]  # the height and width of the whole image
    name: str


class Inputs(NamedTuple):
    tiles: Tiles
    photo: np.ndarray
    photo_name: str
    faces: io.Faces
    faces_name: str
    credit: str


def _read_tiles(path: Path, grid: tuple[int, int]) -> Tiles:
    matrix = io.read_matrix(path)
    if matrix.ndim == 3 and matrix.shape[1] == matrix.shape[2]:
        matrix = matrix.reshape(len(matrix), matrix.shape[1] ** 2)
    X = check_matrix(matrix, str(path))
    side = math.isqrt(X.shape[1])
    if side**2 != X.shape[1]:
        raise ValueError(f"{path}: a row has {X.shape[1]} values, which is not a square tile")
    if math.prod(grid) != len(X):
        raise ValueError(
            f"{path} has {len(X)} tiles, but --grid {grid[0]}x{grid[1]} needs {math.prod(grid)}"
        )
    return Tiles(X, side, (grid[0] * side, grid[1] * side), path.name)


def load_inputs(sources: Sources) -> Inputs:
    """Read and check everything first, so that a bad file is named before any fit starts."""
    if (sources.tiles is None) != (sources.grid is None):
        raise ValueError("--tiles and --grid go together, as in --tiles tiles.mat --grid 75x100")
    photo = io.read_image(sources.image) if sources.image else datasets.load_photo()
    photo_name = sources.image.name if sources.image else "the sample photo"
    if sources.tiles and sources.grid:
        tiles = _read_tiles(sources.tiles, sources.grid)
    else:
        tiles = Tiles(cut_tiles(grey_levels(photo), TILE), TILE, photo.shape[:2], photo_name)
    if len(tiles.X) < MOST_PROTOTYPES:
        raise ValueError(
            f"{tiles.name} is too small: the demo needs {MOST_PROTOTYPES} tiles, "
            f"and it has {len(tiles.X)}"
        )
    faces = io.read_faces(sources.faces) if sources.faces else datasets.load_faces()
    if min(faces.X.shape) < _LEAST_FACES or not np.ptp(faces.X, axis=0).any():
        raise ValueError(f"{sources.faces}: the demo needs at least {_LEAST_FACES} different faces")
    faces_name = sources.faces.resolve().name if sources.faces else "the ORL sample"
    credits = [
        "" if sources.image else "Photo: Rachel Michetti, CC0.",
        "" if sources.faces else datasets.FACE_CREDIT,
    ]
    return Inputs(tiles, eight_bit(photo), photo_name, faces, faces_name, " ".join(credits))
