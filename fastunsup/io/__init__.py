"""Read matrices, tables, images and folders of faces, and write files atomically."""

from .atomic import atomic_write
from .faces import Faces, read_faces
from .images import read_image, write_image
from .matrices import read_matrix
from .tables import read_table

__all__ = [
    "Faces",
    "atomic_write",
    "read_faces",
    "read_image",
    "read_matrix",
    "read_table",
    "write_image",
]
