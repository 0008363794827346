"""Colour quantisation against libimagequant, without dithering."""

from collections.abc import Iterator

import imagequant
import numpy as np
from PIL import Image

from fastunsup import datasets, image, io

from .harness import DATA, OURS, race, summarise


def photos() -> Iterator[tuple[str, np.ndarray]]:
    photo = datasets.load_photo()
    yield "sample photo", photo
    yield "sample photo, enlarged", np.asarray(Image.fromarray(photo).resize((3000, 2000)))
    for name in "images/exif/Portrait_1.jpg", "ex7/bird_small.png":
        if (DATA / name).exists():
            yield name.split("/")[-1], io.read_image(DATA / name)


def _race(name: str, pixels: np.ndarray, n_colors: int) -> float:
    height, width, _ = pixels.shape
    rgba = Image.fromarray(pixels).convert("RGBA").tobytes()

    def error(result: image.ColorCode | tuple[bytes, list[int]]) -> float:
        if not isinstance(result, image.ColorCode):
            palette = np.array(result[1], np.uint8).reshape(-1, 4)[:, :3]
            result = image.ColorCode(
                palette, np.frombuffer(result[0], np.uint8).reshape(height, -1)
            )
        return result.distortion(pixels).mse_per_pixel

    contenders = {
        OURS: lambda: image.quantize_colors(pixels, n_colors),
        "libimagequant": lambda: imagequant.quantize_raw_rgba_bytes(
            rgba, width, height, 0, n_colors
        ),
    }
    return race(f"{name} {width}×{height}, {n_colors} colours", contenders, error, "MSE")


def palettes() -> None:
    for n_colors in 16, 256:
        summarise(f"{n_colors} colours", [_race(*photo, n_colors) for photo in photos()])
