"""Read a folder of faces, with a folder for each person."""

import logging
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from .atomic import PathLike
from .images import grey_levels, read_image

_log = logging.getLogger(__name__)


class Faces(NamedTuple):
    X: np.ndarray  # a row per face, grey levels from 0 to 255
    labels: np.ndarray  # the person, counted from 0
    shape: tuple[int, int]  # (height, width)


def _natural_order(path: Path) -> list[list[str | int]]:
    """Sorts s2 before s10, whatever the letter case."""
    pieces = (re.split(r"(\d+)", part.casefold()) for part in path.parts)
    return [[int(piece) if i % 2 else piece for i, piece in enumerate(p)] for p in pieces]


def _is_face(relative: Path) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in relative.parts)
    # Extended Yale B has a picture of the empty room for each person.
    ambient = relative.stem.casefold().endswith("_ambient")
    image_format = Image.registered_extensions().get(relative.suffix.lower())
    return image_format in Image.OPEN and not hidden and not ambient


def face_files(folder: Path) -> list[Path]:
    """The images under the folder in natural order. Other files are skipped and counted."""
    if not folder.is_dir():
        raise ValueError(f"{folder}: no such folder")
    # rglob alone would pass over a person's folder that is a link.
    tops = sorted(folder.iterdir())
    files = [file for top in tops for file in (top, *top.rglob("*")) if not file.is_dir()]
    faces = [file for file in files if _is_face(file.relative_to(folder))]
    if not faces:
        raise ValueError(f"{folder}: no images in it or in its folders")
    if len(faces) < len(files):
        _log.info("%s: skipped %d files that are not faces", folder, len(files) - len(faces))
    return sorted(faces, key=lambda file: (_natural_order(file), file))


def shrink(face: np.ndarray, reduce: int) -> np.ndarray:
    """Resize each side to side // reduce, in 8 bits with the bicubic filter as is customary."""
    if not isinstance(reduce, int | np.integer) or not 1 <= reduce <= min(face.shape):
        raise ValueError(f"reduce must be a whole number from 1 to {min(face.shape)}, not {reduce}")
    if reduce == 1:
        return face
    size = face.shape[1] // reduce, face.shape[0] // reduce
    picture = Image.fromarray(face.round().astype(np.uint8))
    return np.asarray(picture.resize(size, Image.Resampling.BICUBIC))


def read_faces(path: PathLike, reduce: int = 1) -> Faces:
    """Read equally sized images as rows. Images in the same folder show the same person."""
    files = face_files(Path(path))
    sizes, faces = [], []
    for file in files:
        face = grey_levels(read_image(file))
        sizes.append(f"{face.shape[1]}×{face.shape[0]}")
        faces.append(shrink(face, reduce))
    ((usual, _),) = Counter(sizes).most_common(1)
    for file, size in zip(files, sizes, strict=True):
        if size != usual:
            raise ValueError(f"{file} is {size}, but the other faces are {usual}")
    people: dict[Path, int] = {}
    labels = np.array([people.setdefault(file.parent, len(people)) for file in files])
    return Faces(np.array(faces, float).reshape(len(files), -1), labels, faces[0].shape)
