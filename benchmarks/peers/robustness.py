"""The adaptive loss against a fit that is told the mask, or against squared loss if none exists."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from fastunsup import NMF, RobustNMF, io, noise
from fastunsup.metrics import relative_reconstruction_error

from ..suite.inputs import low_rank
from .harness import DATA


def _error(model: Any, X: np.ndarray, clean: np.ndarray) -> float:
    return relative_reconstruction_error(clean, model.fit_transform(X) @ model.components_)


def _compare(title: str, clean: np.ndarray, X: np.ndarray, told: np.ndarray, rank: int) -> None:
    ours = _error(RobustNMF(rank, random_state=0), X, clean)
    reference = _error(NMF(rank, random_state=0), told, clean)
    print(f"  {title:<44}{ours:>10.4f}{reference:>10.4f}{ours / reference:>8.3f}", flush=True)


def _faults(shape: tuple[int, int]) -> list[tuple[str, Callable[..., noise.Noisy], list[float]]]:
    levels = [0.2, 0.4, 0.6]
    return [
        ("white", noise.white, [0, *levels]),
        ("black", functools.partial(noise.white, value=0), levels),
        ("grey", functools.partial(noise.white, value=128), levels),
        ("salt and pepper", noise.salt_and_pepper, levels),
        ("block", functools.partial(noise.block, shape=shape), [0.15]),
        ("random values", noise.random_values, [0.3]),
    ]


def quality() -> None:
    print(f"\n{'Relative reconstruction error':<46}{'adaptive':>10}{'reference':>10}{'ratio':>8}")
    for name, reduce in ("ORL", 3), ("CroppedYaleB", 4):
        if not (DATA / name).exists():
            continue
        clean, people, shape = io.read_faces(DATA / name, reduce)
        rank = people.max() + 1
        for fault, corrupt, levels in _faults(shape):
            for level in levels:
                X, mask = corrupt(clean, level, random_state=0)
                _compare(f"{name}, {fault} {level:.0%}", clean, X, np.where(mask, np.nan, X), rank)
        for deviation in 10, 25:
            X = noise.gaussian(clean, deviation, clip=(0, 255), random_state=0).X
            _compare(f"{name}, Gaussian {deviation}", clean, X, X, rank)
    digits, rates = load_digits().data, 3 * low_rank(2000, 300, 10, "float64")
    counts = np.random.default_rng(0).poisson(rates)
    _compare("digits", digits, digits, digits, 10)
    _compare("Poisson counts", rates, counts, counts, 10)
