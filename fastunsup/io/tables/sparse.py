"""Sparse sources: SciPy's NPZ files and Matrix Market files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from ... import host
from ...kernels.sparse import as_sparse
from ..archive import MOST_DEFLATE_RATIO, open_arrays
from .source import Piece, Source, numbered, rows_from

# A matrix's memory is estimated before it is read. Each column costs a Python string for its name
# and its bookkeeping, and each row or stored entry up to two 8-byte numbers.
_BYTES_PER_NAME = 200
_BYTES_PER_ENTRY = 16


def _check_size(n_rows: int, n_columns: int, n_entries: int) -> None:
    if (
        size := _BYTES_PER_ENTRY * (n_rows + n_entries) + _BYTES_PER_NAME * n_columns
    ) > host.memory_bytes():
        raise ValueError(f"a matrix of {n_rows} × {n_columns} would need {size / 1e9:.0f} GB")


def _in_form(matrix: Any) -> Any:
    if matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise ValueError(f"it holds {matrix.dtype} in shape {matrix.shape}, which is no table")
    return as_sparse(matrix, np.float32 if matrix.dtype == np.float32 else float)


def _read_npz(path: Path) -> Any:
    # open_arrays checks the sizes that the arrays claim, before SciPy allocates them.
    with open_arrays(path, "sparse matrix") as arrays:
        n_rows, n_columns = arrays["shape"].tolist()
        _check_size(n_rows, n_columns, 0)
        arrays.clear()
        return _in_form(scipy.sparse.load_npz(path))


def _read_market(path: Path) -> Any:
    try:
        n_rows, n_columns, n_entries, *_ = scipy.io.mminfo(path)
        _check_size(n_rows, n_columns, n_entries)
        if n_entries > path.stat().st_size * (MOST_DEFLATE_RATIO if path.suffix == ".gz" else 1):
            raise ValueError(f"it is too short for the {n_entries} entries that it claims")
        return _in_form(scipy.sparse.coo_array(scipy.io.mmread(path, spmatrix=False)))
    except (ValueError, OverflowError, EOFError, RuntimeError) as error:
        raise ValueError(f"{path}: not a readable Matrix Market file: {error}") from None


class SparseSource(Source):
    def __init__(self, path: Path, market: bool) -> None:
        self.path, self._matrix = path, _read_market(path) if market else _read_npz(path)
        self.names, self.row_size = (
            numbered(self._matrix.shape[1]),
            self._matrix.nnz // len(self._matrix) + 1,
        )

    def dtype(self, columns: list[int]) -> np.dtype:
        return self._matrix.dtype

    def pieces(self, numbers: list[int], texts: list[int], height: int) -> Iterator[Piece]:
        if texts:
            raise ValueError(f"{self.path} is sparse, so it has no columns for --id")
        whole = numbers == list(range(len(self.names)))
        for first in range(0, len(self._matrix), height):
            rows = self._matrix[first : first + height]
            yield Piece(rows if whole else rows[:, numbers], [], rows_from(first))
