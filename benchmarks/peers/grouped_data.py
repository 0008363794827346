"""Seeded problems with known groups, of the kinds that mislead a mixture's start."""

from typing import NamedTuple

import numpy as np

_ROWS, _GROUPS, _FEATURES = (500, 1_000_000), (2, 50), (2, 24)
# The average group has at least this many rows for each column.
_ROWS_PER_COLUMN = 6
# A problem has at most this many rows × groups × columns, so that scikit-learn ends in minutes.
_MOST_WORK = 4e7
# Each trait is present with this chance.
_CHANCES = {
    "unequal": 0.5,
    "overlap": 0.4,
    "stretched": 0.5,
    "parallel": 0.15,
    "noise": 0.3,
    "flags": 0.25,
    "units": 0.3,
}


class Grouped(NamedTuple):
    name: str
    X: np.ndarray
    groups: np.ndarray
    k: int
    traits: frozenset[str]


def _between(rng: np.random.Generator, low: float, high: float) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def _shape(rng: np.random.Generator, d: int, stretch: float) -> np.ndarray:
    """Return a root of a covariance whose deviations lie up to `stretch` times above or below 1."""
    return stretch ** rng.uniform(-1, 1, (d, 1)) * np.linalg.qr(rng.normal(size=(d, d)))[0]


def grouped(seed: int, most_rows: int = _ROWS[1], most_groups: int = _GROUPS[1]) -> Grouped:
    rng = np.random.default_rng(seed)
    traits = frozenset(name for name, chance in _CHANCES.items() if rng.random() < chance)
    n, n_noise = _between(rng, _ROWS[0], most_rows), ("noise" in traits) * _between(rng, 2, 20)
    k, d = _between(rng, _GROUPS[0], most_groups), _between(rng, *_FEATURES)
    width = d + n_noise
    k = max(min(k, n // (_ROWS_PER_COLUMN * width), int(_MOST_WORK / (n * width))), 2)

    centres = rng.normal(size=(k, d))
    distances = np.linalg.norm(centres - centres[:, None], axis=2) + np.diag([np.inf] * k)
    gap = rng.uniform(2.5, 4.5) if "overlap" in traits else rng.uniform(6, 12)
    centres *= gap / np.median(distances.min(axis=1))
    sizes = np.exp(rng.normal(size=k) * ("unequal" in traits))
    groups, X = rng.choice(k, n, p=sizes / sizes.sum()), rng.normal(size=(n, d))
    for j, centre in enumerate(centres):
        shape = _shape(rng, d, 3 if "stretched" in traits else 1) * rng.uniform(0.7, 1.4)
        X[groups == j] = centre + X[groups == j] @ shape
    if "parallel" in traits:
        X = X @ _shape(rng, d, 6)
    X = np.c_[X, rng.normal(size=(n, n_noise))]
    if "flags" in traits:
        rates = rng.choice([0.02, 0.1, 0.5], rng.integers(1, 4))
        category = np.eye(3)[rng.integers(3, size=n)][:, : 3 * rng.integers(2)]
        X = np.c_[X, rng.random((n, len(rates))) < rates, category]
    if "units" in traits:
        X *= 10.0 ** rng.uniform(-2, 3, X.shape[1])
    name = f"{seed}: {n} × {X.shape[1]}, k={k} {' '.join(sorted(traits))}"
    return Grouped(name, X, groups, k, traits)
