"""Reduce an image to a palette, and store it as an indexed PNG."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ..estimators.kmeans import KMeans
from ..estimators.validation import Seed, check_count
from ..io.atomic import PathLike, atomic_write
from ..io.images import (
    WIDEN_TO_16_BITS,
    check_ending,
    eight_bit,
    match_format,
    picture_of,
    read_image,
)
from ..kernels.image import pixels as kernels
from ..rows import ArrayRows
from .code import ImageCode, check_pixels, compact, fit_codebook, has_alpha, nearest_entries

MOST_INDEXED_COLORS = 256  # the largest palette that a PNG can hold
# The first k-means runs on colours pooled into about this many grid cells, so that its cost depends
# on the palette and not on the image.
_CELLS_PER_COLOR, _LEAST_CELLS = 12, 2000
# The grid is coarsened while it has more than the first multiple of the cells wanted, but never to
# fewer than the second, which would leave k-means too little to choose from.
_MOST_CELL_RATIO, _LEAST_CELL_RATIO = 1.5, 0.25
# The effort of k-means' search falls as 1 / n_colors down to a floor, since the local optima of a
# large palette differ less.
_SEARCH_TIMES_COLORS, _LEAST_SEARCH = 3, 0.04
# A few Lloyd iterations on all colours polish the palette. Their cost grows with the palette, so a
# large one gets fewer.
_SMALL_PALETTE, _SMALL_PALETTE_STEPS, _LARGE_PALETTE_STEPS = 64, 3, 2
# A 16-bit image gets an 8-bit palette if it spreads over this many 8-bit levels for each colour,
# within these bounds. Rounding to 8 bits then adds little to the error of quantising.
_LEVELS_PER_COLOR, _LEAST_LEVELS, _MOST_LEVELS = 2, 32, 128


def _opaque_apart(colors: np.ndarray) -> np.ndarray:
    """Scale full opacity far away from all other alpha, so that opaque pixels stay opaque."""
    if not has_alpha(colors[None]):
        return colors
    moved = colors.astype(np.float32)
    moved[colors[:, -1] == np.iinfo(colors.dtype).max, -1] *= kernels.OPAQUE_FACTOR
    return moved


def _count_colors(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return kernels.distinct_colors(image.reshape(image.shape[0] * image.shape[1], -1))


@dataclass(frozen=True, eq=False)
class ColorCode(ImageCode):
    codebook: np.ndarray  # the palette: (colours,) for grey, or (colours, channels)
    codes: np.ndarray  # each pixel's index into the palette, as (height, width)

    def decode(self) -> np.ndarray:
        return self.codebook.take(self.codes, axis=0)

    def apply(self, pixels: ArrayLike, dither: bool = False) -> Self:
        """Code another image with this palette, in the palette's channels and depth."""
        image = check_pixels(match_format(check_pixels(pixels), self.codebook[None]))
        colors, _, numbers = _count_colors(image)
        palette = self.codebook.reshape(len(self.codebook), -1)
        entries = nearest_entries(_opaque_apart(colors), _opaque_apart(palette))
        codes = kernels.look_up(entries, numbers).reshape(image.shape[:2])
        if has_alpha(image) and not self.codebook[:, -1].all():
            codes[image[..., -1] == 0] = self.codebook[:, -1].argmin()
        return type(self)(
            self.codebook, _dithered(image, self.codebook, codes) if dither else codes
        )

    def save(self, path: PathLike) -> None:
        """Write an indexed PNG, or a plain one if a PNG's palette cannot hold these colours."""
        check_ending(path, "PNG")
        palette = eight_bit(self.codebook).reshape(len(self.codebook), -1)
        deep = self.codebook.dtype == np.uint16 and (self.codebook % WIDEN_TO_16_BITS).any()
        if len(palette) > MOST_INDEXED_COLORS or (deep and palette.shape[1] == 1):
            picture = picture_of(self.decode())
        else:
            mode = "RGBA" if has_alpha(palette[None]) and palette[:, -1].min() < 255 else "RGB"
            picture = Image.fromarray(self.codes)
            picture.putpalette(picture_of(palette[None]).convert(mode).tobytes(), mode)
        with atomic_write(path) as file:
            picture.save(file, "PNG")


def load_colors(path: PathLike) -> ColorCode:
    image = check_pixels(read_image(path))
    colors, _, numbers = _count_colors(image)
    if colors.shape[1] >= 3 and not np.ptp(colors[:, :3], axis=1).any():
        colors = colors[:, 2:]  # a PNG's palette is RGB even for a grey image
    codes = compact(numbers, len(colors)).reshape(image.shape[:2])
    return ColorCode(colors[:, 0] if colors.shape[1] == 1 else colors, codes)


def _dithered(image: np.ndarray, palette: np.ndarray, codes: np.ndarray) -> np.ndarray:
    by_channel = np.array(_opaque_apart(palette.reshape(len(palette), -1)).T, np.float32, order="C")
    kernels.dither(np.atleast_3d(image), by_channel, float(np.iinfo(image.dtype).max), codes)
    return codes


