"""The noises of a study by name, and what a level means for each."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import noise
from .data import Dataset

# A noise is called as f(clean rows, level, random_state=...), and returns (noisy rows, mask).
Corrupt = Callable[..., tuple[np.ndarray, np.ndarray]]


class Kind(NamedTuple):
    title: str
    meaning: str


_ADDED = "{} noise is added, whose {} is the level times the white value"
NOISES = {
    "white": Kind("white pixels", "the level is the share of an image's pixels set to white"),
    "salt-and-pepper": Kind(
        "salt and pepper", "the level is the share of an image's pixels set to white or black"
    ),
    "random-values": Kind(
        "random values", "the level is the share of an image's pixels set to a random grey"
    ),
    "block": Kind("a white block", "the level is the share of an image that the block covers"),
    "gaussian": Kind("Gaussian noise", _ADDED.format("normal", "standard deviation")),
    "laplace": Kind("Laplace noise", _ADDED.format("Laplace", "standard deviation")),
    "uniform": Kind("uniform noise", _ADDED.format("non-negative uniform", "largest value")),
}
ADDITIVE = "gaussian", "laplace", "uniform"


def name_of(given: str | Corrupt) -> str:
    if isinstance(given, str):
        return given
    name = getattr(getattr(given, "func", given), "__name__", "noise").replace("<lambda>", "noise")
    return f"own {name}" if name in (*NOISES, "noise") else name


def describe(name: str) -> Kind:
    return NOISES.get(
        name, Kind(name, "a function that came with the study gives the level its meaning")
    )


def _add(kind: Corrupt, white: float, X: np.ndarray, level: float, **options: object) -> tuple:
    return kind(X, level * white, **options)


def corrupter(name: str, data: Dataset, share: float, ratio: float, clip: bool) -> Corrupt:
    function, whole = getattr(noise, name.replace("-", "_")), (0, data.white)
    if name in ADDITIVE:
        bounds = whole if clip else (0, np.inf)
        return functools.partial(_add, function, data.white, clip=bounds, share=share)
    if name == "block" and not data.shape:
        raise ValueError(f"block noise needs images, and {data.name} has no shape")
    options: dict[str, dict[str, object]] = {
        "white": {"value": data.white},
        "salt-and-pepper": {"values": whole, "ratio": ratio},
        "random-values": {"values": whole},
        "block": {"value": data.white, "shape": data.shape},
    }
    return functools.partial(function, share=share, **options[name])
