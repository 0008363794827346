"""Read faces from a folder or a zip file, with a folder for each person."""

import contextlib
import functools
import logging
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO, Literal, NamedTuple

import numpy as np
from PIL import Image

from .atomic import PathLike
from .images import decode_image, grey_levels

_log = logging.getLogger(__name__)
# reduce="auto" leaves at most this many pixels, which gives the customary factors: 3 for ORL, and 4
# for Extended Yale B.
_AUTO_PIXELS = 2100

Reduce = int | Literal["auto"]
Files = dict[PurePath, Callable[[], IO]]


class Faces(NamedTuple):
    X: np.ndarray  # a row per face, grey levels from 0 to 255
    labels: np.ndarray  # each face's person, numbered from 0
    shape: tuple[int, int]  # the height and width of a face


def natural_order(path: PurePath) -> tuple[list[list[str | int]], PurePath]:
    """Return a sort key that compares digits as numbers (s2 before s10) and ignores case."""
    pieces = (re.split(r"(\d+)", part.casefold()) for part in path.parts)
    return [[int(piece) if i % 2 else piece for i, piece in enumerate(p)] for p in pieces], path


def is_face(relative: PurePath) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in relative.parts)
    # Extended Yale B has a picture of the empty room for each person.
    ambient = relative.stem.casefold().endswith("_ambient")
    image_format = Image.registered_extensions().get(relative.suffix.lower())
    return image_format in Image.OPEN and not hidden and not ambient


@contextlib.contextmanager
def _files_in(path: Path) -> Iterator[Files]:
    """Yield a function that opens each file, by its path inside the folder or the zip file."""
    if path.is_dir():
        # rglob alone would pass over a person's folder that is a link.
        files = [f for top in path.iterdir() for f in (top, *top.rglob("*")) if not f.is_dir()]
        yield {file.relative_to(path): functools.partial(file.open, "rb") for file in files}
        return
    if not path.exists():
        raise ValueError(f"{path}: no such folder")
    try:
        with zipfile.ZipFile(path) as archive:
            yield {
                PurePath(entry.filename.replace("\\", "/")): functools.partial(archive.open, entry)
                for entry in archive.infolist()
                if not entry.is_dir()
            }
    # zipfile raises RuntimeError for encrypted members and unsupported compression methods.
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise ValueError(f"{path}: neither a folder nor a readable zip file ({error})") from None


def least_factor(shape: tuple[int, ...], n_pixels: int) -> int:
    """Return the least whole factor that shrinks an image to at most `n_pixels` pixels.

    The factor never exceeds the shorter side.
    """
    fits = (r for r in range(1, min(shape)) if (shape[0] // r) * (shape[1] // r) <= n_pixels)
    return next(fits, min(shape))


def shrink(face: np.ndarray, reduce: Reduce) -> np.ndarray:
    """Resize each side to side // reduce, in 8 bits with the bicubic filter as is customary."""
    (height, width), most = face.shape, min(face.shape)
    if reduce == "auto":
        reduce = least_factor(face.shape, _AUTO_PIXELS)
    if not isinstance(reduce, int | np.integer) or not 1 <= reduce <= most:
        raise ValueError(f"reduce must be a whole number from 1 to {most}, not {reduce}")
    if reduce == 1:
        return face
    picture = Image.fromarray(face.round().astype(np.uint8))
    return np.asarray(picture.resize((width // reduce, height // reduce), Image.Resampling.BICUBIC))


def read_named_faces(path: PathLike, reduce: Reduce) -> tuple[Faces, list[PurePath], int]:
    """Return the faces, their paths inside `path`, and the number of other files skipped."""
    sizes, faces = [], []
    with _files_in(Path(path)) as files:
        names = sorted(filter(is_face, files), key=natural_order)
        for name in names:
            with files[name]() as file:
                face = grey_levels(decode_image(file, Path(path, name)))
            sizes.append(f"{face.shape[1]}×{face.shape[0]}")
            # A face of another size is not shrunk, which might fail before the check below names
            # it.
            faces.append(shrink(face, reduce) if sizes[-1] == sizes[0] else face[:0])
    if not names:
        raise ValueError(f"{path}: no images in it or in its folders")
    ((usual, _),) = Counter(sizes).most_common(1)
    for name, size in zip(names, sizes, strict=True):
        if size != usual:
            raise ValueError(f"{Path(path, name)} is {size}, but the other faces are {usual}")
    if n_skipped := len(files) - len(names):
        _log.info("%s: skipped %d files that are not faces", path, n_skipped)
    people: dict[PurePath, int] = {}
    labels = np.array([people.setdefault(name.parent, len(people)) for name in names])
    X = np.array(faces, float).reshape(len(names), -1)
    return Faces(X, labels, faces[0].shape), names, n_skipped


def read_faces(path: PathLike, reduce: Reduce = 1) -> Faces:
    """Read equally sized images as rows. Images in the same folder show the same person.

    reduce="auto" takes the least factor that leaves at most 2100 pixels.
    """
    return read_named_faces(path, reduce)[0]
