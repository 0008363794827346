"""Small bundled samples. Their credits are in CREDITS.md beside this file."""

from pathlib import Path

import numpy as np

from ..io import Faces, read_image
from ..io.faces import Reduce, shrink

FACE_CREDIT = "Faces: Olivetti Research Laboratory (Samaria and Harter 1994)."
_FOLDER = Path(__file__).parent
_FACE_HEIGHT, _FACE_WIDTH = 112, 92
# faces.png stacks the faces from top to bottom, person by person.
_FACES_PER_PERSON = 10


def load_photo() -> np.ndarray:
    """Return a photo of a cup of coffee as (400, 600, 3) uint8 RGB (Rachel Michetti, CC0)."""
    return read_image(_FOLDER / "photo.png")


def load_faces(reduce: Reduce = 1) -> Faces:
    """Return ten 92×112 faces each of 13 people from the ORL database.

    The result is `X, labels, shape`, as from `io.read_faces`. The faces are by the Olivetti
    Research Laboratory.
    """
    stack = read_image(_FOLDER / "faces.png").reshape(-1, _FACE_HEIGHT, _FACE_WIDTH)
    faces = np.array([shrink(face, reduce) for face in stack], float)
    return Faces(
        faces.reshape(len(faces), -1), np.arange(len(faces)) // _FACES_PER_PERSON, faces[0].shape
    )
