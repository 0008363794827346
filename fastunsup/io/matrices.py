"""Read a numeric array, telling the format by the file's first bytes."""

import zlib
from pathlib import Path

import numpy as np

from .atomic import PathLike
from .lush import is_binary_lush, read_binary_lush, read_text_lush


def _read_matlab(path: Path, variable: str | None) -> np.ndarray:
    from scipy.io import loadmat, matlab

    try:
        content = loadmat(path, appendmat=False)
    except NotImplementedError:
        raise ValueError("MATLAB 7.3 files are not read: save it with -v7") from None
    except (matlab.MatReadError, OSError, TypeError, IndexError, zlib.error) as error:
        raise ValueError(f"the MATLAB file is damaged or cut short ({error})") from None
    arrays = {
        name: value
        for name, value in content.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and name[0] != "_"
    }
    if variable is None and len(arrays) == 1:
        (variable,) = arrays
    if variable not in arrays:
        raise ValueError(f"its numeric variables are {sorted(arrays)}: name one with variable=")
    return arrays[variable]


def _read(path: Path, variable: str | None) -> np.ndarray:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"MATLAB"):
        return _read_matlab(path, variable)
    if variable is not None:
        raise ValueError("only MATLAB files have named variables")
    if is_binary_lush(start):
        return read_binary_lush(path)
    if start.startswith(b"\x93NUMPY"):
        return np.array(np.load(path, mmap_mode="r"))  # mapping checks the size before allocating
    if b".MAT" in start.upper():
        return read_text_lush(path)
    raise ValueError("not a Lush, MATLAB or NPY matrix" if start else "the file is empty")


def read_matrix(path: PathLike, variable: str | None = None) -> np.ndarray:
    """Read a Lush (binary or text), MATLAB or NPY file, keeping its shape and type.

    `variable` chooses among the arrays of a MATLAB file that has several.
    """
    try:
        return _read(Path(path), variable)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