def _cell_means(colors: np.ndarray, counts: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Pool the colours on a grid just coarse enough to leave about `most` occupied cells.

    Return the mean colour and the number of pixels of each such cell.
    """
    side, cells, n_cells = 1, np.arange(len(colors)), len(colors)
    while n_cells > _MOST_CELL_RATIO * most:
        side = max(round(side * (n_cells / most) ** (1 / 3)), side + 1)
        occupied, _, numbers = kernels.distinct_colors(
            check_pixels((colors // np.uint32(side)).astype(colors.dtype))
        )
        # Tightly clustered colours can fall into very few cells at once. The finer grid then stays.
        if len(occupied) < most * _LEAST_CELL_RATIO:
            break
        cells, n_cells = numbers.astype(np.intp), len(occupied)
    masses = np.bincount(cells, counts)
    sums = [np.bincount(cells, channel * counts) for channel in _opaque_apart(colors).T]
    return np.column_stack(sums) / masses[:, None], masses


def _choose_palette(
    colors: np.ndarray, counts: np.ndarray, n_colors: int, random_state: Seed
) -> tuple[np.ndarray, np.ndarray]:
    """Return the palette, and the index into it of each distinct colour."""
    if len(colors) <= n_colors:
        return colors, compact(np.arange(len(colors)), len(colors))
    if has_alpha(colors[None]):
        alpha = colors[:, -1]
        if alpha.min() == alpha.max() > 0:
            others = np.ascontiguousarray(colors[:, :-1])
            palette, entries = _choose_palette(others, counts, n_colors, random_state)
            return np.insert(palette, palette.shape[1], alpha[0], axis=1), entries
        if n_colors > 1 and not alpha.all():
            # Invisible pixels share one entry, and stay invisible.
            seen = alpha > 0
            palette, entries = _choose_palette(
                colors[seen], counts[seen], n_colors - 1, random_state
            )
            all_entries = np.full(len(colors), len(palette))
            all_entries[seen] = entries
            unseen = np.average(colors[~seen], axis=0, weights=counts[~seen]).round()
            palette = np.vstack([palette, unseen.astype(colors.dtype)])
            return palette, compact(all_entries, len(palette))
    # The palette is found on pooled colours, and then polished on all of them.
    means, masses = _cell_means(colors, counts, max(_CELLS_PER_COLOR * n_colors, _LEAST_CELLS))
    rough = KMeans(
        n_colors,
        search=max(_SEARCH_TIMES_COLORS / n_colors, _LEAST_SEARCH),
        max_iter=1,
        random_state=random_state,
    )
    start = rough._fit_rows(ArrayRows(means, masses)).cluster_centers_
    model = KMeans(
        n_colors,
        init=start,
        max_iter=_SMALL_PALETTE_STEPS if n_colors <= _SMALL_PALETTE else _LARGE_PALETTE_STEPS,
        tol=0,
    )
    palette, entries = fit_codebook(model, _opaque_apart(colors), counts)
    return np.minimum(palette, np.iinfo(colors.dtype).max).astype(colors.dtype), entries


def _eight_bits_suffice(colors: np.ndarray, counts: np.ndarray, n_colors: int) -> bool:
    """Return whether a 16-bit image spreads over enough 8-bit levels for an 8-bit palette.

    The spread is the perplexity, exp(entropy), of the 8-bit histogram of the green or grey channel.
    """
    if colors.dtype != np.uint16:
        return False
    shares = np.bincount(eight_bit(colors[:, min(1, colors.shape[1] // 3)]), counts) / counts.sum()
    entropy = -sum(share * np.log(share) for share in shares if share)
    return bool(
        np.exp(entropy) >= np.clip(_LEVELS_PER_COLOR * n_colors, _LEAST_LEVELS, _MOST_LEVELS)
    )


def quantize_colors(
    pixels: ArrayLike, n_colors: int, *, dither: bool = False, random_state: Seed = 0
) -> ColorCode:
    """Choose up to `n_colors` colours by k-means on the distinct ones, weighted by their counts.

    An image with no more colours than that is kept exactly. `dither` spreads each pixel's error
    to its neighbours, which hides bands but raises the squared error.
    """
    image, n_colors = check_pixels(pixels), check_count("n_colors", n_colors)
    colors, counts, numbers = _count_colors(image)
    lossy = len(colors) > n_colors
    if lossy and n_colors <= MOST_INDEXED_COLORS and _eight_bits_suffice(colors, counts, n_colors):
        code = quantize_colors(eight_bit(image), n_colors, dither=dither, random_state=random_state)
        return ColorCode(code.codebook * np.uint16(WIDEN_TO_16_BITS), code.codes)
    palette, entries = _choose_palette(colors, counts.astype(float), n_colors, random_state)
    codes = kernels.look_up(entries, numbers).reshape(image.shape[:2])
    codes = _dithered(image, palette, codes) if dither and lossy else codes
    return ColorCode(palette.reshape(-1, *image.shape[2:]), codes)
