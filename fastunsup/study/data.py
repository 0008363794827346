"""The data sets of a study."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import datasets
from ..estimators.validation import check_matrix, check_non_negative
from ..io.atomic import PathLike
from ..io.faces import Reduce, read_named_faces


def digest(*parts: object) -> str:
    """Return 32 hex digits of a SHA-256 hash of arrays' contents and other values' reprs."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(np.ascontiguousarray(part).data)
            part = part.shape, part.dtype
        hashed.update(repr(part).encode())
    return hashed.hexdigest()[:32]


@dataclass
class Dataset:
    """A clean non-negative matrix, with a row per sample, that a study corrupts and factorises.

    Without labels nothing is clustered, and without a row's (height, width) no image is drawn.
    `white` is the top of the range, by default X's largest value.
    """

    name: str
    X: np.ndarray
    labels: np.ndarray | None = None
    shape: tuple[int, int] | None = None
    white: float = 0
    n_skipped: int = 0  # the number of files that were skipped as not being faces
    credit: str = ""

    def __post_init__(self) -> None:
        self.name = str(self.name).encode(errors="replace").decode()
        self.X = check_matrix(self.X, self.name, allow_negative=False).astype(float, copy=False)
        self.white = check_non_negative("white", self.white) or float(self.X.max())
        if not self.X.any():
            raise ValueError(f"{self.name} is all zeros")
        if self.shape and (len(self.shape) != 2 or math.prod(self.shape) != self.X.shape[1]):
            raise ValueError(f"{self.name} has {self.X.shape[1]} columns, not {self.shape} pixels")
        if self.labels is not None:
            if np.shape(self.labels) != self.X.shape[:1]:
                raise ValueError(f"{self.name} needs one label for each of {len(self.X)} rows")
            numbers = np.unique(self.labels, return_inverse=True)[1]
            self.labels = numbers if numbers.any() else None

    @property
    def n_classes(self) -> int:
        return 0 if self.labels is None else int(self.labels.max()) + 1

    def record(self) -> dict[str, Any]:
        return {
            "n_rows": len(self.X),
            "n_features": self.X.shape[1],
            "n_classes": self.n_classes,
            "shape": self.shape and [int(side) for side in self.shape],
            "white": self.white,
            "n_skipped": self.n_skipped,
            "credit": self.credit,
            "digest": digest(self.X, self.labels),
        }


def load_dataset(path: PathLike | None = None, reduce: Reduce = "auto") -> Dataset:
    """Read the faces in a folder or a zip file, or the bundled ones if `path` is None."""
    if path is None:
        return Dataset("ORL sample", *datasets.load_faces(reduce), 255, credit=datasets.FACE_CREDIT)
    faces, _, n_skipped = read_named_faces(path, reduce)
    place = Path(path).resolve()
    return Dataset(place.name if place.is_dir() else place.stem, *faces, 255, n_skipped)
