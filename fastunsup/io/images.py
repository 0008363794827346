"""Images as arrays of uint8 or uint16: (h, w) grey, or (h, w, c) grey + alpha, RGB or RGBA."""

import warnings
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .atomic import PathLike, atomic_write

# Pillow refuses an image whose header claims more pixels than this, as a decompression bomb.
MOST_PIXELS = 178_956_970
_DEEP_FORMATS = "PNG", "PPM", "TIFF", "JPEG2000"  # the formats that keep 16-bit grey
_ALPHA_FORMATS = "PNG", "TIFF", "JPEG2000", "WEBP", "AVIF", "TGA"
_LUMA = np.array([0.299, 0.587, 0.114])  # the weights of R, G and B in ITU-R BT.601 luma
# Pillow widens 2- and 4-bit grey to 8 bits, but not the grey level that is marked transparent.
_NARROW_GREYS = {"L;2": 3, "L;4": 15}
# An 8-bit level times 65535 / 255 is the 16-bit level of the same brightness.
WIDEN_TO_16_BITS = 257


def _deep_grey(picture: Image.Image) -> np.ndarray:
    grey = np.asarray(picture)
    if grey.dtype.kind == "f" or grey.min() < 0 or grey.max() > 65535:
        raise ValueError("its pixels are floats or 32-bit integers: save it with 8 or 16 bits")
    if picture.has_transparency_data:
        grey = np.dstack([grey, np.where(grey == picture.info["transparency"], 0, 65535)])
    return grey.astype(np.uint16)


def _decode(file: IO[bytes]) -> np.ndarray:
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


def decode_image(file: IO[bytes], name: PathLike) -> np.ndarray:
    try:
        return _decode(file)
    except UnidentifiedImageError:
        raise ValueError(f"{name}: not an image in a known format") from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise ValueError(f"{name}: cannot read the image: {error}") from None


def read_image(path: PathLike) -> np.ndarray:
    """Read any image that Pillow opens, upright by its EXIF tag. 16-bit grey stays 16-bit."""
    with Path(path).open("rb") as file:
        return decode_image(file, path)


def _format_of(path: PathLike) -> str | None:
    return Image.registered_extensions().get(Path(path).suffix.lower())


def check_ending(path: PathLike, image_format: str | None) -> None:
    """Refuse a path whose ending names an image format other than `image_format`."""
    if _format_of(path) not in (None, image_format):
        kind = f"a {image_format}" if image_format else "a tile file, not an image"
        raise ValueError(f"{path} would be {kind}: end it in .{(image_format or 'npz').lower()}")


def picture_of(pixels: np.ndarray) -> Image.Image:
    """Return a Pillow image, rounded to 8 bits unless it is plain grey.

    Plain grey is the only mode in which Pillow holds 16 bits.
    """
    layers = np.atleast_3d(pixels)
    return Image.fromarray(layers[..., 0] if layers.shape[2] == 1 else eight_bit(layers))


def write_image(path: PathLike, pixels: np.ndarray) -> None:
    """Write an array like those of `read_image` atomically, in the format its ending names."""
    image_format = _format_of(path)
    if image_format not in Image.SAVE:
        raise ValueError(f"{path}: the ending names no image format; try .png")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"pixels must be uint8 or uint16, not {pixels.dtype}")
    picture = picture_of(pixels)
    if picture.mode == "I;16" and image_format not in _DEEP_FORMATS:
        picture = picture_of(eight_bit(pixels))
    if picture.has_transparency_data and image_format not in _ALPHA_FORMATS:
        if pixels[..., -1].min() < np.iinfo(pixels.dtype).max:
            raise ValueError(f"{path}: this format would lose the transparency; try .png")
        picture = picture.convert(picture.mode[:-1])
    with atomic_write(path) as file:
        picture.save(file, image_format)


def match_format(pixels: np.ndarray, example: np.ndarray) -> np.ndarray:
    """Convert an image to the example's depth and channels, or raise if colour or alpha is lost."""
    layers, n_wanted = np.atleast_3d(pixels), np.atleast_3d(example).shape[2]
    if example.dtype != layers.dtype:
        layers = (
            eight_bit(layers) if example.dtype == np.uint8 else layers * np.uint16(WIDEN_TO_16_BITS)
        )
    if layers.shape[2] != n_wanted:
        top, n_levels = np.iinfo(layers.dtype).max, 1 if layers.shape[2] < 3 else 3
        levels, alpha = layers[..., :n_levels], layers[..., n_levels:]
        if n_wanted < 3 and np.ptp(levels, axis=2).any():
            raise ValueError("the image has colour, but the codebook is grey")
        if n_wanted % 2 and (alpha != top).any():
            raise ValueError("the image has transparency, but the codebook is opaque")
        layers = np.full((*layers.shape[:2], n_wanted), top, layers.dtype)
        layers[..., : 1 if n_wanted < 3 else 3] = levels[..., : 1 if n_wanted < 3 else 3]
        if alpha.size and n_wanted % 2 == 0:
            layers[..., -1:] = alpha
    return layers.reshape(*pixels.shape[:2], *example.shape[2:])


def eight_bit(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint16:
        return ((pixels.astype(np.uint32) + WIDEN_TO_16_BITS // 2) // WIDEN_TO_16_BITS).astype(
            np.uint8
        )
    return pixels


def grey_levels(pixels: np.ndarray) -> np.ndarray:
    """Return the luma from 0 to 255 in float64, with transparent pixels laid over white."""
    levels = np.atleast_3d(pixels * (255 / np.iinfo(pixels.dtype).max))
    n_channels = levels.shape[2]
    grey = levels[..., 0] if n_channels < 3 else levels[..., :3] @ _LUMA
    return grey if n_channels % 2 else 255 - (255 - grey) * (levels[..., -1] / 255)
