"""Read any numeric file as one array in memory."""

from pathlib import Path
from typing import Any

import numpy as np

from .array_files import first_bytes, is_matrix, is_sparse_npz, map_matrix
from .atomic import PathLike
from .tables import read_table


def read_matrix(path: PathLike, variable: str | None = None, **options: Any) -> np.ndarray:
    """Read an array file in its own shape and type, or a table as `read_table` does.

    `variable` chooses among the arrays of a MATLAB or NPZ file that has several.
    """
    if not options and is_matrix(first_bytes(Path(path))) and not is_sparse_npz(Path(path)):
        array = map_matrix(Path(path), variable)
        return np.array(array) if isinstance(array, np.memmap) else array
    matrix = read_table(path, variable=variable, **options).collect(lambda block: block.X)
    return matrix.copy()
