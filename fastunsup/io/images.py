"""Images as arrays of uint8 or uint16: (h, w) grey, or (h, w, c) grey + alpha, RGB or RGBA."""

import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .atomic import PathLike, atomic_write

_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601
# Pillow widens 2- and 4-bit grey to 8 bits, but not the grey level that is marked transparent.
_NARROW_GREYS = {"L;2": 3, "L;4": 15}


def _deep_grey(picture: Image.Image) -> np.ndarray:
    grey = np.asarray(picture)
    if grey.dtype.kind == "f" or grey.min() < 0 or grey.max() > 65535:
        raise ValueError("its pixels are floats or 32-bit integers: save it with 8 or 16 bits")
    if picture.has_transparency_data:
        grey = np.dstack([grey, np.where(grey == picture.info["transparency"], 0, 65535)])
    return grey.astype(np.uint16)


def _decode(file: BinaryIO) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        picture = Image.open(file)
    top = _NARROW_GREYS.get(str(picture.tile[0][3])) if picture.tile else None
    if top and 0 < picture.info.get("transparency", 0) <= top:
        picture.info["transparency"] *= 255 // top
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode[0] in "IF":
        return _deep_grey(picture)
    mode = "L" if picture.mode in ("1", "L", "LA", "La") else "RGB"
    return np.array(picture.convert(mode + "A" * picture.has_transparency_data))


def read_image(path: PathLike) -> np.ndarray:
    """Read any image that Pillow opens, upright by its EXIF tag. 16-bit grey stays 16-bit."""
    with Path(path).open("rb") as file:
        try:
            return _decode(file)
        except UnidentifiedImageError:
            raise ValueError(f"{path}: not an image in a known format") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"{path}: cannot read the image: {error}") from None


def save_picture(picture: Image.Image, path: PathLike) -> None:
    """Write atomically, in the format that the file's ending names."""
    image_format = Image.registered_extensions().get(Path(path).suffix.lower())
    if image_format not in Image.SAVE:
        raise ValueError(f"{path}: the ending names no image format; try .png")
    with atomic_write(path) as file:
        picture.save(file, image_format)


def write_image(path: PathLike, pixels: np.ndarray) -> None:
    """Write an array of the kind that `read_image` returns."""
    save_picture(Image.fromarray(pixels if pixels.ndim == 2 else eight_bit(pixels)), path)


def eight_bit(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint16:
        return ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    return pixels


def grey_levels(pixels: np.ndarray) -> np.ndarray:
    """Brightness from 0 to 255 in float64, with transparent pixels laid over white."""
    levels = np.atleast_3d(pixels * (255 / np.iinfo(pixels.dtype).max))
    n_channels = levels.shape[2]
    grey = levels[..., 0] if n_channels < 3 else levels[..., :3] @ _LUMA
    return grey if n_channels % 2 else 255 - (255 - grey) * (levels[..., -1] / 255)
