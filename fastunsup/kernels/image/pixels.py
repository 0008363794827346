"""Serial passes over an image: count its colours, and dither it."""

import numpy as np

from ..compiler.jit import inline, kernel, summation
from ..simd.memory import scratch

OPAQUE_FACTOR = 5  # in distances, full opacity counts as this many times its value
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


@inline
def _slot_of(key: np.uint64, table: np.ndarray, bits: int, keys: np.ndarray) -> np.uint64:
    """Where the key's number + 1 is, or the empty slot where it belongs."""
    slot = key * _GOLDEN >> np.uint64(64 - bits)
    while table[slot] and keys[table[slot] - np.uint32(1)] != key:
        slot = slot + np.uint64(1) & np.uint64(len(table) - 1)
    return slot


@kernel
def _number_colors(
    pixels: np.ndarray, numbers: np.ndarray, keys: np.ndarray, counts: np.ndarray
) -> int:
    bits, n_colors = 16, 0
    table = scratch(1 << bits, np.uint32)
    for i in range(len(pixels)):
        key = np.uint64(0)
        for channel in range(4):  # a fixed count unrolls
            if channel < pixels.shape[1]:
                key |= np.uint64(pixels[i, channel]) << np.uint64(16 * channel)
        slot = _slot_of(key, table, bits, keys)
        if not table[slot]:
            keys[n_colors], n_colors = key, n_colors + 1
            table[slot] = n_colors
        numbers[i] = table[slot] - np.uint32(1)
        counts[numbers[i]] += 1
        if 4 * n_colors > len(table):
            bits += 2
            table = scratch(1 << bits, np.uint32)
            for number in range(n_colors):
                table[_slot_of(keys[number], table, bits, keys)] = number + 1
    return n_colors


def distinct_colors(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For (n, up to 4) pixels of up to 16 bits: the colours, their counts, each pixel's colour."""
    numbers, counts = np.empty(len(pixels), np.uint32), np.zeros(len(pixels), np.uint32)
    keys = np.empty(len(pixels), np.uint64)
    n_colors = _number_colors(pixels, numbers, keys, counts)
    channels = keys[:n_colors].astype("<u8", copy=False).view("<u2").reshape(n_colors, 4)
    return channels[:, : pixels.shape[1]].astype(pixels.dtype), counts[:n_colors], numbers


@kernel
def look_up(table: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """table[numbers], without the 64-bit copy of the numbers that NumPy makes."""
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
    # Distances order as their bits do, so one integer minimum finds the least and its index.
    best = np.int64(1 << 62)
    for j in range(len(distances)):
        best = min(best, np.int64(np.float32(distances[j]).view(np.int32)) << 24 | j)
    return int(best & (1 << 24) - 1)


@kernel
def dither(pixels: np.ndarray, palette: np.ndarray, top: float, codes: np.ndarray) -> None:
    """Floyd and Steinberg's error diffusion, along rows in alternate directions.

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
