"""Serial passes over an image: count its colours, and dither it."""

import numpy as np

from ..compiler.jit import inline, kernel, summation
from ..simd.memory import scratch

# In colour distances, the alpha of a fully opaque pixel is multiplied by this. That moves it far
# from every other alpha, so that opaque pixels stay opaque.
OPAQUE_FACTOR = 5
# Fibonacci hashing multiplies a key by 2⁶⁴ over the golden ratio, and keeps the top bits.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# The hash table of colours starts with 2 to this power slots.
_FIRST_TABLE_BITS = 16
# The table grows when it has fewer slots than this for each colour, which keeps probes short.
_LEAST_SLOTS_PER_COLOR = 4
# A palette index takes this many low bits of an integer, below the bits of its distance.
_INDEX_BITS = 24


@inline
def _slot_of(key: np.uint64, table: np.ndarray, bits: int, keys: np.ndarray) -> np.uint64:
    """Return the slot of `key` by linear probing, or the empty slot where it belongs.

    A slot holds the colour's index in `keys` plus one, so that zero marks it as empty.
    """
    slot = key * _GOLDEN >> np.uint64(64 - bits)
    while table[slot] and keys[table[slot] - np.uint32(1)] != key:
        slot = slot + np.uint64(1) & np.uint64(len(table) - 1)
    return slot


@kernel
def _number_colors(
    pixels: np.ndarray, numbers: np.ndarray, keys: np.ndarray, counts: np.ndarray
) -> int:
    bits, n_colors = _FIRST_TABLE_BITS, 0
    table = scratch(1 << bits, np.uint32)
    for i in range(len(pixels)):
        key = np.uint64(0)
        for channel in range(4):  # The trip count is a constant, so LLVM unrolls this loop.
            if channel < pixels.shape[1]:
                key |= np.uint64(pixels[i, channel]) << np.uint64(16 * channel)
        slot = _slot_of(key, table, bits, keys)
        if not table[slot]:
            keys[n_colors], n_colors = key, n_colors + 1
            table[slot] = n_colors
        numbers[i] = table[slot] - np.uint32(1)
        counts[numbers[i]] += 1
        if _LEAST_SLOTS_PER_COLOR * n_colors > len(table):
            bits += 2
            table = scratch(1 << bits, np.uint32)
            for number in range(n_colors):
                table[_slot_of(keys[number], table, bits, keys)] = number + 1
    return n_colors


def distinct_colors(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct colours, their counts, and the index of each pixel's colour.

    `pixels` is (n, channels), with up to 4 channels of up to 16 bits.
    """
    numbers, counts = np.empty(len(pixels), np.uint32), np.zeros(len(pixels), np.uint32)
    keys = np.empty(len(pixels), np.uint64)
    n_colors = _number_colors(pixels, numbers, keys, counts)
    channels = keys[:n_colors].astype("<u8", copy=False).view("<u2").reshape(n_colors, 4)
    return channels[:, : pixels.shape[1]].astype(pixels.dtype), counts[:n_colors], numbers


@kernel
def look_up(table: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return table[numbers], without the 64-bit copy of the indices that NumPy makes."""
    found = np.empty(len(numbers), table.dtype)
    for i in range(len(numbers)):
        found[i] = table[numbers[i]]
    return found


@summation
def _nearest_entry(color: np.ndarray, palette: np.ndarray, distances: np.ndarray) -> int:
    for j in range(len(distances)):
        distances[j] = 0
    for channel in range(len(palette)):
        level = color[channel]
        for j in range(len(distances)):
            distances[j] += (palette[channel, j] - level) ** 2
    # Non-negative floats order as their bit patterns do, so one integer minimum finds both the
    # least distance and its index.
    best = np.int64(1 << 62)
    for j in range(len(distances)):
        best = min(best, np.int64(np.float32(distances[j]).view(np.int32)) << _INDEX_BITS | j)
    return int(best & (1 << _INDEX_BITS) - 1)


@kernel
def dither(pixels: np.ndarray, palette: np.ndarray, top: float, codes: np.ndarray) -> None:
    """Dither by Floyd and Steinberg's error diffusion, scanning rows in alternate directions.

    `palette` is float32 (channels, colours). Alpha is not diffused, and pixels that are fully
    transparent keep their codes.
    """
    height, width, n_channels = pixels.shape
    n_diffused = n_channels - (n_channels % 2 == 0)
    errors = scratch((2, width + 2, n_channels), np.float32)
    color, distances = scratch(n_channels, palette), scratch(palette.shape[1], palette)
    for y in range(height):
        here, below, step = errors[y % 2], errors[1 - y % 2], 1 - 2 * (y % 2)
        below[:] = 0
        for i in range(width):
            x = i if step > 0 else width - 1 - i
            if n_diffused < n_channels and pixels[y, x, n_diffused] == 0:
                continue
            for channel in range(n_channels):
                color[channel] = min(max(pixels[y, x, channel] + here[x + 1, channel], 0), top)
            if n_diffused < n_channels and color[n_diffused] == top:
                color[n_diffused] *= OPAQUE_FACTOR
            codes[y, x] = entry = _nearest_entry(color, palette, distances)
            for channel in range(n_diffused):
                error = (color[channel] - palette[channel, entry]) / 16
                here[x + 1 + step, channel] += 7 * error
                below[x + 1 - step, channel] += 3 * error
                below[x + 1, channel] += 5 * error
                below[x + 1 + step, channel] += error
