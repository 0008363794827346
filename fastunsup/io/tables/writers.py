"""Write columns as CSV, Parquet or NPY, a chunk at a time."""

import csv
import functools
import itertools
from collections.abc import Iterable, Mapping
from io import StringIO
from typing import IO, Any

import numpy as np

from ...kernels.parallel.tasks import map_slices
from ..text import FORMULA_START, csv_text

_SLICE_CELLS = 1 << 16
Columns = Mapping[str, Any]  # NumPy arrays, masked where empty, and Arrow arrays of ids


def as_strings(column: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_primitive(column.type) or "string" in str(column.type).partition("<")[0]:
        return column.cast("string")
    return pa.array(
        [None if value is None else str(value) for value in column.to_pylist()], "string"
    )


def _as_text(column: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_primitive(column.type):
        return column
    column = as_strings(column)
    formula = pc.and_not(
        pc.match_substring_regex(column, FORMULA_START),
        pc.match_substring_regex(column, r"^[-+][0-9.]+$"),
    )
    return pc.if_else(formula, pc.binary_join_element_wise("'", column, ""), column)


def _csv_lines(table: Any, part: slice) -> Any:
    import pyarrow as pa
    import pyarrow.csv

    texts, lines = (
        pa.table(list(map(_as_text, table[part].columns)), table.column_names),
        pa.BufferOutputStream(),
    )
    pyarrow.csv.write_csv(texts, lines, pyarrow.csv.WriteOptions(include_header=False))
    return lines.getvalue()


def _write_csv(file: IO[bytes], chunks: Iterable[Columns]) -> None:
    import pyarrow as pa

    for i, columns in enumerate(chunks):
        if i == 0:
            csv.writer(line := StringIO(), lineterminator="\n").writerow(map(csv_text, columns))
            file.write(line.getvalue().encode())
        table, height = pa.table(columns), max(_SLICE_CELLS // len(columns), 256)
        file.writelines(map_slices(functools.partial(_csv_lines, table), len(table), height))


def _write_parquet(file: IO[bytes], chunks: Iterable[Columns]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = map(pa.table, chunks)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _write_npy(file: IO[bytes], chunks: Iterable[Columns]) -> None:
    """One float64 matrix. NumPy leaves room in the header for the number of rows to grow."""

    def write_header(*shape: int) -> None:
        file.seek(0)
        header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)

    n_rows = 0
    for columns in chunks:
        if not n_rows:
            write_header(0, len(columns))
        matrix = np.column_stack([np.ma.filled(c.astype(float), np.nan) for c in columns.values()])
        file.write(matrix.data)
        n_rows += len(matrix)
    write_header(n_rows, len(columns))


WRITERS = {"csv": _write_csv, "parquet": _write_parquet, "npy": _write_npy}
