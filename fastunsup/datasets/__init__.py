"""Small bundled samples. Their credits are in CREDITS.md beside this file."""

from pathlib import Path

import numpy as np

from ..io import Faces, read_image
from ..io.faces import Reduce, shrink

FACE_CREDIT = "Faces: Olivetti Research Laboratory (Samaria and Harter 1994)."
_FOLDER = Path(__file__).parent
_FACE_HEIGHT, _FACE_WIDTH = 112, 92


def load_photo() -> np.ndarray:
    """A cup of coffee: (400, 600, 3) uint8 RGB, by Rachel Michetti, CC0."""
    return read_image(_FOLDER / "photo.png")


def load_faces(reduce: Reduce = 1) -> Faces:
    """Ten 92×112 faces each of 13 people, from the ORL database (Olivetti Research Laboratory).

    Returns `X, labels, shape` as `io.read_faces` does.
    """
    stack = read_image(_FOLDER / "faces.png").reshape(-1, _FACE_HEIGHT, _FACE_WIDTH)
    faces = np.array([shrink(face, reduce) for face in stack], float)
    return Faces(faces.reshape(len(faces), -1), np.arange(len(faces)) // 10, faces[0].shape)
