"""Corrupt images, stored one per row, for studies of robustness.

Each function returns a noisy copy and the mask of the pixels that were hit. `share` is the share
of the images that get any noise. Nothing is clipped unless `clip=(low, high)` asks for it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .estimators.validation import Seed, check_matrix, check_non_negative, check_seed, check_share

Range = tuple[float, float]


class Noisy(NamedTuple):
    X: np.ndarray
    mask: np.ndarray


class _Damage:
    """A clean matrix, and a random choice of the rows that will get noise."""

    def __init__(self, X: ArrayLike, share: float, random_state: Seed) -> None:
        self.clean, self.rng = check_matrix(X), check_seed(random_state)
        self.shape = n_rows, _ = self.clean.shape
        self._hit = self.rng.permutation(n_rows) < round(check_share("share", share) * n_rows)

    def choose(self, fraction: float) -> tuple[np.ndarray, int]:
        """Return a random rank for each pixel in its row, and round(fraction · n_features).

        The pixels whose rank is below that count are a uniform sample without replacement.
        """
        order = self.rng.permuted(np.indices(self.shape, np.int32)[1], axis=1)
        return order, round(check_share("fraction", fraction) * self.shape[1])

    def replace(self, where: np.ndarray | bool, values: np.ndarray | float) -> Noisy:
        mask = np.broadcast_to(where, self.shape) & self._hit[:, None]
        return Noisy(np.where(mask, values, self.clean).astype(float, copy=False), mask)

    def add(self, changes: np.ndarray, clip: Range | None) -> Noisy:
        if clip is not None and not clip[0] <= clip[1]:
            raise ValueError(f"clip must be None or (low, high), not {clip!r}")
        return self.replace(changes != 0, np.clip(self.clean + changes, *clip or (-np.inf, np.inf)))


def white(
    X: ArrayLike,
    fraction: float,
    *,
    value: float = 255,
    share: float = 1,
    random_state: Seed = None,
) -> Noisy:
    """Set round(fraction · n_features) random pixels of each row to `value`."""
    damage = _Damage(X, share, random_state)
    order, count = damage.choose(fraction)
    return damage.replace(order < count, float(value))


def salt_and_pepper(
    X: ArrayLike,
    fraction: float,
    *,
    ratio: float = 0.5,
    values: Range = (0, 255),
    share: float = 1,
    random_state: Seed = None,
) -> Noisy:
    """Set round(fraction · n_features) random pixels of each row to one of the two `values`.

    The share `ratio` of those pixels get the higher value, and the rest the lower.
    """
    damage = _Damage(X, share, random_state)
    order, count = damage.choose(fraction)
    salt = order < round(check_share("ratio", ratio) * count)
    return damage.replace(order < count, np.where(salt, float(max(values)), min(values)))


def random_values(
    X: ArrayLike,
    fraction: float,
    *,
    values: Range = (0, 255),
    share: float = 1,
    random_state: Seed = None,
) -> Noisy:
    """Set round(fraction · n_features) random pixels of each row to uniform draws in `values`."""
    damage = _Damage(X, share, random_state)
    order, count = damage.choose(fraction)
    return damage.replace(order < count, damage.rng.uniform(*values, damage.shape))


def block(
    X: ArrayLike,
    fraction: float,
    shape: tuple[int, int],
    *,
    value: float = 255,
    share: float = 1,
    random_state: Seed = None,
) -> Noisy:
    """Cover about this fraction of each (height, width) image by a block, square if that fits."""
    damage = _Damage(X, share, random_state)
    if len(shape) != 2 or math.prod(shape) != damage.shape[1]:
        raise ValueError(f"shape must be (height, width) of {damage.shape[1]} pixels, not {shape}")
    area = check_share("fraction", fraction) * damage.shape[1]
    short = min(round(area**0.5), *shape)
    sides = short, min(round(area / max(short, 1)), max(shape))
    spans = []
    for size, side in zip(shape, sides if shape[0] <= shape[1] else sides[::-1], strict=True):
        offsets = np.arange(size) - damage.rng.integers(size - side + 1, size=(damage.shape[0], 1))
        spans.append((offsets >= 0) & (offsets < side))
    covered = spans[0][:, :, None] & spans[1][:, None, :]
    return damage.replace(covered.reshape(damage.shape), float(value))


def gaussian(
    X: ArrayLike,
    deviation: float,
    *,
    clip: Range | None = None,
    share: float = 1,
    random_state: Seed = None,
) -> Noisy:
    """Add normal noise with this standard deviation."""
    damage, deviation = _Damage(X, share, random_state), check_non_negative("deviation", deviation)
    return damage.add(damage.rng.normal(0, deviation, damage.shape), clip)


def laplace(
    X: ArrayLike,
    deviation: float,
    *,
    clip: Range | None = None,
    share: float = 1,
    random_state: Seed = None,
) -> Noisy:
    """Add Laplace noise with this standard deviation."""
    damage, deviation = _Damage(X, share, random_state), check_non_negative("deviation", deviation)
    return damage.add(damage.rng.laplace(0, deviation / 2**0.5, damage.shape), clip)


def uniform(
    X: ArrayLike,
    width: float,
    *,
    clip: Range | None = None,
    share: float = 1,
    random_state: Seed = None,
) -> Noisy:
    """Add noise drawn evenly from 0 to `width`."""
    damage, width = _Damage(X, share, random_state), check_non_negative("width", width)
    return damage.add(damage.rng.uniform(0, width, damage.shape), clip)
